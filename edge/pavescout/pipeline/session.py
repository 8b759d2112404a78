"""A survey opened with its worker pool: the common base of `process`, `run` and `report`."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from pavescout.errors import PavescoutError
from pavescout.inference.model_loading import build_analysis_config
from pavescout.pipeline.alignment import generate_alignment_phases, make_inspection_phase
from pavescout.pipeline.dispatch import Dispatcher, JobPhase
from pavescout.pipeline.pool import WorkerPool
from pavescout.pipeline.task_planning import exclude_distant_images, plan_analysis_tasks
from pavescout.pose.geotagging.geotag import geotag_from_recordings
from pavescout.progress import console, make_progress_bar
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.images import ImageStatus
from pavescout.storage.survey import Survey


@dataclass(frozen=True)
class ProcessingSession:
    survey: Survey
    settings: Settings
    dispatcher: Dispatcher

    def align_and_plan(self) -> Iterator[JobPhase]:
        """Align the survey as a whole, then queue the analyses that it still needs."""
        survey = self.survey
        # After a restart or a stop, unlocated photos can lack the features that confirm their triggers.
        if unlocated_photos := [i for i in survey.load_images(ImageStatus.UNLOCATED) if i.arrival_time and i.width]:
            yield make_inspection_phase(survey, unlocated_photos)
            geotag_from_recordings(survey, self.settings)
        with survey.open_transaction():
            images = exclude_distant_images(survey, survey.load_images(ImageStatus.WAITING, ImageStatus.DONE))
        yield from generate_alignment_phases(survey, images)
        plan_analysis_tasks(survey, self._select_model_sha256())

    def _select_model_sha256(self) -> str | None:
        """Return the hash of the configured models, or None if they would mix with other, requested ones."""
        try:
            available_sha256 = self.dispatcher.analysis_config.sha256
        except PavescoutError:  # stored results are reported without their models
            return None
        is_requested = self.survey.outstanding.load_requested_sha256(available_sha256) == available_sha256
        return available_sha256 if is_requested else None

    def run_pending_work(self, timeout_s: float = float("inf")) -> None:
        """Run until no task is left or `timeout_s` expires. A failed image's area is reassigned to its neighbours."""
        deadline = time.monotonic() + timeout_s
        with make_progress_bar() as progress:
            self._run_phases(progress, deadline)
            while time.monotonic() < deadline:
                self.dispatcher.start_phases(self.align_and_plan())
                self._run_phases(progress, deadline)
                if not (task_count := self.survey.count_queued_tasks()):
                    break
                progress_id = progress.add_task("Analysing", total=task_count)
                while (remaining_count := self.survey.count_queued_tasks()) and time.monotonic() < deadline:
                    progress.update(progress_id, completed=task_count - remaining_count)
                    self.dispatcher.poll_jobs(0.2)
                progress.update(progress_id, completed=task_count - remaining_count)

    def _run_phases(self, progress: Progress, deadline: float) -> None:
        while (phase := self.dispatcher.current_phase) and time.monotonic() < deadline:
            progress_id = progress.add_task(phase.title, total=phase.job_count)
            while self.dispatcher.current_phase is phase and time.monotonic() < deadline:
                self.dispatcher.poll_jobs(0.2, include_analyses=False)
                progress.update(progress_id, completed=phase.completed_count)


@contextmanager
def open_session(
    survey_directory: Path,
    settings: Settings,
    site_path: Path | None,
    require_models: bool = True,
    update_images: Callable[[Survey, Settings], None] | None = None,
) -> Iterator[ProcessingSession]:
    """Open the survey for writing, and store the requested configuration in one transaction.

    With `require_models`, the models of `settings` are requested for every image; otherwise the earlier request stands.
    `update_images` runs in that transaction with the previous settings, and may raise to reject the request.
    """
    config = build_analysis_config(settings) if require_models else None
    with open_writer(survey_directory) as survey, closing(WorkerPool(settings)) as pool:
        if survey.load_projection() is None:  # a new survey: start the workers while its photos are read
            pool.start_workers()
        with survey.open_transaction():
            if site_path:
                _import_site(survey, site_path)
            previous_settings = survey.load_settings()
            survey.save_settings(settings)
            if config:
                survey.outstanding.save_requested_config(config)
            for image in survey.load_images(ImageStatus.FAILED):
                survey.save_image(image.replace_fields(status=ImageStatus.WAITING, reason=None))
            if update_images:
                update_images(survey, previous_settings)
        if config and survey.outstanding.find_stale_ids():
            console.print("The survey holds results of other models or wear settings, which will be redone.")
        yield ProcessingSession(survey, settings, Dispatcher(survey, pool, settings))


def _import_site(survey: Survey, site_path: Path) -> None:
    from pavescout.flight.job import get_job_path, read_job
    from pavescout.ingest.site import read_site

    survey.save_sections(read_site(site_path))
    if (job_path := get_job_path(site_path)).exists():
        survey.save_job(read_job(job_path))
