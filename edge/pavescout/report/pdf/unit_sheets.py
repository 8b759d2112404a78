"""The schedule of sample units, and each unit's sheet with its PCI calculation."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from reportlab.platypus import Flowable, KeepTogether

from pavescout.pci.calculation import DeductEntry, PciCalculation
from pavescout.report.pdf.content import Branch, BranchUnit
from pavescout.report.pdf.typography import BOLD_FONT, Column, create_paragraph, create_table
from pavescout.report.pdf.unit_location import create_location_block, get_slab_label
from pavescout.report.wording import build_pci_wording, describe_condition, format_distress_name

_SCHEDULE_COLUMNS = (
    Column("Unit", 20),
    Column("Stations", 18),
    Column("Offsets", 22),
    Column("Centre (lat., long.)", 24),
    Column("Area", 10, True),
    Column("PCI", 12, True),
    Column("Rating", 20),
    Column("Walk", 11),
)
_ENTRY_COLUMNS = (
    Column("Distress", 4),
    Column("Severity", 1.2),
    Column("Source", 1.2),
    *(Column(heading, 1.4, True) for heading in ("Quantity", "Density", "Deduct")),
)
_STEP_COLUMNS = (Column("Deducts", 6.4), *(Column(heading, 1.4, True) for heading in ("Total", "q", "Corrected")))


def create_unit_schedule(branches: Sequence[Branch]) -> Flowable:
    rows = []
    for unit in (unit for branch in branches for unit in branch.units):
        source, wording = unit.branch.source, build_pci_wording(unit.score.condition)
        location = (unit.format_stations(), unit.format_offsets(), source.format_coordinates(unit.centre))
        rating = (wording["pci_text"], wording["rating_text"] or "no PCI")
        walk = unit.score.sample_type or ("to walk" if unit.is_pending else "")
        rows.append((unit.name, *location, source.unit_system.format_area(unit.outline.area), *rating, walk))
    used_indices = [index for index in range(len(_SCHEDULE_COLUMNS)) if any(row[index] for row in rows)]
    select_used = itemgetter(*used_indices)
    return create_table(select_used(_SCHEDULE_COLUMNS), list(map(select_used, rows)))


def generate_unit_sheets(branches: Sequence[Branch], introduction: list[Flowable]) -> Iterator[Flowable]:
    """Yield a sheet for each unit that was imaged or walked. `introduction` stays on the first sheet's page."""
    for unit in (unit for branch in branches for unit in branch.units):
        if unit.score.estimate or unit.score.unit.assessed_region.area:
            yield KeepTogether([*introduction, *_generate_sheet(unit)])
            introduction = []


def create_entry_table(unit: BranchUnit, entries: Sequence[DeductEntry]) -> Flowable:
    inspection, unit_system = unit.score.inspection, unit.branch.source.unit_system
    walked_names = {distress.name for distress in inspection.distresses} if inspection else set()
    rows = [
        (
            format_distress_name(distress.name),
            distress.severity.replace("none", ""),
            "walk" if distress.name in walked_names else "imagery",
            unit_system.format_quantity(distress.quantity, unit.section.charts.distresses[distress.name].measure),
            f"{entry.density:.2f} %",
            f"{entry.deduct:.1f}",
        )
        for entry in entries
        for distress in [entry.distress]
    ]
    return create_table(_ENTRY_COLUMNS, rows)


def _generate_sheet(unit: BranchUnit) -> Iterator[Flowable]:
    score, unit_system = unit.score, unit.branch.source.unit_system
    result = describe_condition(score.condition) if score.condition else "no PCI"
    yield create_paragraph(f"{unit.name}: {result}", "heading")
    yield create_location_block(unit)
    if score.reason:
        yield create_paragraph(f"No PCI from imagery: {unit_system.convert_message(score.reason)}.")
    if score.estimate:
        yield from _generate_calculation(unit, score.estimate.calculation)
    slab_notes = [
        f"{get_slab_label(row['slab'], unit)}: "
        + ", ".join(
            format_distress_name(name).lower() + f" ({severity})".replace(" (none)", "")
            for name, severity in zip(row["distresses"], row["severities"], strict=True)
        )
        for _, row in unit.branch.source.query_features("slabs", unit.outline)
        if row["unit"] == unit.name and row["distresses"]
    ]
    if slab_notes:
        yield create_paragraph(f"Distressed slabs in the imagery. {'; '.join(slab_notes)}.", "note")


def _generate_calculation(unit: BranchUnit, calculation: PciCalculation) -> Iterator[Flowable]:
    is_concrete, sample_type = unit.section.pavement.surface == "concrete", unit.score.sample_type
    size = unit.branch.source.unit_system.format_quantity(calculation.size, "slabs" if is_concrete else "area", 0)
    basis = f"Scored on {size}" + (f", and walked ({sample_type} unit)." if sample_type else ", from imagery only.")
    if not calculation.recorded:
        yield create_paragraph(f"{basis} No distress was found.", "note")
        return
    yield create_entry_table(unit, calculation.recorded)
    if len(calculation.counted) < len(calculation.recorded):
        yield create_paragraph("Merging a lower severity into a higher one scores better, so these count:", "note")
        yield create_entry_table(unit, calculation.counted)
    corrected = [step.corrected for step in calculation.steps]
    if len(corrected) > 1:
        rows = [
            (", ".join(map("{:.1f}".format, step.deducts)), f"{step.total:.1f}", str(step.q), f"{step.corrected:.1f}")
            for step in calculation.steps
        ]
        row_index = corrected.index(max(corrected)) + 1
        yield create_table(_STEP_COLUMNS, rows, commands=[("FONTNAME", (0, row_index), (-1, row_index), BOLD_FONT)])
    if calculation.allowable_deducts:
        basis += f" Up to m = {calculation.allowable_deducts:.2f} deducts count."
    yield create_paragraph(f"{basis} PCI = 100 \u2212 {max(corrected):.1f} = {calculation.pci:.1f}.", "note")
