"""Options and console output that several commands share."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from pavescout import api

if TYPE_CHECKING:
    from pavescout.report.outputs import ProcessingOutcome


def make_file_option(flag: str, help_text: str, metavar: str = "FILE") -> Any:
    return Option(flag, metavar=metavar, exists=True, dir_okay=False, help=help_text)


def make_directory_option(flag: str, help_text: str, exists: bool = False) -> Any:
    return Option(flag, metavar="DIR", exists=exists, file_okay=False, help=help_text)


OutputDirectoryOption = Annotated[Path, make_directory_option("--out", "The survey directory, new or to add to.")]
SurveyDirectoryArgument = Annotated[Path, Argument(metavar="DIR", help="A survey directory.")]
SiteOption = Annotated[
    Path | None,
    Option(
        "--site",
        metavar="FILE",
        exists=True,
        help="The pavement's sections as polygons: GeoJSON, GeoPackage, Shapefile, KML or KMZ.",
    ),
]
LogsOption = Annotated[
    list[Path] | None,
    make_file_option("--log", "Geotag from a .tlog, ArduPilot .bin or PX4 .ulg. Repeat it for each battery."),
]
SettingsOption = Annotated[Path | None, make_file_option("--settings", "A TOML settings file.")]
ModelOption = Annotated[
    Path | None,
    Option("--model", metavar="FILE", exists=True, resolve_path=True, help="Another crack model's manifest."),
]
CameraOption = Annotated[
    str | None,
    Option("--camera", metavar="SOURCE", help="A V4L2 device, RTSP address, GStreamer pipeline or video file."),
]
StandardOption = Annotated[
    Literal["D5340", "D6433"] | None,
    Option("--standard", case_sensitive=False, help="ASTM D5340 is for airfields, and D6433 for roads."),
]
SurfaceOption = Annotated[
    Literal["asphalt", "concrete"] | None,
    Option("--surface", case_sensitive=False, help="What the pavement is made of."),
]
UnitsOption = Annotated[
    Literal["metric", "us"],
    Option("--units", case_sensitive=False, help="Whether the table is in m and m2, or in ft and ft2."),
]
CurvesOption = Annotated[
    list[Path] | None,
    make_file_option("--curves", "Your own deduct or corrected-deduct curves. Repeat it for each file.", "TABLE"),
]
SameSurveyOption = Annotated[
    bool, Option("--same-survey", help="Add imagery of another date or site. The newest view of each area counts.")
]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def print_json(result: object) -> None:
    import msgspec

    # json.dumps(indent=2) would use the slow pure-Python encoder.
    print(msgspec.json.format(json.dumps(result), indent=2))


def configure_logging() -> None:
    from pavescout.progress import ConsoleHandler

    logger = logging.getLogger("pavescout")
    logger.setLevel(logging.INFO)
    logger.addHandler(ConsoleHandler())


def print_warnings(lines: Iterable[str]) -> None:
    from pavescout.progress import console

    for line in lines:
        console.print(line, style="yellow")


def print_outcome(outcome: "ProcessingOutcome | None") -> None:
    if outcome is None:
        print_warnings(["No photos arrived, so there is no report."])
        return
    from pavescout.report.summary_text import format_summary_lines

    summary = outcome.summary
    print_warnings(api.notes_on(outcome))
    print(*format_summary_lines(summary, outcome.report.parent), sep="\n")
    if summary.verdict:
        plan_paths = [path for name in ("refly.plan", "refly.kmz") if (path := outcome.report.with_name(name)).exists()]
        print(summary.verdict + "".join(f". Check and upload {path}" for path in plan_paths))
        if any(path.suffix == ".plan" for path in plan_paths):
            print("It replaces the aircraft's fence with the job's, or with one around the survey if no job is known.")
    print(f"Report: {outcome.report}")
