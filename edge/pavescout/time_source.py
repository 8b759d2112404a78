"""The time source of the daemon's clock. Tests inject a manually advanced implementation."""

import time


class TimeSource:
    """The operating system's monotonic time. Subclasses must be picklable, for child processes."""

    def get_time_s(self) -> float:
        return time.monotonic()

    def get_wall_time_s(self) -> float:
        return time.time()

    def convert_wall_time(self, wall_time_s: float) -> float:
        """Return this source's reading at `wall_time_s`, such as a file's change time."""
        return time.monotonic() - (time.time() - wall_time_s)


SYSTEM_TIME = TimeSource()
