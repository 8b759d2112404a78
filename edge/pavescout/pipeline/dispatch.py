"""Dispatch of jobs to the workers, and of their replies to the survey database."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pavescout.inference.model_loading import build_analysis_config
from pavescout.ingest.image_verification import record_if_replaced
from pavescout.ingest.photos import REPLACED_FILE_REASON
from pavescout.pipeline.messages import (
    AdjustmentRequest,
    AnalysisReply,
    AnalysisRequest,
    FailureReply,
    InspectionRequest,
    WorkerReply,
    WorkerRequest,
)
from pavescout.pipeline.pool import WorkerPool
from pavescout.settings import Settings
from pavescout.storage.records.analysis import AnalysisTask
from pavescout.storage.records.images import ImageStatus
from pavescout.storage.records.models import AnalysisConfig
from pavescout.storage.survey import Survey

_MAX_ATTEMPTS = 4


@dataclass
class WorkerJob:
    request: WorkerRequest
    handle_reply: Callable[[WorkerReply], None]  # stores the result, or the failure of the last attempt
    failure_count: int = 0
    phase: "JobPhase | None" = None


@dataclass
class JobPhase:
    """Jobs that can run concurrently, generated lazily as workers become idle."""

    title: str
    job_count: int
    jobs: Iterator[WorkerJob]
    completed_count: int = 0


class Dispatcher:
    """Runs priority jobs, the survey's queued analysis tasks and the current phase, in that order."""

    def __init__(self, survey: Survey, pool: WorkerPool, settings: Settings) -> None:
        self._survey, self._pool, self._settings = survey, pool, settings
        self._phases: Iterator[JobPhase] = iter(())
        self.current_phase: JobPhase | None = None
        self._running_jobs: dict[int, WorkerJob] = {}
        self._priority_jobs: deque[WorkerJob] = deque()

    @cached_property
    def analysis_config(self) -> AnalysisConfig:
        return build_analysis_config(self._settings)

    @property
    def is_cpu_fallback(self) -> bool:
        return self._pool.is_cpu_fallback

    @property
    def is_inspecting(self) -> bool:
        requests = (job.request for job in self._running_jobs.values())
        return bool(self._priority_jobs) or any(isinstance(request, InspectionRequest) for request in requests)

    @property
    def is_adjusting(self) -> bool:
        """Whether an adjustment is running, which may take many times `timeout_s`."""
        return any(isinstance(job.request, AdjustmentRequest) for job in self._running_jobs.values())

    def close_pool(self) -> None:
        """Stop the workers, which frees their memory. No job can run afterwards."""
        self._pool.close()

    def submit_priority_job(self, job: WorkerJob) -> None:
        """Queue `job` ahead of analyses and phases, since pilot alerts depend on it."""
        self._priority_jobs.append(job)

    def start_phases(self, phases: Iterator[JobPhase]) -> None:
        """Run `phases` in order. `current_phase` must be None."""
        self._phases = phases
        self._advance_phase()

    def poll_jobs(self, timeout_s: float, include_analyses: bool = True) -> int:
        """Submit jobs and handle replies, waiting up to `timeout_s`. Return the number of replies."""
        self._submit_jobs(include_analyses)
        reply_count = 0
        for request, reply in self._pool.collect_replies(timeout_s):
            reply_count += 1
            job = self._running_jobs.pop(id(request))
            job.failure_count += isinstance(reply, FailureReply) and not reply.exempt_from_retry_limit
            if isinstance(reply, FailureReply) and not reply.is_unreadable and job.failure_count < _MAX_ATTEMPTS:
                self._priority_jobs.appendleft(job)
                continue
            if job.phase:
                job.phase.completed_count += 1
            job.handle_reply(reply)
        self._submit_jobs(include_analyses)
        return reply_count

    def _advance_phase(self) -> None:
        self.current_phase = None  # remains None if generating the next phase raises
        self.current_phase = next((phase for phase in self._phases if phase.job_count), None)

    def _submit_jobs(self, include_analyses: bool) -> None:
        if self.current_phase and self.current_phase.completed_count == self.current_phase.job_count:
            self._advance_phase()
        while self._pool.has_idle_worker and (job := self._take_next_job(include_analyses)):
            self._running_jobs[id(job.request)] = job
            self._pool.submit_request(job.request)

    def _take_next_job(self, include_analyses: bool) -> WorkerJob | None:
        if self._priority_jobs:
            return self._priority_jobs.popleft()
        tasks = (job.request.task for job in self._running_jobs.values() if isinstance(job.request, AnalysisRequest))
        running_tasks = {(task.image, task.part) for task in tasks}
        for task in self._survey.load_queued_tasks(len(running_tasks) + 1) if include_analyses else ():
            if (task.image, task.part) not in running_tasks:
                return self._make_analysis_job(task)
        if self.current_phase and (job := next(self.current_phase.jobs, None)):
            job.phase = self.current_phase
            return job
        return None

    def _make_analysis_job(self, task: AnalysisTask) -> WorkerJob:
        survey = self._survey
        image = survey.load_image(task.image)
        assert image is not None

        def save_reply(reply: WorkerReply) -> None:
            current_image = survey.load_image(task.image)
            # A worker verifies the hash of a photo, but it reads only one window of an orthophoto.
            is_unverified = image.georeference is not None or isinstance(reply, FailureReply)
            if current_image and is_unverified and record_if_replaced(survey, current_image):
                if survey.load_completed_tasks(current_image, None):
                    survey.enqueue_tasks(current_image, [])
                else:
                    survey.save_image(
                        current_image.replace_fields(status=ImageStatus.FAILED, reason=REPLACED_FILE_REASON)
                    )
            elif current_image and isinstance(reply, AnalysisReply):
                survey.complete_task(task, self.analysis_config, reply.observation, reply.preview)
            elif current_image and isinstance(reply, FailureReply):
                status, reason = ImageStatus.UNREADABLE, reply.reason
                if not reply.is_unreadable:
                    status, reason = (ImageStatus.FAILED, f"its analysis {reason}, {_MAX_ATTEMPTS} times running")
                survey.save_image(current_image.replace_fields(status=status, reason=reason))

        path = os.fsencode(survey.get_image_path(image))
        return WorkerJob(AnalysisRequest(task, path, image.box, image.georeference is not None), save_reply)
