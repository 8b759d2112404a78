"""The start-up of pavescout's own processes. This module imports nothing slow, so that it runs before what does."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pavescout.pipeline.gpu.protocol import GpuEndpoint
    from pavescout.settings import Settings

# SciPy imports all of NumPy's submodules. These two are never used, and take a third of a worker's import time.
_LAZY_MODULES = ("numpy.f2py", "numpy.testing")
# A survey's findings are many small objects without reference cycles, which each collection would traverse again.
_GC_ALLOCATION_THRESHOLD = 100_000


class _LazyModuleFinder:
    """Defers the execution of `_LAZY_MODULES` until one of their attributes is read."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _LAZY_MODULES else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec


def configure_interpreter() -> None:
    """Tune imports and garbage collection. The effect is global, so the public API does not call this."""
    sys.meta_path.insert(0, _LazyModuleFinder)
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)


def run_worker_process(parent_address: str, settings: Settings, gpu_endpoint: GpuEndpoint | None) -> None:
    configure_interpreter()
    from pavescout.pipeline.worker import run_worker

    run_worker(parent_address, settings, gpu_endpoint)
