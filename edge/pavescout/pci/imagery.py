"""Estimates a unit's PCI from the cracks and distress areas found in imagery."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pavescout.cracks.severity import classify_width, get_possible_severities
from pavescout.cracks.types import Crack, DistressArea
from pavescout.pci.calculation import PciCalculation, calculate_pci
from pavescout.pci.charts import get_chart_set
from pavescout.settings import Standard
from pavescout.storage.records.pci import ChartLibrary, ChartSet, Distress, DistressSeverity

DISTRESS_BY_PATTERN: dict[str, str] = {
    "linear": "longitudinal_transverse_cracking",
    "alligator": "alligator_cracking",
    "block": "block_cracking",
    "patch": "patching",
    "pothole": "potholes",
}
DETECTED_DISTRESS_NAMES = {
    *DISTRESS_BY_PATTERN.values(),
    *("linear_cracking", "corner_break", "shattered_slab", "divided_slab", "shrinkage_cracks"),
    *("patching_small", "patching_large"),
}
_POTHOLE_EQUIVALENT_AREA_M2 = 0.5  # D6433 counts a larger pothole as several
_MIN_WIDTH_SIGMA_M = 0.0006  # the standard deviation of width measurements on simulated surveys
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((octile + 0.5) / 8) for octile in range(8)])

type SeverityCases = tuple[DistressSeverity, DistressSeverity, DistressSeverity]
"""The likeliest, lowest and highest severity."""


class DistressQuantity(NamedTuple):
    """A quantity of one distress, whose severity may be unresolved."""

    name: str  # of its deduct chart
    amount: float  # in the chart's measure
    severity_cases: SeverityCases


@dataclass(frozen=True)
class PciEstimate:
    calculation: PciCalculation  # uses the most likely value of each unresolved severity
    low: float
    high: float

    @property
    def pci(self) -> float:
        return self.calculation.pci


def estimate_unit_pci(
    cracks: Iterable[Crack],
    areas: Iterable[DistressArea],
    assessed_m2: float,
    standard: Standard,
    custom_charts: ChartLibrary | None = None,
) -> PciEstimate:
    """Estimate the PCI and its bounds from findings clipped to the assessed area."""
    charts = get_chart_set(standard, "asphalt", custom_charts)
    cases = to_distress_cases(quantify_findings(cracks, areas, standard, charts))
    calculations = [calculate_pci(distresses, assessed_m2, charts) for distresses in cases]
    pcis = [calculation.pci for calculation in calculations]
    return PciEstimate(calculations[0], min(pcis), max(pcis))


def quantify_findings(
    cracks: Iterable[Crack], areas: Iterable[DistressArea], standard: Standard, charts: ChartSet
) -> list[DistressQuantity]:
    """Return the quantities of findings on asphalt."""
    quantities = [part for crack in cracks if crack.pattern == "linear" for part in quantify_crack(crack, standard)]
    return [*quantities, *filter(None, (quantify_area(area, charts) for area in areas))]


def to_distress_cases(quantities: list[DistressQuantity]) -> tuple[list[Distress], list[Distress], list[Distress]]:
    """Return `quantities` at their likeliest, lowest and highest severities."""
    likeliest, lowest, highest = (
        [Distress(name, severities[case_index], amount) for name, amount, severities in quantities]
        for case_index in range(3)
    )
    return likeliest, lowest, highest


def quantify_crack(crack: Crack, standard: Standard) -> list[DistressQuantity]:
    """Divide the length of `crack` among its possible severities, in proportion to their probabilities."""
    possible, (min_width_m, max_width_m) = get_possible_severities(crack, standard), crack.width_range_m
    sampled_severities = [possible[len(possible) // 2]]  # conservative default for an unknown width
    if len(possible) > 1 and crack.estimated_width_m is not None:
        sigma_m = max((max_width_m - min_width_m) / 8, _MIN_WIDTH_SIGMA_M)
        widths_m = np.clip(crack.estimated_width_m + sigma_m * _NORMAL_QUANTILES, min_width_m, max_width_m)
        sampled_severities = [classify_width(width_m, crack.surface, standard) for width_m in widths_m.tolist()]
    length_per_sample = crack.length_m / len(sampled_severities)
    return [
        DistressQuantity(
            DISTRESS_BY_PATTERN["linear"], length_per_sample * count, (severity, possible[0], possible[-1])
        )
        for severity, count in Counter(sampled_severities).items()
    ]


def quantify_area(area: DistressArea, charts: ChartSet) -> DistressQuantity | None:
    """Return the quantity of `area` on asphalt, or None if `charts` has no curve for it."""
    if area.distress == "pothole" and DISTRESS_BY_PATTERN["pothole"] not in charts.distresses:
        # D5340 has no pothole distress. Its closest entry is alligator cracking whose pieces have come loose.
        return DistressQuantity(DISTRESS_BY_PATTERN["alligator"], area.shape.area, ("high", "high", "high"))
    name, severity_cases = DISTRESS_BY_PATTERN.get(area.distress, area.distress), get_severity_cases(area)
    if not has_curves(charts, name, severity_cases):
        return None
    amount = area.shape.area
    if charts.distresses[name].measure == "count":
        amount = max(1, amount / _POTHOLE_EQUIVALENT_AREA_M2)
    elif charts.distresses[name].measure == "length":
        amount = area.centreline.length if area.centreline else 0
    return DistressQuantity(name, amount, severity_cases) if amount else None


def get_severity_cases(area: DistressArea) -> SeverityCases:
    return area.likeliest_severity, area.severities[0], area.severities[-1]


def has_curves(charts: ChartSet, name: str, severities: Iterable[DistressSeverity]) -> bool:
    """Return whether `name` can be scored. A drawn distress outlives a change of its section's standard or surface."""
    return name in charts.distresses and charts.distresses[name].curves.keys() >= set(severities)
