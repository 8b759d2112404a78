"""The shared GPU process. Tests marked `gpu` run the real back ends."""

import os
import subprocess
import sys
from contextlib import closing

import onnxruntime
import pytest

from benchmarks.common import read_total_crack_length, run_pavescout
from benchmarks.daemon_harness import wait_until
from pavescout import serialization
from pavescout.geometry.box import Box
from pavescout.inference.gpu import nvidia
from pavescout.inference.networks import load_networks
from pavescout.ingest.photos import decode_photo
from pavescout.pipeline.messages import AnalysisReply, AnalysisRequest
from pavescout.pipeline.pool import WorkerPool
from pavescout.pipeline.worker import handle_analysis_request
from pavescout.settings import AnalysisSettings, Settings
from pavescout.storage.records.analysis import AnalysisTask

HAS_CUDA_PROVIDER = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
requires_gpu = pytest.mark.skipif(not nvidia.should_use_gpu(AnalysisSettings()), reason="no NVIDIA GPU is available")


@pytest.mark.skipif(HAS_CUDA_PROVIDER, reason="the CUDA provider is installed, so there is no CPU fallback")
def test_gpu_process_matches_local_inference_and_its_crash_loses_no_work(geotagged_simulation, caplog):
    """Without CUDA the GPU process falls back to the CPU, which exercises everything except the back end."""
    photo_path = min(geotagged_simulation.photo_directory.iterdir())
    image_box = Box(0, 0, *decode_photo(photo_path).shape[1::-1])
    request = AnalysisRequest(AnalysisTask("", 0, image_box, (0.006, 0.006)), os.fsencode(photo_path), image_box, False)
    settings = Settings(analysis=AnalysisSettings(backend="cuda", workers=1))
    expected = handle_analysis_request(request, load_networks(settings.analysis), settings.wear)
    assert expected.observation.centrelines

    with closing(WorkerPool(settings)) as pool:

        def submit_and_wait(before_submit=lambda: None):
            wait_until(lambda: not list(pool.collect_replies(0.05)) and pool.has_idle_worker, 60)
            before_submit()
            pool.submit_request(request)
            return wait_until(lambda: list(pool.collect_replies(0.05)), 60)[0][1]

        assert serialization.encode_msgpack(submit_and_wait()) == serialization.encode_msgpack(expected)
        assert pool.is_cpu_fallback
        assert "has no CUDA provider" in caplog.text
        for _ in range(3):
            assert submit_and_wait(lambda: pool._gpu_service._supervisor.child.process.kill()).exempt_from_retry_limit
        assert isinstance(submit_and_wait(), AnalysisReply)
        assert "Using the CPU" in caplog.text


def test_killed_coordinator_removes_its_sockets(tmp_path):
    script = (
        "import os; from pavescout.pipeline.pool import WorkerPool; from pavescout.settings import *\n"
        "pool = WorkerPool(Settings(analysis=AnalysisSettings(workers=1, backend='cpu')))\n"
        "while not pool.has_idle_worker: list(pool.collect_replies(0.1))\n"
        "print(*os.listdir(os.environ['TEMP']), flush=True); os.kill(os.getpid(), 9)"
    )
    env = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
    env["TEMP"] = str(tmp_path)
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True)
    assert result.stdout.startswith(b"pavescout-")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.gpu
@requires_gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_tensorrt_processes_survey_on_gpu(tmp_path, geotagged_simulation, precision):
    settings_toml = f'[analysis]\nbackend = "tensorrt"\nprecision = "{precision}"\nengines = "engines"\n'
    (settings_path := tmp_path / "settings.toml").write_text(settings_toml)
    run_pavescout("export", "--settings", settings_path, "--photos", geotagged_simulation.photo_directory)
    assert_survey_runs_on_gpu(settings_path, geotagged_simulation)


@pytest.mark.gpu
@requires_gpu
@pytest.mark.skipif(not HAS_CUDA_PROVIDER, reason="onnxruntime-gpu is not installed")
def test_onnx_runtime_processes_survey_on_gpu(tmp_path, geotagged_simulation):
    (settings_path := tmp_path / "settings.toml").write_text('[analysis]\nbackend = "cuda"\n')
    assert_survey_runs_on_gpu(settings_path, geotagged_simulation)


def assert_survey_runs_on_gpu(settings_path, simulation):
    doctor_output = run_pavescout("doctor", "--settings", settings_path, check=False).stdout
    assert "ok   back end" in doctor_output and "ok   agreement" in doctor_output, doctor_output
    result = run_pavescout(
        "process", simulation.photo_directory, "--settings", settings_path, "--out", settings_path.parent
    )
    assert "CPU" not in result.stderr
    assert read_total_crack_length(settings_path.parent) == pytest.approx(simulation.true_length_m, rel=0.05)
