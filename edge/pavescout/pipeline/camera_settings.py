"""Application of changed camera settings to stored photos. A photo stays outdated until that succeeds."""

from collections.abc import Collection
from pathlib import Path

from pavescout.ingest.image_records import build_image_record, merge_stored_fields
from pavescout.ingest.image_verification import has_original_file, record_if_replaced
from pavescout.pose.geotagging.geotag import geotag_from_logs, geotag_from_recordings
from pavescout.settings import Settings
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey

_OUTDATED_REASON = "its pose is outdated"  # Geotagging overwrites a reason, which shows that it handled the photo.


def reload_image_metadata(survey: Survey, settings: Settings, images: list[Image]) -> None:
    """Rebuild the record of each of `images` from its file, with the lens of `settings`."""
    reloaded_ids = set()
    for stored in images:
        # The ID of an unreadable image may be the hash of its path.
        if stored.status is not ImageStatus.UNREADABLE and record_if_replaced(survey, stored):
            continue
        if has_original_file(survey, stored):
            image = build_image_record(survey.get_image_path(stored), stored.id, stored.name, settings)
            survey.save_image(merge_stored_fields(image.replace_fields(path=stored.path), stored, settings))
            reloaded_ids.add(stored.id)
    clear_outdated_intrinsics(survey, reloaded_ids)


def clear_outdated_intrinsics(survey: Survey, image_ids: Collection[str]) -> None:
    outdated = survey.outstanding.load_work().outdated_intrinsics
    survey.outstanding.update_work(outdated_intrinsics={k: v for k, v in outdated.items() if k not in image_ids})


def geotag_photos(survey: Survey, settings: Settings, log_paths: list[Path], log_image_ids: Collection[str]) -> None:
    """Geotag the unlocated and outdated photos from recorded telemetry, and `log_image_ids` from `log_paths`."""
    outdated = survey.outstanding.load_work().outdated_poses
    photos = [photo for photo in survey.load_images() if photo.id in outdated]
    for photo in photos:
        if photo.arrival_time:
            survey.save_image(photo.replace_fields(pose=None, status=ImageStatus.UNLOCATED))
    geotag_from_recordings(survey, settings)
    located_ids = {photo.id for photo in survey.load_images() if photo.arrival_time and photo.pose}
    photos = [photo for photo in photos if photo.id not in located_ids]
    for photo in photos:
        survey.save_image(photo.replace_fields(reason=_OUTDATED_REASON))
    if log_paths:
        geotag_from_logs(survey, [i for i in survey.load_images() if i.id in log_image_ids], log_paths, settings)
    unhandled_ids = {photo.id for photo in survey.load_images() if photo.reason == _OUTDATED_REASON}
    for photo in photos:
        if photo.id in unhandled_ids:
            survey.save_image(photo)
    survey.outstanding.update_work(outdated_poses={k: v for k, v in outdated.items() if k in unhandled_ids})
