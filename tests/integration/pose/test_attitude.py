"""Attitude from image overlap: wrong headings, unrecorded gimbal angles and unaligned photos."""

import re
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from benchmarks.daemon_harness import SMALL_FLIGHT, SMALL_SCENE
from benchmarks.heading_errors import align_in_process, align_with_yaw_errors, import_photos, measure_displacements_m
from pavescout import serialization
from pavescout.geometry.pose import make_rotation, to_quaternion
from pavescout.geometry.views import PhotoView
from pavescout.ingest.image_quality import load_image_qualities
from pavescout.pipeline import alignment, worker
from pavescout.pose.alignment.priors import build_camera_priors
from pavescout.pose.alignment.unaligned import find_unaligned_photos
from pavescout.simulation.camera import save_photo
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene
from pavescout.storage.database import open_writer
from pavescout.storage.records.alignment import NO_TIE_POINTS
from pavescout.storage.records.images import ImageStatus


@pytest.fixture
def survey(tmp_path):
    with open_writer(tmp_path / "survey") as survey:
        yield survey


@pytest.fixture
def photo_paths(geotagged_simulation, tmp_path):
    """Copy the first six photos, which form one strip."""
    (tmp_path / "photos").mkdir()
    source_paths = sorted(geotagged_simulation.photo_directory.iterdir())[:6]
    return [shutil.copyfile(path, tmp_path / "photos" / path.name) for path in source_paths]


@pytest.fixture(scope="module")
def baseline_alignment(geotagged_simulation, tmp_path_factory):
    with open_writer(tmp_path_factory.mktemp("baseline")) as survey:
        photos = import_photos(survey, geotagged_simulation.photo_directory)
        yield survey, photos, align_in_process(survey)


def rewrite_photo(path, pixels=None, edit_xmp=lambda xmp: xmp):
    with Image.open(path) as photo:
        photo.load()
    output_image = photo if pixels is None else Image.fromarray(pixels)
    output_image.save(path, quality=95, exif=photo.getexif(), xmp=edit_xmp(photo.info["xmp"]))


def zero_gimbal_tags(path, yaw_deg):
    def edit_xmp(xmp):
        xmp = re.sub(rb'(Gimbal\w+Degree=")[^"]+', rb"\1+0.00", xmp)
        return xmp.replace(b'Flag="0"', b'Flag="0" drone-dji:FlightYawDegree="%.1f"' % yaw_deg)

    rewrite_photo(path, edit_xmp=edit_xmp)


@pytest.mark.parametrize(
    "make_yaw_errors_deg",
    [
        pytest.param(lambda count: 180 * (np.arange(count) >= count / 2), id="strip"),
        pytest.param(lambda count: np.full(count, 70), id="all"),
        pytest.param(lambda count: np.random.default_rng(1).uniform(-180, 180, count), id="random"),
    ],
)
def test_wrong_headings_are_corrected(baseline_alignment, make_yaw_errors_deg):
    survey, photos, expected = baseline_alignment
    placements = align_with_yaw_errors(survey, photos, make_yaw_errors_deg(len(photos)))
    assert {placement.pose_quality for placement in placements} == {"aligned"}
    assert measure_displacements_m(placements, expected).max() < 0.15


def test_featureless_photo_takes_the_correction_of_its_strip_and_is_not_reported(survey, photo_paths):
    noise = np.random.default_rng(0).normal(120, 3, (560, 800))
    rewrite_photo(photo_paths[2], noise.astype(np.uint8))
    photos = import_photos(survey, photo_paths[0].parent)
    placements = align_with_yaw_errors(survey, photos, [90] * len(photos))
    assert placements[2].pose_quality == "prior"
    rotation_error = placements[2].adjusted_pose.pose.rotation * photos[2].pose.rotation.inv()
    assert np.degrees(rotation_error.magnitude()) < 3
    assert find_unaligned_photos(survey) == {}


def test_unmatched_textured_photo_is_reported_and_omitted_from_the_layout(survey, photo_paths, geotagged_simulation):
    rewrite_photo(photo_paths[2], render_scene(Scene.from_seed(SMALL_SCENE, 99), geotagged_simulation.shots[9].view))
    photos = import_photos(survey, photo_paths[0].parent)
    placements = align_in_process(survey)
    assert list(find_unaligned_photos(survey)) == [photos[2].id]
    assert [placement.pose_quality for placement in placements] == ["aligned"] * 5


@pytest.mark.parametrize(
    "tilts_deg", [[12] * 6, [0, 0, 32, 0, 0, 0], [40] * 6], ids=["tilted", "one oblique", "oblique"]
)
def test_tilt_is_estimated_from_overlap_when_gimbal_tags_are_zero(survey, photo_paths, geotagged_simulation, tilts_deg):
    scene, intrinsics = geotagged_simulation.scene, SMALL_FLIGHT.intrinsics
    for path, shot, tilt_deg in zip(photo_paths, geotagged_simulation.shots, tilts_deg, strict=False):
        rotation = make_rotation(scene.bearing_deg, tilt_deg - 90, 0)
        pose = replace(shot.true_pose, quaternion=to_quaternion(rotation), accuracy_m=0.05)
        pixels = render_scene(scene, PhotoView.from_pose(intrinsics, pose, scene.projection), shot_number=shot.number)
        save_photo(path, pixels, intrinsics, 1.8e9 + shot.time, pose)
        zero_gimbal_tags(path, scene.bearing_deg)
    photos = import_photos(survey, photo_paths[0].parent)
    placements = {placement.image.id: placement for placement in align_in_process(survey)}
    for photo, tilt_deg in zip(photos, tilts_deg, strict=True):
        if tilt_deg > 25:
            stored_image = survey.load_image(photo.id)
            assert stored_image.status is ImageStatus.EXCLUDED
            assert "off straight down" in stored_image.reason
        else:
            assert placements[photo.id].pose_quality == "aligned"
            assert placements[photo.id].adjusted_pose.pose.tilt_deg == pytest.approx(tilt_deg, abs=2)


def test_failed_adjustment_is_reported_until_one_succeeds(survey, photo_paths, monkeypatch):
    photos = import_photos(survey, photo_paths[0].parent)
    with monkeypatch.context() as patch:
        patch.setattr(worker, "adjust_block", lambda *_: 1 / 0)
        align_in_process(survey)
    reasons = find_unaligned_photos(survey)
    assert reasons.keys() == {photo.id for photo in photos}
    assert "ZeroDivisionError" in reasons[photos[0].id]
    align_in_process(survey)
    assert find_unaligned_photos(survey) == {}


def test_priors_stored_with_empty_ties_are_aligned_again(survey, photo_paths):
    import_photos(survey, photo_paths[0].parent)
    align_in_process(survey)
    photos, alignment_store = survey.load_images(), survey.alignment
    survey.db.execute("UPDATE ties SET ties = ?", [serialization.encode_msgpack(NO_TIE_POINTS)])
    alignment_inputs = [
        [photo.id for photo in photos],
        sorted(load_image_qualities(survey, photos)),
        build_camera_priors(photos),
    ]
    priors = {
        image_id: replace(adjusted_pose, quality="prior")
        for image_id, adjusted_pose in alignment_store.load_aligned_poses().items()
    }
    alignment_store.save_aligned_poses(priors, alignment._compute_digest(alignment_inputs))
    assert {placement.pose_quality for placement in align_in_process(survey)} == {"aligned"}
