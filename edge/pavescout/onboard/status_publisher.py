"""Publication of the survey's running totals in status.json."""

import shutil

import numpy as np
import shapely

from pavescout.flight.coverage import Coverage
from pavescout.flight.status.snapshot import StatusSnapshot
from pavescout.flight.status.writer import build_coverage_map, count_photos_by_status, write_status
from pavescout.flight.verdict import CoverageVerdict
from pavescout.onboard.link_process import LinkProcess
from pavescout.onboard.running_totals import RunningTotals
from pavescout.pipeline.session import ProcessingSession
from pavescout.storage.change_tracking import PhotoChangeTracker


class StatusPublisher:
    def __init__(
        self, session: ProcessingSession, link_process: LinkProcess, photo_tracker: PhotoChangeTracker
    ) -> None:
        self._survey, self._settings = session.survey, session.settings
        self._link_process, self._photo_tracker = link_process, photo_tracker
        self.status = StatusSnapshot(running=True)
        self.totals: RunningTotals | None = None
        """None until the first photo is geotagged."""
        self._evaluation: tuple[CoverageVerdict, Coverage] | None = None

    def measure_free_disk_gb(self) -> float:
        self.status.disk_free_gb = round(shutil.disk_usage(self._survey.directory).free / 1e9, 2)
        return self.status.disk_free_gb

    def update_totals(self, is_flying: bool) -> None:
        """Add the new photos to the totals. The coverage map follows them only while `is_flying`."""
        status, tracks = self.status, self._link_process.tracks
        status.link = self._link_process.is_connected
        status.done, status.waiting, status.left_out = count_photos_by_status(self._survey)
        if self.totals is None and (projection := self._survey.load_projection()):
            self.totals = RunningTotals(self._survey, self._photo_tracker, projection, self._settings)
        if totals := self.totals:
            if self._evaluation:
                totals.gaps, totals.coverage = self._evaluation[0].gaps, self._evaluation[1]
                self._evaluation = None
            previous_gaps = totals.gaps
            totals.add_new_photos()
            if is_flying and totals.gaps is not previous_gaps:
                self._update_coverage_map(totals.coverage, totals.gaps)
            status.open_m, status.sealed_m = (round(length_m, 1) for length_m in totals.lengths_m.values())
            if tracks and tracks[-1].position:
                x, y = totals.projection.to_metres(np.array([tracks[-1].position.values[-1][:2]]))[0]
                status.map.aircraft = (round(float(x), 1), round(float(y), 1))

    def replace_coverage(self, verdict: CoverageVerdict, coverage: Coverage) -> None:
        """Replace the running coverage with the verdict's, which is computed from the whole survey."""
        self._evaluation = verdict, coverage
        self._update_coverage_map(coverage, verdict.gaps)

    def publish_status(self, warnings: list[str], verdict_text: str | None, is_flying: bool) -> None:
        self.status.warnings, self.status.verdict, self.status.flying = warnings, verdict_text, is_flying
        write_status(self._survey, self.status)

    def _update_coverage_map(self, coverage: Coverage, previous_gaps: shapely.Geometry) -> None:
        self.status.coverage_percent = coverage.compute_percent()
        self.status.map = build_coverage_map(coverage, previous_gaps)
