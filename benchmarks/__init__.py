"""Benchmarks. docs/performance.md gives their method and results."""

import os

# Match the CLI's setting: idle BLAS threads busy-wait, which would count as CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
