"""Entry points that replace the GPU process and the worker, so that a pool runs with no network loaded."""

import os
import time
from pathlib import Path

from pavescout.pipeline.gpu.protocol import GpuHeartbeat
from pavescout.pipeline.ipc import ParentConnection
from pavescout.pipeline.messages import FailureReply, ReadyReply


def run_stub_gpu_process(parent_address, *_):
    """Start on the CPU twice, and on the GPU afterwards. The heartbeat's address is the start's number."""
    path = Path(os.environ["STUB_DIRECTORY"], "gpu-starts")
    with path.open("a") as file:
        file.write(".")
    start_count, parent = len(path.read_text()), ParentConnection(bool, parent_address)
    while parent.is_alive:
        parent.send_message(GpuHeartbeat(str(start_count), uses_cpu=start_count < 3, fallback_warning=""))
        time.sleep(0.1)


def run_stub_worker(parent_address, _, gpu_endpoint):
    """Answer each request with the GPU process's address, once the file `reply` exists."""
    parent = ParentConnection(str, parent_address)
    parent.send_message(ReadyReply())
    while parent.is_alive:
        for _ in parent.receive_messages(0.1):
            while parent.is_alive and not Path(os.environ["STUB_DIRECTORY"], "reply").exists():
                time.sleep(0.05)
            parent.send_message(FailureReply(gpu_endpoint.address))
