"""Computes the quantities and costs of repairs and repainting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from pavescout.pci.assessment import Assessment, replace_distresses
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import DETECTED_DISTRESS_NAMES, DISTRESS_BY_PATTERN
from pavescout.pci.scores import SectionScore, UnitScore
from pavescout.report.layers import LayersByName
from pavescout.report.properties import PropertyRow
from pavescout.report.totals import sum_unit_totals
from pavescout.report.work_policy import get_repainting, get_repair
from pavescout.settings import ReportSettings, Surface
from pavescout.storage.records.pci import DISTRESS_SEVERITIES, Distress, DistressSeverity

WorkSource = Literal["imagery", "walk", "estimate"]

_LINEAR_CRACKING = DISTRESS_BY_PATTERN["linear"]
_MEASURE_LABELS = {"area": "m2", "length": "m", "count": "each", "slabs": "slabs", "whole_unit": "sample units"}
_WORK_ORDER = {work: rank for rank, work in enumerate(("Seal", "Repair", "Repaint", "Monitor"))}


class _WorkItem(NamedTuple):
    section: str
    work: str
    what: str
    distress: str | None
    severity: DistressSeverity | None
    source: WorkSource
    measure: str
    rate: float | None


def build_work_rows(
    assessment_layers: Sequence[tuple[Assessment, LayersByName]], settings: ReportSettings, by_section: bool = False
) -> list[PropertyRow]:
    """Return the work and its cost. The survey's rows are the sums of the sections' rounded rows."""
    quantities: dict[_WorkItem, float] = defaultdict(float)
    for assessment, layers in assessment_layers:
        for section in assessment.sections:
            for item, quantity in _generate_repair_items(section, settings):
                quantities[item] += quantity
        for item, quantity in _generate_repainting_items(layers["markings"].rows, settings):
            quantities[item] += quantity
    rows: dict[_WorkItem, PropertyRow] = {}
    for item, exact_quantity in quantities.items():
        if quantity := round(exact_quantity, 2):
            key = item if by_section else item._replace(section="")
            row = rows.setdefault(key, _build_empty_row(key))
            row["quantity"] = round(row["quantity"] + quantity, 2)
            row["cost"] = None if item.rate is None else round(row["cost"] + round(item.rate * quantity, 2), 2)
    return [rows[item] for item in sorted(rows, key=_get_sort_key)]


def _build_empty_row(item: _WorkItem) -> PropertyRow:
    columns = ("section", "work", "what", "quantity", "measure", "rate", "cost")
    return dict.fromkeys(columns, 0.0) | item._asdict()


def _get_sort_key(item: _WorkItem) -> tuple[str, int, str, str, int, str]:
    severity_rank = DISTRESS_SEVERITIES.index(item.severity or "none")
    return (
        item.section,
        _WORK_ORDER.get(item.work, 1),
        item.work,
        item.distress or item.what,
        severity_rank,
        item.source,
    )


def _generate_repainting_items(rows: list[PropertyRow], settings: ReportSettings) -> Iterator[tuple[_WorkItem, float]]:
    work, rate = get_repainting(settings)
    for row in rows:
        if row["damage_ratio"] is not None and row["damage_ratio"] >= settings.repaint_above:
            what = f"{row['colour']} markings, {settings.repaint_above * 100:g} % worn or more"
            yield _WorkItem(row["section"] or "", work, what, None, None, "imagery", "m2", rate), row["area_m2"]


def _generate_repair_items(section: SectionScore, settings: ReportSettings) -> Iterator[tuple[_WorkItem, float]]:
    totals: dict[tuple[str, DistressSeverity, WorkSource], float] = defaultdict(float)
    for distress, source in _generate_section_distresses(section):
        totals[distress.name, distress.severity, source] += distress.quantity
    for (name, severity, source), quantity in totals.items():
        # Cracks and patches on concrete that has no slab grid are measured as on asphalt.
        surface: Surface = section.pavement.surface if name in section.charts.distresses else "asphalt"
        charts = get_chart_set(section.pavement.standard, surface, section.custom_charts)
        work, rate = get_repair(name, severity, surface, charts, settings)
        what = "open cracks" if name == _LINEAR_CRACKING else name.replace("_", " ")
        what += "" if severity == "none" else f", severity {severity}"
        measure = _MEASURE_LABELS[charts.distresses[name].measure]
        yield _WorkItem(section.pavement.section.name, work, what, name, severity, source, measure, rate), quantity


def _generate_section_distresses(section: SectionScore) -> Iterator[tuple[Distress, WorkSource]]:
    """Yield the distresses of each unit. What an unwalked unit's imagery cannot show is estimated from the sample."""
    densities = _compute_sample_densities(section)
    for score, detected in zip(section.units, section.unrepaired_distresses, strict=True):
        walked = _list_walked_distresses(score)
        distresses = replace_distresses(detected, walked)
        yield from ((item, "walk" if index < len(walked) else "imagery") for index, item in enumerate(distresses))
        if score.inspection is None:
            known_names = {item.name for item in distresses}
            known_names |= DETECTED_DISTRESS_NAMES if score.imagery_estimate else set()
            for (name, severity), density in densities.items():
                if name not in known_names:
                    yield Distress(name, severity, density * score.unit.outline.area), "estimate"


def _list_walked_distresses(score: UnitScore) -> list[Distress]:
    """Return the walked distresses. Low cracking includes sealed cracks, so the imagery's sealed length is deducted."""
    sealed_m, distresses = sum_unit_totals([score]).get_length_m("sealed"), []
    for distress in score.inspection.distresses if score.inspection else ():
        is_low_cracking = (distress.name, distress.severity) == (_LINEAR_CRACKING, "low")
        deducted_m = min(sealed_m, distress.quantity) if is_low_cracking else 0
        sealed_m -= deducted_m
        distresses.append(msgspec.structs.replace(distress, quantity=distress.quantity - deducted_m))
    return distresses


def _compute_sample_densities(section: SectionScore) -> dict[tuple[str, DistressSeverity], float]:
    """Return the quantity of each distress per square metre of the walked random units."""
    quantities: dict[tuple[str, DistressSeverity], float] = defaultdict(float)
    sample_m2 = 0.0
    for score in section.random_units:
        is_asphalt = section.pavement.surface == "asphalt"
        sample_m2 += score.inspection.size if score.inspection and is_asphalt else score.unit.outline.area
        for distress in _list_walked_distresses(score):
            quantities[distress.name, distress.severity] += distress.quantity
    return {key: quantity / sample_m2 for key, quantity in quantities.items()}
