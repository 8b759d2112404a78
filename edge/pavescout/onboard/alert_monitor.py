"""Collection of the flight and system alerts, and their transmission to the pilot."""

import logging

from pavescout.ingest.image_quality import load_image_qualities
from pavescout.ingest.telemetry.outbound import MavlinkSeverity, StatusText
from pavescout.ingest.telemetry.recorder import GEOTAG_CONTEXT_S, RecorderClock
from pavescout.onboard.alerts import (
    Alert,
    AlertRateLimiter,
    FlightState,
    generate_flight_alerts,
    generate_system_alerts,
)
from pavescout.onboard.link_process import LinkProcess
from pavescout.onboard.photo_intake import DISK_RESERVE_BYTES
from pavescout.onboard.running_totals import RunningTotals
from pavescout.pipeline.session import ProcessingSession

log = logging.getLogger(__name__)

_RECENT_PHOTO_AGE_S = 60


class AlertMonitor:
    def __init__(self, session: ProcessingSession, link_process: LinkProcess, clock: RecorderClock) -> None:
        self._session, self._link_process, self._clock = session, link_process, clock
        self._rate_limiter = AlertRateLimiter()
        self.warnings: list[str] = []

    def update_alerts(self, now: float, disk_free_gb: float, totals: RunningTotals | None) -> bool:
        """Update `warnings` and send the alerts that are due. Return whether any was sent."""
        alerts = list(generate_system_alerts(disk_free_gb, self._session.dispatcher.is_cpu_fallback))
        # With the disk full, photos are not ingested, which is not a camera fault.
        is_disk_full = disk_free_gb * 1e9 < 2 * DISK_RESERVE_BYTES
        flight_alerts = self._collect_flight_alerts(totals)
        alerts += [(kind, text) for kind, text in flight_alerts if not (is_disk_full and kind == "camera")]
        self.warnings = list(dict(reversed(alerts)).values())
        # A message sent without a link is lost, so alerts are deferred until it returns.
        due_messages = self._rate_limiter.select_due_messages(alerts, now) if self._link_process.is_connected else []
        for text in due_messages:
            log.warning(text)
            self._link_process.send_message(StatusText(MavlinkSeverity.WARNING, text))
        return bool(due_messages)

    def _collect_flight_alerts(self, totals: RunningTotals | None) -> list[Alert]:
        survey, tracks = self._session.survey, self._link_process.tracks
        if not (tracks and tracks[-1].receive_times and self._link_process.is_connected):
            return []
        track, timestamp = tracks[-1], self._clock.get_time()
        start_time = max(timestamp - GEOTAG_CONTEXT_S, track.receive_times.values[0])
        history = survey.load_images_by_arrival(start_time, timestamp)
        earlier_photos = [photo for photo in history if timestamp - (photo.arrival_time or 0) > _RECENT_PHOTO_AGE_S]
        photos = history[len(earlier_photos) :]
        position = track.position.values[-1] if track.position else None
        is_over_target_area = not (totals and position) or totals.is_photo_required(*position[:2])
        qualities = load_image_qualities(survey, photos)
        state = FlightState(timestamp, track, photos, qualities, is_over_target_area, earlier_photos)
        return list(generate_flight_alerts(state, self._session.settings))
