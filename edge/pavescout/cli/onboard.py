"""Commands for the aircraft."""

import signal
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Argument, Exit, Option

from pavescout.cli import options
from pavescout.cli.options import configure_logging, make_directory_option, print_outcome

_MAVLINK_OPTION = Option(
    "--mavlink", metavar="URL", help="The autopilot: udpin:HOST:PORT, tcp:HOST:PORT or /dev/ttyTHS1,921600."
)
PhotoDirectoryOption = Annotated[
    Path | None, make_directory_option("--photos", "The directory that the camera writes to.")
]
_SHUTDOWN_GRACE_S = 15.0


def start_daemon(
    mavlink_url: Annotated[str, _MAVLINK_OPTION],
    output_directory: options.OutputDirectoryOption,
    photo_directory: PhotoDirectoryOption = None,
    camera_source: options.CameraOption = None,
    site_path: options.SiteOption = None,
    model_path: options.ModelOption = None,
    settings_path: options.SettingsOption = None,
) -> None:
    """Geotag and measure photos in flight, as they arrive.

    SIGTERM or Ctrl-C stops it cleanly and writes the report. After any other end, starting it
    again resumes the survey.
    """
    stop_event = Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stop_event.set())

    from pavescout.onboard.loop import DaemonInputs, run_daemon
    from pavescout.settings import read_settings

    configure_logging()
    settings = read_settings(settings_path).override_analysis(model=model_path and str(model_path))
    inputs = DaemonInputs(mavlink_url, photo_directory, camera_source)
    print_outcome(run_daemon(inputs, output_directory, settings, site_path, stop_event, _SHUTDOWN_GRACE_S))


def replay_log(
    log_path: Annotated[Path, Argument(metavar="LOG", exists=True, dir_okay=False, help="A .tlog, .bin or .ulg.")],
    output_directory: options.OutputDirectoryOption,
    photo_directory: Annotated[
        Path | None, make_directory_option("--photos", "The flight's photos.", exists=True)
    ] = None,
    camera_source: options.CameraOption = None,
    speed_factor: Annotated[float, Option("--speed", min=0.1, max=1000, help="Times real time.")] = 1.0,
    site_path: options.SiteOption = None,
    settings_path: options.SettingsOption = None,
) -> None:
    """Play a recorded flight through the daemon."""
    from pavescout.onboard.replay import replay_flight
    from pavescout.settings import read_settings

    configure_logging()
    settings = read_settings(settings_path)
    print_outcome(
        replay_flight(log_path, photo_directory, output_directory, settings, site_path, speed_factor, camera_source)
    )


def check_system(
    mavlink_url: Annotated[str | None, _MAVLINK_OPTION] = None,
    photo_directory: PhotoDirectoryOption = None,
    camera_source: options.CameraOption = None,
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="Where the survey will go.")] = Path(),
    settings_path: options.SettingsOption = None,
    trigger_timeout_s: Annotated[
        float | None, Option("--trigger-timeout", metavar="S", min=1, max=600, help="Wait this long for a test shot.")
    ] = None,
) -> None:
    """Check the autopilot, camera, disk, models, GPU and speed."""
    from pavescout.onboard.doctor import run_preflight_checks
    from pavescout.settings import read_settings

    settings, has_failed = read_settings(settings_path), False
    inputs = (mavlink_url, photo_directory, camera_source)
    for result in run_preflight_checks(*inputs, output_directory, settings, trigger_timeout_s):
        label = {True: "ok", False: "FAIL", None: "-"}[result.passed]
        print(f"{label:<5}{result.check_name:<10}{result.message}", flush=True)
        has_failed |= result.passed is False
    raise Exit(has_failed)


COMMANDS = {"doctor": check_system, "run": start_daemon, "replay": replay_log}
