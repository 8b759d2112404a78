"""Which cracks belong to an area, and which areas may overlap."""

from typing import cast

import shapely

from pavescout.cracks.types import Crack, DistressArea
from pavescout.inventory.findings import to_linestrings
from pavescout.storage.records.findings import CrackPattern

_BOUNDARY_TOLERANCE_M = 0.12
# The distresses that absorb the cracks within a margin of their outline, in ascending precedence.
CRACK_MARGINS_M: dict[str, float] = {"block": 0, "alligator": 0, "patch": 0.1, "pothole": 0.1}
_MUTUALLY_EXCLUSIVE_DISTRESSES = {"alligator", "block", "patch"}


def find_cracks_of_areas(cracks: list[Crack], areas: list[DistressArea]) -> list[Crack]:
    """Return the `cracks` that form `areas` or lie inside them."""
    tree = shapely.STRtree(shapely.line_interpolate_point(to_linestrings(cracks), 0.5, normalized=True))
    members = set()
    for area in areas:
        margin_m = CRACK_MARGINS_M.get(area.distress, 0)
        members |= set(tree.query(area.shape, "dwithin", margin_m).tolist())
        # The cracks that form a pattern lie on its boundary, so they need a tolerance.
        nearby_indices = tree.query(area.shape, "dwithin", _BOUNDARY_TOLERANCE_M).tolist()
        members |= {index for index in nearby_indices if cracks[index].pattern != "linear"}
    return [cracks[index] for index in sorted(members)]


def find_crack_patterns(cracks: list[Crack], areas: list[DistressArea]) -> list[CrackPattern]:
    """Return for each crack the distress of the area that absorbs it, or "linear"."""
    patterns: dict[Crack, CrackPattern] = {}
    for pattern in CRACK_MARGINS_M:
        if absorbing_areas := [area for area in areas if area.distress == pattern]:
            patterns |= dict.fromkeys(find_cracks_of_areas(cracks, absorbing_areas), cast(CrackPattern, pattern))
    return [patterns.get(crack, "linear") for crack in cracks]


def are_exclusive(first_distress: str, second_distress: str) -> bool:
    """Return whether the same ground cannot be recorded under both distresses."""
    return first_distress == second_distress or {first_distress, second_distress} <= _MUTUALLY_EXCLUSIVE_DISTRESSES
