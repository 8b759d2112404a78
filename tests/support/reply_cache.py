"""Memoises the workers' replies for one test session, since dozens of tests process the same simulated photos.

The first reply to each distinct request is computed by the real worker. The key holds the request, the photo's
content, the models and the settings. Failures and orthophoto windows are not cached, nor is anything with a GPU.
"""

import hashlib
import os
from functools import partial
from pathlib import Path

import msgspec

from pavescout.pipeline.messages import FailureReply, WorkerReply
from pavescout.serialization import decode_msgpack, encode_msgpack


def install_reply_cache(directory):
    """Make `run_worker` use the cache in `directory`, if this process calls it."""
    from pavescout.pipeline import worker

    run_worker = worker.run_worker

    def run_caching_worker(parent_address, settings, gpu_endpoint):
        if gpu_endpoint is None:
            precision = settings.analysis.precision
            worker.handle_request = partial(_get_reply, directory, precision, worker.handle_request)
        run_worker(parent_address, settings, gpu_endpoint)

    worker.run_worker = run_caching_worker


def _get_reply(directory, precision, handle_request, request, networks, *options):
    fields = msgspec.structs.asdict(request)
    if fields.get("is_orthophoto"):
        return handle_request(request, networks, *options)
    if "path" in fields:
        try:
            fields["path"] = Path(os.fsdecode(request.path)).read_bytes()
        except OSError:
            return handle_request(request, networks, *options)
    configuration = repr((type(request), precision, [network.manifest for network in networks.values()], options))
    path = directory / hashlib.sha256(encode_msgpack([configuration, fields])).hexdigest()
    if path.exists():
        return decode_msgpack(path.read_bytes(), WorkerReply)
    reply = handle_request(request, networks, *options)
    if not isinstance(reply, FailureReply):
        (partial_path := directory / f"{os.getpid()}.part").write_bytes(encode_msgpack(reply))
        partial_path.replace(path)
    return reply
