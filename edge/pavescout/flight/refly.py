"""Write the missions that cover a survey's gaps, within the limits of its job."""

import logging

import msgspec
import numpy as np
import shapely

from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.flight.fence import add_inclusion_zone
from pavescout.flight.job import Job, encode_mission_files, list_mission_files, plan_job
from pavescout.flight.mission import FlightPattern
from pavescout.flight.verdict import CoverageVerdict
from pavescout.pose.placement import project_sections
from pavescout.storage.output_files import claim_outputs, delete_own_output
from pavescout.storage.records.images import ImageStatus
from pavescout.storage.survey import Survey

log = logging.getLogger(__name__)

_STEM = "refly"


def write_refly_plans(survey: Survey, verdict: CoverageVerdict | None) -> None:
    """Write `refly` for the next battery and `refly-02` onwards for any more, and delete obsolete missions."""
    files = {}
    if verdict and verdict.refly_pattern:
        try:
            files = _encode_refly_files(survey, verdict.gaps, verdict.refly_pattern)
        except PavescoutError as error:
            log.warning("There is no re-fly plan. %s", error)
    for path in list_mission_files(survey.directory / _STEM):
        if path.name not in files:
            delete_own_output(survey.directory, path.name)
    with claim_outputs(survey.directory, files):
        for name, content in files.items():
            write_file_atomically(survey.directory / name, content)


def _encode_refly_files(survey: Survey, gaps: shapely.Geometry, pattern: FlightPattern) -> dict[str, bytes]:
    if (projection := survey.load_projection()) is None:
        return {}
    job, sections = msgspec.convert(survey.load_job() or {}, Job), project_sections(projection, survey.load_sections())
    if not (sections or job.geofence.zone_count):
        # The take-off point is unknown and may be far from the gaps, so enclose all the ground that was flown.
        images = survey.load_images(ImageStatus.DONE) + survey.load_images(ImageStatus.WAITING)
        degrees = np.array([(image.pose.longitude, image.pose.latitude) for image in images if image.pose])
        positions = shapely.MultiPoint(projection.to_metres(degrees.reshape(-1, 2)))
        job = msgspec.structs.replace(job, geofence=add_inclusion_zone(job.geofence, [gaps, positions], projection))
    plan = plan_job(job, sections, pattern, projection, gaps)
    if not plan.missions:
        raise PavescoutError("The gaps lie outside the job's fence or sections. Plan them with `pavescout plan`.")
    return {
        (f"{_STEM}-{number:02d}" if number > 1 else _STEM) + suffix: content
        for number, mission in enumerate(plan.missions, 1)
        for suffix, content in encode_mission_files(mission, plan.job, projection).items()
    }
