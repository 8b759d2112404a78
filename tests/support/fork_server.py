"""Runs commands and their child processes as forks of a server that has already imported the application.

Imports take two seconds in each new interpreter, and a command starts up to four. A fork is still a separate process
with its own exit code, signals and output. In test_field_guide.py, the aircraft starts real interpreters.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing import forkserver
from multiprocessing.context import ForkServerProcess, SpawnProcess
from pathlib import Path

from benchmarks.processes import start_module as start_interpreter

# These variables are read at start-up or on import, so a fork would ignore a change to them.
_STARTUP_VARIABLE_PREFIXES = ("PYTHON", "LANG", "LC_", "TZ", "LD_PRELOAD", "COLUMNS", "TERM", "FORCE_COLOR", "NO_COLOR")


def _select_startup_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_STARTUP_VARIABLE_PREFIXES)}


@dataclass(frozen=True)
class ForkServer:
    """A picklable handle to the server. Its methods start a real interpreter if a fork would behave differently."""

    connection_state: dict
    startup_variables: dict
    initialisers: tuple[Callable, ...]  # called in each fork, its children included
    output_paths: tuple[Path, ...] = ()  # stdout and stderr

    @classmethod
    def start_server(cls, *initialisers):
        forkserver.set_forkserver_preload(["tests.support.preloaded_modules"])
        forkserver.ensure_running()
        names = ("_forkserver_address", "_forkserver_authkey")
        state = {name: getattr(forkserver._forkserver, name, None) for name in names}
        return cls(state, _select_startup_variables(os.environ), initialisers)

    def start_module(self, module, arguments, stdout_path, stderr_path, env=None, cwd=None):
        """Replaces `benchmarks.processes.start_module`."""
        if _select_startup_variables(full_env := os.environ | (env or {})) != self.startup_variables:
            return start_interpreter(module, arguments, stdout_path, stderr_path, env, cwd)
        server = replace(self, output_paths=(stdout_path, stderr_path))
        process = _ForkedProcess(server, full_env, 0, target=_run_module, args=(module, arguments, cwd))
        process.start()
        return process

    def create_process(self, **options):
        """Replaces the `Process` class of the spawn context."""
        if _select_startup_variables(os.environ) != self.startup_variables:
            return SpawnProcess(**options)
        return _ForkedProcess(self, dict(os.environ), os.getpgrp(), **options)

    def attach_process(self):
        """Make the current fork start its own children from this server, instead of starting another server."""
        vars(forkserver._forkserver).update(self.connection_state, ensure_running=lambda: None)
        multiprocessing.get_context("spawn").Process = self.create_process


class _ForkedProcess(ForkServerProcess):
    """A fork that takes its environment, group and output from its requester. It has `Popen`'s `poll` and `wait`."""

    def __init__(self, server, env, process_group, **options):
        super().__init__(**options)
        self._server, self._env, self._process_group = server, env, process_group

    def run(self):
        os.setpgid(0, self._process_group)
        os.environ.clear()
        os.environ.update(self._env)
        for descriptor, path in enumerate(self._server.output_paths, 1):
            with path.open("a") as file:
                os.dup2(file.fileno(), descriptor)
        self._server.attach_process()
        for initialise in self._server.initialisers:
            initialise()
        super().run()

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired(self.name, timeout)
        return self.exitcode


def _run_module(module, arguments, cwd):
    os.chdir(cwd or Path.cwd())
    sys.argv[1:] = map(str, arguments)
    runpy.run_module(module, run_name="__main__", alter_sys=True)
