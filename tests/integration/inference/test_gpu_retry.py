"""The return to the GPU after a fallback to the CPU."""

from contextlib import closing

from benchmarks.daemon_harness import wait_until
from pavescout.pipeline.pool import WorkerPool
from pavescout.settings import AnalysisSettings, Settings
from tests.support.stub_processes import run_stub_gpu_process, run_stub_worker


def test_pool_returns_to_the_gpu_without_interrupting_a_request(monkeypatch, tmp_path):
    monkeypatch.setenv("STUB_DIRECTORY", str(tmp_path))
    monkeypatch.setattr("pavescout.pipeline.gpu.service._run_gpu_process", run_stub_gpu_process)
    monkeypatch.setattr("pavescout.pipeline.pool.run_worker_process", run_stub_worker)
    with closing(WorkerPool(Settings(analysis=AnalysisSettings(backend="cuda", workers=1)))) as pool:

        def poll_until(condition):
            wait_until(lambda: not list(pool.collect_replies(0.05)) and condition(), 90)

        def wait_for_reply():
            ((request, reply),) = wait_until(lambda: list(pool.collect_replies(0.05)), 60)
            return request, reply.reason

        poll_until(lambda: pool.has_idle_worker)
        pool.submit_request("first")
        pool._gpu_service._retry_time_s, pool._gpu_service._retry_delay_s = None, 0.1
        poll_until(lambda: pool._gpu_service.is_candidate_ready)
        assert pool.is_cpu_fallback

        (tmp_path / "reply").touch()
        assert wait_for_reply() == ("first", "1")
        poll_until(lambda: pool.has_idle_worker)
        pool.submit_request("second")
        assert wait_for_reply() == ("second", "3")
        assert not pool.is_cpu_fallback
