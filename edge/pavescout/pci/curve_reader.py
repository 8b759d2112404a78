"""Reads custom deduct and corrected-deduct curves from tables with one point per row."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from pavescout.errors import PavescoutError
from pavescout.ingest.tables import TableRow, read_table, to_snake_case
from pavescout.pci.charts import get_chart_set
from pavescout.pci.inspection_reader import parse_choice, read_severity, read_standard, read_surface
from pavescout.pci.vocabulary import parse_distress
from pavescout.storage.records.pci import Chart, ChartLibrary, ChartSet, DeductCurve, DistressMeasure

_DEDUCT_COLUMNS = ("distress", "severity", "density_percent", "deduct", "measure")
_CORRECTED_DEDUCT_COLUMNS = ("q", "total_deduct", "corrected_deduct")


def read_curves(paths: Sequence[Path]) -> ChartLibrary:
    charts: ChartLibrary = {}
    for path in paths:
        synonyms = {"density": "density_percent"}
        for row in read_table(path, ("standard", "surface"), _DEDUCT_COLUMNS + _CORRECTED_DEDUCT_COLUMNS, synonyms):
            standard, surface = read_standard(row), read_surface(row)
            custom_charts = charts.setdefault(standard, {}).setdefault(surface, ChartSet())
            if row.get_text("q"):
                _add_corrected_deduct_point(row, custom_charts)
            else:
                _add_deduct_point(row, custom_charts, get_chart_set(standard, surface))
    for custom_charts in (custom_charts for surfaces in charts.values() for custom_charts in surfaces.values()):
        curves = {f"q = {q}": curve for q, curve in custom_charts.corrected.items()}
        for name, chart in custom_charts.distresses.items():
            curves |= {f"{name}, {severity}": curve for severity, curve in chart.curves.items()}
        for name, curve in curves.items():
            curve.sort()
            if len(curve) < 2:
                raise PavescoutError(f"The curve for {name} has one point. Give two or more.")
    return charts


def _add_corrected_deduct_point(row: TableRow, custom_charts: ChartSet) -> None:
    if (q := row.parse_number("q")) not in range(1, 11):
        raise row.make_error(f"q is {q:g}. Give a whole number from 1 to 10")
    _add_point(row, custom_charts.corrected.setdefault(int(q), []), "total_deduct", "corrected_deduct")


def _add_deduct_point(row: TableRow, custom_charts: ChartSet, builtin_charts: ChartSet) -> None:
    name = parse_distress(row.require_text("distress"), builtin_charts) or to_snake_case(row.require_text("distress"))
    if name not in custom_charts.distresses:
        builtin_chart = builtin_charts.distresses.get(name)
        measure = builtin_chart.measure if builtin_chart else _parse_measure(row)
        custom_charts.distresses[name] = Chart(None, measure, {})
    chart = custom_charts.distresses[name]
    # Skip zero density on a logarithmic axis, where it is undefined. A zero quantity has no deduct anyway.
    if chart.measure in ("slabs", "whole_unit") or row.parse_number("density_percent") != 0:
        _add_point(row, chart.curves.setdefault(read_severity(row), []), "density_percent", "deduct")


def _parse_measure(row: TableRow) -> DistressMeasure:
    measures: dict[str, DistressMeasure] = {measure: measure for measure in get_args(DistressMeasure)}
    choices = f"one of {', '.join(measures)} in that column, since {row.get_text('distress')} is new"
    return parse_choice(row, "measure", lambda text: measures.get(to_snake_case(text)), choices)


def _add_point(row: TableRow, curve: DeductCurve, x_column: str, y_column: str) -> None:
    x, y = row.parse_number(x_column), row.parse_number(y_column)
    if x < 0 or not 0 <= y <= 100:
        raise row.make_error(f"the point is off the chart. Give a {y_column} of 0 to 100, and no minus")
    if dict(curve).get(x, y) != y:
        raise row.make_error(f"the curve has a second {y_column} at {x:g}. Delete one")
    curve.append((x, y))
