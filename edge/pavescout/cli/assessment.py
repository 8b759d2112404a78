"""Commands that score, correct and compare surveys."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pavescout import api
from pavescout.cli import options
from pavescout.cli.options import make_directory_option, print_json, print_outcome, print_warnings


def score_inspection_table(
    table_path: Annotated[Path, Argument(metavar="TABLE", exists=True, dir_okay=False, help="A CSV or Excel file.")],
    standard: options.StandardOption = None,
    surface: options.SurfaceOption = None,
    units: options.UnitsOption = "metric",
    curve_paths: options.CurvesOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Work out the PCI of units that were inspected on foot.

    TABLE has a row for each distress, with the columns unit, area, distress, severity and quantity.
    For concrete, area and quantity are numbers of slabs. A distress is a name or a PAVER code, and
    is left empty for a unit that has none.

    These columns are optional: standard, surface, section, section_area, and type (random or
    additional).
    """
    from pavescout.pci.inspection_results import format_inspection_lines

    scores = api.pci(table_path, standard=standard, surface=surface, units=units, curves=curve_paths)
    print_warnings(scores.cautions)
    if as_json:
        print_json(scores.units)
    else:
        print("\n".join(format_inspection_lines(scores.sections)))


def review_findings(
    survey_directory: options.SurveyDirectoryArgument,
    port: Annotated[int, Option("--port", min=0, max=65535, help="0 takes any that is free.")] = 0,
    open_browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page in your browser.")] = True,
    crack_label_directory: Annotated[
        Path | None,
        make_directory_option("--labels", "Only write the reviewed cracks there, as labels for `pavescout train`."),
    ] = None,
    marking_label_directory: Annotated[
        Path | None, make_directory_option("--marking-labels", "The same for the reviewed markings.")
    ] = None,
) -> None:
    """Accept, reject, reclassify and draw findings in a browser.

    Each correction is saved at once, and lasts through `report`, `refine` and `sync`. Stop it with
    Ctrl-C, and it writes the report and the other outputs again.
    """
    from pavescout.report.outputs import write_outputs
    from pavescout.storage.database import open_reader

    if crack_label_directory or marking_label_directory:
        from pavescout.report.review.label_export import export_labels
        from pavescout.report.review.training_labels import CRACK_LABEL_SPEC, MARKING_LABEL_SPEC

        marking_options = f" --task marking-detector --gsd {MARKING_LABEL_SPEC.min_gsd_m * 1000:g}"
        label_sets = [
            (crack_label_directory, CRACK_LABEL_SPEC, ""),
            (marking_label_directory, MARKING_LABEL_SPEC, marking_options),
        ]
        with open_reader(survey_directory) as survey:
            for output_directory, label_spec, train_options in label_sets:
                if output_directory:
                    image_count = export_labels(survey, output_directory, label_spec)
                    print(f"{image_count} labelled images in {output_directory}")
                    print(f"Train on them with: pavescout train {output_directory}{train_options} --out MODEL")
        return

    from pavescout.report.review.server import serve_review

    serve_review(survey_directory, port, open_browser)
    # Even with no new correction, the outputs may lack those of a review that was killed.
    with open_reader(survey_directory) as survey:
        print_outcome(write_outputs(survey, is_daemon_running=True))


def compare_surveys(
    old_directory: Annotated[Path, Argument(metavar="OLD", help="The earlier survey's directory.")],
    new_directory: Annotated[Path, Argument(metavar="NEW", help="The later survey's directory.")],
    output_directory: Annotated[
        Path | None, make_directory_option("--out", "Where to write. By default, NEW/compare.")
    ] = None,
    trust_positions: Annotated[
        bool, Option("--trust-positions", help="Do not register the surveys by their imagery.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Show what changed between two surveys.

    On the ground that both assessed, it finds new, grown and sealed cracks, worn, repainted and
    vanished markings, and the change in each sample unit's PCI. It writes compare.html,
    changes.geojson and CSV tables.
    """
    from pavescout.report.compare.outputs import format_comparison_lines

    comparison = api.compare(old_directory, new_directory, out=output_directory, trust_positions=trust_positions)
    print_warnings(comparison["cautions"])
    if as_json:
        print_json(comparison)
    else:
        print(*format_comparison_lines(comparison), f"Comparison: {comparison['page']}", sep="\n")


COMMANDS = {"pci": score_inspection_table, "review": review_findings, "compare": compare_surveys}
