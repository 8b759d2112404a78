"""`process` and `report`: batch runs of the stages over existing files."""

import hashlib
import logging
import os
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec

from pavescout.errors import PavescoutError
from pavescout.ingest.duplicate_photos import find_duplicate_photos
from pavescout.ingest.image_records import build_image_record, format_display_name, merge_stored_fields
from pavescout.ingest.image_verification import has_original_file
from pavescout.ingest.photos import PHOTO_SUFFIXES, compute_content_hash, compute_file_signature, find_photos
from pavescout.pci.inspection_import import InspectionImport
from pavescout.pipeline.camera_settings import clear_outdated_intrinsics, geotag_photos, reload_image_metadata
from pavescout.pipeline.odometry_geotagging import generate_odometry_phases, is_odometry_candidate
from pavescout.pipeline.session import ProcessingSession, open_session
from pavescout.pipeline.task_planning import exclude_distant_images
from pavescout.pose.survey_membership import is_located, reject_other_date, reject_other_site
from pavescout.progress import make_progress_bar
from pavescout.report.outputs import ProcessingOutcome, write_outputs
from pavescout.settings import SettingOverrides, Settings, read_settings
from pavescout.storage.database import DATABASE_FILENAME, SurveyInUseError, open_reader, require_survey
from pavescout.storage.records.dates import is_valid_timestamp
from pavescout.storage.records.images import CameraTime, Image, ImageStatus
from pavescout.storage.survey import Survey

log = logging.getLogger(__name__)


def process_images(
    source: Path,
    survey_directory: Path,
    settings: Settings,
    site_path: Path | None,
    log_paths: list[Path],
    orthophoto_date: date | None = None,
    is_same_survey: bool = False,
) -> ProcessingOutcome:
    source = source.resolve()
    paths, source_ids = list_source_images(source), set[str]()

    def add_images(survey: Survey, previous_settings: Settings) -> None:
        stored_images = survey.load_images()
        images = ingest_images(survey, source, paths, settings, has_flight_log=bool(log_paths))
        source_ids.update(images)
        if orthophoto_date:
            _save_orthophoto_date(survey, list(images.values()), orthophoto_date)
        # Photos that an earlier `process` added may be from another camera, so they keep their settings.
        affected_images = [image for image in stored_images if image.id in images or image.recorder]
        survey.outstanding.mark_outdated_images(previous_settings, settings, affected_images)
        clear_outdated_intrinsics(survey, source_ids)
        _update_images(survey, settings, log_paths, source_ids)
        if not is_same_survey:
            _reject_foreign_images(survey, stored_images)

    with open_session(survey_directory, settings, site_path, update_images=add_images) as session:
        survey = session.survey
        _finish_work(session, has_flight_log=bool(log_paths))
        # Photos that are geotagged, and only lack intrinsics, count as usable.
        has_usable_images = any(
            image.id in source_ids and (image.status is ImageStatus.DONE or image.pose)
            for image in survey.load_images(ImageStatus.DONE, ImageStatus.UNLOCATED)
        )
        outcome = write_outputs(survey)
        return replace(outcome, has_usable_images=has_usable_images and outcome.has_usable_images)


def rebuild_outputs(
    survey_directory: Path,
    site_path: Path | None,
    log_paths: list[Path],
    settings_file: Path | None,
    flags: SettingOverrides | None = None,
    inspection_import: InspectionImport | None = None,
    reanalyse: bool = False,
) -> ProcessingOutcome:
    """Finish the survey's pending work, unless a daemon holds its lock, and write the outputs."""
    require_survey(survey_directory)
    has_new_settings, base_settings = settings_file is not None, resolve_settings(survey_directory, settings_file)
    settings, stored_settings = base_settings.apply_overrides(flags or {}), resolve_settings(survey_directory, None)
    # A release's new default models are not a request to analyse again.
    reanalyse |= bool((flags or {}).get("analysis", {}).get("model")) or settings.wear != stored_settings.wear
    reanalyse |= has_new_settings and any(s.analysis.manifest_paths for s in (settings, stored_settings))

    def apply_settings(survey: Survey, previous_settings: Settings) -> None:
        images = survey.load_images()
        survey.outstanding.mark_outdated_images(previous_settings, settings, images)
        if has_new_settings:
            reload_image_metadata(survey, settings, images)
        _update_images(survey, settings, log_paths, {image.id for image in images})

    try:
        with open_session(survey_directory, settings, site_path, reanalyse, apply_settings) as session:
            _finish_work(session, has_flight_log=bool(log_paths))
            if inspection_import:
                inspection_import.save_to_survey(session.survey)
            return write_outputs(session.survey)
    except SurveyInUseError:
        if site_path or log_paths or inspection_import or has_new_settings or reanalyse or settings != base_settings:
            raise
        with open_reader(survey_directory) as survey:
            return write_outputs(survey, is_daemon_running=True)


def list_source_images(source: Path) -> list[Path]:
    paths = find_photos(source) if source.is_dir() else [source]
    if not paths or (source.is_file() and source.suffix.lower() not in ("", *PHOTO_SUFFIXES)):
        raise PavescoutError(
            f"{source} holds no images ({', '.join(PHOTO_SUFFIXES)}). Give a photo, a directory of photos "
            "or a GeoTIFF. Videos are not read, and raw or HEIF photos must be saved as JPEG."
        )
    return paths


def ingest_images(
    survey: Survey, source: Path, paths: list[Path], settings: Settings, has_flight_log: bool = False
) -> dict[str, Image]:
    root_directory = source if source.is_dir() else source.parent
    with make_progress_bar() as progress, survey.open_transaction():
        tracked_paths = progress.track(paths, description="Reading")
        entries = ((path, _ingest_file(survey, path, root_directory, settings)) for path in tracked_paths)
        images_by_path = dict({image.id: (path, image) for path, image in entries}.values())
        images = {image.id: image for image in images_by_path.values()}
        # A photo that was received in flight or geotagged by an earlier run keeps its results.
        duplicates = [
            image
            for image in find_duplicate_photos(images_by_path, has_flight_log)
            if not (image.recorder or image.capture_time)
        ]
        for duplicate in duplicates:
            survey.delete_image(images.pop(duplicate.id))
    if duplicates:
        message = "Each shot counts once. Photos skipped because another file holds the same shot: %d, such as %s"
        log.warning(message, len(duplicates), duplicates[0].name)
    return images


def resolve_settings(survey_directory: Path, settings_file: Path | None) -> Settings:
    """Return the settings in `settings_file`, or else those of the last run. Stored site settings are inherited."""
    stored = Settings()
    if (survey_directory / DATABASE_FILENAME).is_file():
        with open_reader(survey_directory) as survey:
            stored = survey.load_settings()
    if settings_file is None:
        return msgspec.structs.replace(stored, analysis=msgspec.structs.replace(stored.analysis, gsd_mm=None))
    return read_settings(settings_file).inherit_site_settings(stored)


def _update_images(survey: Survey, settings: Settings, log_paths: list[Path], log_image_ids: set[str]) -> None:
    outdated_ids = survey.outstanding.load_work().outdated_intrinsics
    reload_image_metadata(survey, settings, [image for key in outdated_ids if (image := survey.load_image(key))])
    geotag_photos(survey, settings, log_paths, log_image_ids)


def _finish_work(session: ProcessingSession, has_flight_log: bool) -> None:
    session.dispatcher.start_phases(generate_odometry_phases(session.survey, session.settings, has_flight_log))
    session.run_pending_work()
    session.dispatcher.close_pool()


def _save_orthophoto_date(survey: Survey, images: list[Image], orthophoto_date: date) -> None:
    if not (orthophotos := [image for image in images if image.georeference]):
        raise PavescoutError("--date applies to orthophotos, and INPUT holds none. A photo records its own date.")
    noon = datetime.combine(orthophoto_date, time(12), UTC).timestamp()
    if not is_valid_timestamp(noon):
        raise PavescoutError(f"Invalid date={orthophoto_date}; expected a year from 2000 to 2199.")
    for orthophoto in orthophotos:
        survey.save_image(orthophoto.replace_fields(camera_time=CameraTime(noon, False, True)))


def _reject_foreign_images(survey: Survey, previous_images: list[Image]) -> None:
    """Raise if the images that were located since `previous_images` are of another site or date."""
    previous_ids, located_ids = {i.id for i in previous_images}, {i.id for i in previous_images if is_located(i)}
    images = survey.load_images()
    stored_images = [image for image in images if image.id in located_ids]
    new_images = [image for image in images if is_located(image) and image.id not in located_ids]
    reject_other_site(stored_images, new_images, survey.load_sections())
    new_images = exclude_distant_images(survey, new_images)
    new_images += [i for i in images if i.id not in previous_ids and is_odometry_candidate(survey, i)]
    reject_other_date(stored_images, new_images)


def _ingest_file(survey: Survey, path: Path, root_directory: Path, settings: Settings) -> Image:
    # An unreadable file is identified by its path, so that an oversized one is never read in full.
    path_hash = hashlib.sha256(os.fsencode(path)).hexdigest()
    image = build_image_record(path, path_hash, format_display_name(path, root_directory), settings)
    file_record = survey.load_file_record(path)
    try:
        signature = compute_file_signature(path.stat())
        if file_record and file_record[0] == signature and file_record[1] != path_hash:
            image = image.replace_fields(id=file_record[1])
        elif image.status is not ImageStatus.UNREADABLE:
            image = image.replace_fields(id=compute_content_hash(path))
    except OSError as error:
        reason = f"cannot be read; copy it again ({error.strerror})"
        signature, image = "", image.replace_fields(status=ImageStatus.UNREADABLE, reason=reason)
    if file_record and file_record[1] != image.id and (replaced_image := survey.load_image(file_record[1])):
        _detach_replaced_image(survey, replaced_image, path)

    if stored_image := survey.load_image(image.id):
        image = merge_stored_fields(image, stored_image, settings)
        if has_original_file(survey, stored_image):
            image = image.replace_fields(name=stored_image.name, path=stored_image.path)
    survey.save_image(image)
    survey.save_file_record(path, signature, image.id)
    return image


def _detach_replaced_image(survey: Survey, image: Image, path: Path) -> None:
    """Detach `image` from `path`, whose content has changed.

    A geotagged photo keeps its results, since another card may reuse its file name. Any other image is deleted.
    """
    is_geotagged_photo = image.pose is not None and image.status is not ImageStatus.UNREADABLE
    if survey.get_image_path(image) == path:
        if is_geotagged_photo:
            survey.save_image(image.replace_fields(path=""))
        else:
            survey.delete_image(image)
