"""The output properties of findings, sample units, sections and branches, shared by every format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pavescout.cracks.severity import get_possible_severities
from pavescout.cracks.types import Crack, DistressArea
from pavescout.inventory.findings import Finding, get_finding_shape
from pavescout.pci.network import SectionGroup, group_into_branches
from pavescout.pci.scores import SectionScore, UnitScore
from pavescout.pci.section import get_rating
from pavescout.pci.section_estimate import Condition
from pavescout.report.totals import DISTRESS_AREA_LABELS, sum_unit_totals
from pavescout.settings import Standard
from pavescout.storage.records.pci import DistressSeverity

PropertyRow = dict[str, Any]


def build_finding_properties(finding: Finding, standard: Standard) -> PropertyRow:
    if isinstance(finding, Crack):
        min_width_m, max_width_m = finding.width_range_m if finding.kind == "open" else (np.inf, np.inf)
        return {
            "kind": finding.kind,
            "orientation": finding.orientation,
            "pattern": finding.pattern,
            "length_m": round(finding.length_m, 3),
            "width_mm": _to_millimetres(finding.width_m),
            "width_low_mm": _to_millimetres(min_width_m),
            "width_high_mm": _to_millimetres(max_width_m),
            "severity": _resolve_severity(get_possible_severities(finding, standard)),
        }
    area_m2 = round(get_finding_shape(finding).area, 3)
    if isinstance(finding, DistressArea):
        return {
            "distress": finding.distress,
            "pattern": finding.distress if finding.distress in ("alligator", "block") else None,
            "area_m2": area_m2,
            "length_m": round(finding.centreline.length, 3) if finding.centreline else None,
            "severity": _resolve_severity(finding.severities),
        }
    return {
        "category": finding.category,
        "colour": finding.colour,
        "area_m2": area_m2,
        "damage_ratio": finding.damage_ratio and round(float(finding.damage_ratio), 3),
        "reason": finding.reason,
        "obscured_fraction": round(finding.obscured_fraction, 2),
        "confidence": round(float(finding.confidence), 2),
    }


def build_pci_properties(condition: Condition | None) -> PropertyRow:
    if condition is None:
        return dict.fromkeys(("pci", "pci_is_upper_bound", "pci_low", "pci_high", "rating"))
    return {
        "pci": round(condition.pci, 1),
        "pci_is_upper_bound": condition.is_upper_bound,
        "pci_low": round(condition.low, 1),
        "pci_high": round(condition.high, 1),
        "rating": get_rating(round(condition.pci, 1)),
    }


def _to_millimetres(length_m: float | None) -> float | None:
    return None if length_m is None or length_m == np.inf else round(float(length_m) * 1000, 1)


def _resolve_severity(candidates: tuple[DistressSeverity, ...]) -> str:
    return candidates[0] if len(candidates) == 1 else "unresolved"


def _build_condition_properties(unit_scores: Sequence[UnitScore], condition: Condition | None) -> PropertyRow:
    totals = sum_unit_totals(unit_scores)
    quantities = {f"{'_'.join(key)}_m": length_m for key, length_m in totals.lengths_m.items()}
    quantities |= {f"{name}_m2": totals.distress_areas_m2.get(name, 0.0) for name in DISTRESS_AREA_LABELS}
    return {
        "area_m2": round(totals.area_m2, 2),
        "assessed_m2": round(totals.assessed_m2, 2),
        "scored_m2": round(sum(score.scored_m2 for score in unit_scores), 2),
        **build_pci_properties(condition),
        "basis": "; ".join(sorted({score.basis for score in unit_scores if score.basis})) or None,
        **{name: round(total, 2) if total or totals.assessed_m2 else None for name, total in quantities.items()},
    }


def build_unit_rows(section: SectionScore) -> list[PropertyRow]:
    pavement, names_to_walk = section.pavement, {score.unit.name for score in section.units_to_walk}
    return [
        {
            "unit": score.unit.name,
            "section": pavement.section.name,
            "standard": pavement.standard,
            "surface": pavement.surface,
            **_build_condition_properties([score], score.condition),
            "reason": score.reason,
            "slabs": len(score.unit.slabs) or None,
            "walk": score.sample_type or ("pending" if score.unit.name in names_to_walk else None),
        }
        for score in section.units
    ]


def build_section_row(section: SectionScore) -> PropertyRow:
    """Return a section's properties. The layer is a valid site file, so assumed values are kept apart in `assumed`."""
    pavement, definition = section.pavement, section.pavement.section
    declared = {"standard": definition.standard, "surface": definition.surface}
    assumed = [getattr(pavement, key) for key, value in declared.items() if value is None]
    return {
        "name": definition.name,
        "pid": definition.paver_id,
        "branch": section.branch,
        "use": definition.use,
        "units": len(section.units),
        **declared,
        "slab_size": definition.slab_size_m and "{:g} x {:g} m".format(*definition.slab_size_m),
        **_build_condition_properties(section.units, section.condition),
        "assumed": ", ".join(assumed) or None,
        "reason": section.reason,
        "walked_units": sum(score.inspection is not None for score in section.units),
        "pending_units": len(section.units_to_walk),
    }


def build_branch_rows(network: SectionGroup) -> list[PropertyRow]:
    """Return a row for each branch, then one for `network`."""
    groups = [("branch", branch) for branch in group_into_branches(network.sections)]
    return [
        {
            "branch": group.name,
            "level": level,
            "use": group.use if level == "branch" else None,
            "sections": len(group.sections),
            **_build_condition_properties(
                [score for section in group.sections for score in section.units], group.condition
            ),
            "reason": group.reason,
        }
        for level, group in [*groups, ("network", network)]
    ]
