"""Supervision of a child process: replace it when it exits or hangs, within the limits of a `RestartPolicy`."""

from collections.abc import Callable
from dataclasses import dataclass

from pavescout.pipeline.ipc import ChildProcess


@dataclass(frozen=True)
class RestartPolicy:
    startup_timeout_s: float  # longest inactivity before `mark_ready`
    heartbeat_timeout_s: float | None = None  # longest inactivity afterwards; None for no limit
    max_restart_count: float = float("inf")
    counts_only_startup_failures: bool = False  # if set, `mark_ready` also resets the count


@dataclass
class FailureCounter:
    """Supervisors that share a counter share one `max_restart_count`."""

    count: int = 0


class ProcessSupervisor[In]:
    def __init__(
        self, spawn_child: Callable[[], ChildProcess[In]], policy: RestartPolicy, failures: FailureCounter | None = None
    ) -> None:
        self._spawn_child, self._policy, self._failures = spawn_child, policy, failures or FailureCounter()
        self.child = spawn_child()
        self.is_ready = self.is_closed = False

    def mark_ready(self) -> None:
        self.is_ready = True
        if self._policy.counts_only_startup_failures:
            self._failures.count = 0

    def restart_if_failed(self, request_timeout_s: float | None = None) -> str | None:
        """Replace a failed child and return the failure reason. Past `max_restart_count`, close instead.

        `request_timeout_s` overrides the policy's heartbeat timeout.
        """
        policy = self._policy
        timeout_s = (request_timeout_s or policy.heartbeat_timeout_s) if self.is_ready else policy.startup_timeout_s
        if failure_reason := self.child.get_failure_reason(timeout_s):
            self._failures.count += not (self.is_ready and policy.counts_only_startup_failures)
            self.close()
            if self._failures.count <= policy.max_restart_count:
                self.child, self.is_closed = self._spawn_child(), False
        return failure_reason

    def close(self) -> None:
        if not self.is_closed:
            self.child.close()
        self.is_ready, self.is_closed = False, True
