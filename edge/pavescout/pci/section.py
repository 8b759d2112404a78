"""Computes a section's PCI from its sample units, and defines the rating scale."""

import math
from collections.abc import Sequence
from statistics import stdev
from typing import NamedTuple

from pavescout.settings import Surface

MIN_PCI_BY_RATING = {
    "Good": 86,
    "Satisfactory": 71,
    "Fair": 56,
    "Poor": 41,
    "Very poor": 26,
    "Serious": 11,
    "Failed": 0,
}

ASSUMED_PCI_SIGMA: dict[Surface, float] = {"asphalt": 10, "concrete": 15}
"""The standard deviation between units that the standards assume before an inspection."""


class PciSample(NamedTuple):
    pci: float
    size: float
    is_additional: bool = False


def round_pci(pci: float) -> int:
    """Round half up, as in a manual calculation."""
    return math.floor(pci + 0.5)


def get_rating(pci: float) -> str:
    return next(rating for rating, min_pci in MIN_PCI_BY_RATING.items() if round_pci(pci) >= min_pci)


def compute_section_pci(samples: Sequence[PciSample], section_size: float | None = None) -> float:
    """Return the size-weighted PCI. Additional units represent only themselves, and random units the remainder.

    If `section_size` is None, `samples` are taken to cover the whole section.
    """
    random_units = [sample for sample in samples if not sample.is_additional]
    additional_units = [sample for sample in samples if sample.is_additional]
    if not (random_units and additional_units and section_size):
        return _compute_weighted_mean(samples)
    fraction = min(sum(sample.size for sample in additional_units) / section_size, 1)
    return _compute_weighted_mean(random_units) * (1 - fraction) + _compute_weighted_mean(additional_units) * fraction


def count_required_units(scores: Sequence[float], unit_count: float, surface: Surface) -> int:
    """Return how many of `unit_count` units give the PCI to ±5 points at 95 % confidence, given random `scores`."""
    variance = max(stdev(scores) if len(scores) > 1 else 0, ASSUMED_PCI_SIGMA[surface]) ** 2
    return math.ceil(round(unit_count * variance / (6.25 * (unit_count - 1) + variance), 6))


def _compute_weighted_mean(samples: Sequence[PciSample]) -> float:
    return sum(sample.pci * sample.size for sample in samples) / sum(sample.size for sample in samples)
