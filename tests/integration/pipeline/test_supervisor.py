"""Restart policies, with real child processes."""

import time
from contextlib import closing

from pavescout.pipeline.ipc import ChildProcess
from pavescout.pipeline.supervisor import FailureCounter, ProcessSupervisor, RestartPolicy
from tests.support.silent_child import run_silent_child


def spawn_silent_child():
    return ChildProcess(bool, run_silent_child)


def kill_and_poll(supervisor):
    supervisor.child.process.kill()
    supervisor.child.process.join()
    return supervisor.restart_if_failed()


def test_killed_child_is_replaced_until_the_restart_limit():
    with closing(ProcessSupervisor(spawn_silent_child, RestartPolicy(60, max_restart_count=2))) as supervisor:
        process_ids = set()
        for _ in range(3):
            assert not supervisor.is_closed
            assert supervisor.restart_if_failed() is None
            process_ids.add(supervisor.child.process.pid)
            supervisor.mark_ready()
            assert kill_and_poll(supervisor).startswith("stopped with exit code")
            assert not supervisor.is_ready
        assert supervisor.is_closed
        assert len(process_ids) == 3


def test_timeout_depends_on_readiness_and_on_the_request():
    with closing(ProcessSupervisor(spawn_silent_child, RestartPolicy(startup_timeout_s=0.01))) as supervisor:
        time.sleep(0.02)
        assert supervisor.restart_if_failed().startswith("did not answer")
        supervisor.mark_ready()
        time.sleep(0.02)
        assert supervisor.restart_if_failed() is None
        assert supervisor.restart_if_failed(request_timeout_s=0.01).startswith("did not answer")
        assert supervisor.child.process.is_alive()


def test_consecutive_startup_failures_are_counted_across_supervisors():
    policy, failures = RestartPolicy(60, max_restart_count=1, counts_only_startup_failures=True), FailureCounter()
    with (
        closing(ProcessSupervisor(spawn_silent_child, policy, failures)) as first,
        closing(ProcessSupervisor(spawn_silent_child, policy, failures)) as second,
    ):
        kill_and_poll(first)
        second.mark_ready()
        kill_and_poll(second)
        assert failures.count == 0
        kill_and_poll(first)
        kill_and_poll(second)
        assert (first.is_closed, second.is_closed) == (False, True)
