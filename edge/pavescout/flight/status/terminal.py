"""Display the status in a terminal."""

import time
from pathlib import Path

from pavescout.flight.status.snapshot import StatusSnapshot, read_status


def format_status_lines(status: StatusSnapshot) -> list[tuple[str, str]]:
    """Return (text, Rich style) for each line."""
    if not status.running:
        state = "STOPPED before a landing" if status.flying else "Stopped"
        style = "bold white on red" if status.flying else "bold"
        header = (f"{state}, {format_age(status.age_s)} ago", style)
    elif status.stale:
        header = (f"STALE: no word from the daemon for {status.age_s:.0f} s", "bold white on red")
    else:
        state = ("Flying" if status.flying else "On the ground") if status.link else "No telemetry"
        header = (state, "bold green" if status.link else "bold white on red")
    coverage = "unknown" if status.coverage_percent is None else f"{status.coverage_percent:g} %"
    figures = [
        f"Photos    {status.done} done, {status.waiting} waiting, {status.left_out} left out",
        f"Coverage  {coverage}",
        f"Cracks    about {status.open_m:.0f} m open, {status.sealed_m:.0f} m sealed",
        f"Disk      {status.disk_free_gb:.1f} GB free",
    ]
    body = [(line, "") for line in figures] + [(text, "bold yellow") for text in status.warnings]
    if status.verdict:
        style = "bold green" if status.verdict.startswith("GO") else "bold red"
        body.append((f"{status.verdict} ({format_age(status.verdict_age_s or 0)} ago)", style))
    is_live = status.running and status.link and not status.stale
    return [header, *((line, style if is_live else "dim") for line, style in body)]


def format_age(age_s: float) -> str:
    if age_s < 120:
        return f"{age_s:.0f} s"
    return f"{age_s / 60:.0f} min" if age_s < 7200 else f"{age_s / 3600:.0f} h"


def watch_status(survey_directory: Path) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        while True:
            lines = format_status_lines(read_status(survey_directory))
            live.update(Text("\n").join(Text(*line) for line in lines), refresh=True)
            time.sleep(0.5)
