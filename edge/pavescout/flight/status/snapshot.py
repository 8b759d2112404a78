"""The schema and reader of status.json, the daemon's latest status."""

import time
from pathlib import Path

import msgspec

from pavescout.errors import PavescoutError

PolygonRings = list[list[list[float]]]

STATUS_FILENAME = "status.json"
MAX_STATUS_AGE_S = 5.0


class CoverageMap(msgspec.Struct):
    """Polygon rings and the aircraft position in the survey's local projection: metres east and north."""

    good: PolygonRings = []
    gaps: PolygonRings = []
    aircraft: tuple[float, float] | None = None


class StatusSnapshot(msgspec.Struct, kw_only=True):
    running: bool  # written by a daemon that had not begun to shut down
    link: bool = False
    flying: bool = False
    done: int = 0
    waiting: int = 0
    left_out: int = 0
    coverage_percent: float | None = None  # None with no site file
    open_m: float = 0.0
    sealed_m: float = 0.0
    disk_free_gb: float = 0.0
    warnings: list[str] = []
    verdict: str | None = None
    verdict_time: float | None = None  # Unix time at which the verdict was first given
    verdict_age_s: float | None = None
    map: CoverageMap = msgspec.field(default_factory=CoverageMap)
    age_s: float = 0.0
    stale: bool = False  # an update is overdue; `read_status` sets this and the two ages


def read_status(survey_directory: Path) -> StatusSnapshot:
    path = survey_directory / STATUS_FILENAME
    try:
        snapshot = msgspec.json.decode(path.read_bytes(), type=StatusSnapshot)
        snapshot.age_s = round(abs(time.time() - path.stat().st_mtime), 1)
    except (OSError, msgspec.DecodeError) as error:
        raise PavescoutError(
            f"{survey_directory} has no readable {STATUS_FILENAME}. Give the daemon's --out directory, or run "
            "`pavescout report` on a synced one."
        ) from error
    snapshot.stale = (snapshot.running or snapshot.flying) and snapshot.age_s > MAX_STATUS_AGE_S
    if snapshot.verdict:
        verdict_age_s = abs(time.time() - snapshot.verdict_time) if snapshot.verdict_time else 0
        snapshot.verdict_age_s = round(max(verdict_age_s, snapshot.age_s), 1)
    return snapshot
