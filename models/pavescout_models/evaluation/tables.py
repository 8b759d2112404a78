"""Formats an evaluation as Markdown, which is also readable in a terminal, or as JSON values."""

from collections.abc import Sequence

from pavescout_models.evaluation.results import ClassResult, CrackEvaluation, UnitResult

_MAX_LISTED_UNITS = 10
_COLUMNS = {
    "true": ("True", ",.1f"),
    "found": ("Found", ",.1f"),
    "false": ("False", ",.1f"),
    "hi": ("HI", ".1%"),
    "mei": ("MEI", ".1%"),
    "f1": ("F1", ".3f"),
    "iou": ("IoU", ".2f"),
}


def to_json_dict(evaluation: CrackEvaluation) -> dict[str, object]:
    return {
        "method": evaluation.method,
        "area_m2": evaluation.area_m2,
        "classes": _to_class_dicts(evaluation.classes),
        "sealed_as_open": evaluation.sealed_as_open_fraction,
        "mean_pci_error": evaluation.mean_pci_error,
        "units": [
            {
                "unit": unit.name,
                "area_m2": unit.area_m2,
                "true_pci": unit.true_pci,
                "found_pci": unit.predicted_pci,
                "pci_error": unit.pci_error,
                "classes": _to_class_dicts(unit.classes),
            }
            for unit in evaluation.units
        ],
    }


def format_evaluation(evaluation: CrackEvaluation) -> str:
    return f"{_format_unit_table(evaluation)}\n\n{format_class_table(evaluation)}"


def format_class_table(evaluation: CrackEvaluation) -> str:
    rows = [[name, *_format_cells(result)] for name, result in evaluation.classes.items()]
    notes = [f"{len(evaluation.units)} units, {evaluation.area_m2:,.0f} m2. {evaluation.method}"]
    if (fraction := evaluation.sealed_as_open_fraction) is not None:
        notes.append(f"Sealed length reported as open: {fraction:.1%}.")
    if (error := evaluation.mean_pci_error) is not None:
        notes.append(f"Mean size of the PCI relative error: {error:.1%}.")
    table = format_markdown_table(["Class", *(title for title, _ in _COLUMNS.values())], rows)
    return "\n".join([table, "", *notes])


def _format_unit_table(evaluation: CrackEvaluation) -> str:
    def format_row(unit: UnitResult) -> list[str]:
        scores = (_format_value(pci, ".0f") for pci in (unit.true_pci, unit.predicted_pci))
        return [unit.name, *scores, _format_value(unit.pci_error, "+.1%"), *_format_cells(unit.overall_result)[3:6]]

    title = "Worst units" if len(evaluation.units) > _MAX_LISTED_UNITS else "Unit"
    header = [title, "True PCI", "Found PCI", "PCI error", "HI", "MEI", "F1"]
    return format_markdown_table(header, list(map(format_row, evaluation.get_worst_units(_MAX_LISTED_UNITS))))


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a table with the first column aligned left and the others, which hold numbers, aligned right."""
    name_width, *widths = (max(3, *map(len, column)) for column in zip(header, *rows, strict=True))
    separator = ["-" * name_width, *("-" * (width - 1) + ":" for width in widths)]
    lines = ([row[0].ljust(name_width), *map(str.rjust, row[1:], widths)] for row in (header, separator, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _to_class_dicts(classes: dict[str, ClassResult]) -> dict[str, dict[str, float | None]]:
    return {name: result.to_dict() for name, result in classes.items()}


def _format_cells(result: ClassResult) -> list[str]:
    values = result.to_dict()
    return [_format_value(values[key], format_spec) for key, (_, format_spec) in _COLUMNS.items()]


def _format_value(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)
