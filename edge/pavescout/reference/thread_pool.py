"""A parallel map with a progress bar. Threads suffice, because OpenCV, BLAS and COLMAP release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2

from pavescout.progress import make_progress_bar

_MAX_THREADS = 8  # each thread's SIFT pyramid takes 0.5 GB


def map_in_threads[Item, Result](
    description: str, function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    cv2.setNumThreads(1)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        with make_progress_bar() as progress:
            return list(progress.track(pool.map(function, items), len(items), description=description))
    finally:
        pool.shutdown(cancel_futures=True)
