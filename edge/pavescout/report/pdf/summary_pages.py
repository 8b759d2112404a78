"""The report's summary, its tables of sections and work, its basis and its signature block."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from reportlab.platypus import Flowable, KeepTogether

from pavescout.pci.network import SectionGroup, group_into_branches
from pavescout.pci.scores import SectionScore
from pavescout.report.page import TemplateContext
from pavescout.report.pdf.typography import (
    BOLD_FONT,
    Column,
    create_form,
    create_paragraph,
    create_property_table,
    create_table,
)
from pavescout.report.pdf.unit_system import UnitSystem
from pavescout.report.summary import SurveySummary
from pavescout.report.wording import UPPER_BOUND_NOTE, build_pci_wording, describe_condition, describe_section_basis
from pavescout.storage.records.findings import CRACK_KINDS, ORIENTATIONS
from pavescout.storage.records.pci import DistressMeasure

_CONDITION_COLUMNS = (Column("Area", 1.3, True), Column("PCI", 1.2, True), Column("Rating and range", 3))
_BRANCH_COLUMNS = (Column("Branch", 3.6), Column("Use", 2.4), Column("Sections", 1.2, True), *_CONDITION_COLUMNS)
_SECTION_COLUMNS = (Column("Section", 2), Column("Branch", 1.6), Column("Pavement", 1.7), Column("Basis", 1.9))
_METRIC_MEASURES: dict[str, DistressMeasure] = {"m": "length", "m2": "area"}
_SENTENCE_END_PATTERN = re.compile(r"(?<=\.)(?<!\b[A-Z][a-z]\.) (?=[A-Z])")  # not after an abbreviation such as "St."
_BOLD_LAST_ROW = ("FONTNAME", (0, -1), (-1, -1), BOLD_FONT)


def generate_summary(context: TemplateContext, unit_system: UnitSystem) -> Iterator[Flowable]:
    summary: SurveySummary = context["summary"]
    settings, date = context["settings"], context["flight_date"]
    yield create_paragraph("Pavement condition report", "title")
    particulars = {
        "Site": settings.site or context["title"],
        "Client": settings.client,
        "Inspector": settings.inspector,
        "Survey date": date.isoformat() if date else "not recorded",
        "Standard": " and ".join(f"ASTM {standard}" for standard in context["standards"]),
        "Units": "US customary" if unit_system.is_us else "Metric",
    }
    yield create_property_table(particulars, ratio=3)
    yield create_paragraph("Summary", "chapter")
    if condition := summary.network.condition:
        scores = [score for section in summary.sections for score in section.units]
        scored_count = sum(score.estimate is not None for score in scores)
        walked_count = sum(score.inspection is not None for score in scores)
        wording = build_pci_wording(condition)
        yield create_paragraph(f"PCI {wording['pci_text']}, {wording['rating_text']}", "result")
        basis = wording["range_text"] and f"{wording['range_text'].capitalize()}. "
        basis += f"Sample units scored: {scored_count} of {len(scores)}. Walked: {walked_count or 'none'}."
        yield create_paragraph(f"{basis} {UPPER_BOUND_NOTE if condition.is_upper_bound else ''}")
    else:
        yield create_paragraph("No PCI", "result")
        yield create_paragraph(f"Reason: {unit_system.convert_message(summary.network.reason or '')}.")
    yield create_property_table(_build_totals(context, unit_system), ratio=3)


def generate_section_tables(summary: SurveySummary, unit_system: UnitSystem) -> Iterator[Flowable]:
    def format_condition(item: SectionGroup | SectionScore, area_m2: float) -> tuple[str, str, str]:
        wording = build_pci_wording(item.condition)
        rating = "; ".join(filter(None, (wording["rating_text"], wording["range_text"])))
        return unit_system.format_area(area_m2), wording["pci_text"], rating or _describe_missing_pci(item, unit_system)

    if len(summary.sections) > 1 or summary.network.use:
        yield create_paragraph("Branches", "chapter")
        branches = group_into_branches(summary.sections)
        branch_rows = [
            (group.name, use or "", str(len(group.sections)), *format_condition(group, area_m2))
            for group, use in [*((branch, branch.use) for branch in branches), (summary.network, None)]
            for area_m2 in [sum(section.area_m2 for section in group.sections)]
        ]
        yield create_table(_BRANCH_COLUMNS, branch_rows, commands=[_BOLD_LAST_ROW])
    if summary.sections:
        yield create_paragraph("Sections", "chapter")
        section_rows = [
            (
                section.pavement.section.name,
                section.branch,
                f"{section.pavement.surface}, {section.pavement.standard}",
                describe_section_basis(section),
                *format_condition(section, section.area_m2),
            )
            for section in summary.sections
        ]
        yield create_table((*_SECTION_COLUMNS, *_CONDITION_COLUMNS), section_rows)


def generate_work_table(context: TemplateContext, unit_system: UnitSystem) -> Iterator[Flowable]:
    yield create_paragraph("Work and cost", "chapter")
    if not (work := context["work"]):
        yield create_paragraph("Nothing was found to seal, repair or repaint on the ground that was assessed.")
        return
    rows = [_format_work_row(row, unit_system) for row in work]
    costs = [row["cost"] for row in work if row["rate"] is not None]
    if costs:
        scope = "of the work that has a rate" if len(costs) < len(work) else ""
        rows.append(("Total", scope, "", "", "", f"{sum(costs):,.2f}"))
    columns = [Column("Work", 1.6), Column("What", 4), Column("Source", 1.1), Column("Quantity", 1.5, True)]
    columns += [Column("Rate", 1.1, True), Column(f"Cost {context['currency']}", 1.5, True)]
    yield create_table(columns, rows, commands=[_BOLD_LAST_ROW] if costs else [])
    note = "The rates are planning assumptions, not quotations. Sealed cracks are not counted."
    if any(row["source"] == "estimate" for row in work):
        note += " An estimate is extrapolated from the walked random units."
    yield create_paragraph(note, "note")


def generate_basis(context: TemplateContext, unit_system: UnitSystem) -> Iterator[Flowable]:
    summary: SurveySummary = context["summary"]
    yield create_paragraph("Method and limitations", "chapter")
    gsd_mm, reviewed_count = context["gsd_mm"], context["reviewed"]
    resolution = unit_system.convert_message(f", at {gsd_mm:.1f} mm per pixel") if gsd_mm else ""
    yield create_paragraph(
        f"Images used: {summary.done} of {summary.images}{resolution}. Neural networks found the distresses. "
        + (f"A reviewer has checked {reviewed_count} findings. " if reviewed_count else "No finding was reviewed. ")
        + " ".join(context["method_notes"])
    )
    for label, names in context["not_assessed"].items():
        yield create_paragraph(f"Not assessed from imagery, of ASTM {label}: {', '.join(names)}.")
    if context["accuracy"]:
        yield create_paragraph(unit_system.convert_message(" ".join(context["accuracy"])))
    for warning in summary.warnings:
        # A warning's first sentence states the fault. The others tell the operator how to correct it.
        yield create_paragraph(unit_system.convert_message(_SENTENCE_END_PATTERN.split(warning)[0]))


def create_signature_block(context: TemplateContext) -> Flowable:
    settings, condition = context["settings"], context["summary"].network.condition
    result = describe_condition(condition) if condition else "no PCI"
    statement = f"The signatures cover all pages of this report on {settings.site or context['title']}: {result}."
    columns = [Column("Role", 1.2), Column("Name", 3), Column("Signature", 3), Column("Date", 1.5)]
    rows = [("Inspected by", settings.inspector, "", ""), ("Checked by", "", "", "")]
    heading = create_paragraph("Signatures", "chapter")
    return KeepTogether([heading, create_paragraph(statement), create_form(columns, rows, 36)])


def _describe_missing_pci(item: SectionGroup | SectionScore, unit_system: UnitSystem) -> str:
    return f"No PCI: {unit_system.convert_message(item.reason or '')}"


def _build_totals(context: TemplateContext, unit_system: UnitSystem) -> dict[str, str]:
    summary: SurveySummary = context["summary"]
    totals = {
        "Pavement assessed": unit_system.format_area(summary.assessed_m2),
        "Left out of the PCI": "; ".join(
            f"{unit_system.format_area(area_m2)} {unit_system.convert_message(cause)}"
            for cause, area_m2 in summary.unscored_m2.items()
        ),
    }
    for kind in CRACK_KINDS if summary.assessed_m2 else ():
        parts = (f"{unit_system.format_quantity(summary.lengths_m[kind, key], 'length')} {key}" for key in ORIENTATIONS)
        total = unit_system.format_quantity(summary.totals.get_length_m(kind), "length")
        totals[f"{kind.capitalize()} linear cracks"] = f"{total} ({', '.join(parts)})"
    for label, area_m2 in summary.totals.list_labelled_areas():
        totals[label.capitalize()] = unit_system.format_quantity(area_m2, "area")
    if markings := context["markings"]:
        ratios = [row["damage_ratio"] for row in markings if row["damage_ratio"] is not None]
        due_count = sum(ratio >= context["settings"].repaint_above for ratio in ratios)
        totals["Markings"] = f"{len(markings)} found, {len(ratios)} rated for wear, {due_count} due for repainting"
    return totals


def _format_work_row(row: dict[str, Any], unit_system: UnitSystem) -> Sequence[str]:
    quantity, factor = f"{row['quantity']:,.1f}".removesuffix(".0") + f" {row['measure']}", 1.0
    if measure := _METRIC_MEASURES.get(row["measure"]):
        quantity, factor = unit_system.format_quantity(row["quantity"], measure), unit_system.get_factor(measure)
    price = ("", "no rate")
    if row["rate"] is not None:
        price = (f"{row['rate'] * factor:,.{2 if factor == 1 else 3}f}", f"{row['cost']:,.2f}")
    return row["work"], row["what"], row["source"], quantity, *price
