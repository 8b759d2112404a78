"""A simulated laptop and companion computer that run the documented commands."""

import os
import shlex
import signal
import socket
import subprocess
import sysconfig
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.daemon_harness import find_free_port
from benchmarks.processes import run_module

# Installed as sitecustomize, so that every Python process, workers included, logs each host it resolves or contacts.
_HOST_AUDIT_HOOK = """
import sys
def log_host(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    with open({log!r}, "a") as log:
        print(host, file=log)
sys.addaudithook(log_host)
"""


def _execute_source(source):
    exec(source, {})


class CommandRunner:
    """Runs commands in `directory` against the installed wheel. The checkout is not on the import path."""

    def __init__(self, directory, venv, substitutions, python_paths):
        self.directory, self._substitutions = directory, substitutions
        directory.mkdir(exist_ok=True)
        self._env = os.environ | {
            "PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(map(str, python_paths)),
            "BROWSER": "true",
        }

    def run_command(self, command_line, stdin_text="", check=True):
        result = self._run_process(command_line, stdin_text)
        assert "Traceback" not in result.stderr and not (check and result.returncode), result.stderr
        return result

    def _run_process(self, command_line, stdin_text):
        with self.start_command(command_line, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            stdout, stderr = process.communicate(stdin_text)
        return subprocess.CompletedProcess(command_line, process.returncode, stdout, stderr)

    @contextmanager
    def run_server(self, command_line):
        """Start a server, yield the URL that it prints, and stop it with SIGINT."""
        with self.start_command(command_line) as process:
            try:
                yield process.stdout.readline().split()[-1]
            finally:
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=120)
                process.kill()
        assert process.returncode == 0

    def start_command(self, command_line, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options
        arguments = self._parse_command(command_line)
        return subprocess.Popen(arguments, cwd=self.directory, env=self._env, text=True, **streams)

    def _parse_command(self, command_line):
        for documented_text, local_text in self._substitutions.items():
            command_line = command_line.replace(documented_text, local_text)
        return shlex.split(command_line)


class ForkingCommandRunner(CommandRunner):
    """Runs non-interactive commands as forks of `fork_server`. A test checks that the wheel equals the checkout."""

    def __init__(self, fork_server, *arguments):
        super().__init__(*arguments)
        self._fork_server = fork_server

    def _run_process(self, command_line, stdin_text):
        program, *arguments = self._parse_command(command_line)
        if stdin_text or program != "pavescout":
            return super()._run_process(command_line, stdin_text)
        return run_module(self._fork_server.start_module, program, arguments, cwd=self.directory)


class FieldEnvironment:
    def __init__(self, directory, venv, harness, sshd, fork_server):
        self.harness, self._host_log_path = harness, directory / "hosts"
        (hook_directory := directory / "hook").mkdir(exist_ok=True)
        hook_source = _HOST_AUDIT_HOOK.format(log=str(self._host_log_path))
        (hook_directory / "sitecustomize.py").write_text(hook_source)
        install_hook = partial(_execute_source, hook_source)
        fork_server = replace(fork_server, initialisers=(*fork_server.initialisers, install_hook))
        ssh_arguments = shlex.join(map(str, [sshd.format_address(harness.survey_directory), *sshd.options]))
        substitutions = {
            "crew@drone:/var/lib/pavescout/survey": ssh_arguments,
            "/var/lib/pavescout/survey": str(harness.survey_directory),
            "/var/spool/pavescout": str(harness.photo_directory),
            "/dev/ttyTHS1,921600": f"udpin:127.0.0.1:{harness.port}",
            "--host 0.0.0.0": f"--host 127.0.0.1 --port {find_free_port(socket.SOCK_STREAM)}",
            "--minutes 10": "--minutes 0.01",
        }
        self.aircraft = CommandRunner(directory / "aircraft", venv, substitutions, [hook_directory])
        # The laptop imports its extras from the test environment, since torch takes gigabytes to install.
        (installed_packages,) = venv.glob("lib/python*/site-packages")
        test_packages = Path(sysconfig.get_path("purelib"))
        self.laptop = ForkingCommandRunner(
            fork_server, directory / "laptop", venv, substitutions, [hook_directory, installed_packages, test_packages]
        )

    @property
    def contacted_hosts(self):
        return set(self._host_log_path.read_text().split())
