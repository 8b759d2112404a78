"""A daemon whose clock the harness advances in lock step, so that load cannot change its time stamps.

`python -m benchmarks.stepped_time DIRECTORY run ...` is `pavescout run ...` on that clock.
"""

import multiprocessing
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pavescout.time_source import TimeSource


class Step(NamedTuple):
    """From `monotonic_s` on, the clock reads `time_s` plus `rate` times the real time elapsed."""

    monotonic_s: float
    time_s: float
    rate: float


class SteppedTime(TimeSource):
    """Processes share it through append-only files in `directory`."""

    _STEP_BYTES = 8 * len(Step._fields)

    def __init__(self, directory):
        self._directory = Path(directory)

    def create(self):
        self._directory.mkdir(exist_ok=True)
        if not (self._directory / "steps").exists():
            self.set_time(time.monotonic(), rate=1)
            for name in ("link", "loop"):
                np.zeros(1, np.int64).tofile(self._directory / name)
        return self

    def set_time(self, time_s, rate):
        with (self._directory / "steps").open("ab", buffering=0) as file:
            file.write(np.array(Step(time.monotonic(), time_s, rate)).tobytes())

    def get_time_s(self):
        time_s = self._convert_monotonic_time(time.monotonic())
        if multiprocessing.current_process().daemon:  # The link process reads the clock after each receive.
            self.increment_counter("link")
        return time_s

    def get_wall_time_s(self):
        return time.time() + self.get_time_s() - time.monotonic()

    def convert_wall_time(self, wall_time_s):
        return self._convert_monotonic_time(super().convert_wall_time(wall_time_s))

    def increment_counter(self, name):
        """Write through a memory map, which still works under a file size limit."""
        np.memmap(self._directory / name, np.int64, "r+")[0] += 1

    def read_counter(self, name):
        return int(np.fromfile(self._directory / name, np.int64)[0])

    def _convert_monotonic_time(self, monotonic_s):
        data = (self._directory / "steps").read_bytes()
        steps = np.frombuffer(data[: len(data) - len(data) % self._STEP_BYTES]).reshape(-1, 3)
        step = Step(*steps[max(0, np.searchsorted(steps[:, 0], monotonic_s) - 1)].tolist())
        return step.time_s + step.rate * (monotonic_s - step.monotonic_s)


class CountingEvent:
    """The daemon polls its stop event once per iteration of its loop."""

    def __init__(self, event, time_source):
        self._event, self._time_source = event, time_source

    def is_set(self):
        self._time_source.increment_counter("loop")
        return self._event.is_set()


def main():
    from benchmarks import stepped_time
    from pavescout.cli import main as run_command
    from pavescout.onboard import loop

    time_source, run_daemon = stepped_time.SteppedTime(sys.argv.pop(1)), loop.run_daemon

    def run_stepped_daemon(inputs, survey_directory, settings, site_path, stop_event, grace_s):
        """The grace period is unlimited, since it is measured in real time."""
        stop_event = CountingEvent(stop_event, time_source)
        return run_daemon(inputs, survey_directory, settings, site_path, stop_event, float("inf"), time_source)

    loop.run_daemon = run_stepped_daemon
    run_command()


if __name__ == "__main__":
    main()
