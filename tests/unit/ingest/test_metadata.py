"""Pose, intrinsics and time from EXIF, XMP and file names."""

import contextlib
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from pavescout.errors import UnreadableImageError
from pavescout.ingest.image_records import build_image_record
from pavescout.ingest.metadata import parse_filename_time, read_metadata
from pavescout.settings import Settings
from pavescout.storage.records.images import ImageStatus


def write_photo(path, xmp="", gps=None, exif=None):
    tags = Image.Exif()
    tags[IFD.GPSInfo], tags[IFD.Exif] = gps or {}, exif or {Base.FocalLengthIn35mmFilm: 24}
    Image.new("RGB", (300, 200)).save(path, exif=tags, xmp=xmp.encode())
    return path


def test_dji_tags_give_pose_and_intrinsics(real_data_directory):
    metadata = read_metadata(real_data_directory / "flights/mirafiori-rtk/images/DJI_0100.JPG")
    pose, intrinsics = metadata.pose, metadata.intrinsics
    assert (pose.latitude, pose.longitude, pose.height_m) == (45.03151977, 7.62079889, 44.45)
    assert pose.tilt_deg == pytest.approx(0.1)
    assert (intrinsics.fx, intrinsics.cx, intrinsics.distortion[0]) == pytest.approx(
        (1973.09, 780.46, -0.42275), abs=0.01
    )


def test_intrinsics_scale_with_a_resized_photo(real_data_directory, tmp_path):
    with Image.open(real_data_directory / "flights/mirafiori-rtk/images/DJI_0100.JPG") as photo:
        photo.resize((800, 650)).save(tmp_path / "a.jpg", exif=photo.getexif(), xmp=photo.info["xmp"])
    assert read_metadata(tmp_path / "a.jpg").intrinsics.fx == pytest.approx(1973.09 / 2, abs=0.01)


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("dji_h20t.jpg", ImageStatus.EXCLUDED, "thermal"),
        ("dji_phantom4rtk.tif", ImageStatus.EXCLUDED, "30 degrees off"),
        ("parrot_chlorophyll.jpg", ImageStatus.UNLOCATED, "no height"),
        ("dji_mavic2pro.jpg", ImageStatus.EXCLUDED, "91 degrees off"),
        ("dji_m3t_no_gps.jpg", ImageStatus.EXCLUDED, "thermal"),
        ("sony_qx1_20mp.jpg", ImageStatus.UNLOCATED, "no height"),
    ],
)
def test_unmappable_photo_has_a_status_and_reason(real_data_directory, name, status, reason):
    image = build_image_record(real_data_directory / "flights/camera-zoo" / name, "id", name, Settings())
    assert image.status is status
    assert reason in image.reason


def test_southern_and_western_positions_and_xmp_elements_are_parsed(tmp_path):
    gps = {GPS.GPSLatitudeRef: "S", GPS.GPSLatitude: (33.0, 30.0, 0.0)}
    gps |= {GPS.GPSLongitudeRef: "W", GPS.GPSLongitude: (70.0, 45.0, 0.0)}
    xmp = "<drone-dji:RelativeAltitude>+14.5</drone-dji:RelativeAltitude>"
    xmp += "<drone-dji:GimbalYawDegree>-90</drone-dji:GimbalYawDegree>"
    pose = read_metadata(write_photo(tmp_path / "a.jpg", xmp, gps)).pose
    assert (pose.latitude, pose.longitude, pose.height_m) == (-33.5, -70.75, 14.5)
    assert pose.rotation.apply([0, 0, -1]) == pytest.approx([0, -1, 0])  # the image's top is west


def test_zero_coordinates_count_as_a_missing_position(tmp_path):
    xmp = 'drone-dji:GpsLatitude="0.0" drone-dji:GpsLongitude="0.0" drone-dji:RelativeAltitude="9"'
    assert read_metadata(write_photo(tmp_path / "a.jpg", xmp)).missing_pose_component == "position"


def test_camera_time_keeps_subseconds_and_time_zone(tmp_path):
    exif = {Base.DateTimeOriginal: "2026:06:15 12:00:00", Base.SubsecTimeOriginal: "05"}
    metadata = read_metadata(write_photo(tmp_path / "a.jpg", exif=exif | {Base.OffsetTimeOriginal: "+02:00"}))
    expected = datetime(2026, 6, 15, 10, 0, 0, 50_000, UTC).timestamp()
    assert (metadata.camera_time.seconds, metadata.camera_time.has_time_zone) == (expected, True)


@pytest.mark.parametrize(
    ("stem", "subseconds"), [("2018080501004480Z", 0.8), ("IMG_20180805_010044_0012", 0), ("2018-08-05T01-00-44", 0)]
)
def test_time_is_parsed_from_the_file_name(stem, subseconds):
    expected = datetime(2018, 8, 5, 1, 0, 44, tzinfo=UTC).timestamp() + subseconds
    assert parse_filename_time(stem).seconds == expected


@pytest.fixture(scope="module")
def scratch_path(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "a.jpg"


@given(seed=st.integers(0, 10**6))
def test_corrupted_metadata_is_unreadable_or_gives_a_valid_pose(geotagged_simulation, scratch_path, seed):
    jpeg_bytes = np.fromfile(next(geotagged_simulation.photo_directory.iterdir()), np.uint8)
    rng = np.random.default_rng(seed)
    jpeg_bytes[rng.integers(2, 1000, 6)] = rng.integers(0, 256, 6)
    jpeg_bytes.tofile(scratch_path)
    with contextlib.suppress(UnreadableImageError):
        pose = read_metadata(scratch_path).pose
        assert pose is None or (abs(pose.latitude) <= 90 and np.isfinite(pose.quaternion).all())
