"""Geotagging by visual odometry, for photos whose tags and flight log give no complete pose."""

import math
from collections.abc import Iterator

import msgspec

from pavescout.errors import UnreadableImageError
from pavescout.ingest.image_records import assign_image_status, get_rejection_reason
from pavescout.ingest.image_verification import record_if_replaced
from pavescout.ingest.metadata import PhotoMetadata, read_metadata
from pavescout.ingest.vendors import Geotag
from pavescout.pipeline.alignment import make_inspection_phase
from pavescout.pipeline.dispatch import JobPhase
from pavescout.pose.geotagging.visual_odometry import GeotaggedPhoto, VisualOdometry
from pavescout.settings import Settings
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey

_ROTATION_THRESHOLD_RAD = math.radians(45)


def generate_odometry_phases(survey: Survey, settings: Settings, has_flight_log: bool) -> Iterator[JobPhase]:
    """Yield the inspection phase, then estimate the missing poses.

    Rotated files are corrected too: a log gives the sensor's attitude, and does not show an editor's rotation.
    """
    images = [image for image in survey.load_images() if image.status is not ImageStatus.UNREADABLE]
    shots = {i.id: shot for i in images if i.pose is None and (shot := _make_shot_from_metadata(survey, i))}
    target_ids = {*shots, *(i.id for i in images if has_flight_log and _is_possibly_rotated(survey, i))}
    if not target_ids:
        return
    shots |= {i.id: shot for i in images if (shot := _make_shot_from_pose(i))}
    photos = sorted((i for i in images if i.id in shots), key=lambda i: (i.sort_time, i.name))
    yield make_inspection_phase(survey, photos)

    strips: dict[tuple[int, ...], list[Image]] = {}
    for photo in photos:  # group by image size, since an aircraft's two cameras trigger together
        strips.setdefault(tuple(sorted((photo.width, photo.height))), []).append(photo)
    with survey.open_transaction():
        for strip in strips.values():
            _geotag_strip(survey, strip, [shots[photo.id] for photo in strip], target_ids, settings)


def is_odometry_candidate(survey: Survey, image: Image) -> bool:
    """Return whether `image` is unlocated, and has the tags from which its overlap may locate it."""
    return image.status is ImageStatus.UNLOCATED and not image.pose and bool(_make_shot_from_metadata(survey, image))


def _geotag_strip(
    survey: Survey, photos: list[Image], shots: list[GeotaggedPhoto], target_ids: set[str], settings: Settings
) -> None:
    odometry = VisualOdometry(shots, lambda index: survey.alignment.load_features(photos[index]))
    for index, photo in enumerate(photos):
        if photo.id not in target_ids or not (pose := odometry.estimate_pose(index)):
            continue
        if photo.pose is None:
            survey.save_image(assign_image_status(photo.replace_fields(pose=pose), settings))
        elif (pose.rotation * photo.pose.rotation.inv()).magnitude() > _ROTATION_THRESHOLD_RAD:
            rotated_pose = msgspec.structs.replace(photo.pose, quaternion=pose.quaternion)
            survey.save_image(assign_image_status(photo.replace_fields(pose=rotated_pose), settings))


def _try_read_metadata(survey: Survey, image: Image) -> PhotoMetadata | None:
    try:
        return None if record_if_replaced(survey, image) else read_metadata(survey.get_image_path(image), image.name)
    except UnreadableImageError:  # the file may have been removed
        return None


def _is_possibly_rotated(survey: Survey, image: Image) -> bool:
    """Return whether an editor may have rotated the file. A photo recorded in flight is unedited."""
    if image.capture_time is None or image.recorder:
        return False
    metadata = _try_read_metadata(survey, image)
    return metadata is not None and metadata.is_possibly_rotated


def _make_shot_from_metadata(survey: Survey, image: Image) -> GeotaggedPhoto | None:
    metadata = image.intrinsics and _try_read_metadata(survey, image)
    if not (image.intrinsics and metadata and metadata.geotag) or get_rejection_reason(metadata, image.intrinsics):
        return None
    return GeotaggedPhoto(metadata.geotag, image.intrinsics)


def _make_shot_from_pose(image: Image) -> GeotaggedPhoto | None:
    pose = image.pose
    if pose is None or image.intrinsics is None or image.status is ImageStatus.EXCLUDED:
        return None
    position = pose.longitude, pose.latitude, pose.accuracy_m, pose.altitude_m
    return GeotaggedPhoto(Geotag(*position, pose.height_m, pose.rotation), image.intrinsics)
