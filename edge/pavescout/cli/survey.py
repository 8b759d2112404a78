"""Commands for images that are already on disk."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pavescout import api
from pavescout.cli import options
from pavescout.cli.options import print_outcome


def process_images(
    source_path: Annotated[Path, Argument(metavar="INPUT", exists=True, help="A photo, a directory, or a GeoTIFF.")],
    output_directory: options.OutputDirectoryOption,
    site_path: options.SiteOption = None,
    log_paths: options.LogsOption = None,
    gsd_mm: Annotated[
        float | None, Option("--gsd", metavar="MM", help="Millimetres a pixel, for images with no position.")
    ] = None,
    axis_deg: Annotated[
        float | None, Option("--axis", metavar="DEG", help="The pavement's bearing, if it should not be found for you.")
    ] = None,
    standard: options.StandardOption = None,
    surface: options.SurfaceOption = None,
    model_path: options.ModelOption = None,
    settings_path: options.SettingsOption = None,
    orthophoto_date: Annotated[
        str | None, Option("--date", metavar="YYYY-MM-DD", help="When an orthophoto was flown. Overrides its tags.")
    ] = None,
    is_same_survey: options.SameSurveyOption = False,
) -> None:
    """Measure cracks and markings in photos or an orthophoto.

    It writes the report too. Run again with the same --out, it goes on from where it stopped, and
    adds any new images of the same date and site.
    """
    outcome = api.process(
        source_path,
        output_directory,
        site=site_path,
        log=log_paths,
        gsd=gsd_mm,
        axis=axis_deg,
        standard=standard,
        surface=surface,
        model=model_path,
        settings=settings_path,
        date=orthophoto_date,
        same_survey=is_same_survey,
    )
    print_outcome(outcome)


def write_report(
    survey_directory: options.SurveyDirectoryArgument,
    site_path: options.SiteOption = None,
    log_paths: options.LogsOption = None,
    standard: options.StandardOption = None,
    surface: options.SurfaceOption = None,
    inspection_path: Annotated[
        Path | None,
        Option(
            "--distresses",
            "--inspection",
            metavar="TABLE",
            exists=True,
            dir_okay=False,
            help="Distresses measured on foot, such as the filled-in exports/field-sheet.csv.",
        ),
    ] = None,
    units: options.UnitsOption = "metric",
    curve_paths: options.CurvesOption = None,
    crs: Annotated[
        str | None, Option("--crs", metavar="CODE", help="Of the GeoPackage and the mosaic. By default, the UTM zone.")
    ] = None,
    mosaic: Annotated[bool | None, Option("--mosaic/--no-mosaic", help="Export the imagery as a GeoTIFF too.")] = None,
    model_path: options.ModelOption = None,
    settings_path: options.SettingsOption = None,
    reanalyse: Annotated[
        bool, Option("--reanalyse", help="Redo the results of other models, such as an earlier release's.")
    ] = False,
) -> None:
    """Finish a survey's work, and write its outputs again.

    The survey remembers these options. With --log, it also places the photos held in flight.
    With --model, it analyses them all again.
    """
    outcome = api.report(
        survey_directory,
        site=site_path,
        log=log_paths,
        standard=standard,
        surface=surface,
        distresses=inspection_path,
        units=units,
        curves=curve_paths,
        crs=crs,
        mosaic=mosaic,
        model=model_path,
        settings=settings_path,
        reanalyse=reanalyse,
    )
    print_outcome(outcome)


COMMANDS = {"process": process_images, "report": write_report}
