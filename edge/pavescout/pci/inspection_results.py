"""Scores field inspections and formats the output of `pavescout pci`."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

from pavescout.errors import PavescoutError
from pavescout.pci.calculation import PciCalculation, calculate_pci
from pavescout.pci.calculation_export import build_calculation_record
from pavescout.pci.charts import get_chart_set
from pavescout.pci.section import PciSample, compute_section_pci, count_required_units, get_rating, round_pci
from pavescout.storage.records.pci import DEFAULT_UNIT_AREA_M2, ChartLibrary, Inspection

_MAX_UNIT_SIZE_RATIO = 6


@dataclass(frozen=True)
class InspectedSection:
    name: str
    units: list[tuple[Inspection, PciCalculation]]
    pci: float
    required_unit_count: int | None


def score_inspections(inspections: list[Inspection], custom_charts: ChartLibrary | None) -> list[InspectedSection]:
    """Group `inspections` by section, standard and surface, since slabs and areas cannot be summed, and score each."""
    groups: dict[tuple[str, str, str], list[Inspection]] = {}
    for unit in inspections:
        groups.setdefault((unit.section.casefold(), unit.standard, unit.surface), []).append(unit)
    return [_score_inspected_section(units, custom_charts) for units in groups.values()]


def get_unit_size_warning(inspections: list[Inspection]) -> str | None:
    """Return a warning if unit areas suggest confused feet and metres, which would distort every length density."""
    size_ratios = [unit.size / DEFAULT_UNIT_AREA_M2[unit.standard] for unit in inspections if unit.surface == "asphalt"]
    if not size_ratios or 1 / _MAX_UNIT_SIZE_RATIO < median(size_ratios) < _MAX_UNIT_SIZE_RATIO:
        return None
    return (
        f"These units are about {median(size_ratios):.1f} times the standard's size. Check the areas, "
        "and that --units is us for feet and metric for metres."
    )


def build_inspection_records(sections: list[InspectedSection]) -> list[dict[str, Any]]:
    return [
        {
            "unit": unit.unit,
            "pci": round(calculation.pci, 2),
            "rating": get_rating(calculation.pci),
            "standard": unit.standard,
            "surface": unit.surface,
            "section": section.name or None,
            "section_pci": round(section.pci, 2),
            "section_rating": get_rating(section.pci),
            **build_calculation_record(calculation),
        }
        for section in sections
        for unit, calculation in section.units
    ]


def format_inspection_lines(sections: list[InspectedSection]) -> Iterator[str]:
    for section in sections:
        first_unit = section.units[0][0]
        rows = [("Unit", "PCI", "Rating", "Deducts")] + [
            (unit.unit, str(round_pci(calculation.pci)), get_rating(calculation.pci), _format_deducts(calculation))
            for unit, calculation in section.units
        ]
        width = max(len(name) for name, *_ in rows)
        for name, pci, rating, deducts in rows:
            yield f"  {name:<{width}}  {pci:>3}  {rating:<12}  {deducts}".rstrip()
        yield (
            f"{section.name or 'Section'}: PCI {round_pci(section.pci)}, {get_rating(section.pci)} "
            f"(ASTM {first_unit.standard}, {first_unit.surface})"
        )
        random_count = sum(not unit.is_additional for unit, _ in section.units)
        if section.required_unit_count and random_count < section.required_unit_count:
            yield f"To be within 5 points it needs {section.required_unit_count} random units."


def _format_deducts(calculation: PciCalculation) -> str:
    entries = sorted(calculation.counted, key=lambda entry: -entry.deduct)
    text = ", ".join(f"{entry.distress.name} {entry.distress.severity} {entry.deduct:.1f}" for entry in entries)
    return text.replace(" none", "").replace("_", " ")


def _score_inspected_section(inspections: list[Inspection], custom_charts: ChartLibrary | None) -> InspectedSection:
    first_unit = inspections[0]
    charts = get_chart_set(first_unit.standard, first_unit.surface, custom_charts)
    scored = [(unit, calculate_pci(unit.distresses, unit.size, charts)) for unit in inspections]
    samples = [PciSample(calculation.pci, unit.size, unit.is_additional) for unit, calculation in scored]
    section_sizes = {unit.section_size for unit in inspections if unit.section_size}
    section_size = max(section_sizes, default=None)
    name = f"Section {first_unit.section}" if first_unit.section else "The section"
    if len(section_sizes) > 1 or (section_size and section_size < 0.99 * sum(unit.size for unit in inspections)):
        raise PavescoutError(f"{name} needs one section_area, no less than that of its units.")
    if not section_size and any(unit.is_additional for unit in inspections):
        raise PavescoutError(f"{name} has an additional unit. Give its section_area in a column.")
    required_count = None
    if section_size:
        unit_count = section_size * len(samples) / sum(sample.size for sample in samples)
        random_scores = [sample.pci for sample in samples if not sample.is_additional]
        required_count = count_required_units(random_scores, unit_count, first_unit.surface)
    return InspectedSection(first_unit.section, scored, compute_section_pci(samples, section_size), required_count)
