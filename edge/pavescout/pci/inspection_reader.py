"""Reads a field inspection table with one distress per row."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unicodedata import normalize

from pavescout.errors import PavescoutError
from pavescout.ingest.tables import InputTable, TableRow, read_table, to_snake_case
from pavescout.ingest.vocabulary import parse_standard, parse_surface
from pavescout.pci.charts import get_chart_set
from pavescout.pci.vocabulary import describe_unknown_distress, parse_distress, parse_severity
from pavescout.settings import Standard, Surface
from pavescout.storage.records.pci import (
    US_TO_METRIC_FACTORS,
    ChartLibrary,
    ChartSet,
    Distress,
    DistressSeverity,
    Inspection,
)

log = logging.getLogger(__name__)

_REQUIRED_COLUMNS = ("unit", "distress", "severity", "quantity")
_OPTIONAL_COLUMNS = ("area", "slabs", "standard", "surface", "section", "section_area", "type", "uom", "source")
_FOOT_SYMBOLS = ("ft", "ft2", "feet", "sf", "sqft", "sq_ft", "lf")
_METRE_SYMBOLS = ("m", "m2", "metres", "meters", "sqm", "sq_m")
_YARD_SYMBOLS = ("yd", "yd2", "yards", "sy", "sqyd")
_UNIT_SYMBOLS = (*_FOOT_SYMBOLS, *_METRE_SYMBOLS, *_YARD_SYMBOLS)
_UNSUPPORTED_UNITS = {
    **dict.fromkeys(_YARD_SYMBOLS, "yards"),
    **dict.fromkeys(("%", "percent"), "percent"),
    **{name: name for name in ("mm", "cm", "km", "ha", "inch", "inches", "acres")},
}
_DIMENSIONED_COLUMNS = ("area", "quantity", "section_area")
_COLUMN_SYNONYMS = {
    **{f"{name}_{symbol}": name for name in ("area", "quantity") for symbol in _UNIT_SYMBOLS},
    **dict.fromkeys(("units", "quantity_unit", "quantity_units", "unit_of_measure"), "uom"),
    **dict.fromkeys(("sample", "sample_unit", "unit_id", "sample_id", "sample_number"), "unit"),
    **dict.fromkeys(("unit_area", "sample_area", "size"), "area"),
    **dict.fromkeys(("distress_type", "distress_code"), "distress"),
    **dict.fromkeys(("section_slabs", "section_size"), "section_area"),
    "qty": "quantity",
    "sample_type": "type",
}
_NO_DISTRESS_VALUES = ("", "none", "no_distress", "no_distresses", "n_a", "na", "nil", "clean")
_IS_ADDITIONAL_BY_TYPE = {"r": False, "random": False, "a": True, "additional": True}
_MAX_SLAB_COUNT = 100
_EXPORT_TOLERANCE = 0.01  # covers the rounding of exported quantities

FIELD_SHEET_SOURCE = "field sheet"
"""The `source` of a field sheet's blank rows, which mean "not walked yet" instead of "no distress"."""
IMAGERY_SOURCE = "imagery"
"""The `source` of the exported rows of a unit that was not walked."""


@dataclass(frozen=True)
class InspectionDefaults:
    """The values to use for a unit where the table omits them."""

    standard: Standard | None
    surface: Surface | None
    size: float | None = None
    imagery_distresses: Sequence[Distress] | None = None  # what the survey exports for the unit, if it is not walked


def read_inspections(
    path: Path,
    get_defaults: Callable[[str], InspectionDefaults],
    use_us_units: bool,
    custom_charts: ChartLibrary | None,
) -> list[Inspection]:
    """Return the inspections in `path`, in metric units. `get_defaults` is called with each unit's name."""
    table = read_table(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS, _COLUMN_SYNONYMS)
    _merge_unit_row_into_header(table)
    _restore_integer_names(table)
    use_us_units = _is_in_feet(table, use_us_units)
    get_charts = cache(lambda standard, surface: get_chart_set(standard, surface, custom_charts))
    rows_by_unit: dict[tuple[str, str], list[TableRow]] = {}
    section = unit = ""
    for row in table:
        # Forms and merged cells name a section or unit only in its first row.
        section, unit = row.get_text("section") or section, row.get_text("unit") or unit or row.require_text("unit")
        rows_by_unit.setdefault((section.casefold(), normalize("NFKC", unit).casefold()), []).append(row)
        row.cells.update(section=section, unit=unit)
    inspections, blank_count = [], 0
    for rows in rows_by_unit.values():
        if all(_is_blank_sheet_row(row) for row in rows):
            blank_count += 1
            continue
        defaults = get_defaults(rows[0].get_text("unit"))
        inspection = _parse_inspection(rows, defaults, use_us_units, get_charts)
        if not _is_unchanged_export(rows, inspection, defaults):
            inspections.append(inspection)
    if blank_count:
        log.warning(
            "%s has no entry for %d of its units, so they count as not walked. Write none as the distress of a unit "
            "that was walked and has none.",
            path,
            blank_count,
        )
    _warn_of_road_weathering(inspections, get_charts("D6433", "asphalt"))
    return inspections


def parse_choice[T](row: TableRow, column: str, parser: Callable[[str], T | None], choices: str) -> T:
    if (value := parser(row.get_text(column))) is None:
        raise row.make_error(f"the {column} is {row.get_text(column) or 'empty'}. Give {choices}")
    return value


def read_standard(row: TableRow) -> Standard:
    return parse_choice(row, "standard", parse_standard, "D5340 or D6433")


def read_surface(row: TableRow) -> Surface:
    return parse_choice(row, "surface", parse_surface, "asphalt or concrete")


def read_severity(row: TableRow) -> DistressSeverity:
    return parse_choice(row, "severity", parse_severity, "L, M or H")


def _is_blank_sheet_row(row: TableRow) -> bool:
    is_blank = not any(row.get_text(column) for column in ("distress", "severity", "quantity"))
    return is_blank and row.get_text("source").casefold() == FIELD_SHEET_SOURCE


def _is_unchanged_export(rows: list[TableRow], inspection: Inspection, defaults: InspectionDefaults) -> bool:
    """Return whether `rows` only repeat the survey's own export of a unit, which is no evidence of a walk."""
    if defaults.imagery_distresses is None or any(row.get_text("source").casefold() != IMAGERY_SOURCE for row in rows):
        return False
    differences: dict[tuple[str, str], float] = defaultdict(float)
    for sign, distresses in ((1, inspection.distresses), (-1, defaults.imagery_distresses)):
        for distress in distresses:
            differences[distress.name, distress.severity] += sign * distress.quantity
    return all(abs(difference) < _EXPORT_TOLERANCE for difference in differences.values())


def _warn_of_road_weathering(inspections: list[Inspection], road_charts: ChartSet) -> None:
    """Warn if a road's weathering is scored on the built-in curve, which it shares with raveling."""
    curves = road_charts.distresses["weathering"].curves
    builtin_curves = get_chart_set("D6433", "asphalt").distresses["weathering"].curves
    distresses = (distress for unit in inspections if unit.standard == "D6433" for distress in unit.distresses)
    if any(
        item.name == "weathering" and item.quantity and curves[item.severity] == builtin_curves.get(item.severity)
        for item in distresses
    ):
        log.warning(
            "Road weathering is scored on the older curve for weathering and raveling together, so the PCI may "
            "differ from PAVER's. Give the present standard's curve with --curves."
        )


def _merge_unit_row_into_header(table: InputTable) -> None:
    """If the first row holds only units of measure, append its cells to the headings and remove it."""
    for row in table.rows[:1]:
        unit_symbols = {*_FOOT_SYMBOLS, *_METRE_SYMBOLS, *_UNSUPPORTED_UNITS}
        texts = [row.get_text(column) for column in _DIMENSIONED_COLUMNS]
        if unit_symbols & _extract_words(texts) and not any(re.match(r"\d", text) for text in texts):
            for column in row.cells:
                table.headings[column] += f" {row.get_text(column)}"
            table.rows.remove(row)


def _restore_integer_names(table: InputTable) -> None:
    """Strip the decimal that a data frame adds to integer unit names, as in 1.0 and 2.0."""
    named_rows = [row for row in table if row.get_text("unit")]
    if all(re.fullmatch(r"\d+[.,]0", row.get_text("unit")) for row in named_rows):
        for row in named_rows:
            row.cells["unit"] = row.get_text("unit")[:-2]


def _extract_words(texts: Iterable[str]) -> set[str]:
    return set(re.findall(r"[a-z]+|%", " ".join(texts).lower()))


def _is_in_feet(table: InputTable, use_us_units: bool) -> bool:
    """Return whether the table is in feet, according to `use_us_units`, the headings and the `uom` column."""
    headings = (table.headings.get(column, "") for column in _DIMENSIONED_COLUMNS)
    words = _extract_words({*headings, *(row.get_text("uom") for row in table)})
    if unsupported := [_UNSUPPORTED_UNITS[word] for word in words if word in _UNSUPPORTED_UNITS]:
        raise PavescoutError(f"{table.path} is in {min(unsupported)}. Give metres or feet.")
    is_in_feet = use_us_units or bool(words.intersection(_FOOT_SYMBOLS))
    if is_in_feet and words.intersection(_METRE_SYMBOLS):
        raise PavescoutError(f"{table.path} names metres, but is taken for feet. Use one.")
    return is_in_feet


def _parse_inspection(
    rows: list[TableRow],
    defaults: InspectionDefaults,
    use_us_units: bool,
    get_charts: Callable[[Standard, Surface], ChartSet],
) -> Inspection:
    first_row = rows[0]

    def read_unique[T](column: str, read_value: Callable[[TableRow], T]) -> T | None:
        if column not in first_row.table.headings:
            return None
        values = {read_value(row): row for row in rows if row.get_text(column)}
        if len(values) > 1:
            row = list(values.values())[1]
            raise row.make_error(f"unit {row.get_text('unit')} has a second {column}. Give it one")
        return next(iter(values), None)

    standard = read_unique("standard", read_standard) or defaults.standard
    surface = read_unique("surface", read_surface) or defaults.surface
    if not (standard and surface):
        missing = "surface" if standard else "standard"
        raise first_row.make_error(f"the {missing} is not known. Give --{missing}, or a {missing} column")
    scale = US_TO_METRIC_FACTORS["area"] if use_us_units and surface == "asphalt" else 1
    column = "slabs" if surface == "concrete" and any(row.get_text("slabs") for row in rows) else "area"
    size = read_unique(column, lambda row: _parse_unit_size(row, column, surface) * scale) or defaults.size
    if size is None:
        size_name = "number of slabs" if surface == "concrete" else "area"
        raise first_row.make_error(f"unit {first_row.get_text('unit')} has no {size_name}. Give it in an area column")

    charts = get_charts(standard, surface)
    distresses = []
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        if distress := _parse_distress(row, charts, use_us_units):
            distresses.append(distress)
            totals[distress.name] += distress.quantity
            is_bounded_by_size = charts.distresses[distress.name].measure in ("area", "slabs")
            if is_bounded_by_size and totals[distress.name] > size * 1.01:
                raise row.make_error(f"{distress.name} covers more than the unit. Check the quantity")
    section_size = read_unique("section_area", lambda row: _parse_positive_number(row, "section_area") * scale)
    is_additional = bool(read_unique("type", _is_additional_unit))
    unit, section = first_row.get_text("unit"), first_row.get_text("section")
    return Inspection(unit, standard, surface, size, distresses, section, section_size, is_additional)


def _is_additional_unit(row: TableRow) -> bool:
    return parse_choice(
        row, "type", lambda text: _IS_ADDITIONAL_BY_TYPE.get(to_snake_case(text)), "random or additional"
    )


def _parse_positive_number(row: TableRow, column: str) -> float:
    if (value := row.parse_number(column)) <= 0:
        raise row.make_error(f"the {column} is {value:g}. Give one above 0")
    return value


def _parse_unit_size(row: TableRow, column: str, surface: Surface) -> float:
    size = _parse_positive_number(row, column)
    if surface == "concrete" and column == "area" and (size % 1 or size > _MAX_SLAB_COUNT):
        raise row.make_error(
            f"the area is {size:g}, but concrete is counted in slabs. Give the number of slabs "
            "there, or in a slabs column"
        )
    return size


def _parse_distress(row: TableRow, charts: ChartSet, use_us_units: bool) -> Distress | None:
    text = row.get_text("distress")
    if to_snake_case(text) in _NO_DISTRESS_VALUES:
        if to_snake_case(row.get_text("quantity")) not in _NO_DISTRESS_VALUES and row.parse_number("quantity"):
            raise row.make_error("a quantity has no distress. Name it")
        return None
    name = parse_distress(text, charts)
    if name is None:
        raise row.make_error(describe_unknown_distress(text, charts))
    chart = charts.distresses[name]
    is_implied = chart.measure == "whole_unit" and not row.get_text("quantity")
    quantity = 1 if is_implied else row.parse_number("quantity")
    if quantity < 0:
        raise row.make_error(f"the quantity is {quantity:g}. Give 0 or more")
    if quantity == 0:  # states that the distress is absent, which overrides the imagery
        return Distress(name, next(iter(chart.curves)), 0)
    severity = "none" if "none" in chart.curves else read_severity(row)
    if severity not in chart.curves:
        raise row.make_error(f"{name} needs a severity. Give one of: {', '.join(chart.curves)}")
    return Distress(name, severity, quantity * (US_TO_METRIC_FACTORS[chart.measure] if use_us_units else 1))
