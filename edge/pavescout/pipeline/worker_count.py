"""The number of worker processes."""

from contextlib import suppress
from pathlib import Path

import psutil

from pavescout.inference.backend import count_available_cores
from pavescout.settings import AnalysisSettings

# A worker peaks at about 0.6 GB on a 20 MP photo, so the workers use at most half of the memory.
_MEMORY_BYTES_PER_WORKER = 1_200_000_000
_MAX_DEFAULT_WORKER_COUNT = 16  # one coordinator cannot keep more busy
_CGROUP_MEMORY_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


def count_workers(settings: AnalysisSettings) -> int:
    """Return the `workers` setting. By default there is one per core, within the memory of the machine or container."""
    if settings.workers:
        return settings.workers
    memory_bytes: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # the file holds "max" if there is no limit
        memory_bytes = min(memory_bytes, int(_CGROUP_MEMORY_LIMIT_PATH.read_text()))
    return max(1, min(count_available_cores(), memory_bytes // _MEMORY_BYTES_PER_WORKER, _MAX_DEFAULT_WORKER_COUNT))
