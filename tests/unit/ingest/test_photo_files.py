"""Geotagged copies, XMP stored as text, and photos whose times are outside the log."""

from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image as Pillow
from PIL import PngImagePlugin, TiffImagePlugin, TiffTags
from PIL.ExifTags import GPS, IFD, Base

from pavescout.ingest.metadata import read_metadata
from pavescout.ingest.telemetry.track import GlobalPosition, TelemetryTrack
from pavescout.pipeline.batch import ingest_images, list_source_images
from pavescout.pose.geotagging.clock_mismatch import describe_clock_mismatch
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.images import CameraTime, Image, ImageStatus

XMP = '<x drone-dji:GpsLatitude="47.5" drone-dji:GpsLongitude="8.5" drone-dji:RelativeAltitude="+12.5" />'


def write_photo(path, seed, has_position=False, quality=90):
    exif = Pillow.Exif()
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2026:06:15 10:00:00"}
    if has_position:
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "N",
            GPS.GPSLatitude: (47.0, 27.0, 0.0),
            GPS.GPSLongitudeRef: "E",
            GPS.GPSLongitude: (8.0, 33.0, 0.0),
        }
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(60, 180, (240, 320), np.uint8)
    Pillow.fromarray(pixels).convert("RGB").save(path, exif=exif, quality=quality)


def test_geotagged_copy_replaces_its_original(tmp_path, caplog):
    card_directory = tmp_path / "card"
    for name, seed in {"IMG_1.jpg": 1, "IMG_2.jpg": 2, "other_camera/IMG_1.jpg": 3}.items():
        write_photo(card_directory / name, seed)
    write_photo(card_directory / "geotagged/IMG_1_geotag.jpg", 1, has_position=True)
    write_photo(card_directory / "TAGGED/IMG_2.jpg", 2, has_position=True, quality=75)
    expected_names = {"geotagged/IMG_1_geotag.jpg", "TAGGED/IMG_2.jpg", "other_camera/IMG_1.jpg"}
    with open_writer(tmp_path / "out") as survey:
        for _ in range(2):
            images = ingest_images(survey, card_directory, list_source_images(card_directory), Settings())
            assert {image.name for image in images.values()} == expected_names
            assert {image.name for image in survey.load_images()} == expected_names
    assert "holds the same shot: 2" in caplog.text


def test_original_is_preferred_with_a_flight_log(tmp_path):
    card_directory = tmp_path / "card"
    write_photo(card_directory / "IMG_1.jpg", 1)
    write_photo(card_directory / "GEO/IMG_1.jpg", 1, has_position=True, quality=75)
    with open_writer(tmp_path / "out") as survey:
        ingest_images(survey, card_directory, list_source_images(card_directory), Settings(), has_flight_log=True)
        assert [image.name for image in survey.load_images()] == ["IMG_1.jpg"]


def test_original_that_a_log_geotagged_is_kept_when_a_copy_appears(tmp_path):
    card_directory = tmp_path / "card"
    write_photo(card_directory / "IMG_1.jpg", 1)
    with open_writer(tmp_path / "out") as survey:
        (image,) = ingest_images(survey, card_directory, list_source_images(card_directory), Settings()).values()
        survey.save_image(image.replace_fields(capture_time=1e9))
        write_photo(card_directory / "geotagged/IMG_1_geotag.jpg", 1, has_position=True)
        assert list(ingest_images(survey, card_directory, list_source_images(card_directory), Settings())) == [image.id]


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_xmp_stored_as_text_is_read(tmp_path, name):
    tiff_tags, png_chunks = TiffImagePlugin.ImageFileDirectory_v2(), PngImagePlugin.PngInfo()
    tiff_tags.tagtype[TiffImagePlugin.XMP] = TiffTags.ASCII
    tiff_tags[TiffImagePlugin.XMP] = XMP
    png_chunks.add_text("XML:com.adobe.xmp", XMP)
    Pillow.new("RGB", (64, 48)).save(tmp_path / name, tiffinfo=tiff_tags, pnginfo=png_chunks)
    assert read_metadata(tmp_path / name).geotag.height_m == 12.5


def test_clock_mismatch_gives_both_time_ranges_and_the_offset():
    start_s, track = datetime(2026, 6, 15, 10, tzinfo=UTC).timestamp(), TelemetryTrack()
    for time_s in (0, 90):
        track.add_position(time_s, GlobalPosition(8.5, 47.5, 400, 10))
        track.add_utc_time(time_s, start_s - 86400 + time_s)
        track.add_receive_time(time_s, start_s + time_s)
    photo = Image(id="a", name="a.jpg", path="", status=ImageStatus.UNLOCATED)
    photos = [photo.replace_fields(camera_time=CameraTime(start_s + time_s, False, False)) for time_s in (50, 20)]
    reason = describe_clock_mismatch(photos, track)
    assert (
        "the log covers 2026-06-14 10:00:00 to 10:01:30 UTC, and the photos 2026-06-15 10:00:20 to 10:00:50" in reason
    )
    assert "(-86400 if" in reason
    assert "the photos record no time" in describe_clock_mismatch([photo], track)
