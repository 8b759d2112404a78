"""Formats a survey's totals and PCI for the terminal."""

from collections.abc import Iterator
from pathlib import Path

from pavescout.pci.network import group_into_branches
from pavescout.report.field_sheet import FIELD_SHEET_NAME, FIELD_SHEETS_PDF_NAME
from pavescout.report.summary import SurveySummary
from pavescout.report.wording import UPPER_BOUND_NOTE, describe_condition, describe_section_basis
from pavescout.storage.records.findings import CRACK_KINDS, ORIENTATIONS

_MAX_LISTED_COUNT = 8


def format_summary_lines(summary: SurveySummary, survey_directory: Path) -> Iterator[str]:
    yield from _format_total_lines(summary)
    yield from _format_pci_lines(summary)
    if pending_count := sum(len(section.units_to_walk) for section in summary.sections):
        path = survey_directory / FIELD_SHEET_NAME
        yield f"Units to walk: {pending_count}. Fill in {path}, and give it to `pavescout report` as --distresses."
        yield f"Their maps and forms: {survey_directory / FIELD_SHEETS_PDF_NAME}"


def _format_total_lines(summary: SurveySummary) -> Iterator[str]:
    totals = summary.totals
    yield f"{summary.done} of {summary.images} images used, {totals.assessed_m2:,.0f} m2 assessed"
    for cause, area_m2 in summary.unscored_m2.items():
        yield f"  {area_m2:,.0f} m2 left out of the PCI: {cause}"
    for kind in CRACK_KINDS if totals.assessed_m2 else ():
        parts = ", ".join(f"{totals.lengths_m[kind, orientation]:,.1f} m {orientation}" for orientation in ORIENTATIONS)
        yield f"  {kind + ' linear cracks':<21}{totals.get_length_m(kind):9,.1f} m  ({parts})"
    for label, area_m2 in totals.list_labelled_areas():
        yield f"  {label:<21}{area_m2:9,.1f} m2"
    if summary.markings:
        yield f"{summary.markings} markings"


def _format_pci_lines(summary: SurveySummary) -> Iterator[str]:
    """Yield the worst sections, the branches that have several sections, and the network."""
    sections = sorted(summary.sections, key=lambda section: section.condition.pci if section.condition else 101)
    for section in sections[:_MAX_LISTED_COUNT]:
        name = section.pavement.section.name
        if section.condition:
            yield f"{name}: {describe_condition(section.condition)}, {describe_section_basis(section)}"
        else:
            yield f"{name}: no PCI ({section.reason})"
    if len(sections) > _MAX_LISTED_COUNT:
        yield f"The report has {len(sections) - _MAX_LISTED_COUNT} more sections."
    branches = [branch for branch in group_into_branches(summary.sections) if len(branch.sections) > 1]
    for branch in branches[:_MAX_LISTED_COUNT]:
        if condition := branch.condition:
            yield f"Branch {branch.name}: {describe_condition(condition)}"
    if condition := summary.network.condition:
        if len(sections) > 1:
            yield f"Network: {describe_condition(condition)}"
        if condition.is_upper_bound:
            yield UPPER_BOUND_NOTE
