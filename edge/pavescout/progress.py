"""The console and progress bars shared by all commands."""

import logging

from rich.console import Console
from rich.progress import (
    BarColumn,
    DownloadColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
    TransferSpeedColumn,
)

# Markup is disabled because file names may contain square brackets.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def make_progress_bar() -> Progress:
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True))
    return Progress(TextColumn("{task.description}", markup=False), *columns, console=console)


def make_transfer_bar() -> Progress:
    columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    return Progress(TextColumn("{task.description}"), *columns, console=console)


class ConsoleHandler(logging.Handler):
    """A logging handler that prints above any active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), style="yellow" if record.levelno > logging.INFO else None)
