"""Review corrections: the page, its server, their persistence, and their export as training labels."""

import json
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import msgspec
import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from benchmarks.common import PAVESCOUT_COMMAND, run_pavescout
from pavescout.cracks.types import Crack, DistressArea
from pavescout.errors import PavescoutError
from pavescout.geometry.projection import offset_coordinates
from pavescout.inventory.anchors import compute_anchors
from pavescout.inventory.corrections import apply_corrections
from pavescout.inventory.derive import derive_inventories
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.review.label_export import export_labels
from pavescout.report.review.training_labels import CRACK_LABEL_SPEC
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.records.corrections import Correction, FindingEdit
from pavescout.storage.review import ReviewRepository
from pavescout_models.datasets.crack_labels import map_label_classes, read_ground_truth
from pavescout_models.datasets.discovery import read_labelled_images
from tests.support.pages import (
    apply_edits,
    click_map_position,
    copy_processed_survey,
    load_assessment,
    open_page,
    read_properties,
)


@pytest.fixture
def survey_directory(geotagged_simulation, tmp_path):
    return copy_processed_survey(geotagged_simulation, tmp_path / "survey")


@contextmanager
def run_review_server(survey_directory):
    """Run `pavescout review` and yield its URL."""
    command = [*PAVESCOUT_COMMAND, "review", survey_directory, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate(timeout=60)
    assert server.returncode == 0


def test_page_corrections_update_pci_and_outputs(browser, survey_directory):
    original_cracks = read_properties(survey_directory, "cracks")
    first, second, third = [crack for crack in original_cracks if crack["kind"] == "open"][:3]
    with run_review_server(survey_directory) as url, open_page(browser, url) as page:

        def select_finding(label, layer="cracks"):
            item_js = f"makeItemGetter('{layer}')().find(({{ id }}) => id == '{label}')"
            page.evaluate(f"mapPanels[0].goTo({item_js})")

        def wait_for_pci(correction_count):
            expect(page.locator("#message")).to_contain_text(f"saved: {correction_count}.", timeout=30_000)
            return int(page.inner_text("#pci"))

        initial_pci = wait_for_pci(0)
        select_finding(first["id"])
        page.keyboard.press("r")
        assert wait_for_pci(1) > initial_pci
        page.click("#undo")
        assert wait_for_pci(0) == initial_pci
        page.click("text=Reject (R)")
        pci_after_rejection = wait_for_pci(1)
        select_finding(second["id"])
        page.get_by_label("severity").select_option("high")
        assert wait_for_pci(2) < pci_after_rejection
        select_finding(third["id"])
        page.get_by_label("kind").select_option("sealed")
        wait_for_pci(3)
        select_finding("M1", "markings")
        page.get_by_label("category").focus()
        page.keyboard.type("arrow l")  # includes the shortcuts for accepting and rejecting
        wait_for_pci(4)
        expect(page.get_by_label("category")).to_be_focused()

        page.evaluate("void mapPanels[0].map.fitBounds(toLatLngBounds(mapPanels[0].bounds), {animate: false})")
        x, y = page.evaluate("mapPanels[0].items.units[0].middle")
        page.click("#draw")
        for offset_m in (-0.5, 0.5):
            click_map_position(page, x + offset_m, y + 0.2 * offset_m)
        page.keyboard.press("Enter")
        final_pci = wait_for_pci(5)
        assert "drawn" in page.inner_text(".detail")
        page.reload()
        assert wait_for_pci(5) == final_pci

    cracks_by_length = {crack["length_m"]: crack for crack in read_properties(survey_directory, "cracks")}
    assert first["length_m"] not in cracks_by_length
    assert cracks_by_length[second["length_m"]]["severity"] == "high"
    assert cracks_by_length[third["length_m"]]["kind"] == "sealed"
    assert [length_m for length_m, crack in cracks_by_length.items() if crack["review"] == "drawn"] == [
        pytest.approx(1, abs=0.1)
    ]
    assert [marking["category"] for marking in read_properties(survey_directory, "markings") if marking["review"]] == [
        "arrow_left"
    ]
    assert read_properties(survey_directory, "units")[0]["pci"] == pytest.approx(final_pci, abs=0.5)


def test_server_accepts_only_printed_url_and_valid_changes(survey_directory):
    (survey_directory / "report.html").unlink()
    with run_review_server(survey_directory) as url:
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1"

        def request_status(path, change=None, content_type="application/json"):
            connection = HTTPConnection(address.hostname, address.port)
            body = change and json.dumps({"revision": 0} | change)
            connection.request("POST" if body else "GET", path, body, {"Content-Type": content_type})
            return connection.getresponse().status

        rejection, changes_path = ({"finding": "C1", "edit": {"verdict": "rejected"}}, f"{address.path}changes")
        assert [request_status(address.path), request_status("/"), request_status("/tiles/0/0,0")] == [200, 403, 403]
        assert request_status(f"{address.path}tiles/0/0,0") == 200
        assert request_status("/changes", rejection) == 403
        assert request_status(changes_path, rejection, "text/plain") == 400
        for invalid_change in (
            rejection | {"revision": 3},
            rejection | {"finding": "C999"},
            {"finding": "M1", "edit": {"damage_ratio": 7}},
            {"edit": {"verdict": "drawn"}, "points": [[0, 0]]},
            {"edit": {"verdict": "drawn"}, "points": [[0, 0], [1e9, 0]]},
        ):
            assert request_status(changes_path, invalid_change) == 422
    assert load_assessment(survey_directory).decisions == {}
    assert (survey_directory / "report.html").exists(), "the outputs are written even with no new correction"


def test_corrections_follow_pose_changes_and_survive_sync(survey_directory, tmp_path):
    run_pavescout("sync", survey_directory, laptop_directory := tmp_path / "laptop", "--results-only")
    apply_edits(survey_directory, ("C2", {"severity": "high"}))
    apply_edits(laptop_directory, ("C1", {"verdict": "rejected"}))
    (rejected,) = load_assessment(laptop_directory).rejected

    with open_writer(laptop_directory) as survey:
        adjusted_poses = {}
        for image_id, adjusted_pose in survey.alignment.load_best_poses().items():
            longitude, latitude = offset_coordinates(adjusted_pose.pose.longitude, adjusted_pose.pose.latitude, 3, -2)
            pose = msgspec.structs.replace(adjusted_pose.pose, longitude=longitude, latitude=latitude)
            adjusted_poses[image_id] = msgspec.structs.replace(adjusted_pose, pose=pose)
        survey.alignment.save_aligned_poses(adjusted_poses, survey.alignment.load_input_digest())
        (section,) = survey.load_sections()
        survey.save_sections([msgspec.structs.replace(section, shape=section.shape.buffer(1e-4))])
    run_pavescout("sync", survey_directory, laptop_directory, "--results-only")
    assessment = load_assessment(laptop_directory)
    line = shapely.MultiLineString([crack.points for crack in assessment.rejected])
    assert line.hausdorff_distance(shapely.LineString(rejected.points + np.array([-2, 3]))) < 0.3
    assert any(crack.severity_override == "high" for crack in assessment.inventory.cracks)

    with open_writer(laptop_directory) as survey:
        for _ in range(2):
            ReviewRepository(survey.db).undo_last_correction()
    run_pavescout("sync", survey_directory, laptop_directory, "--results-only")
    assert load_assessment(laptop_directory).decisions == {}


def test_correction_applies_to_its_segment_regardless_of_crack_splitting(survey_directory):
    with open_reader(survey_directory) as survey:
        (inventory,) = derive_inventories(survey, load_image_layout(survey))
    (section_inventory,) = inventory.sections
    centroid = shapely.get_coordinates(section_inventory.section.shape.centroid)

    def compute_corrected_lengths(cracks, areas, *corrections):
        cracks = [Crack("open", "transverse", centroid + endpoints, pattern) for endpoints, pattern in cracks]
        test_inventory = replace(inventory, sections=[replace(section_inventory, cracks=cracks, areas=areas)])
        anchored_corrections = [
            Correction(subject, FindingEdit(**changes), compute_anchors(shape, test_inventory))
            for subject, shape, changes in corrections
        ]
        corrected_cracks = apply_corrections(test_inventory, anchored_corrections).inventory.cracks
        return sorted(round(crack.length_m, 1) for crack in corrected_cracks if crack.pattern == "linear")

    line = shapely.LineString(centroid + np.array([[-0.5, 0.02], [0.5, 0.02]]))
    collinear, parallel, crossing = [[-2, 0], [1, 0]], [[-1, 0.1], [1, 0.1]], [[0, -0.4], [0, 0.4]]
    cracks = [(endpoints, "linear") for endpoints in (collinear, parallel, crossing)]
    rejection, drawn_crack = (("crack", line, {"verdict": verdict}) for verdict in ("rejected", "drawn"))
    assert compute_corrected_lengths(cracks, [], rejection) == [0.5, 0.8, 1.5, 2]
    assert compute_corrected_lengths(cracks, [], drawn_crack) == [0.5, 0.8, 1, 1.5, 2]
    assert compute_corrected_lengths(cracks, [], rejection, ("crack", line, {})) == [0.5, 0.8, 1, 1.5, 2]

    disc = shapely.Point(centroid[0]).buffer(1)
    drawn_area = "area", disc.buffer(0.1), {"verdict": "drawn", "pattern": "block"}
    assert compute_corrected_lengths(cracks, [], drawn_area) == [0.9]
    area = DistressArea("block", disc, ("low",))
    assert compute_corrected_lengths([(crossing, "block")], [area], ("area", disc, {"verdict": "rejected"})) == [0.8]


def test_rejecting_a_marking_keeps_markings_that_it_overlaps(survey_directory):
    with open_reader(survey_directory) as survey:
        (inventory,) = derive_inventories(survey, load_image_layout(survey))
    true_marking = inventory.markings[0]
    false_marking = replace(true_marking, outline=true_marking.outline.buffer(0.2))
    inventory = replace(inventory, markings=[true_marking, false_marking])
    rejection = Correction("marking", FindingEdit("rejected"), compute_anchors(false_marking.outline, inventory))
    assert apply_corrections(inventory, [rejection]).inventory.markings == [true_marking]


def read_label_pixels(label_directory):
    """Return the grey level and the crack label of every pixel, as the training code reads them."""
    images = read_labelled_images(label_directory)
    class_roles = map_label_classes(images, {})
    masks = [read_ground_truth(image, image.read_pixels(), class_roles).mask.ravel() for image in images]
    return np.concatenate([image.read_pixels()[..., 1].ravel() for image in images]), np.concatenate(masks)


@pytest.mark.parametrize("has_photos", [True, False])
def test_reviewed_cracks_export_as_labels(survey_directory, tmp_path, has_photos):
    cracks = read_properties(survey_directory, "cracks")
    confirmed, rejected = [crack for crack in cracks if crack["kind"] == "open"][:2]
    apply_edits(survey_directory, (confirmed["id"], {}), (rejected["id"], {"verdict": "rejected"}))
    with open_writer(survey_directory) as survey:
        for image in [] if has_photos else survey.load_images():
            survey.save_image(image.replace_fields(path="gone.jpg"))
        export_labels(survey, label_directory := tmp_path / "labels", CRACK_LABEL_SPEC)
        with pytest.raises(PavescoutError, match="not empty"):
            export_labels(survey, label_directory, CRACK_LABEL_SPEC)

    grey, mask = read_label_pixels(label_directory)
    assert set(mask) == {0, 1, 255}
    assert np.median(grey[mask == 1]) < 0.85 * np.median(grey[mask == 0])
    labelled_m2 = (mask != 255).sum() * 0.01**2
    assert labelled_m2 == pytest.approx(0.3 * (confirmed["length_m"] + rejected["length_m"]), rel=0.3)


def test_rejections_export_no_crack_pixels_and_markings_export_as_labels(survey_directory, tmp_path):
    marking = max(read_properties(survey_directory, "markings"), key=lambda row: row["area_m2"])
    apply_edits(survey_directory, ("C1", {"verdict": "rejected"}), (marking["id"], {"category": "arrow_left"}))
    crack_directory, marking_directory = tmp_path / "cracks", tmp_path / "markings"
    stdout = run_pavescout(
        "review", survey_directory, "--labels", crack_directory, "--marking-labels", marking_directory
    ).stdout
    assert set(read_label_pixels(crack_directory)[1]) == {0, 255}

    assert "--task marking-detector --gsd 15" in stdout
    images = read_labelled_images(marking_directory)
    grey = np.concatenate([image.read_pixels()[..., 1].ravel() for image in images])
    class_names = np.concatenate(
        [np.take(image.mask.classes, image.mask.read_values(image.read_pixels()).ravel()) for image in images]
    )
    assert set(class_names) == {"background", "arrow_left", "ignore"}
    assert (class_names == "arrow_left").sum() * 0.015**2 == pytest.approx(marking["area_m2"], rel=0.2)
    assert grey[class_names == "arrow_left"].mean() > 1.2 * grey[class_names == "background"].mean()
