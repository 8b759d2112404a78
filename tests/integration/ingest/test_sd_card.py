"""Ingestion of an SD card with photos from several vendors and sensors."""

import shutil

import pytest
from PIL import Image

from benchmarks.common import read_cracks, read_features, run_pavescout
from pavescout.cracks.metrics import compute_length_metrics
from pavescout.ingest.telemetry.recorder import RecorderClock
from pavescout.onboard.photo_intake import PhotoIntake
from pavescout.pipeline.batch import ingest_images, list_source_images
from pavescout.pose.geotagging.geotag import geotag_from_logs
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.images import ImageStatus
from tests.support.photo_tags import write_tagged_photo
from tests.support.resaving import VENDORS, make_orientation_transform, resave_photo


@pytest.fixture(scope="module")
def photo_paths(geotagged_simulation):
    return sorted(geotagged_simulation.photo_directory.iterdir())


def test_log_geotagging_excludes_the_thermal_photo_of_each_pair(simulation, tmp_path):
    card_directory = shutil.copytree(simulation.photo_directory, tmp_path / "card")
    for path in simulation.photo_directory.iterdir():
        with Image.open(path) as colour_image:
            colour_image.reduce(4).save(card_directory / f"DJI_{path.stem}_T.JPG", exif=colour_image.getexif())
    with open_writer(tmp_path / "out") as survey:
        images = ingest_images(survey, card_directory, list_source_images(card_directory), Settings())
        geotag_from_logs(survey, list(images.values()), [simulation.log_path], Settings())
        statuses = {(image.name[:3], image.status) for image in survey.load_images()}
    assert statuses == {("SIM", ImageStatus.WAITING), ("DJI", ImageStatus.EXCLUDED)}


@pytest.fixture(scope="module")
def card_directory(photo_paths, real_data_directory, tmp_path_factory):
    """Return an SD card directory with the flight in nine vendors' tag formats, plus invalid and unrelated files."""
    card_directory = tmp_path_factory.mktemp("card")
    variants = [{"vendor": vendor} for vendor in VENDORS[:4]]
    variants += [{"vendor": "sony", "orientation": 3, "is_below_sea_level": True}, {"vendor": "sequoia"}]
    variants += [{"vendor": vendor} for vendor in VENDORS[4:]]
    variants += [
        {"transform": make_orientation_transform(3), "orientation": 3},
        {"transform": make_orientation_transform(6)},
    ]
    names = ("DJI_0001.JPG", "Überflug №2.Jpeg", "滑走路.jpg")
    for index, (source_path, variant) in enumerate(zip(photo_paths, variants, strict=True)):
        last_path = resave_photo(
            source_path, card_directory / "DCIM" / f"10{index // 3}MEDIA" / names[index % 3], **variant
        )
    shutil.copy(last_path, card_directory / "copy.jpg")
    shutil.copy(real_data_directory / "flights/camera-zoo/dji_m3t_no_gps.jpg", card_directory / "heat.jpg")
    (card_directory / "cut.jpg").write_bytes(last_path.read_bytes()[:30_000] + bytes(90_000))
    for name in ("._copy.jpg", "copy.xmp", "a.MP4", "a.SRT", "a.DNG", "$RECYCLE.BIN/a.jpg"):
        (card_directory / name).parent.mkdir(exist_ok=True)
        (card_directory / name).write_bytes(b"\0\5\x16\7")
    return card_directory


def test_mixed_vendor_card_gives_the_true_cracks(geotagged_simulation, card_directory, tmp_path):
    run_pavescout("process", card_directory, "--out", tmp_path)
    rows = [photo["properties"] for photo in read_features(tmp_path / "photos.geojson")]
    excluded_statuses = {row["name"]: row["status"] for row in rows if row["status"] != "done"}
    assert (len(rows), excluded_statuses) == (13, {"cut.jpg": "unreadable", "heat.jpg": "set_aside"})
    assert sum(row["placed_by"] == "overlap" for row in rows) == 4
    detected_lines = [crack.points for crack in read_cracks(tmp_path, geotagged_simulation.scene.projection)]
    metrics = compute_length_metrics(
        detected_lines, [crack.points for crack in geotagged_simulation.scene.true_cracks], 0.2
    )
    assert metrics.f1 > 0.97
    assert metrics.predicted_length == pytest.approx(metrics.true_length, rel=0.03)


def test_photo_intake_and_batch_ingestion_give_the_same_records(card_directory, tmp_path):
    def summarise_images(survey):
        images = survey.load_images()
        return sorted((image.width, image.status, str(image.pose), str(image.camera_time)) for image in images)

    card_directory = shutil.copytree(card_directory, tmp_path / "card")
    (card_directory / "cut.jpg").unlink()  # the daemon would wait for a truncated file to be completed
    write_tagged_photo(card_directory / "DJI_20240501101500_0001_T.JPG")
    with open_writer(tmp_path / "processed") as batch_survey, open_writer(tmp_path / "flown") as onboard_survey:
        ingest_images(batch_survey, card_directory, list_source_images(card_directory), Settings())
        intake = PhotoIntake(card_directory, onboard_survey, Settings(), RecorderClock.from_last_timestamp(0))
        while not onboard_survey.load_images() or intake.is_busy:
            intake.scan_directory()
            intake.ingest_next_photo()
        assert summarise_images(onboard_survey) == summarise_images(batch_survey)
