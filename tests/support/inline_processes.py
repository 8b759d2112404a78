"""Runs the real worker handlers and sync agent in the calling process. The workers' replies are memoised."""

import hashlib
import io
import json
import os
from contextlib import contextmanager
from pathlib import Path

import msgspec

from pavescout.inference.model_loading import build_analysis_config
from pavescout.inference.networks import load_networks
from pavescout.pipeline.messages import AnalysisRequest, FailureReply
from pavescout.pipeline.worker import handle_request
from pavescout.serialization import encode_msgpack
from pavescout.sync.agent import SyncAgent
from pavescout.sync.remote import AgentClient

_networks_by_config, _replies_by_key = {}, {}


class InlineWorkerPool:
    """Replaces `pavescout.pipeline.session.WorkerPool`."""

    is_cpu_fallback = False

    def __init__(self, settings):
        self._settings, self._request, self._config_sha256 = settings, None, None

    @property
    def has_idle_worker(self):
        return self._request is None

    def start_workers(self):
        pass

    def close(self):
        pass

    def submit_request(self, request):
        self._request = request

    def collect_replies(self, timeout_s):
        request, self._request = self._request, None
        if request:
            yield request, self._get_reply(request)

    def _get_reply(self, request):
        fields, networks = msgspec.structs.asdict(request), None
        if "path" in fields:
            path = Path(os.fsdecode(request.path))
            fields["path"] = path.read_bytes() if path.is_file() else None
        if isinstance(request, AnalysisRequest):
            self._config_sha256 = self._config_sha256 or build_analysis_config(self._settings).sha256
            if self._config_sha256 not in _networks_by_config:
                _networks_by_config[self._config_sha256] = load_networks(self._settings.analysis)
            fields["config"], networks = self._config_sha256, _networks_by_config[self._config_sha256]
        key = hashlib.sha256(encode_msgpack(fields)).digest()
        reply = _replies_by_key.get(key) or handle_request(request, networks, self._settings.wear)
        if not isinstance(reply, FailureReply):
            _replies_by_key[key] = reply
        return reply


class _InlineAgentClient(AgentClient):
    def __init__(self):
        self._replies = io.BytesIO()
        super().__init__(None, self._replies)
        self._agent = SyncAgent(self._replies, None)

    def send_request(self, method_name, *arguments):
        position = self._replies.tell()
        getattr(self._agent, method_name)(*json.loads(json.dumps(arguments)))
        self._replies.seek(position)


@contextmanager
def connect_to_inline_agent(source, ssh_options):
    """Replaces `pavescout.sync.commands.connect_to_agent`."""
    client = _InlineAgentClient()
    try:
        yield client, source
    finally:
        client._agent._connection.close()
