"""The default number of workers."""

from types import SimpleNamespace

import pytest

from pavescout.pipeline import worker_count
from pavescout.settings import AnalysisSettings


@pytest.mark.parametrize(
    ("setting", "core_count", "memory_gb", "cgroup_limit", "expected"),
    [
        (None, 6, 7.9, None, 6),
        (None, 6, 3.7, "max\n", 3),
        (None, 64, 256, "max\n", 16),
        (None, 64, 256, "2500000000\n", 2),
        (None, 4, 1, None, 1),
        (5, 2, 1, None, 5),
    ],
)
def test_workers_fit_cores_and_memory(monkeypatch, tmp_path, setting, core_count, memory_gb, cgroup_limit, expected):
    if cgroup_limit:
        (tmp_path / "memory.max").write_text(cgroup_limit)
    monkeypatch.setattr(worker_count, "_CGROUP_MEMORY_LIMIT_PATH", tmp_path / "memory.max")
    monkeypatch.setattr(worker_count, "count_available_cores", lambda: core_count)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=int(memory_gb * 1e9)))
    assert worker_count.count_workers(AnalysisSettings(workers=setting)) == expected
