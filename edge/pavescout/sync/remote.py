"""The client of the sync agent, which runs through OpenSSH or as a local process."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import IO, Any

from pavescout.errors import PavescoutError
from pavescout.sync.agent import BLOCK_SIZE_BYTES

RemoteRow = dict[str, Any]

# A one-letter host is a Windows drive.
_SSH_SOURCE_PATTERN = re.compile(r"((?:[^@/\\:]+@)?(?:[^@/\\:\[]{2,}|\[[0-9A-Fa-f:.%\w]+\])):(.*)", re.DOTALL)
_BOOTSTRAP_SCRIPT = "import sys,json;exec(json.loads(sys.stdin.buffer.readline()))"
_MAX_REPLY_BYTES = 256 * 2**20


@dataclass(frozen=True)
class SshOptions:
    """Overrides of the user's SSH configuration."""

    port: int | None = None
    identity_file: Path | None = None
    known_hosts_file: Path | None = None

    def build_command(self, host: str) -> list[str]:
        if not shutil.which("ssh"):
            raise PavescoutError("There is no ssh command. Install the OpenSSH client.")
        is_interactive = sys.stdin.isatty()
        options: dict[str, object] = {
            # Set explicitly, so that no configuration file can disable the check.
            "StrictHostKeyChecking": "ask" if is_interactive else "yes",
            "BatchMode": "no" if is_interactive else "yes",
            "ConnectTimeout": 10,
            "ServerAliveInterval": 5,
            "Port": self.port,
            "IdentityFile": self.identity_file and f'"{self.identity_file}"',
            "UserKnownHostsFile": self.known_hosts_file and f'"{self.known_hosts_file}"',
        }
        flags = [f"-o{name}={value}" for name, value in options.items() if value]
        return ["ssh", "-T", *flags, "--", re.sub(r"[\[\]]", "", host), f"python3 -c '{_BOOTSTRAP_SCRIPT}'"]


class AgentConnectionError(Exception):
    pass


class AgentClient:
    def __init__(self, request_stream: IO[bytes], reply_stream: IO[bytes]) -> None:
        self._request_stream, self._reply_stream = request_stream, reply_stream

    def start_agent(self) -> None:
        self._write_json_line((files("pavescout.sync") / "agent.py").read_text("utf-8"))
        while self._read_line().strip() != b"pavescout":
            pass

    def send_request(self, method_name: str, *arguments: object) -> None:
        self._write_json_line([method_name, arguments])

    def read_reply(self) -> Any:
        return json.loads(self._read_line())["value"]

    def call_method(self, method_name: str, *arguments: object) -> Any:
        self.send_request(method_name, *arguments)
        return self.read_reply()

    def query_rows(self, query: str) -> list[RemoteRow]:
        (rows,) = self.query_row_batches(query, [[]])
        return rows

    def query_row_batches(self, query: str, parameter_sets: list[list[Any]]) -> Iterator[list[RemoteRow]]:
        """Yield the rows for each of `parameter_sets`. All are sent in one request, to avoid round trips."""
        self.send_request("select_rows", query, parameter_sets)
        for _ in parameter_sets:
            rows: list[RemoteRow] = self.read_reply()
            for row in rows:
                for name, value in row.items():
                    if isinstance(value, list):
                        row[name] = b"".join(self.read_blocks(value[0]))
                        if hashlib.sha256(row[name]).hexdigest() != value[1]:
                            raise AgentConnectionError("a result was damaged on its way")
            yield rows

    def read_blocks(self, size_bytes: int) -> Iterator[bytes]:
        while size_bytes > 0:
            if not (block := self._reply_stream.read(min(size_bytes, BLOCK_SIZE_BYTES))):
                raise AgentConnectionError
            size_bytes -= len(block)
            yield block

    def _read_line(self) -> bytes:
        line = self._reply_stream.readline(_MAX_REPLY_BYTES)
        if not line.endswith(b"\n"):
            raise AgentConnectionError
        return line

    def _write_json_line(self, value: object) -> None:
        try:
            self._request_stream.write(json.dumps(value).encode() + b"\n")
            self._request_stream.flush()
        except OSError as error:
            raise AgentConnectionError from error


@contextmanager
def connect_to_agent(source: str, ssh_options: SshOptions) -> Iterator[tuple[AgentClient, str]]:
    """Start the agent at `source`. Yield its client, and the survey directory's path on the agent's host."""
    command, remote_directory = [sys.executable, "-c", _BOOTSTRAP_SCRIPT], source
    if not Path(source).exists() and (match := _SSH_SOURCE_PATTERN.fullmatch(source)):
        command, remote_directory = ssh_options.build_command(match[1]), match[2] or "."
    with tempfile.TemporaryFile() as stderr_file:
        pipe = subprocess.PIPE
        agent = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr_file)
        assert agent.stdin and agent.stdout
        try:
            remote = AgentClient(agent.stdin, agent.stdout)
            remote.start_agent()
            yield remote, remote_directory
        except AgentConnectionError as error:
            with suppress(subprocess.TimeoutExpired):
                agent.wait(2)
            stderr_file.seek(0)
            raise _make_sync_error(source, stderr_file.read().decode(errors="replace") or str(error)) from error
        finally:
            for stream in (agent.stdin, agent.stdout):
                with suppress(OSError):
                    stream.close()
            with suppress(subprocess.TimeoutExpired):
                agent.wait(2)
            agent.kill()


def _make_sync_error(source: str, stderr_text: str) -> PavescoutError:
    cause = "".join(stderr_text.strip().splitlines()[-1:]).rstrip(".") or "the connection was lost"
    remedy = "Check the path and the link, then run it again: it resumes."
    if "Host key verification failed" in stderr_text:
        remedy = "Its host key is unknown or has changed. Check it by connecting once with ssh."
    elif "Permission denied" in stderr_text:
        remedy = "Check your SSH key, and that this user is in the aircraft's pavescout group."
    return PavescoutError(f"Cannot sync from {source}: {cause}. {remedy}")
