"""Construction of an image's record from its file, and assignment of its status."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pavescout.errors import UnreadableImageError
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import FLIGHT_YAW_SOURCE, Pose
from pavescout.ingest.metadata import PhotoMetadata, read_metadata
from pavescout.ingest.sidecars import has_georeference_sidecar
from pavescout.settings import CameraSettings, Settings
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.text import replace_unprintable


@dataclass(frozen=True)
class PhotoAcceptanceParameters:
    max_tilt_deg: float = 25
    max_off_nadir_ray_deg: float = 78
    max_half_diagonal_deg: float = 70  # A wider lens is a fisheye.
    min_height_m: float = 1.5


_PARAMETERS = PhotoAcceptanceParameters()
_MISSING_POSE_REMEDY = "give the flight's --log, or its scale with --gsd"
_ROTATED_REASON = "an editor has rotated it, so its heading is lost; give the camera's original"


def build_image_record(path: Path, image_id: str, name: str, settings: Settings) -> Image:
    """Build a record from the header of `path`. An unreadable file has status `UNREADABLE` and a reason."""
    image = Image(id=image_id, name=name, path=str(path), status=ImageStatus.UNLOCATED)
    missing_crs_reason = None
    try:
        if _is_possible_orthophoto(path, name):
            from pavescout.ingest import orthophoto

            if isinstance(header := orthophoto.read_orthophoto_header(path), tuple):
                width, height, georeference = header
                image = image.replace_fields(width=width, height=height, georeference=georeference)
                return image.replace_fields(
                    status=ImageStatus.WAITING, camera_time=orthophoto.read_acquisition_time(path)
                )
            missing_crs_reason = header
        metadata = read_metadata(path, name)
    except UnreadableImageError as error:
        return image.replace_fields(status=ImageStatus.UNREADABLE, reason=missing_crs_reason or str(error))
    image = image.replace_fields(
        width=metadata.width,
        height=metadata.height,
        camera_time=metadata.camera_time,
        intrinsics=_apply_camera_settings(metadata.intrinsics, metadata.width, metadata.height, settings.camera),
        pose=metadata.pose,
        reason=missing_crs_reason or f"it records no {metadata.missing_pose_component}; {_MISSING_POSE_REMEDY}",
    )
    if rejection_reason := get_rejection_reason(metadata, image.intrinsics):
        return image.replace_fields(status=ImageStatus.EXCLUDED, reason=rejection_reason)
    if metadata.is_rotated and not settings.analysis.gsd_mm:
        return image.replace_fields(status=ImageStatus.EXCLUDED, reason=_ROTATED_REASON)
    return assign_image_status(image, settings)


def _is_possible_orthophoto(path: Path, name: str) -> bool:
    if path.suffix.lower() in (".tif", ".tiff"):
        return True
    try:
        # Some tools write approximate world files for a flight's photos, whose own poses are more accurate.
        return has_georeference_sidecar(path) and read_metadata(path, name).pose is None
    except UnreadableImageError:  # An orthophoto may exceed the limits for a photo.
        return True


def get_rejection_reason(metadata: PhotoMetadata, intrinsics: CameraIntrinsics | None) -> str | None:
    """Return the reason that a photo is unusable regardless of its pose, or None."""
    if metadata.is_mirrored:
        return "its EXIF orientation marks it as mirrored; give the camera's original"
    if intrinsics and intrinsics.half_diagonal_deg > _PARAMETERS.max_half_diagonal_deg:
        return "a fisheye lens took it; survey with an ordinary one"
    return metadata.non_colour_reason


def is_file_rejected(image: Image) -> bool:
    """Return whether the file itself is unusable, so that no telemetry can change the image's status."""
    is_excluded = image.status is ImageStatus.EXCLUDED and image.capture_time is None
    return is_excluded or image.status is ImageStatus.UNREADABLE


def format_display_name(path: Path, root: Path) -> str:
    return replace_unprintable(os.fsencode(path.relative_to(root).as_posix()).decode(errors="replace"))


def merge_stored_fields(image: Image, stored: Image, settings: Settings) -> Image:
    """Return the re-read `image` with the fields of `stored` that came from telemetry or an earlier run's options."""
    is_rejected = is_file_rejected(image)
    flight_fields = ("recorder", "arrival_time", "trigger_time", "capture_time", "flight")
    image = image.replace_fields(**{name: getattr(stored, name) for name in flight_fields})
    if image.georeference:
        return image.replace_fields(camera_time=stored.camera_time or image.camera_time)  # keeps a --date
    if is_rejected:
        return image
    image = image.replace_fields(pose=stored.pose if stored.capture_time is not None else image.pose)
    if not settings.analysis.gsd_mm:
        image = image.replace_fields(intrinsics=image.intrinsics or stored.intrinsics)
        if image.pose is None and stored.gsd_m:
            return image.replace_fields(status=ImageStatus.WAITING, reason=None, gsd_m=stored.gsd_m)
    if image.pose is None and stored.recorder:  # Received in flight, and not geotagged yet.
        return image.replace_fields(status=ImageStatus.UNLOCATED, reason=stored.reason, gsd_m=None)
    return assign_image_status(image, settings)


def assign_image_status(image: Image, settings: Settings) -> Image:
    """Return `image` with the status and reason that follow from its pose and intrinsics."""
    pose, intrinsics = image.pose, image.intrinsics
    gsd_m = settings.analysis.gsd_mm and settings.analysis.gsd_mm / 1000
    if pose is None:
        return image.replace_fields(status=ImageStatus.WAITING, reason=None, gsd_m=gsd_m) if gsd_m else image
    image = image.replace_fields(gsd_m=None)
    if pose.height_m < _PARAMETERS.min_height_m:
        reason = f"taken {pose.height_m:.1f} m above the take-off point, so not in survey flight"
        return image.replace_fields(status=ImageStatus.EXCLUDED, reason=reason)
    if intrinsics is None and gsd_m:
        intrinsics = CameraIntrinsics.from_focal_length(image.width, image.height, pose.height_m / gsd_m)
    if intrinsics is None:
        reason = "it records no focal length; set field_of_view_deg under [camera], or give --gsd"
        return image.replace_fields(status=ImageStatus.UNLOCATED, reason=reason)
    if tilt_reason := check_tilt(pose, intrinsics):
        return image.replace_fields(status=ImageStatus.EXCLUDED, reason=tilt_reason)
    return image.replace_fields(status=ImageStatus.WAITING, reason=None, intrinsics=intrinsics)


def check_tilt(pose: Pose, intrinsics: CameraIntrinsics) -> str | None:
    """Return the reason that a photo is too oblique to measure, or None."""
    if pose.tilt_deg <= min(_PARAMETERS.max_tilt_deg, _PARAMETERS.max_off_nadir_ray_deg - intrinsics.half_diagonal_deg):
        return None
    reason = f"the camera looked {pose.tilt_deg:.0f} degrees off straight down; point it down"
    if pose.source not in ("exif", "overlap", FLIGHT_YAW_SOURCE):
        reason += ", or correct mount_deg or use_gimbal in the settings"
    return reason


def _apply_camera_settings(
    intrinsics: CameraIntrinsics | None, width: int, height: int, camera: CameraSettings
) -> CameraIntrinsics | None:
    if camera.field_of_view_deg:
        intrinsics = CameraIntrinsics.from_field_of_view(width, height, camera.field_of_view_deg)
    if intrinsics and camera.distortion:
        return msgspec.structs.replace(intrinsics, distortion=camera.distortion)
    return intrinsics
