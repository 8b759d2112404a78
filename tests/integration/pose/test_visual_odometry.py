"""Height and attitude from the overlap of photos that have only a position."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import make_rotation
from pavescout.geometry.views import PhotoView
from pavescout.ingest.image_records import assign_image_status
from pavescout.ingest.metadata import read_metadata
from pavescout.ingest.photos import decode_photo
from pavescout.pipeline.batch import ingest_images, list_source_images
from pavescout.pipeline.odometry_geotagging import generate_odometry_phases
from pavescout.pipeline.worker import handle_request
from pavescout.pose.alignment.features import detect_features
from pavescout.pose.geotagging.geotag import geotag_from_logs
from pavescout.pose.geotagging.visual_odometry import GeotaggedPhoto, VisualOdometry
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.alignment import NO_FEATURES, ImageFeatures
from pavescout.storage.records.images import ImageStatus
from tests.support.photo_tags import read_image_record
from tests.support.resaving import make_orientation_transform


@pytest.fixture(scope="module")
def photo_paths(geotagged_simulation):
    return sorted(geotagged_simulation.photo_directory.iterdir())


def test_log_geotagging_detects_pixels_rotated_with_their_tag(simulation, tmp_path):
    card_directory = tmp_path / "card"
    card_directory.mkdir()
    for index, source in enumerate(sorted(simulation.photo_directory.iterdir())[:4]):
        with Image.open(source) as photo:
            exif = photo.getexif()
            exif[Base.Orientation] = 3
            stored_image = make_orientation_transform(3)(photo) if index == 1 else photo
            stored_image.save(card_directory / source.name, exif=exif, quality=95)
    with open_writer(tmp_path / "out") as survey:
        images = ingest_images(survey, card_directory, list_source_images(card_directory), Settings())
        geotag_from_logs(survey, list(images.values()), [simulation.log_path], Settings())
        geotagged_images = sorted(survey.load_images(), key=lambda image: image.name)
        for phase in generate_odometry_phases(survey, Settings(), has_flight_log=True):
            for job in phase.jobs:
                job.handle_reply(handle_request(job.request, {}, Settings().wear))
        corrections = [
            survey.load_image(image.id).pose.rotation * image.pose.rotation.inv() for image in geotagged_images
        ]
    assert [np.degrees(correction.magnitude()) for correction in corrections] == pytest.approx([0, 180, 0, 0])


def estimate_poses_from_overlap(metadata_list, features):
    shots = [
        GeotaggedPhoto(replace(metadata.geotag, height_m=None, rotation=None), metadata.intrinsics)
        for metadata in metadata_list
    ]
    odometry = VisualOdometry(shots, features.__getitem__)
    return [odometry.estimate_pose(index) for index in range(len(shots))]


def test_overlap_recovers_height_and_attitude_of_a_real_flight(real_data_directory):
    paths = sorted((real_data_directory / "flights/mirafiori-rtk/images").iterdir())[8:14]
    metadata_list = [read_metadata(path) for path in paths]
    features = [detect_features(decode_photo(path, cv2.IMREAD_GRAYSCALE)) for path in paths]
    for pose, metadata in zip(estimate_poses_from_overlap(metadata_list, features), metadata_list, strict=True):
        # The yard lies below the take-off point. Its rails are 1.505 m and 61 px apart, at a focal length of 1964 px.
        assert pose.height_m == pytest.approx(1964 * 1.505 / 61, rel=0.08)
        assert np.degrees((pose.rotation * metadata.pose.rotation.inv()).magnitude()) < 10
    assert not any(estimate_poses_from_overlap(metadata_list, [NO_FEATURES] * 6))
    assert not any(estimate_poses_from_overlap([metadata_list[index] for index in (3, 0, 5, 1, 4, 2)], features))


@pytest.mark.parametrize("tilt_deg", [35, 55])
def test_overlap_detects_an_oblique_camera(geotagged_simulation, photo_paths, tilt_deg):
    metadata, projection = read_metadata(photo_paths[0]), geotagged_simulation.scene.projection
    intrinsics = CameraIntrinsics.from_focal_length(400, 300, 500)
    rotation = make_rotation(0, tilt_deg - 90, 0)
    geotags = [replace(metadata.geotag, latitude=metadata.geotag.latitude + index * 1e-5) for index in range(4)]
    views = [PhotoView.from_pose(intrinsics, geotag.to_pose(8, rotation, ""), projection) for geotag in geotags]
    rng = np.random.default_rng(0)
    ground_points = views[1].to_ground(rng.uniform((0, 0), (400, 300), (200, 2)))
    descriptors = rng.integers(0, 256, (200, 32), np.uint8)
    features = [ImageFeatures(rng.normal(view.to_pixels(ground_points), 0.1), descriptors) for view in views]
    pose = estimate_poses_from_overlap(
        [replace(metadata, geotag=geotag, intrinsics=intrinsics) for geotag in geotags], features
    )[1]
    image = assign_image_status(
        read_image_record(photo_paths[0]).replace_fields(pose=pose, intrinsics=intrinsics), Settings()
    )
    assert (image.status, pose.tilt_deg) == (ImageStatus.EXCLUDED, pytest.approx(tilt_deg, abs=2))
