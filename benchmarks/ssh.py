"""A real OpenSSH server on loopback, with temporary keys. The tests use it too."""

import getpass
import os
import shutil
import socket
import subprocess
from pathlib import Path

from benchmarks.daemon_harness import find_free_port, wait_until

SSHD_PATH = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin:/usr/bin")


class SshServer:
    def __init__(self, directory):
        self.directory, self.port = Path(directory), find_free_port(socket.SOCK_STREAM)
        self.key_path, self.known_hosts = self.directory / "user", self.directory / "known_hosts"
        for name in ("host", "user"):
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", self.directory / name], check=True)
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {(self.directory / 'host.pub').read_text()}")
        self.options = ["--port", self.port, "--identity", self.key_path, "--known-hosts", self.known_hosts]

    def format_address(self, path):
        return f"{getpass.getuser()}@127.0.0.1:{path}"

    def __enter__(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        (config := self.directory / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.directory / 'host'}\nPidFile none\n"
            f"AuthorizedKeysFile {self.key_path}.pub\nStrictModes no\nPasswordAuthentication no\n"
            "Subsystem sftp internal-sftp\n"
        )
        self._process = subprocess.Popen([SSHD_PATH, "-D", "-f", config, "-E", self.directory / "log"])
        wait_until(lambda: (log := self.directory / "log").exists() and "listening" in log.read_text())
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
