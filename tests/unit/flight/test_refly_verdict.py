"""The coverage verdict and its re-fly pattern."""

import pytest
import shapely

from benchmarks.daemon_harness import SMALL_FLIGHT
from pavescout.flight.coverage import Coverage
from pavescout.flight.verdict import evaluate_coverage
from pavescout.geometry.pose import Pose, make_rotation, to_quaternion
from pavescout.geometry.projection import LocalProjection, offset_coordinates
from pavescout.geometry.views import PhotoView
from pavescout.pose.placement import GeoreferencedImage
from pavescout.settings import PilotSettings, Settings
from pavescout.storage.records.images import Image, ImageStatus


def test_refly_pattern_keeps_height_above_home_and_shot_interval():
    """Flown at 25 m above home over ground 15 m higher, with a photo every 2 s at 10 m/s."""
    projection, nadir_quaternion = LocalProjection(8, 47), to_quaternion(make_rotation(0, -90, 0))
    photos = []
    for index in range(4):
        pose = Pose(*offset_coordinates(8, 47, 20 * index, 0), 10, nadir_quaternion, 1, "trigger", above_home_m=25)
        image = Image(id=str(index), name="", path="", status=ImageStatus.DONE, arrival_time=2 * index + 1, pose=pose)
        photos.append(GeoreferencedImage(image, PhotoView.from_pose(SMALL_FLIGHT.intrinsics, pose, projection)))
    settings = Settings(pilot=PilotSettings(coarsest_mm=15))
    pattern = evaluate_coverage(Coverage(shapely.box(-3, 0, 3, 60)), photos, settings).refly_pattern
    assert pattern.height_m == 25
    coverage = Coverage(None)
    coverage.add_shots([(photos[0].view, True, 1)])
    assert [
        evaluate_coverage(coverage, photos[:1], Settings(), unlocated_count).is_go for unlocated_count in (1, 10)
    ] == [True, False]
    assert pattern.trigger_distance_m / pattern.speed_m_s == pytest.approx(2)
