"""`reference` and `refine`: the laptop stages, run on a photo directory or a survey."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.image_verification import has_original_file
from pavescout.pipeline.alignment import is_corrected
from pavescout.pipeline.batch import ingest_images, list_source_images, resolve_settings
from pavescout.pipeline.session import open_session
from pavescout.pipeline.task_planning import exclude_distant_images
from pavescout.pose.geotagging.geotag import geotag_from_logs
from pavescout.reference.build import ReferenceOptions, build_reference
from pavescout.reference.files import ReferenceManifest, ReferenceModel, stage_reference_directory
from pavescout.reference.refine import refine_photos
from pavescout.reference.validation import MIN_REFERENCE_PHOTOS
from pavescout.report.outputs import ProcessingOutcome, write_outputs
from pavescout.settings import read_settings
from pavescout.storage.database import DATABASE_FILENAME, open_reader, open_writer, require_survey
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.records.reference import Refinement, RefinementMethod
from pavescout.storage.survey import Survey

_GCP_LIST_FILENAME = "gcp_list.txt"


@dataclass(frozen=True)
class RefinementResult:
    refinement: Refinement
    unregistered: dict[str, list[str]]  # photo names by failure reason
    outcome: ProcessingOutcome


def create_reference(
    source: Path, output_directory: Path, log_paths: list[Path], settings_file: Path | None, options: ReferenceOptions
) -> ReferenceManifest:
    if options.control_path is None and (source / _GCP_LIST_FILENAME).is_file():
        options = replace(options, control_path=source / _GCP_LIST_FILENAME)
    with stage_reference_directory(output_directory) as staging_directory:
        if not (source / DATABASE_FILENAME).is_file():
            inputs = _load_inputs_from_files(source.resolve(), log_paths, settings_file)
            return build_reference(*inputs, options, staging_directory)
        if log_paths or settings_file:
            raise PavescoutError(
                f"{source} is a survey, whose photos are placed already. To place them anew, give "
                "--log and --settings to `pavescout report` first."
            )
        with open_reader(source) as survey:
            inputs = _load_inputs_from_survey(survey)
        return build_reference(*inputs, options, staging_directory)


def refine_survey(survey_directory: Path, reference_directory: Path, method: RefinementMethod) -> RefinementResult:
    require_survey(survey_directory)
    reference = ReferenceModel(reference_directory)
    settings = resolve_settings(survey_directory, None)
    with open_session(survey_directory, settings, None, require_models=False) as session:
        survey = session.survey
        if not (photos := _load_geotagged_photos(survey)):
            raise PavescoutError(
                f"{survey_directory} holds no placed photos. Only photos are refined: an orthophoto keeps "
                "its own georeference."
            )
        refined_poses, refinement = refine_photos(reference, photos, survey.alignment.load_aligned_poses(), method)
        survey.alignment.save_refined_poses(refined_poses, refinement)
        session.run_pending_work()
        unregistered: dict[str, list[str]] = {}
        for photo in photos:
            if reason := refinement.unregistered.get(photo.id):
                unregistered.setdefault(reason, []).append(photo.name)
        return RefinementResult(refinement, unregistered, write_outputs(survey))


def undo_refinement(survey_directory: Path) -> ProcessingOutcome:
    require_survey(survey_directory)
    settings = resolve_settings(survey_directory, None)
    with open_session(survey_directory, settings, None, require_models=False) as session:
        session.survey.alignment.delete_refined_poses()
        session.run_pending_work()
        return write_outputs(session.survey)


def _load_inputs_from_files(
    source: Path, log_paths: list[Path], settings_file: Path | None
) -> tuple[LocalProjection, list[Image], dict[str, str]]:
    """Geotag the photos as `process` does, in a temporary survey."""
    settings, paths = read_settings(settings_file), list_source_images(source)
    with TemporaryDirectory() as temporary_directory, open_writer(Path(temporary_directory)) as survey:
        images = ingest_images(survey, source, paths, settings)
        if log_paths:
            geotag_from_logs(survey, list(images.values()), log_paths, settings)
        exclude_distant_images(survey, survey.load_images(ImageStatus.WAITING))
        return _load_inputs_from_survey(survey)


def _load_inputs_from_survey(survey: Survey) -> tuple[LocalProjection, list[Image], dict[str, str]]:
    """Return the projection, the usable photos, and the exclusion reason of every other image by name."""
    photos = [photo for photo in _load_geotagged_photos(survey) if has_original_file(survey, photo)]
    adjusted_poses = survey.alignment.load_aligned_poses()
    for index, photo in enumerate(photos):
        adjusted = adjusted_poses.get(photo.id)
        if adjusted and photo.pose and is_corrected(photo.pose, adjusted.pose):
            pose = msgspec.structs.replace(photo.pose, quaternion=adjusted.pose.quaternion)
            photos[index] = photo.replace_fields(pose=pose)
    usable_ids = {photo.id for photo in photos}
    exclusion_reasons = {i.name: _get_exclusion_reason(i) for i in survey.load_images() if i.id not in usable_ids}
    projection = survey.load_projection()
    if projection is None or len(photos) < MIN_REFERENCE_PHOTOS:
        top_reasons = Counter(exclusion_reasons.values()).most_common(1)
        hint = "".join(f" Of the rest, typically {reason}." for reason, _ in top_reasons)
        raise PavescoutError(
            f"A reference needs at least {MIN_REFERENCE_PHOTOS} overlapping photos with a position, "
            f"height and heading, and these have {len(photos)}.{hint}"
        )
    return projection, photos, exclusion_reasons


def _get_exclusion_reason(image: Image) -> str:
    if image.reason:
        return image.reason.removesuffix(", or its scale with --gsd")
    return "its file is not here, or was replaced" if image.pose else "it is not a photo with a position"


def _load_geotagged_photos(survey: Survey) -> list[Image]:
    """Return the usable photos in capture order, with absolute paths."""
    images = survey.load_images(ImageStatus.WAITING, ImageStatus.DONE)
    photos = [i.replace_fields(path=str(survey.get_image_path(i))) for i in images if i.pose and i.intrinsics]
    return sorted(photos, key=lambda photo: (photo.sort_time, photo.name))
