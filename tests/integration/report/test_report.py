"""The report page, the exports, and the warnings of a processed survey."""

import csv
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from pyproj import Transformer
from shapely.affinity import translate

from benchmarks.common import read_features, run_pavescout
from benchmarks.condition import compute_pci_errors
from pavescout.errors import PavescoutError
from pavescout.ingest.site import read_site
from pavescout.pci.assessment import ScoringRules, assess_survey
from pavescout.pci.inspection_import import InspectionImport
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.geojson import build_feature, write_features
from pavescout.report.outputs import write_outputs
from pavescout.report.site_check import get_site_mismatch_warning
from pavescout.report.summary import summarise_survey
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.records.images import ImageQuality
from pavescout.storage.records.site import Section
from tests.support.pages import (
    INJECTION_NAME,
    UNIT_NAME,
    click_map_position,
    copy_processed_survey,
    open_page,
    read_properties,
    write_site,
)


@pytest.fixture
def survey_directory(geotagged_simulation, tmp_path):
    return copy_processed_survey(geotagged_simulation, tmp_path / "survey")


def regenerate_outputs(survey_directory, inspection_csv=None, site=None, **overrides):
    """Rewrite the outputs as `pavescout report` does, but without workers. Return the first unit's properties."""
    with open_writer(survey_directory) as survey:
        survey.save_settings(survey.load_settings().apply_overrides(overrides))
        if site:
            survey.save_sections(read_site(site))
        if inspection_csv:
            (path := survey_directory / "field.csv").write_text(inspection_csv)
            InspectionImport(path).save_to_survey(survey)
        write_outputs(survey)
    return read_properties(survey_directory, "units")[0]


COUNT_RED_PIXELS_JS = """() => [...document.querySelectorAll(".map canvas")].reduce((count, canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return count + data.filter((red, i) => i % 4 === 0 && red === 255 && data[i + 1] === 59).length;
}, 0)"""
IS_CROP_PAVEMENT_JS = """() => {
  const canvas = document.querySelector(".crops canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const greens = data.filter((_, i) => i % 4 === 1).sort();
  return greens[greens.length >> 1] > 50 && greens.at(-1) - greens[0] > 30;
}"""


def test_report_page_works_offline(browser, survey_directory):
    (unit,), cracks, markings = (read_properties(survey_directory, name) for name in ("units", "cracks", "markings"))
    with open_page(browser, (survey_directory / "report.html").as_uri()) as page:
        open_m = sum(crack["length_m"] for crack in cracks if (crack["kind"], crack["pattern"]) == ("open", "linear"))
        assert float(page.inner_text("#open-total")[:-2]) == pytest.approx(open_m, abs=0.06)
        assert float(page.inner_text("#pci")) == pytest.approx(unit["pci"], abs=0.5)
        assert "at most" in page.inner_text("#figures .figure >> nth=0")
        assert "rutting" in page.inner_text("#not-assessed-D5340")
        assert "onerror" in page.inner_text("#left-out")
        assert UNIT_NAME in page.inner_text(".detail")
        assert f"= {unit['pci']:.1f}." in page.inner_text(".detail")

        page.click("#cracks th >> text=Length")
        shortest = min(cracks, key=lambda crack: crack["length_m"])
        assert page.inner_text("#cracks tbody td >> nth=1") == shortest["id"]
        click_map_position(page, *page.evaluate("mapPanels[0].items.cracks[0].middle"))
        assert page.inner_text(".detail h3").startswith("C1: ")
        page.wait_for_function(IS_CROP_PAVEMENT_JS)
        assert page.evaluate(COUNT_RED_PIXELS_JS) > 100
        page.get_by_label("Cracks", exact=True).uncheck()
        assert page.evaluate(COUNT_RED_PIXELS_JS) == 0

        page.click("#markings tbody tr")
        most_worn = max(markings, key=lambda marking: marking["damage_ratio"] or 0)
        assert f"{100 * most_worn['damage_ratio']:.0f}"[0] in page.inner_text(".detail td >> nth=1")
        assert page.locator(".detail .crops svg image").count() == 2
        assert all(label in page.inner_text(".detail") for label in ("↑ N", "Paint lost", "Threshold"))
        assert page.locator(".detail svg polygon").count() == 1

        assert (survey_directory / page.get_attribute("#print", "href")).read_bytes().startswith(b"%PDF")
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        # The search box is hidden in a table of one page.
        page.eval_on_selector("#cracks input", "input => { input.value = 'no such crack'; input.oninput(); }")
        assert page.locator("#cracks tbody tr").count() < len(cracks)
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        assert page.is_visible(".printed-map canvas")
        assert page.is_visible("#sheets .sheet .governs")
        assert page.locator("#cracks tbody tr").count() == len(cracks)


def test_pci_is_close_to_ground_truth(geotagged_simulation, survey_directory):
    ((pci_error, is_in_range),) = compute_pci_errors(geotagged_simulation.scene, survey_directory)
    assert is_in_range
    assert abs(pci_error) < 3  # at the coarsest GSD that gives a PCI


def test_exports_agree_with_geojson(survey_directory, tmp_path):
    (settings_path := tmp_path / "settings.toml").write_text("[report]\nseal_cost_per_m = 2.5\n")
    run_pavescout("report", survey_directory, "--crs", "EPSG:2056", "--mosaic", "--settings", settings_path)
    export_directory, cracks = survey_directory / "exports", read_features(survey_directory / "cracks.geojson")
    (unit,), wgs84_points = read_properties(survey_directory, "units"), np.array(cracks[0]["geometry"]["coordinates"])
    lv95_points = np.column_stack(Transformer.from_crs(4326, 2056, always_xy=True).transform(*wgs84_points.T))

    for name, expected in (("survey.gpkg", lv95_points), ("survey.kml", wgs84_points)):
        _, _, shapes, _ = pyogrio.raw.read(export_directory / name, layer="cracks", force_2d=True)
        assert len(shapes) == len(cracks)
        exported_points = shapely.get_coordinates(shapely.from_wkb(shapes[0]))
        assert exported_points == pytest.approx(expected, rel=1e-9)
    assert read_site(survey_directory / "sections.geojson")[0].name == INJECTION_NAME

    with rasterio.open(export_directory / "mosaic.tif") as mosaic:
        crack_level, pavement_level = (
            np.median(list(mosaic.sample(lv95_points + offset_m))) for offset_m in (0, (0.15, -0.1))
        )
        assert (mosaic.crs.to_epsg(), crack_level < 0.85 * pavement_level) == (2056, True)
        assert 0.2 < mosaic.dataset_mask().mean() / 255 < 1

    def read_csv_rows(name):
        return list(csv.DictReader((export_directory / name).read_text("utf-8-sig").splitlines()))

    assert read_csv_rows("units.csv")[0]["unit"] == f"'{UNIT_NAME}"
    open_m = sum(row["length_m"] for row in read_properties(survey_directory, "cracks") if row["kind"] == "open")
    cost = sum(float(row["cost"]) for row in read_csv_rows("work.csv") if row["work"] == "Seal")
    assert cost == pytest.approx(2.5 * open_m, abs=0.5)
    (recalculated,) = json.loads(run_pavescout("pci", export_directory / "distresses.csv", "--json").stdout)
    assert recalculated["pci"] == pytest.approx(unit["pci"], abs=0.06)

    element = ElementTree.parse(export_directory / "paver.xml").find("*/inspectedElement")
    assert float(element.get("size")) == pytest.approx(unit["scored_m2"] * 10.764, rel=1e-3)
    length_ft = sum(float(distress.get("quantity")) for distress in element.findall(".//*[@distressCode='48']"))
    assert length_ft * 0.3048 == pytest.approx(
        sum(row["length_m"] for row in read_properties(survey_directory, "cracks")), 0.01
    )


def test_field_distresses_combine_with_imagery_and_persist(survey_directory, tmp_path):
    (before,) = read_properties(survey_directory, "units")
    (table_path := tmp_path / "field.csv").write_text(f"unit,distress,severity,quantity\n{UNIT_NAME},53,H,90")
    run_pavescout("report", survey_directory, "--distresses", table_path, "--units", "us")
    after = regenerate_outputs(survey_directory)
    assert after["pci"] < before["pci"] - 10
    assert after["basis"] == "cracks and field inspection"
    assert ",rutting,high,8.3" in (survey_directory / "exports" / "distresses.csv").read_text()
    with pytest.raises(PavescoutError, match="has a unit 7"):
        regenerate_outputs(survey_directory, "unit,distress,severity,quantity\n7,53,H,9")
    open_only = regenerate_outputs(survey_directory, "unit,distress,severity,quantity", pci={"count_sealed": False})
    assert open_only["basis"] == "cracks only"
    assert open_only["pci"] > before["pci"]


def test_own_export_and_field_sheet_are_read_back(survey_directory):
    (before,) = read_properties(survey_directory, "units")
    export_path, sheet_path = (survey_directory / "exports" / name for name in ("distresses.csv", "field-sheet.csv"))
    assert (before["pci_is_upper_bound"], before["walk"]) == (True, "pending")
    assert regenerate_outputs(survey_directory, export_path.read_text()) == before

    filled_sheet = sheet_path.read_text().replace(",,,,random", ",rutting,H,9,random")
    sheet_path.write_text(filled_sheet)
    after = regenerate_outputs(survey_directory, filled_sheet)
    assert after["pci"] < before["pci"] - 10
    assert (after["pci_is_upper_bound"], after["walk"], sheet_path.read_text()) == (False, "random", filled_sheet)
    assert regenerate_outputs(survey_directory, export_path.read_text())["pci"] == after["pci"]


def replace_site(simulation, survey_directory, *sections):
    """Replace the site with `sections`, each `(name, east_m)` from the pavement. Return the report's warnings."""
    outline, projection = shapely.Polygon(simulation.scene.get_outline()), simulation.scene.projection
    features = [build_feature(translate(outline, east_m), projection, name=name) for name, east_m in sections]
    write_features(survey_directory / "site.geojson", features)
    with open_writer(survey_directory) as survey:
        survey.save_sections(read_site(survey_directory / "site.geojson"))
        return write_outputs(survey).summary.warnings


def test_inspection_is_bound_to_location_not_unit_name(geotagged_simulation, survey_directory):
    before = regenerate_outputs(survey_directory, f"unit,distress,severity,quantity\n{UNIT_NAME},53,H,9")
    replace_site(geotagged_simulation, survey_directory, (INJECTION_NAME, 100), ("Renamed", 0))
    assert [unit["pci"] for unit in read_properties(survey_directory, "units")] == [None, before["pci"]]
    assert any(
        "is not counted" in warning
        for warning in replace_site(geotagged_simulation, survey_directory, (INJECTION_NAME, 100))
    )
    with pytest.raises(PavescoutError, match="80 m² in the survey, but 861"):
        regenerate_outputs(survey_directory, f"unit,area,distress,severity,quantity\n{UNIT_NAME},861,53,H,9")


def test_sections_geojson_separates_declared_and_assumed_properties(geotagged_simulation, survey_directory):
    replace_site(geotagged_simulation, survey_directory, ("A", 0))
    regenerate_outputs(survey_directory, pci={"surface": "asphalt"})
    (section,) = read_site(survey_directory / "sections.geojson")
    assert (section.standard, section.surface) == (None, "asphalt")
    assert read_properties(survey_directory, "sections")[0]["assumed"] == "D5340"


def test_blur_warning_counts_only_area_inside_site(survey_directory):
    with open_reader(survey_directory) as survey:
        layout, projection = load_image_layout(survey), survey.load_projection()
        centroid = shapely.transform(layout.site_sections[0].shape.centroid, projection.to_metres)
        site = [Section("A", shapely.transform(centroid.buffer(1), projection.to_degrees))]
        blurred = [replace(image, image_quality=ImageQuality("motion_blur")) for image in layout.georeferenced_images]
        layout = replace(layout, site_sections=site, georeferenced_images=blurred)
        summary = summarise_survey(layout, assess_survey(survey, layout), survey.load_settings(), ScoringRules())
    assert summary.warnings[0].startswith("3 m² is not assessed: only blurred")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("transform", "pattern"),
    [
        (lambda points: np.add(points, (0, 0.01)), r"by 1,\d{3} m, to the north\."),
        (lambda points: points[:, ::-1], "by 5,661 km.*swapped"),
        (lambda points: np.add(points, (90, -47.46)), "by 10,0.. km, to the east"),
    ],
)
def test_site_mismatch_warning_states_distance_and_direction(survey_directory, transform, pattern):
    with open_reader(survey_directory) as survey:
        layout, projection = load_image_layout(survey), survey.load_projection()
    assert get_site_mismatch_warning(layout, projection) is None
    site = [Section("A", shapely.transform(layout.site_sections[0].shape, transform))]
    assert re.search(pattern, get_site_mismatch_warning(replace(layout, site_sections=site), projection))


def test_concrete_pci_uses_only_concrete_curves(geotagged_simulation, survey_directory, tmp_path):
    site = write_site(geotagged_simulation, tmp_path, standard="Road", surface="PCC")
    unit = regenerate_outputs(survey_directory, site=site)
    assert (unit["standard"], unit["pci"], unit["pci_low"]) == ("D6433", None, None)
    assert "slab" in unit["reason"]
    unit = regenerate_outputs(
        survey_directory, f"unit,slabs,distress,severity,quantity\n{UNIT_NAME},20,corner break,L,3"
    )
    assert unit["pci"] == pytest.approx(100 - 12.6, abs=1)  # the worked example in the standard
    assert unit["basis"] == "field inspection only"
