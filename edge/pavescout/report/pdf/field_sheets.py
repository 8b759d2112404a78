"""The sheets that an inspector takes to the units to walk."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from reportlab.platypus import Flowable, PageBreak

from pavescout.report.field_sheet import FIELD_SHEET_NAME
from pavescout.report.pdf.content import BranchUnit
from pavescout.report.pdf.legend import DISTRESS_STYLES, Legend
from pavescout.report.pdf.plans import describe_baseline
from pavescout.report.pdf.typography import MUTED_COLOUR, Column, create_form, create_paragraph, create_table
from pavescout.report.pdf.unit_location import create_location_block
from pavescout.report.pdf.unit_sheets import create_entry_table
from pavescout.report.wording import format_distress_name

_FORM_COLUMNS = (Column("Distress", 3), Column("Severity (L, M, H)", 1.7), Column("Tally", 4), Column("Quantity", 1.5))
_MAX_ROW_COUNT, _MIN_ROW_COUNT = 13, 5
_LIST_COLUMN_COUNT = 3
_RULES = (
    "A distress that you record replaces the imagery's quantity of it, at all severities. One that you omit keeps the "
    'imagery\'s. A quantity of 0 removes a false one. Write "none" if there is nothing to add. Copy the rows into '
    f"{FIELD_SHEET_NAME}, and run: pavescout report DIR --distresses FILE"
)


def generate_field_sheets(units: Sequence[BranchUnit]) -> Iterator[Flowable]:
    for number, unit in enumerate(units, 1):
        yield create_paragraph(f"{unit.name}: field sheet {number} of {len(units)}", "chapter")
        if unit.branch.source.projection:
            yield create_paragraph(describe_baseline(unit.branch), "note")
        yield create_location_block(unit)
        yield Legend(DISTRESS_STYLES)
        entries = unit.score.imagery_estimate.calculation.recorded if unit.score.imagery_estimate else []
        if entries:
            yield create_entry_table(unit, entries)
        else:
            yield create_paragraph("The imagery gives no quantities for this unit: record every distress.", "note")
        row_count = max(_MAX_ROW_COUNT - len(entries), _MIN_ROW_COUNT)
        yield create_form(_FORM_COLUMNS, [[""] * len(_FORM_COLUMNS)] * row_count, 17)
        yield _create_distress_list(unit)
        yield create_paragraph(_RULES + " --units us" * unit.branch.source.unit_system.is_us, "note")
        yield create_form([Column("Walked by", 3), Column("Date", 1)], [["", ""]], 20)
        yield PageBreak()


def _create_distress_list(unit: BranchUnit) -> Flowable:
    unit_system = unit.branch.source.unit_system
    charts = sorted(unit.section.charts.distresses.items(), key=lambda item: item[1].code or 0)
    labels = [
        f"{chart.code or ''} {format_distress_name(name)} ({unit_system.get_symbol(chart.measure)})"
        for name, chart in charts
    ]
    row_count = -(-len(labels) // _LIST_COLUMN_COUNT)
    columns = [labels[start : start + row_count] for start in range(0, len(labels), row_count)]
    rows = list(zip_longest(*columns, fillvalue=""))
    commands = [("TEXTCOLOR", (0, 0), (-1, -1), MUTED_COLOUR)]
    return create_table([Column("", 1)] * len(columns), rows, commands=commands)
