"""The `reference` and `refine` commands."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pycolmap
import pytest
import shapely
from PIL import Image

from benchmarks import real_geometry
from benchmarks.common import read_features, run_pavescout
from benchmarks.refinement import (
    BIASED_FLIGHT,
    RTK_FLIGHT,
    compute_crack_errors,
    compute_ground_errors,
    darken_scene,
    generate_gcp_list,
    load_assessed_area,
)
from pavescout.errors import PavescoutError
from pavescout.ingest.image_records import build_image_record
from pavescout.pipeline.refinement import create_reference
from pavescout.reference.build import ReferenceOptions
from pavescout.reference.files import ReferenceModel
from pavescout.reference.refine import refine_photos
from pavescout.settings import Settings
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec
from pavescout.storage.database import open_reader
from tests.support.pages import apply_edits, load_assessment

SMALL_FLIGHT_OPTIONS = {"photo_px": (640, 480), "gsd_mm": 13, "height_m": 8, "speed_m_s": 2}
BLANK_PHOTO_NAME = "SIM_0003.jpg"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build a reference from an RTK flight, and simulate a later flight with GNSS bias and one blank photo."""
    directory = tmp_path_factory.mktemp("site")
    scene = Scene.from_seed(SceneSpec(length_m=12, width_m=9), seed=41)
    write_flight(scene, replace(RTK_FLIGHT, **SMALL_FLIGHT_OPTIONS), directory / "old", geotagged=True)
    flight = replace(BIASED_FLIGHT, **SMALL_FLIGHT_OPTIONS | {"gsd_mm": 14}, takeoff_above_m=1)
    shots = write_flight(darken_scene(scene), flight, directory / "new")
    with Image.open(blank_path := directory / "new/photos" / BLANK_PHOTO_NAME) as photo:
        Image.new("RGB", photo.size, "grey").save(blank_path, exif=photo.getexif())
    stdout = run_pavescout("reference", directory / "old/photos", "--out", directory / "ref").stdout
    input_arguments = [directory / "new/photos", "--log", directory / "new/flight.tlog"]
    return SimpleNamespace(
        directory=directory,
        scene=scene,
        shots=shots,
        input_arguments=input_arguments,
        stdout=stdout,
        reference_directory=directory / "ref",
    )


def test_reference_is_a_colmap_model_with_datums_and_accuracy(site):
    reference, model = (
        ReferenceModel(site.reference_directory),
        pycolmap.Reconstruction(site.reference_directory / "colmap"),
    )
    assert model.num_reg_images() == len(list((site.directory / "old/photos").iterdir()))
    assert model.num_points3D() == reference.manifest.point_count > 1000
    assert model.compute_mean_reprojection_error() < 0.5
    landmarks = reference.load_landmarks(3)
    assert np.abs(landmarks.posed_camera.to_pixels(landmarks.points) - landmarks.features.points).max() < 2
    # The simulated pavement's centre is at an altitude of 430 m.
    centre = reference.projection.to_metres(np.array([site.scene.projection.origin]))[0]
    assert reference.surface.interpolate_height(centre) == pytest.approx(430, abs=0.1)
    assert "WGS 84" in site.stdout
    assert "estimated from GNSS" in site.stdout


def test_biased_survey_is_refined_to_centimetres_and_undo_restores_it(site, tmp_path):
    run_pavescout("process", *site.input_arguments, "--out", tmp_path)
    initial_features = read_features(tmp_path / "photos.geojson")
    initial_errors = compute_ground_errors(tmp_path, site.scene, site.shots)
    assert np.median(list(initial_errors.values())) > 1
    apply_edits(tmp_path, ("C1", {"verdict": "rejected"}))
    (rejected,) = load_assessment(tmp_path).rejected

    result = run_pavescout("refine", tmp_path, "--reference", site.reference_directory)
    refined_errors = compute_ground_errors(tmp_path, site.scene, site.shots)
    still_rejected_m = sum(crack.length_m for crack in load_assessment(tmp_path).rejected)
    assert still_rejected_m == pytest.approx(rejected.length_m, rel=0.15)
    assert BLANK_PHOTO_NAME in result.stderr
    assert refined_errors.pop(BLANK_PHOTO_NAME).tolist() == initial_errors[BLANK_PHOTO_NAME].tolist()
    assert np.median(list(refined_errors.values())) < 0.03
    assert np.median(compute_crack_errors(tmp_path, site.scene)) < 0.03
    with open_reader(tmp_path) as survey:
        photos = [photo for photo in survey.load_images() if photo.name != BLANK_PHOTO_NAME][:2]
        pnp_refinement, aligned_poses = survey.alignment.load_refinement(), survey.alignment.load_aligned_poses()
    assert load_assessed_area(tmp_path, site.scene.projection).contains(shapely.Polygon(site.scene.get_outline()))
    assert (
        refine_photos(ReferenceModel(site.reference_directory), photos, aligned_poses, "idw")[1].misfit_m
        > 5 * pnp_refinement.misfit_m
    )

    run_pavescout("refine", tmp_path, "--undo")
    assert read_features(tmp_path / "photos.geojson") == initial_features


def test_ground_control_corrects_gnss_bias_and_a_wrong_point_is_rejected(site, tmp_path):
    gcp_path, arguments = tmp_path / "gcp.txt", (site.input_arguments[0], tmp_path, site.input_arguments[2:], None)
    gcp_path.write_text(generate_gcp_list(site.scene, site.shots, pitch_m=5, height_offset_m=-48))
    manifest = create_reference(*arguments, ReferenceOptions(gcp_path))
    provenance = manifest.provenance
    assert (provenance.accuracy_from, list(manifest.left_out)) == ("check points", [BLANK_PHOTO_NAME])
    assert provenance.accuracy_m < 0.02
    assert "UTM zone 32N" in provenance.horizontal_datum
    assert max(abs(residual.up) for residual in provenance.residuals) < 0.08

    rows = [row.split() for row in gcp_path.read_text().splitlines()]
    for row in rows:
        row[0] = str(float(row[0]) + 0.5) if row[-1] == "GCP-4" else row[0]
    gcp_path.write_text("\n".join(map(" ".join, rows)))
    with pytest.raises(PavescoutError, match="misses the control point GCP-4"):
        create_reference(*arguments, ReferenceOptions(gcp_path))
    assert ReferenceModel(tmp_path).manifest == manifest


@pytest.mark.parametrize(
    ("flight_options", "message"),
    [({"overlap": 0.02, "gsd_mm": 9}, "match their neighbours"), ({"shutter_lag_s": 0.4}, "GNSS")],
)
def test_inaccurate_reconstruction_is_rejected(site, tmp_path, flight_options, message):
    write_flight(site.scene, replace(RTK_FLIGHT, **SMALL_FLIGHT_OPTIONS | {"overlap": 0.5} | flight_options), tmp_path)
    with pytest.raises(PavescoutError, match=f"refused.*{message}"):
        create_reference(tmp_path, tmp_path / "ref", [tmp_path / "flight.tlog"], None, ReferenceOptions())
    assert not (tmp_path / "ref").exists()


def test_photos_without_height_are_rejected(real_data_directory, tmp_path):
    with pytest.raises(PavescoutError, match="records no height"):
        create_reference(
            real_data_directory / "flights/garfield-carpark/images", tmp_path, [], None, ReferenceOptions()
        )


def test_reference_of_another_site_is_rejected(site, tmp_path):
    reference_directory = shutil.copytree(site.reference_directory, tmp_path / "ref")
    manifest = json.loads((reference_directory / "reference.json").read_text())
    (reference_directory / "reference.json").write_text(json.dumps(manifest | {"origin": [8.56, 47.46]}))
    photo = build_image_record(site.directory / "old/photos" / BLANK_PHOTO_NAME, "id", BLANK_PHOTO_NAME, Settings())
    with pytest.raises(PavescoutError, match="lies outside the reference"):
        refine_photos(ReferenceModel(reference_directory), [photo], {}, "pnp")


def test_real_strips_align_and_pnp_is_more_accurate_than_idw(real_data_directory, tmp_path):
    paths = sorted((real_data_directory / "flights/mirafiori-rtk/images").iterdir())
    survey_directory, reference_photo_directory = (tmp_path / name for name in ("odd", "even"))
    real_geometry.copy_photos([paths[index] for index in (8, 10, 12, 16, 18, 20)], survey_directory / "card")
    real_geometry.copy_photos([paths[index] for index in (7, 9, 11, 17, 19, 21)], reference_photo_directory)
    run_pavescout("process", survey_directory / "card", "--out", survey_directory)
    assert np.median(real_geometry.measure_strip_offsets(survey_directory)) < 0.05
    create_reference(reference_photo_directory, tmp_path / "ref", [], None, ReferenceOptions())
    errors = real_geometry.compute_held_out_errors(tmp_path / "ref", survey_directory)
    assert np.median(errors["idw, point by point"]) > 5 * np.median(errors["pnp"])
