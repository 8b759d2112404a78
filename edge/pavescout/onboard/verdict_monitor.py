"""Scheduling and announcement of the go or re-fly verdict after each flight."""

import contextlib
import logging
import sqlite3
from collections import Counter

import msgspec
import numpy as np

from pavescout.flight.coverage import Coverage
from pavescout.flight.verdict import CoverageVerdict
from pavescout.ingest.telemetry.outbound import MavlinkSeverity, StatusText
from pavescout.ingest.telemetry.recorder import RecorderClock
from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.onboard.link_process import LinkProcess
from pavescout.pipeline.session import ProcessingSession
from pavescout.pipeline.task_planning import exclude_distant_images
from pavescout.pose.geotagging.geotag import geotag_from_recordings, record_flight, record_missed_triggers
from pavescout.report.survey_verdict import evaluate_survey_coverage
from pavescout.storage.records.images import Flight, ImageStatus

log = logging.getLogger(__name__)

_MIN_VERDICT_DELAY_S, _MAX_VERDICT_DELAY_S, _MISSED_SHOT_INTERVAL_S = 2.0, 7.0, 30.0
_LINK_SETTLING_S = 3.0
_MAX_EVALUATION_DUTY_CYCLE = 0.1
_SEVERITIES = {"GO": MavlinkSeverity.NOTICE, "RE-FLY": MavlinkSeverity.WARNING}


class VerdictMonitor:
    def __init__(self, session: ProcessingSession, link_process: LinkProcess, clock: RecorderClock) -> None:
        self._survey, self._settings, self._link_process = session.survey, session.settings, link_process
        self._clock, self._next_missed_check_s = clock, 0.0
        self._recorded_is_flying: bool | None = None
        self._has_seen_flight = False
        self._evaluated_inputs: tuple[Counter[ImageStatus], bool] | None = None
        self._changed_at_s: float | None = -np.inf
        self._busy_interval_s = _MAX_VERDICT_DELAY_S
        self._announced_kind: str | None = None
        self._was_announced_without_link = False
        self._disconnected_at_s = -np.inf
        self.is_airborne = False
        self.verdict: CoverageVerdict | None = None

    def track_flight_state(self) -> bool:
        """Record each take-off and landing. Return whether one has just occurred."""
        tracks = self._link_process.tracks
        if not (tracks and tracks[-1].flying):
            return False
        track, was_flying = tracks[-1], self.is_airborne
        self.is_airborne = track.is_flying
        self._has_seen_flight |= True in track.flying.values
        if self.is_airborne:
            self.verdict = self._announced_kind = None
        if self.is_airborne != self._recorded_is_flying:
            self._evaluated_inputs = None
            if was_flying or self.is_airborne:  # a daemon that starts on the ground has no last photo to wait for
                self._changed_at_s = None
            self._record_flight(track)
            self._recorded_is_flying = self.is_airborne
        return self.is_airborne != was_flying

    def is_verdict_due(self, now: float, is_processing: bool) -> bool:
        """Return whether the aircraft is on the ground, and the survey has changed since the last evaluation."""
        if self.is_airborne or self._evaluated_inputs == (self._survey.count_images_by_status(), is_processing):
            return False
        if self._changed_at_s is None:
            self._changed_at_s = now
        delay_s = self._busy_interval_s if is_processing else _MIN_VERDICT_DELAY_S
        return now - self._changed_at_s > delay_s

    def poll_missed_shots(self, now: float) -> None:
        """Record missed triggers periodically in flight, since old telemetry is discarded before the landing."""
        if self.is_airborne and now >= self._next_missed_check_s:
            self._next_missed_check_s = now + _MISSED_SHOT_INTERVAL_S
            track = self._link_process.tracks[-1]
            record_missed_triggers(self._survey, track, self._settings, self._clock.get_time())

    def record_last_missed_shots(self) -> None:
        """After a landing, record every trigger that has no photo as missed."""
        if self._has_seen_flight and not self.is_airborne:
            for track in self._link_process.tracks:
                if track.receive_times:
                    record_missed_triggers(self._survey, track, self._settings, np.inf)

    def issue_verdict(self, is_processing: bool) -> tuple[CoverageVerdict, Coverage] | None:
        survey, started_s = self._survey, self._clock.get_time()
        # If the evaluation raises, the previous verdict must not remain.
        self.verdict = self._changed_at_s = self._evaluated_inputs = None
        with contextlib.suppress(OSError, sqlite3.OperationalError):  # a full disk must not block the verdict
            if self._has_seen_flight:
                geotag_from_recordings(survey, self._settings)
                exclude_distant_images(survey, survey.load_unplanned_images())
            self.record_last_missed_shots()
        coverage_evaluation = evaluate_survey_coverage(survey, is_processing=is_processing)
        self.verdict = coverage_evaluation[0] if coverage_evaluation else None
        self._evaluated_inputs = (survey.count_images_by_status(), is_processing)
        duration_s = self._clock.get_time() - started_s
        self._busy_interval_s = max(_MAX_VERDICT_DELAY_S, duration_s / _MAX_EVALUATION_DUTY_CYCLE)
        return coverage_evaluation

    def announce_verdict(self) -> None:
        """Send the verdict when its kind changes, and again if the link was down then."""
        if not (self.verdict and self._has_seen_flight):
            return
        message = self.verdict.message
        kind = message.partition(":")[0]
        is_connected = self._link_process.is_connected
        if not is_connected:
            self._disconnected_at_s = self._clock.get_time()
        # A restored link needs a heartbeat to show whether the aircraft has taken off meanwhile.
        is_link_settled = self._clock.get_time() - self._disconnected_at_s > _LINK_SETTLING_S
        if kind != self._announced_kind or (is_link_settled and self._was_announced_without_link):
            is_routine = self.verdict.state.is_processing and self._announced_kind != "GO"
            severity = _SEVERITIES.get(kind, MavlinkSeverity.INFO if is_routine else MavlinkSeverity.WARNING)
            log.info(message)
            self._link_process.send_message(StatusText(severity, message))
            self._announced_kind, self._was_announced_without_link = kind, not is_connected

    def _record_flight(self, track: TelemetryTrack) -> None:
        survey, time_s = self._survey, track.flying.times[-1]
        if track.position:
            record_flight(survey, track, time_s)
        elif track.is_flying:
            start_s = time_s + (track.get_epoch(time_s) or 0)
            survey.save_flight(Flight(start_s, start_s, False, survey.id))
        # A landing during a power cut is not recorded. Only a site file shows the area missed then.
        flight = survey.get_latest_flights().get(survey.id)
        if flight and not track.is_flying and (self._has_seen_flight or survey.load_sections()):
            survey.save_flight(msgspec.structs.replace(flight, landed=True))
