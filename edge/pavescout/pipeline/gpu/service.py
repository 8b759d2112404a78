"""The coordinator's side of the GPU process: start-up, restarts, the fallback to the CPU and the return from it."""

import ctypes
import logging
import multiprocessing
import time

import zmq

from pavescout.errors import PavescoutError
from pavescout.inference.gpu.nvidia import should_use_gpu
from pavescout.pipeline.gpu.protocol import (
    TILE_BUFFER_BYTES,
    GpuEndpoint,
    GpuHeartbeat,
    GpuStatusMessage,
    SharedTileBuffer,
)
from pavescout.pipeline.ipc import ChildProcess, make_bind_address
from pavescout.pipeline.messages import FailureReply
from pavescout.pipeline.supervisor import ProcessSupervisor, RestartPolicy
from pavescout.pipeline.worker_count import count_workers
from pavescout.settings import AnalysisSettings

log = logging.getLogger(__name__)

_STARTUP_TIMEOUT_S = 120  # per model
_MAX_RESTART_COUNT = 2  # each hang can cost a photo one attempt, so 3 failures must stay below its limit of 4
_FIRST_RETRY_DELAY_S = 30.0  # doubles after each retry, since the cause may be permanent


class GpuService:
    """If the settings select no GPU, no process is started and each worker runs its own networks.

    During a CPU fallback, a candidate process periodically tries the GPU again, while the analysis continues.
    """

    def __init__(self, settings: AnalysisSettings) -> None:
        self._settings = settings
        self._supervisor: ProcessSupervisor[GpuStatusMessage] | None = None
        self._heartbeat: GpuHeartbeat | None = None
        self._candidate: ProcessSupervisor[GpuStatusMessage] | None = None
        self._candidate_heartbeat: GpuHeartbeat | None = None
        self._retry_delay_s = _FIRST_RETRY_DELAY_S
        self._retry_time_s: float | None = None
        self.is_cpu_fallback = False
        if should_use_gpu(settings):
            # Anonymous shared memory cannot outlive the processes, however they exit.
            allocate_array = multiprocessing.get_context("spawn").RawArray
            self._tile_buffers = [
                allocate_array(ctypes.c_ubyte, TILE_BUFFER_BYTES) for _ in range(count_workers(settings))
            ]
            self._supervisor = self._start_supervisor()

    @property
    def is_candidate_ready(self) -> bool:
        """Whether a candidate runs every model on the GPU, so that `promote_candidate` may be called."""
        return self._candidate_heartbeat is not None

    @property
    def is_starting(self) -> bool:
        return self._supervisor is not None and self._heartbeat is None

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        return [self._supervisor.child.socket] if self._supervisor else []

    def get_endpoint(self, worker_index: int) -> GpuEndpoint | None:
        if self._heartbeat is None:
            return None
        return GpuEndpoint(self._heartbeat.address, worker_index, self._tile_buffers[worker_index])

    def poll_process(self) -> str | None:
        """Handle the status messages. Return the failure reason if the process has just failed."""
        self._poll_candidate()
        if self._supervisor is None:
            return None
        for message in self._supervisor.child.receive_messages():
            if isinstance(message, FailureReply):
                raise PavescoutError(message.reason)
            if message and not self._heartbeat:
                self._supervisor.mark_ready()
                self._heartbeat, self.is_cpu_fallback = message, message.uses_cpu
                if message.fallback_warning:
                    log.warning(message.fallback_warning)
        if failure_reason := self._supervisor.restart_if_failed():
            self._heartbeat = None
            if self._supervisor.is_closed:
                log.warning("The GPU process %s. Using the CPU; run `pavescout doctor`", failure_reason)
                self._supervisor, self.is_cpu_fallback = None, True
            else:
                log.warning("The GPU process %s. Starting it again", failure_reason)
        return failure_reason and f"lost the GPU process, which {failure_reason}"

    def promote_candidate(self) -> None:
        """Replace the current process by the candidate. Workers must then reconnect to the new endpoints."""
        if self._supervisor:
            self._supervisor.close()
        self._supervisor, self._heartbeat = self._candidate, self._candidate_heartbeat
        self._candidate = self._candidate_heartbeat = None
        self.is_cpu_fallback = False
        log.warning("The GPU is available again. Using it")

    def close(self) -> None:
        self._close_candidate()
        if self._supervisor:
            self._supervisor.close()
        self._supervisor = self._heartbeat = None

    def _poll_candidate(self) -> None:
        if not self.is_cpu_fallback or self.is_starting:
            self._close_candidate()
            self._retry_time_s = None
        elif self._candidate:
            has_failed = False
            for message in self._candidate.child.receive_messages():
                if isinstance(message, GpuHeartbeat) and not message.uses_cpu:
                    self._candidate.mark_ready()
                    self._candidate_heartbeat = message
                elif message:
                    has_failed = True
            if has_failed or self._candidate.child.get_failure_reason(_STARTUP_TIMEOUT_S):
                self._close_candidate()
        elif self._retry_time_s is None:
            self._retry_time_s = time.monotonic() + self._retry_delay_s
        elif time.monotonic() >= self._retry_time_s:
            self._retry_time_s, self._retry_delay_s = None, 2 * self._retry_delay_s
            self._candidate = self._start_supervisor()

    def _close_candidate(self) -> None:
        if self._candidate:
            self._candidate.close()
        self._candidate = self._candidate_heartbeat = None

    def _start_supervisor(self) -> ProcessSupervisor[GpuStatusMessage]:
        policy = RestartPolicy(_STARTUP_TIMEOUT_S, self._settings.timeout_s, _MAX_RESTART_COUNT)
        return ProcessSupervisor(self._spawn_child, policy)

    def _spawn_child(self) -> ChildProcess[GpuStatusMessage]:
        return ChildProcess(GpuStatusMessage, _run_gpu_process, make_bind_address(), self._settings, self._tile_buffers)


def _run_gpu_process(
    parent_address: str, bind_address: str, settings: AnalysisSettings, tile_buffers: list[SharedTileBuffer]
) -> None:
    from pavescout.pipeline.gpu.server import serve_inference

    serve_inference(parent_address, bind_address, settings, tile_buffers)
