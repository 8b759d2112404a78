"""Build and write a survey's status.json."""

import time
from contextlib import suppress

import msgspec
import numpy as np
import shapely

from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.flight.coverage import Coverage
from pavescout.flight.status.snapshot import STATUS_FILENAME, CoverageMap, PolygonRings, StatusSnapshot, read_status
from pavescout.storage.records.images import ImageStatus
from pavescout.storage.survey import Survey

_MAP_POINT_BUDGET = 400


def build_coverage_map(coverage: Coverage, gaps: shapely.Geometry) -> CoverageMap:
    tolerance_m = coverage.target_area.length / _MAP_POINT_BUDGET / 8

    def extract_rings(area: shapely.Geometry) -> PolygonRings:
        rings = shapely.get_rings(shapely.get_parts(area.simplify(min(tolerance_m, 1))))
        return [np.round(shapely.get_coordinates(ring), 1).tolist() for ring in rings]

    return CoverageMap(good=extract_rings(coverage.covered_area), gaps=extract_rings(gaps))


def count_photos_by_status(survey: Survey) -> tuple[int, int, int]:
    """Return the numbers of photos that are done, waiting and excluded."""
    counts = survey.count_images_by_status()
    done_count, waiting_count = counts[ImageStatus.DONE], counts[ImageStatus.WAITING] + counts[ImageStatus.UNLOCATED]
    return done_count, waiting_count, counts.total() - done_count - waiting_count


def write_status(survey: Survey, status: StatusSnapshot) -> None:
    """Write status.json. A verdict that it already holds keeps its `verdict_time`."""
    status.verdict_time = time.time() if status.verdict else None
    with suppress(PavescoutError):
        previous_status = read_status(survey.directory)
        if previous_status.verdict == status.verdict and previous_status.verdict_time:
            status.verdict_time = previous_status.verdict_time
    write_file_atomically(survey.directory / STATUS_FILENAME, msgspec.json.encode(status), fsync=False)
