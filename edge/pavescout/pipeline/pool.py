"""The pool of supervised worker processes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import zmq

from pavescout.errors import PavescoutError
from pavescout.pipeline.gpu.service import GpuService
from pavescout.pipeline.ipc import ChildProcess
from pavescout.pipeline.messages import AdjustmentRequest, FailureReply, ReadyReply, WorkerReply, WorkerRequest
from pavescout.pipeline.startup import run_worker_process
from pavescout.pipeline.supervisor import FailureCounter, ProcessSupervisor, RestartPolicy
from pavescout.pipeline.worker_count import count_workers
from pavescout.settings import Settings

_RESTART_POLICY = RestartPolicy(startup_timeout_s=120, max_restart_count=20, counts_only_startup_failures=True)
_ADJUSTED_PHOTOS_PER_TIMEOUT = 20


@dataclass
class _WorkerState:
    supervisor: ProcessSupervisor[WorkerReply]
    request: WorkerRequest | None = None

    @property
    def is_idle(self) -> bool:
        return self.supervisor.is_ready and self.request is None


class WorkerPool:
    """Each worker holds at most one request, so no request is queued in a socket."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._startup_failures = FailureCounter()
        self._gpu_service = GpuService(settings.analysis)
        self._workers: list[_WorkerState] = []

    @property
    def is_cpu_fallback(self) -> bool:
        return self._gpu_service.is_cpu_fallback

    @property
    def has_idle_worker(self) -> bool:
        # The workers finish their requests before they change to a recovered GPU.
        return not self._gpu_service.is_candidate_ready and any(worker.is_idle for worker in self._workers)

    def start_workers(self) -> None:
        """Start the workers now. Otherwise `collect_replies` does, so a run with no work spawns none."""
        if not (self._workers or self._gpu_service.is_starting):
            self._workers = list(map(self._spawn_worker, range(count_workers(self._settings.analysis))))

    def submit_request(self, request: WorkerRequest) -> None:
        worker = next(worker for worker in self._workers if worker.is_idle)
        worker.request = request
        worker.supervisor.child.send_message(request)

    def collect_replies(self, timeout_s: float) -> Iterator[tuple[WorkerRequest, WorkerReply]]:
        """Wait up to `timeout_s`, and yield each completed or failed request with its reply."""
        if self._gpu_service.is_candidate_ready and not any(worker.request for worker in self._workers):
            self._close_workers()
            self._gpu_service.promote_candidate()
        self.start_workers()
        sockets = [*self._gpu_service.sockets, *(worker.supervisor.child.socket for worker in self._workers)]
        zmq.select(sockets, [], [], timeout_s)
        if failure_reason := self._gpu_service.poll_process():  # its clients would block indefinitely
            orphaned_workers = self._close_workers()
            failure = FailureReply(failure_reason, exempt_from_retry_limit=True)
            yield from ((worker.request, failure) for worker in orphaned_workers if worker.request)
        for worker in self._workers:
            for reply in worker.supervisor.child.receive_messages():
                request, worker.request = worker.request, None
                if request:
                    yield request, reply
                elif isinstance(reply, FailureReply):
                    raise PavescoutError(reply.reason)
                elif isinstance(reply, ReadyReply):
                    worker.supervisor.mark_ready()
            request_timeout_s = compute_timeout_s(worker.request, self._settings) if worker.request else None
            if failure_reason := worker.supervisor.restart_if_failed(request_timeout_s):
                if worker.supervisor.is_closed:
                    raise PavescoutError(
                        f"Worker start-up failed {self._startup_failures.count} consecutive times; "
                        f"the last worker {failure_reason}. Reinstall pavescout."
                    )
                request, worker.request = worker.request, None
                if request:
                    yield request, FailureReply(failure_reason)

    def close(self) -> None:
        self._close_workers()
        self._gpu_service.close()

    def _close_workers(self) -> list[_WorkerState]:
        closed_workers, self._workers = self._workers, []
        for worker in closed_workers:
            worker.supervisor.close()
        return closed_workers

    def _spawn_worker(self, worker_index: int) -> _WorkerState:
        gpu_endpoint = self._gpu_service.get_endpoint(worker_index)
        spawn_child = partial(ChildProcess[WorkerReply], WorkerReply, run_worker_process, self._settings, gpu_endpoint)
        return _WorkerState(ProcessSupervisor(spawn_child, _RESTART_POLICY, self._startup_failures))


def compute_timeout_s(request: WorkerRequest, settings: Settings) -> float:
    """Return the timeout of `request`. The `timeout_s` setting is per photo, so an adjustment scales it."""
    photo_count = len(request.cameras) if isinstance(request, AdjustmentRequest) else 0
    return settings.analysis.timeout_s * (1 + photo_count / _ADJUSTED_PHOTOS_PER_TIMEOUT)
