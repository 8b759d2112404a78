"""Estimates the PCI of a section from the imagery of its units and a walked sample, and averages several sections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pavescout.arrays import Array
from pavescout.pci.section import ASSUMED_PCI_SIGMA
from pavescout.settings import Surface

# The standard's assumed deviation counts as this many observations, since a few units can agree by chance.
_PRIOR_DEGREES_OF_FREEDOM = 3


class PciRange(NamedTuple):
    """A PCI at the likeliest severities, and its extremes over the unresolved ones."""

    pci: float
    low: float
    high: float


@dataclass(frozen=True)
class UnitEvidence:
    area_m2: float
    scored_m2: float  # the weight of the unit's PCI
    imagery: PciRange | None
    walked: PciRange | None  # with the walked distresses
    is_additional: bool = False


@dataclass(frozen=True)
class Condition:
    """The PCI of a unit, section, branch or network."""

    severity_range: PciRange
    is_upper_bound: bool  # True if part of the ground is rated from uncorrected imagery
    margin: float = 0.0  # half of the 95 % interval of the sampling error

    @property
    def pci(self) -> float:
        return self.severity_range.pci

    @property
    def low(self) -> float:
        return max(self.severity_range.low - self.margin, 0.0)

    @property
    def high(self) -> float:
        return min(self.severity_range.high + self.margin, 100.0)


def estimate_section_condition(units: Sequence[UnitEvidence], surface: Surface) -> Condition | None:
    """Return the section's PCI, or None if neither imagery nor a random unit represents it.

    Units with and without imagery are separate strata. Additional units represent only their own area.
    """
    ordinary_units = [unit for unit in units if not unit.is_additional]
    strata = [unit for unit in ordinary_units if unit.imagery], [unit for unit in ordinary_units if not unit.imagery]
    estimates = [estimate for stratum in strata if (estimate := _estimate_stratum(stratum, surface))]
    parts = [(Condition(unit.walked, False), unit.area_m2) for unit in units if unit.is_additional and unit.walked]
    if ordinary_condition := average_conditions(estimates):
        parts.append((ordinary_condition, sum(unit.area_m2 for unit in ordinary_units)))
    elif ordinary_units:
        return None
    return average_conditions(parts)


def average_conditions(parts: Sequence[tuple[Condition, float]]) -> Condition | None:
    """Return the mean of (condition, area) pairs. Their sampling errors are independent."""
    if not (total_m2 := sum(area_m2 for _, area_m2 in parts)):
        return None
    weights = [area_m2 / total_m2 for _, area_m2 in parts]
    return Condition(
        PciRange(*np.dot(weights, [condition.severity_range for condition, _ in parts]).tolist()),
        any(condition.is_upper_bound for condition, _ in parts),
        math.hypot(*(condition.margin * area_m2 / total_m2 for condition, area_m2 in parts)),
    )


def _estimate_stratum(units: Sequence[UnitEvidence], surface: Surface) -> tuple[Condition, float] | None:
    """Apply the difference estimator: each unwalked unit loses the mean deduct that imagery missed in walked ones.

    Return the condition and its weight.
    """
    walked_units = [unit for unit in units if unit.walked]
    if not any(unit.walked or unit.imagery for unit in units):
        return None
    weights = np.array([unit.scored_m2 or unit.area_m2 for unit in units])
    baselines = np.array([unit.imagery or (100, 100, 100) for unit in units], float)
    mean, margin = np.average(baselines, 0, weights), 0.0
    if walked_units:
        is_walked = np.array([bool(unit.walked) for unit in units])
        missed = baselines[is_walked] - np.array([unit.walked for unit in walked_units])
        mean -= np.average(missed, 0, weights[is_walked])
        if not is_walked.all():
            margin = _compute_margin(missed[:, 0].tolist(), weights[is_walked], float(weights.sum()), surface)
    severity_range = PciRange(*np.clip([mean[0], mean.min(), mean.max()], 0, 100).tolist())
    return Condition(severity_range, not walked_units, margin), float(weights.sum())


def _compute_margin(missed_points: list[float], weights: Array, total_weight: float, surface: Surface) -> float:
    """Return the 95 % Student's t margin of the weighted mean of `missed_points`, sampled without replacement."""
    from scipy.special import stdtrit

    degrees_of_freedom = _PRIOR_DEGREES_OF_FREEDOM + len(missed_points) - 1
    sum_of_squares = _PRIOR_DEGREES_OF_FREEDOM * ASSUMED_PCI_SIGMA[surface] ** 2
    sum_of_squares += len(missed_points) * np.var(missed_points)
    effective_count = weights.sum() ** 2 / (weights**2).sum()
    variance = sum_of_squares / degrees_of_freedom / effective_count * (1 - weights.sum() / total_weight)
    return float(stdtrit(degrees_of_freedom, 0.975) * math.sqrt(variance))
