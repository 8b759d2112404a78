"""The `pavescout` command. Each command imports its dependencies lazily, so that `--help` starts quickly."""

import atexit
import gc
import io
import os
import sqlite3
import sys
from typing import Annotated

import typer

from pavescout.cli import assessment, export, field, models, onboard, plan, reference, simulation, survey
from pavescout.errors import PavescoutError
from pavescout.pipeline.startup import configure_interpreter
from pavescout.text import replace_unprintable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (simulation, survey, plan, field, onboard, reference, assessment, models, export):
    for command_name, command in module.COMMANDS.items():
        app.command(command_name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"pavescout {version('pavescout')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Pavement cracks, marking wear and PCI from a survey drone's photos.

    To see it work: pavescout demo --out demo
    """


def main() -> None:
    # The matrices are small, so extra BLAS threads would only busy-wait on the cores that inference needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    configure_interpreter()
    # Skip garbage collection at exit, which would take 0.25 s.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe's encoding may not cover every file name
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except PavescoutError as error:
        sys.exit(f"Error: {error}")
    except (OSError, sqlite3.OperationalError) as error:
        remedy = "Check the path, its permissions and the free disk space."
        sys.exit(f"Error: {replace_unprintable(str(error))}. {remedy}")
