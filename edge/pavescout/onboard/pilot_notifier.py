"""Scheduling of pilot notifications: alerts at once, status each second, and a verdict after landing."""

from pavescout.flight.refly import write_refly_plans
from pavescout.ingest.telemetry.outbound import MavlinkSeverity, StatusText
from pavescout.ingest.telemetry.recorder import RecorderClock
from pavescout.onboard.alert_monitor import AlertMonitor
from pavescout.onboard.isolation import StageIsolator
from pavescout.onboard.link_process import LinkProcess
from pavescout.onboard.radio_status import RadioStatusEncoder
from pavescout.onboard.status_publisher import StatusPublisher
from pavescout.onboard.verdict_monitor import VerdictMonitor
from pavescout.pipeline.session import ProcessingSession
from pavescout.storage.change_tracking import PhotoChangeTracker

_ALERT_INTERVAL_S, _STATUS_INTERVAL_S = 0.25, 1.0


class PilotNotifier:
    def __init__(self, session: ProcessingSession, link_process: LinkProcess, clock: RecorderClock) -> None:
        self._survey, self._link_process, self._clock = session.survey, link_process, clock
        self._alert_monitor = AlertMonitor(session, link_process, clock)
        self._verdict_monitor = VerdictMonitor(session, link_process, clock)
        self._status_publisher = StatusPublisher(session, link_process, PhotoChangeTracker(session.survey))
        self._radio_encoder = RadioStatusEncoder()
        self._next_alert_s = self._next_status_s = 0.0
        self._isolator = StageIsolator()
        self._announced_faults: set[str] = set()

    def send_notifications(self, is_processing: bool) -> None:
        """Run the stages that are due. Only a storage error is raised, and only after every stage has run.

        `is_processing` is true while photos are arriving, or await inspection, alignment or analysis.
        """
        now, publisher, verdict_monitor = self._clock.get_time(), self._status_publisher, self._verdict_monitor
        isolate_stage = self._isolator.isolate_stage
        if now >= self._next_alert_s:
            self._next_alert_s = now + _ALERT_INTERVAL_S
            with isolate_stage("Alerts"):
                self._alert_monitor.warnings = []
                if self._alert_monitor.update_alerts(now, publisher.measure_free_disk_gb(), publisher.totals):
                    self._next_status_s = now
            with isolate_stage("Flight tracking"):
                if verdict_monitor.track_flight_state():
                    self._next_status_s = now
                verdict_monitor.poll_missed_shots(now)
            self._update_verdict(now, is_processing)
        if now >= self._next_status_s:
            self._next_status_s = now + _STATUS_INTERVAL_S
            with isolate_stage("Totals"):
                publisher.update_totals(verdict_monitor.is_airborne)
            with isolate_stage("Radio status"):
                for message in self._radio_encoder.generate_messages(publisher.status, now):
                    self._link_process.send_message(message)
                self._announce_faults()
            with isolate_stage("Status file"):
                self._publish_status()
        if error := self._isolator.storage_error:
            self._isolator.storage_error = None
            raise error

    def close(self) -> None:
        with self._isolator.isolate_stage("Flight tracking"):
            self._verdict_monitor.track_flight_state()
            self._verdict_monitor.record_last_missed_shots()
        self._status_publisher.status.running = False
        with self._isolator.isolate_stage("Status file"):
            self._publish_status()

    def _update_verdict(self, now: float, is_processing: bool) -> None:
        is_due = False
        with self._isolator.isolate_stage("Verdict schedule"):
            is_due = self._verdict_monitor.is_verdict_due(now, is_processing)
            if not is_due:
                self._verdict_monitor.announce_verdict()
        if is_due:
            self._next_status_s = now
            with self._isolator.isolate_stage("Verdict"):
                if coverage_evaluation := self._verdict_monitor.issue_verdict(is_processing):
                    self._status_publisher.replace_coverage(*coverage_evaluation)
                write_refly_plans(self._survey, self._verdict_monitor.verdict)

    def _list_faults(self) -> list[str]:
        return [f"{name} failed: see the log" for name in sorted(self._isolator.failed_stages)]

    def _announce_faults(self) -> None:
        """Report each failed stage once, since the pilot takes an absence of warnings to mean no fault."""
        for text in self._list_faults():
            if self._link_process.is_connected and text not in self._announced_faults:
                self._announced_faults.add(text)
                self._link_process.send_message(StatusText(MavlinkSeverity.WARNING, text))

    def _publish_status(self) -> None:
        verdict, warnings = self._verdict_monitor.verdict, self._alert_monitor.warnings + self._list_faults()
        if verdict and not verdict.text:
            warnings.append(verdict.message)
        verdict_text = verdict.text if verdict else None
        self._status_publisher.publish_status(warnings, verdict_text, self._verdict_monitor.is_airborne)
