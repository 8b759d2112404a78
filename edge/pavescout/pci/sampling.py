"""Chooses the random sample units to inspect on foot."""

import hashlib
from collections.abc import Collection

from pavescout.pci.section import count_required_units
from pavescout.settings import Surface


def select_units_to_walk(
    section_name: str, unit_count: int, surface: Surface, pending_count: int, walked_indices: Collection[int]
) -> list[int]:
    """Return the indices of `pending_count` units that are not in `walked_indices`, deterministically.

    The standard's systematic sample comes first. Its interval is not rounded down, since that would give the end of
    the section no chance of selection. Further units are in random order.
    """
    sample_count = count_required_units([], unit_count, surface)
    start = _hash_to_fraction(section_name)
    systematic_indices = {int((start + step) * unit_count / sample_count) for step in range(sample_count)}
    candidates = sorted(
        (index for index in range(unit_count) if index not in walked_indices),
        key=lambda index: (index not in systematic_indices, _hash_to_fraction(f"{section_name}/{index}")),
    )
    return sorted(candidates[: max(pending_count, 0)])


def _hash_to_fraction(seed: str) -> float:
    """Return a uniform value in [0, 1). Unlike a random generator's, it is the same in every Python version."""
    return int.from_bytes(hashlib.sha256(seed.encode(errors="replace")).digest()[:4]) / 2**32
