"""The preflight checks of `pavescout doctor`."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pavescout.errors import PavescoutError
from pavescout.ingest.image_records import build_image_record
from pavescout.ingest.photos import walk_photos
from pavescout.ingest.video import VideoSource
from pavescout.onboard.check_result import CheckResult, run_check
from pavescout.onboard.hardware_checks import HardwareChecks
from pavescout.onboard.link_checks import LinkChecks
from pavescout.onboard.package_checks import check_packages
from pavescout.settings import Settings

_MIN_FREE_BYTES = 5 * 10**9  # 600 photos of 20 MP


def run_preflight_checks(
    mavlink_url: str | None,
    photo_directory: Path | None,
    camera_source: str | None,
    output_directory: Path,
    settings: Settings,
    trigger_timeout_s: float | None = None,
) -> Iterator[CheckResult]:
    if mavlink_url:
        with closing(LinkChecks(mavlink_url, settings)) as link:
            yield from run_link_checks(link, not camera_source, trigger_timeout_s)
    else:
        yield run_check("link", None, "give --mavlink")
        yield run_check("fix", None, "needs the link")
    if camera_source:
        yield run_check("camera", lambda: _check_camera(camera_source, settings))
    else:
        check = photo_directory and (lambda: _check_photo_directory(photo_directory, settings))
        yield run_check("camera", check, "give --photos")
    yield run_check("disk", lambda: _check_disk(output_directory))
    yield run_check("packages", check_packages)
    hardware = HardwareChecks(settings)
    yield (model_result := run_check("model", hardware.check_models))
    yield run_check("back end", model_result.passed and hardware.check_backends, "no model")
    yield run_check("agreement", hardware.uses_gpu and hardware.check_backend_divergence, "nothing runs on a GPU")
    yield run_check("speed", hardware.is_loaded and hardware.check_throughput, "no back end")


def run_link_checks(link: LinkChecks, requires_trigger: bool, trigger_timeout_s: float | None) -> Iterator[CheckResult]:
    yield run_check("link", link.check_link)
    yield run_check("fix", link.is_connected and link.check_gnss_fix, "needs the link")
    if link.is_connected:
        yield run_check("autopilot", lambda: link.check_parameters(requires_trigger))
        yield run_check(
            "trigger", requires_trigger and (lambda: link.check_trigger(trigger_timeout_s)), "video has none"
        )
        yield run_check("attitude", link.check_attitude_source)


def _check_camera(source: str, settings: Settings) -> str:
    with closing(VideoSource(source)) as video:
        jpeg = video.grab_frame(time.monotonic()) and video.encode_frame()
    if not jpeg:
        raise PavescoutError("The camera opens but sends no frames. Check its mode and its power.")
    if not settings.camera.field_of_view_deg:
        raise PavescoutError("Video carries no focal length. Set field_of_view_deg under [camera].")
    return "sends frames"


def _check_photo_directory(photo_directory: Path, settings: Settings) -> str:
    if not (photo_directory.is_dir() and os.access(photo_directory, os.R_OK | os.X_OK)):
        raise PavescoutError(f"Cannot read {photo_directory}. Create or mount it, and let this user read it.")
    newest_entry = max(walk_photos(photo_directory), key=lambda entry: entry.stat().st_mtime, default=None)
    if newest_entry is None:
        raise PavescoutError(f"{photo_directory} holds no photo. Take a test shot, and see that it lands there.")
    image = build_image_record(Path(newest_entry.path), "", newest_entry.name, settings)
    if not image.width:
        raise PavescoutError(f"{image.name}: {image.reason}.")
    if image.intrinsics is None:
        raise PavescoutError(f"{image.name} has no focal length. Set field_of_view_deg under [camera].")
    gsd_mm = 14_000 / image.intrinsics.fx
    return f"{image.name}, {image.width} x {image.height}, {gsd_mm:.1f} mm a pixel from 14 m"


def _check_disk(output_directory: Path) -> str:
    directory = next(path for path in (output_directory, *output_directory.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        message = f"Cannot write to {directory}: {error.strerror}. Grant this user write access, or change --out."
        raise PavescoutError(message) from error
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < _MIN_FREE_BYTES:
        raise PavescoutError(f"Only {free_bytes / 1e9:.1f} GB is free, and a flight needs 5. Delete old surveys.")
    return f"{free_bytes / 1e9:.0f} GB free"
