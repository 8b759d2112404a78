"""Warnings that name the requested work that is not done, and imagery of several dates."""

from collections.abc import Collection

from pavescout.ingest.image_verification import describe_replaced_images
from pavescout.pose.survey_membership import is_located
from pavescout.storage.records.dates import format_visit_dates, group_by_visit
from pavescout.storage.records.images import Image
from pavescout.storage.survey import Survey
from pavescout.text import format_names

_MISSING_FILE_REMEDY = (
    "If their files are missing, sync them or run `pavescout process` on their new directory with the same --out; "
    "otherwise run `pavescout report`."
)
_UNAVAILABLE_CONFIG_REMEDY = (
    "The survey's models or wear settings are not the ones configured here. Give its own with --model or "
    "--settings, or run `pavescout report --reanalyse` to analyse every image with those configured here."
)


def collect_survey_warnings(survey: Survey, images: list[Image]) -> list[str]:
    work, warnings = survey.outstanding.load_work(), describe_replaced_images(survey, images)

    def add_warning(image_ids: Collection[str], fault: str, remedy: str) -> None:
        if names := [image.name for image in images if image.id in image_ids]:
            warnings.append(f"{fault}: {format_names(names)}. {remedy}")

    analysis_remedy = _UNAVAILABLE_CONFIG_REMEDY if work.is_config_unavailable else _MISSING_FILE_REMEDY
    stale_fault = "Still analysed with other models or wear settings than the survey requires"
    if len(survey.load_analysis_configs()) > 1:
        stale_fault += ", so the results are mixed"
    add_warning(survey.outstanding.find_stale_ids(), stale_fault, analysis_remedy)
    add_warning(set(work.unanalysed_ids), "Required ground is not analysed in", analysis_remedy)
    add_warning(work.outdated_intrinsics, "The lens settings are not applied to", _MISSING_FILE_REMEDY)
    add_warning(
        work.outdated_poses,
        "The camera and link settings are not applied to the poses of",
        "Sync their telemetry and run `pavescout report`, or give their flight's --log.",
    )
    located_images = list(filter(is_located, images))
    if len(group_by_visit(located_images)) > 1:
        dates = format_visit_dates(located_images)
        warnings.append(f"The survey holds imagery of {dates}. Where they overlap, only the newest counts.")
    return warnings
