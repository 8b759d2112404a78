"""The daemon's main loop: poll telemetry, ingest photos, geotag, plan, dispatch and notify the pilot."""

import logging
import sqlite3
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from pavescout.errors import PavescoutError
from pavescout.ingest.telemetry.link import validate_mavlink_url
from pavescout.ingest.telemetry.recorder import GEOTAG_CONTEXT_S, RecorderClock, read_last_timestamp
from pavescout.onboard import systemd
from pavescout.onboard.camera_process import CameraProcess
from pavescout.onboard.link_process import LinkProcess
from pavescout.onboard.photo_intake import PhotoIntake
from pavescout.onboard.pilot_notifier import PilotNotifier
from pavescout.onboard.survey_rotation import SurveyBoundaryError, SurveyBoundaryMonitor, close_survey, is_new_job
from pavescout.pipeline.alignment import generate_alignment_phases, make_inspection_job
from pavescout.pipeline.session import ProcessingSession, open_session
from pavescout.pipeline.task_planning import InFlightTaskPlanner
from pavescout.pose.geotagging.geotag import geotag_arrivals, geotag_from_recordings, record_flight
from pavescout.report.outputs import ProcessingOutcome, write_outputs
from pavescout.settings import Settings
from pavescout.storage.archive import finish_archive
from pavescout.storage.database import DATABASE_FILENAME, open_writer
from pavescout.storage.records.images import ImageStatus
from pavescout.time_source import SYSTEM_TIME, TimeSource

log = logging.getLogger(__name__)

_POLL_TIMEOUT_S = 0.05
_INTAKE_BUDGET_S = 0.3
_GEOTAG_INTERVAL_S = 0.5
_NEXT_PHOTO_TIMEOUT_S = 3.0
_REPLAN_DELAY_S = 15.0
_STATUS_LOG_INTERVAL_S = 10.0
_ALIGNMENT_INTERVAL_PHOTOS, _ALIGNMENT_WINDOW_PHOTOS = 25, 150


@dataclass(frozen=True)
class DaemonInputs:
    mavlink_url: str
    photo_directory: Path | None
    camera_source: str | None


def run_daemon(
    inputs: DaemonInputs,
    survey_directory: Path,
    settings: Settings,
    site_path: Path | None,
    stop_event: Event,
    grace_period_s: float,
    time_source: TimeSource = SYSTEM_TIME,
) -> ProcessingOutcome | None:
    """Run until `stop_event` is set. Then analyse for up to `grace_period_s` more, and write the outputs."""
    validate_mavlink_url(inputs.mavlink_url)
    if not (inputs.photo_directory or inputs.camera_source):
        raise PavescoutError("No source of images. Give --photos DIR or --camera DEVICE.")
    if inputs.photo_directory and inputs.photo_directory.resolve() == survey_directory.resolve():
        raise PavescoutError("--photos and --out are the same directory. Give each its own.")
    if inputs.photo_directory and not inputs.photo_directory.is_dir():
        log.warning("%s does not exist. Check --photos; watching for it to appear", inputs.photo_directory)
    _archive_previous_job(survey_directory, settings, site_path, time_source)
    with ExitStack() as link_stack:
        link: tuple[LinkProcess, RecorderClock] | None = None
        while True:
            with open_session(survey_directory, settings, site_path) as session:
                survey = session.survey
                # The link outlives a survey, so that no telemetry is lost when a take-off starts the next.
                link = link or _start_link(inputs, session, link_stack, time_source)
                try:
                    _run_until_stopped(session, inputs, *link, stop_event)
                except SurveyBoundaryError as cause:
                    log.info("%s, so a new survey starts", cause)
                    link[0].discard_earlier_tracks()
                    close_survey(survey, next(iter(link[0].tracks), None))
                else:
                    link_stack.close()
                    geotag_from_recordings(survey, settings)
                    session.run_pending_work(timeout_s=grace_period_s)
                    session.dispatcher.close_pool()
                    return write_outputs(survey) if survey.count_images_by_status() else None
            _finish_archive(survey_directory)


def _archive_previous_job(
    survey_directory: Path, settings: Settings, site_path: Path | None, time_source: TimeSource
) -> None:
    _finish_archive(survey_directory)
    if (survey_directory / DATABASE_FILENAME).is_file():
        with open_writer(survey_directory) as survey:
            if is_new_job(survey, settings, site_path, time_source.get_wall_time_s()):
                log.info("The site, settings or models are those of another job, so a new survey starts")
                close_survey(survey)
        _finish_archive(survey_directory)


def _finish_archive(survey_directory: Path) -> None:
    if archive_directory := finish_archive(survey_directory):
        log.info("The previous survey is now in %s", archive_directory)


def _start_link(
    inputs: DaemonInputs, session: ProcessingSession, exit_stack: ExitStack, time_source: TimeSource
) -> tuple[LinkProcess, RecorderClock]:
    telemetry_directory = session.survey.get_telemetry_directory()
    clock = RecorderClock.from_last_timestamp(read_last_timestamp(telemetry_directory), time_source)
    link_process = LinkProcess(inputs.mavlink_url, session.settings.link, clock, telemetry_directory)
    return exit_stack.enter_context(closing(link_process)), clock


def _run_until_stopped(
    session: ProcessingSession, inputs: DaemonInputs, link_process: LinkProcess, clock: RecorderClock, stop_event: Event
) -> None:
    with ExitStack() as exit_stack:
        daemon = _Daemon(session, inputs, link_process, clock, exit_stack)
        systemd.send_notification("READY=1")
        log.info("Ready. Results go to %s", session.survey.directory)
        while not stop_event.is_set():
            daemon.run_iteration()
        systemd.send_notification("STOPPING=1")
        log.info("Stopping")
        daemon.drain_photo_intake()


class _Daemon:
    def __init__(
        self,
        session: ProcessingSession,
        inputs: DaemonInputs,
        link_process: LinkProcess,
        clock: RecorderClock,
        exit_stack: ExitStack,
    ) -> None:
        self._session, self._link_process, self._clock = session, link_process, clock
        self._survey = survey = session.survey
        self._settings = settings = session.settings
        self._boundary_monitor = SurveyBoundaryMonitor(survey)
        directories = [inputs.photo_directory] if inputs.photo_directory else []
        self._camera_process = None
        if inputs.camera_source:
            directories.append(survey.directory / "frames")
            camera = CameraProcess(inputs.camera_source, directories[-1], settings.camera.frame_spacing_m, clock)
            self._camera_process = exit_stack.enter_context(closing(camera))
        self._intakes = [PhotoIntake(directory, survey, settings, clock) for directory in directories]
        self._pilot_notifier = exit_stack.enter_context(closing(PilotNotifier(session, self._link_process, clock)))
        self._planner = InFlightTaskPlanner(survey)
        self._last_photo_s, self._last_progress_s = clock.get_time(), time.monotonic()
        self._next_geotag_s = self._next_status_s = self._next_heartbeat_s = 0.0
        self._needs_replan = True
        self._reviewed_count = self._count_usable_photos()
        self._unaligned_count = 0
        self._write_error: str | None = None
        self._last_status_text = ""

    def run_iteration(self) -> None:
        self._link_process.poll_telemetry()
        self._boundary_monitor.check_flight(self._link_process.tracks)
        if self._camera_process and self._link_process.tracks:
            self._camera_process.poll_camera(self._link_process.tracks[-1])
        write_error = None
        for stage in (self._ingest_photos, self._geotag_photos, self._dispatch_jobs, self._notify_pilot):
            try:
                stage()
            except (OSError, sqlite3.OperationalError) as error:
                # Each stage writes in transactions, so the next iteration can retry it.
                write_error = str(error)
        self._report_health(write_error)

    def drain_photo_intake(self) -> None:
        """Ingest the photos that arrived just before the stop, since they belong to this flight."""
        for _ in range(4):
            time.sleep(0.11)
            self.run_iteration()

    def _ingest_photos(self) -> None:
        for intake in self._intakes:
            intake.scan_directory()
            deadline = time.monotonic() + _INTAKE_BUDGET_S
            while time.monotonic() < deadline and (image := intake.ingest_next_photo()):
                self._last_photo_s, self._needs_replan = self._clock.get_time(), True
                self._unaligned_count += 1
                if image.width and not image.georeference:
                    self._session.dispatcher.submit_priority_job(make_inspection_job(self._survey, image))
                if image.status not in (ImageStatus.WAITING, ImageStatus.UNLOCATED):
                    log.warning("%s is left out: %s", image.name, image.reason)

    def _geotag_photos(self) -> None:
        start_time_s = self._clock.get_time()
        if start_time_s < self._next_geotag_s:
            return
        self._next_geotag_s = start_time_s + _GEOTAG_INTERVAL_S
        survey, now = self._survey, self._clock.get_time()
        self._link_process.discard_before(now - GEOTAG_CONTEXT_S)
        tracks = self._link_process.tracks
        photos = survey.load_images_by_arrival(now - GEOTAG_CONTEXT_S, now)
        geotag_arrivals(survey, photos, tracks, self._settings, now)
        self._planner.plan_new_photos(defer_newest=start_time_s - self._last_photo_s < _NEXT_PHOTO_TIMEOUT_S)
        if tracks and tracks[-1].position:
            record_flight(survey, tracks[-1], tracks[-1].position.times[-1])
        self._next_geotag_s += 4 * (self._clock.get_time() - start_time_s)

    def _dispatch_jobs(self) -> None:
        now, survey, dispatcher = self._clock.get_time(), self._survey, self._session.dispatcher
        is_idle = not (survey.count_queued_tasks() or dispatcher.current_phase)
        if dispatcher.poll_jobs(_POLL_TIMEOUT_S) or is_idle or dispatcher.is_adjusting:
            self._last_progress_s = time.monotonic()
        if not is_idle:
            return
        if self._is_review_due(now):
            # On the ground there is time to align and plan the whole survey.
            geotag_from_recordings(survey, self._settings)
            self._needs_replan, self._unaligned_count = False, 0
            self._reviewed_count = self._count_usable_photos()
            dispatcher.start_phases(self._session.align_and_plan())
        elif self._unaligned_count >= _ALIGNMENT_INTERVAL_PHOTOS:
            self._unaligned_count = 0
            recent_images = survey.load_images_by_arrival(self._clock.get_time() - GEOTAG_CONTEXT_S, float("inf"))
            analysed_images = [image for image in recent_images if image.status is ImageStatus.DONE]
            dispatcher.start_phases(generate_alignment_phases(survey, analysed_images[-_ALIGNMENT_WINDOW_PHOTOS:]))

    def _is_review_due(self, now: float) -> bool:
        if self._is_flying or not (self._needs_replan or self._has_unreviewed_photos()):
            return False
        tracks, idle_s = self._link_process.tracks, now - self._last_photo_s
        # The verdict waits for the review, so after a landing that starts before `_REPLAN_DELAY_S`.
        has_landed = bool(tracks) and tracks[-1].flying.values[-2:] == [True, False]
        return idle_s > _REPLAN_DELAY_S or (
            has_landed and idle_s > _NEXT_PHOTO_TIMEOUT_S and not self._survey.load_unplanned_images()
        )

    def _count_usable_photos(self) -> int:
        counts = self._survey.count_images_by_status()
        return counts[ImageStatus.WAITING] + counts[ImageStatus.DONE]

    def _has_unreviewed_photos(self) -> bool:
        """Return whether the usable count has changed: a photo can be geotagged or fail after the last arrival."""
        return self._count_usable_photos() != self._reviewed_count

    def _notify_pilot(self) -> None:
        dispatcher = self._session.dispatcher
        self._pilot_notifier.send_notifications(
            is_processing=self._is_flying
            or any(intake.is_busy for intake in self._intakes)
            or bool(dispatcher.is_inspecting or dispatcher.current_phase or self._survey.count_queued_tasks())
            or self._has_unreviewed_photos()
        )

    @property
    def _is_flying(self) -> bool:
        tracks = self._link_process.tracks
        return self._link_process.is_connected and bool(tracks) and tracks[-1].is_flying

    def _report_health(self, write_error: str | None) -> None:
        if write_error and not self._write_error:
            log.error("Cannot write to %s: %s. Free some space", self._survey.directory, write_error)
        elif self._write_error and not write_error:
            log.info("Writing again")
        self._write_error = write_error
        now = time.monotonic()
        if now < self._next_heartbeat_s:
            return
        self._next_heartbeat_s = now + 1
        counts = self._survey.count_images_by_status()
        text = ", ".join(f"{counts[s]} {s.value.replace('_', ' ')}" for s in ImageStatus if counts[s])
        if text != self._last_status_text and now >= self._next_status_s:
            self._last_status_text, self._next_status_s = text, now + _STATUS_LOG_INTERVAL_S
            log.info("Photos: %s", text)
        # Stalled work lets the watchdog expire, except on a write error, which a restart cannot fix.
        if write_error or now - self._last_progress_s < 2 * self._settings.analysis.timeout_s:
            systemd.send_notification("WATCHDOG=1", f"STATUS={write_error or text or 'No photos yet'}")
