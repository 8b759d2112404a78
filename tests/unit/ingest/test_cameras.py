"""Vendor tag formats and image edits must not change a photo's ground positions."""

import struct

import cv2
import numpy as np
import pytest
from PIL.ExifTags import Base

from pavescout.errors import PavescoutError, UnreadableImageError
from pavescout.geometry.views import PhotoView
from pavescout.ingest.metadata import read_metadata
from pavescout.ingest.photos import MAX_PHOTO_BYTES, decode_photo, find_photos
from pavescout.pipeline.batch import list_source_images
from pavescout.storage.records.images import ImageStatus
from tests.support.photo_tags import read_image_record, write_tagged_photo
from tests.support.resaving import (
    VENDORS,
    format_xmp_attributes,
    format_xmp_elements,
    make_crop_transform,
    make_orientation_transform,
    make_resize_transform,
    resave_photo,
)

SAMPLE_PIXELS = np.array([[100.0, 90], [700, 100], [380, 470]])


@pytest.fixture(scope="module")
def photo_paths(geotagged_simulation):
    return sorted(geotagged_simulation.photo_directory.iterdir())


@pytest.fixture(scope="module")
def project_to_ground(geotagged_simulation):
    def project_pixels(path, pixels):
        image = read_image_record(path)
        assert image.status is ImageStatus.WAITING, image.reason
        return PhotoView.from_pose(image.intrinsics, image.pose, geotagged_simulation.scene.projection).to_ground(
            pixels
        )

    return project_pixels


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize(
    ("transform", "pixels"),
    [
        (make_resize_transform(1), SAMPLE_PIXELS),
        (make_resize_transform(0.5), SAMPLE_PIXELS / 2 - 0.25),
        (make_crop_transform(800, 450), SAMPLE_PIXELS - (0, 55)),
    ],
    ids=["as shot", "resized", "16:9"],
)
def test_ground_positions_are_invariant_to_vendor_resize_and_crop(
    photo_paths, project_to_ground, tmp_path, vendor, transform, pixels
):
    resaved_path = resave_photo(photo_paths[3], tmp_path / "a.jpg", vendor, transform)
    assert project_to_ground(resaved_path, pixels) == pytest.approx(
        project_to_ground(photo_paths[3], SAMPLE_PIXELS), abs=0.003
    )


def test_positive_airframe_pitch_points_the_camera_forward_and_positive_roll_left(tmp_path):
    position_xmp = format_xmp_attributes("drone-dji", GpsLatitude=1, GpsLongitude=1)
    attitude_xmp = format_xmp_attributes("Camera", Yaw=90, Pitch=10, Roll=5, AboveGroundAltitude=20)
    pose = read_metadata(write_tagged_photo(tmp_path / "a.jpg", position_xmp + attitude_xmp)).pose
    north, east, _ = pose.rotation.apply([1, 0, 0])
    assert np.degrees(np.arcsin([north, east])) == pytest.approx([5, 10], abs=0.1)


def test_real_tags_give_their_published_values(real_data_directory):
    sample_directory = real_data_directory / "flights/camera-zoo"
    sensefly = read_metadata(sample_directory / "sensefly_canon_elph300.jpg")
    pose = sensefly.pose
    assert (pose.longitude, pose.height_m, pose.tilt_deg) == pytest.approx((-83.3073, 75.4796, 8.9385), abs=1e-4)
    assert sensefly.intrinsics.fx == pytest.approx(4.3 / 6.2 * 1000, rel=0.01)
    assert read_metadata(sample_directory / "sony_qx1_20mp.jpg").geotag.altitude_m == -249
    intrinsics = read_metadata(min((real_data_directory / "flights/garfield-carpark/images").iterdir())).intrinsics
    assert (intrinsics.fx, intrinsics.cx, intrinsics.distortion[4]) == pytest.approx((3591.1, 2270.15, 0.402), abs=0.01)


@pytest.mark.parametrize(("focal_mm", "sensor_aspect"), [(8.8, 2 / 3), (4.5, 3 / 4)])
def test_native_16_by_9_photo_keeps_the_sensor_width(tmp_path, focal_mm, sensor_aspect):
    exif = {Base.FocalLengthIn35mmFilm: 24, Base.FocalLength: focal_mm}
    full_frame, widescreen = (
        read_metadata(write_tagged_photo(tmp_path / "a.jpg", size=(480, round(480 * aspect)), exif=exif)).intrinsics
        for aspect in (sensor_aspect, 9 / 16)
    )
    assert widescreen.fx == pytest.approx(full_frame.fx)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_quarter_turn_orientation_tag_does_not_change_ground_positions(
    photo_paths, project_to_ground, tmp_path, orientation, is_rotated
):
    transform = make_orientation_transform(orientation) if is_rotated else make_resize_transform(1)
    resaved_path = resave_photo(photo_paths[3], tmp_path / "a.jpg", transform=transform, orientation=orientation)
    assert project_to_ground(resaved_path, SAMPLE_PIXELS) == pytest.approx(
        project_to_ground(photo_paths[3], SAMPLE_PIXELS), abs=0.003
    )
    assert cv2.absdiff(decode_photo(resaved_path), decode_photo(photo_paths[3])).mean() < 2


@pytest.mark.parametrize(("size", "orientation"), [((200, 300), 6), ((300, 200), 8)])
def test_transposed_exif_dimensions_do_not_change_intrinsics(tmp_path, size, orientation):
    exif = {Base.ExifImageWidth: 200, Base.ExifImageHeight: 300, Base.FocalLengthIn35mmFilm: 24}
    rotated_path = write_tagged_photo(
        tmp_path / "a.jpg", size=size, root_tags={Base.Orientation: orientation}, exif=exif
    )
    assert (
        read_image_record(rotated_path).intrinsics
        == read_image_record(write_tagged_photo(tmp_path / "b.jpg")).intrinsics
    )


@pytest.mark.parametrize(
    ("orientation", "pixel_orientation", "reason"),
    [(2, 2, "mirrored"), (4, 4, "mirrored"), (3, 3, "rotated"), (1, 6, "rotated")],
)
def test_single_photo_with_ambiguous_orientation_is_not_mapped(
    photo_paths, tmp_path, orientation, pixel_orientation, reason
):
    resaved_path = resave_photo(
        photo_paths[3],
        tmp_path / "a.jpg",
        transform=make_orientation_transform(pixel_orientation),
        orientation=orientation,
    )
    assert reason in read_image_record(resaved_path).reason


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("a.jpg", {"xmp": format_xmp_attributes("drone-dji", ImageSource="InfraredCamera")}, "thermal"),
        ("a.jpg", {"xmp": format_xmp_elements("drone-skydio", CameraSource="INFRARED")}, "thermal"),
        ("a.jpg", {"size": (640, 512), "root_tags": {Base.Model: "XT709"}}, "thermal"),
        ("DJI_20240501101500_0001_T.JPG", {}, "thermal"),
        ("a.jpg", {"xmp": format_xmp_attributes("Camera", BandName="NIR")}, "one band"),
        ("a.jpg", {"exif": {Base.FocalLengthIn35mmFilm: 6}}, "fisheye"),
        ("DJI_20240501101500_0001_V.JPG", {"root_tags": {Base.Model: "M3T"}}, "no position"),
    ],
)
def test_non_colour_sensors_are_distinguished_from_the_colour_camera(tmp_path, name, options, reason):
    assert reason in read_image_record(write_tagged_photo(tmp_path / name, **options)).reason


def test_photo_search_skips_survey_exports(tmp_path):
    (tmp_path / "exports").mkdir()
    for name in ("survey.sqlite", "exports/mosaic.tif", "a.jpg"):
        (tmp_path / name).touch()
    assert find_photos(tmp_path) == [tmp_path / "a.jpg"]


def test_video_input_is_rejected_with_a_specific_message(tmp_path):
    (tmp_path / "a.MP4").touch()
    for source in (tmp_path, tmp_path / "a.MP4"):
        with pytest.raises(PavescoutError, match="Videos are not read"):
            list_source_images(source)


def test_truncated_jpeg_is_rejected_and_trailing_data_is_accepted(photo_paths, tmp_path):
    jpeg_bytes, path = photo_paths[0].read_bytes(), tmp_path / "a.jpg"
    path.write_bytes(jpeg_bytes + b"vendor trailer data" * 500)
    assert read_image_record(path).status is ImageStatus.WAITING
    path.write_bytes(jpeg_bytes[:-3000])
    assert "cut short" in read_image_record(path).reason
    path.write_bytes(jpeg_bytes[:30_000] + jpeg_bytes[-2:])
    with pytest.raises(UnreadableImageError, match="cut short"):
        decode_photo(path)


def test_oversized_photo_is_rejected_from_its_header(photo_paths, tmp_path):
    jpeg_bytes, path = photo_paths[0].read_bytes(), tmp_path / "a.jpg"
    for side_px in (13_000, 60_000):
        path.write_bytes(jpeg_bytes.replace(struct.pack(">HH", 560, 800), struct.pack(">HH", side_px, side_px)))
        assert "limit of 160 megapixels" in read_image_record(path).reason
    with path.open("wb") as file:
        file.write(jpeg_bytes)
        file.truncate(MAX_PHOTO_BYTES + 1)
    assert "limit of 500 MB" in read_image_record(path).reason
