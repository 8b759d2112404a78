"""Starts the processes of commands and daemons. The tests replace `start_module` with a faster equivalent."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path


def start_module(module, arguments, stdout_path, stderr_path, env=None, cwd=None):
    """Start `python -m module` in a new process group, appending to the two files. `env` holds extra variables."""
    with stdout_path.open("a") as stdout, stderr_path.open("a") as stderr:
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            env=os.environ | (env or {}),
            process_group=0,
        )


def run_module(start_process, module, arguments, cwd=None):
    """Run `module` to completion with `start_process`, which has the signature of `start_module`."""
    with tempfile.TemporaryDirectory() as directory:
        output_paths = Path(directory, "stdout"), Path(directory, "stderr")
        process = start_process(module, arguments, *output_paths, cwd=cwd)
        try:
            return_code = process.wait()
        except KeyboardInterrupt:  # Ctrl-C does not reach another process group.
            kill_process_group(process)
            raise
        return subprocess.CompletedProcess(arguments, return_code, *(path.read_text() for path in output_paths))


def kill_process_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()  # It may not have created its group yet.
    process.wait()
