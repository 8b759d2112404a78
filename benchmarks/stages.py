"""CPU time of each stage of `process`: the real pipeline, with its worker in this process."""

import pkgutil
import time
from collections import Counter
from contextlib import ExitStack
from threading import local
from unittest import mock

import cv2

from benchmarks.common import make_temporary_directory
from pavescout.inference.networks import load_networks
from pavescout.pipeline import batch
from pavescout.pipeline.worker import handle_request
from pavescout.report.outputs import ProcessingOutcome

NETWORK_STAGE = "networks"
# Patch targets, named in the calling module. A stage's time excludes that of nested stages.
STAGES = {
    "pipeline.worker.decode_photo": "decoding",
    "ingest.orthophoto.read_window": "decoding",
    "inference.backend.OnnxRuntimeBackend._run_batch": NETWORK_STAGE,
    "pipeline.worker.measure_image_quality": "sharpness and exposure",
    "pipeline.worker.detect_features": "alignment",
    "pipeline.worker.find_tie_points": "alignment",
    "pipeline.worker.adjust_block": "alignment",
    "pipeline.analysis.detect_cracks": "tracing and measuring cracks",
    "pipeline.analysis.detect_markings": "outlining and rating markings",
    "pipeline.worker.encode_preview": "preview",
}


class InlinePool:
    """A substitute for `WorkerPool` that handles requests in this process."""

    is_cpu_fallback = False

    def __init__(self, settings):
        self._networks, self._wear, self._request = (load_networks(settings.analysis), settings.wear, None)

    @property
    def has_idle_worker(self):
        return self._request is None

    def submit_request(self, request):
        self._request = request

    def collect_replies(self, timeout_s):
        request, self._request = self._request, None
        if request:
            yield request, handle_request(request, self._networks, self._wear)

    def start_workers(self):
        pass

    close = start_workers


def store_findings(source, settings, pool):
    """Run `process` on the workers of `pool`, into a temporary survey, and stop before the report."""
    with (
        make_temporary_directory() as directory,
        mock.patch("pavescout.pipeline.session.WorkerPool", return_value=pool),
        mock.patch.object(batch, "write_outputs", return_value=ProcessingOutcome(None, None, True)),
    ):
        outcome = batch.process_images(source, directory, settings, None, [])
    assert outcome.has_usable_images, f"no image of {source} was analysed"


def measure_cpu_by_stage(source, settings):
    """Return the CPU seconds of each stage before the report, summed over all threads."""
    timings, thread_state = [], local()

    def wrap_with_timer(function, stage):
        def call_with_timer(*arguments, **options):
            outer_nested_s, thread_state.nested_s = getattr(thread_state, "nested_s", 0), 0
            start_s = time.thread_time()
            try:
                return function(*arguments, **options)
            finally:
                seconds = time.thread_time() - start_s
                timings.append((stage, seconds - thread_state.nested_s))
                thread_state.nested_s = outer_nested_s + seconds

        return call_with_timer

    cv2.setNumThreads(1)
    pool = InlinePool(settings)
    with ExitStack() as stack:
        for name, stage in STAGES.items():
            original = pkgutil.resolve_name(target := f"pavescout.{name}")
            stack.enter_context(mock.patch(target, wrap_with_timer(original, stage)))
        start_s = time.process_time()
        store_findings(source, settings, pool)
        total_s = time.process_time() - start_s
    stages = Counter(dict.fromkeys(STAGES.values(), 0))
    for stage, seconds in timings:
        stages[stage] += seconds
    return {**stages, "reading, planning and storing": total_s - sum(stages.values())}
