"""Rates each concrete slab from the geometry of its cracks and distress areas."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.cracks.severity import estimate_severity, get_possible_severities
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import intersect_polygons
from pavescout.inventory.findings import CrackIndex, to_linestrings
from pavescout.inventory.slabs.grid import Slab
from pavescout.inventory.slabs.pieces import group_corner_pieces, split_slab
from pavescout.pci.imagery import SeverityCases, get_severity_cases, has_curves
from pavescout.settings import Standard
from pavescout.storage.records.pci import DISTRESS_SEVERITIES, ChartSet

_LOW, _MEDIUM, _HIGH = range(3)  # indices of `DISTRESS_SEVERITIES`
_BROKEN_SLAB_NAMES: dict[Standard, str] = {"D5340": "shattered_slab", "D6433": "divided_slab"}
# D6433, by the severity of most of the cracks, for 4 or 5 pieces, 6 to 8, and more.
_DIVIDED_SLAB_RANKS = ((_LOW, _LOW, _MEDIUM), (_MEDIUM, _MEDIUM, _HIGH), (_MEDIUM, _HIGH, _HIGH))


@dataclass(frozen=True)
class _SlabRatingParameters:
    min_assessed_fraction: float = 0.5
    max_small_patch_m2: float = 0.5  # as in the standards
    min_patch_m2: float = 0.02
    patch_margin_m: float = 0.1  # a patch that ends at a joint appears to overlap the next slab by up to this distance
    min_severity_fraction: float = 0.15  # of the crack length; from D5340's definition of a shattered slab
    min_shrinkage_length_m: float = 0.6
    min_linear_fraction: float = 0.5  # the length of a crack that divides nothing, as a fraction of the slab's side
    corner_margin_m: float = 0.15


_PARAMETERS = _SlabRatingParameters()


class SlabDistress(NamedTuple):
    name: str  # of its deduct chart
    severity_cases: SeverityCases


def is_slab_assessed(slab: Slab, region: shapely.Geometry) -> bool:
    return bool(intersect_polygons(slab.outline, region).area >= _PARAMETERS.min_assessed_fraction * slab.outline.area)


def rate_slab(
    slab: Slab, crack_index: CrackIndex, standard: Standard, charts: ChartSet, count_sealed: bool
) -> list[SlabDistress]:
    """Return the distresses of `slab`, each once and at its highest severity."""
    cracks = [crack for crack in crack_index.clip_cracks(slab.outline) if count_sealed or crack.kind == "open"]
    candidates = [
        *_rate_cracks(slab.outline, [crack for crack in cracks if crack.pattern == "linear"], standard),
        *filter(None, (_rate_area(slab.outline, area) for area in crack_index.find_areas(slab.outline))),
    ]
    candidates.sort(key=lambda distress: DISTRESS_SEVERITIES.index(distress.severity_cases[0]))
    by_name = {distress.name: distress for distress in candidates if has_curves(charts, *distress)}
    broken_slab = by_name.get(_BROKEN_SLAB_NAMES[standard])
    if broken_slab and broken_slab.severity_cases[0] != "low":  # the standards then record no other distress
        by_name = {
            name: distress
            for name, distress in by_name.items()
            if distress is broken_slab or charts.distresses[name].measure == "whole_unit"
        }
    return [by_name[name] for name in sorted(by_name)]


def _rate_area(outline: shapely.Geometry, area: DistressArea) -> SlabDistress | None:
    if area.distress != "patch":
        is_inside = outline.contains(area.shape.point_on_surface())
        return SlabDistress(area.distress, get_severity_cases(area)) if is_inside else None
    part = intersect_polygons(area.shape, outline)
    is_overlap = part.area < area.shape.area / 2 and not part.intersects(outline.buffer(-_PARAMETERS.patch_margin_m))
    if is_overlap or part.area < _PARAMETERS.min_patch_m2:
        return None
    name = "patching_small" if part.area < _PARAMETERS.max_small_patch_m2 else "patching_large"
    return SlabDistress(name, get_severity_cases(area))


def _rate_cracks(outline: shapely.Geometry, cracks: list[Crack], standard: Standard) -> Iterator[SlabDistress]:
    if not cracks:
        return
    pieces = split_slab(outline, to_linestrings(cracks))
    corner_groups = group_corner_pieces(outline, pieces)
    piece_count = len(pieces) - sum(map(len, corner_groups))  # excludes the corner breaks
    # Any number of pieces within one corner break do not make a broken slab.
    if len(pieces) >= 4 and (piece_count, len(corner_groups)) != (1, 1):
        ranks = [_rank_broken_slab(len(pieces), fractions, standard) for fractions in _measure_ranks(cracks, standard)]
        yield _make_distress(_BROKEN_SLAB_NAMES[standard], ranks)
        return
    for group in corner_groups:
        corner = shapely.multipolygons(group).convex_hull.buffer(_PARAMETERS.corner_margin_m)
        ranks = list(map(_get_highest_rank, _measure_ranks(_clip_cracks(cracks, corner), standard)))
        # D5340 also rates the cracking of the corner itself: one crack is medium, and more are high.
        min_rank = min(len(group) - 1, _HIGH) if standard == "D5340" else _LOW
        yield _make_distress("corner_break", [max(rank, min_rank) for rank in ranks])
        cracks = _clip_cracks(cracks, outline - corner)
    length_m = sum(crack.length_m for crack in cracks)
    is_long = length_m >= _PARAMETERS.min_linear_fraction * np.sqrt(outline.area)
    is_reviewed = any(crack.severity_override for crack in cracks)  # a shrinkage crack has no severity
    if cracks and (piece_count > 1 or is_long or is_reviewed):
        ranks = [
            _rank_linear_cracking(piece_count, fractions, standard) for fractions in _measure_ranks(cracks, standard)
        ]
        yield _make_distress("linear_cracking", ranks)
    elif length_m >= _PARAMETERS.min_shrinkage_length_m:
        yield SlabDistress("shrinkage_cracks", ("none", "none", "none"))


def _clip_cracks(cracks: list[Crack], region: shapely.Geometry) -> list[Crack]:
    return CrackIndex(cracks, []).clip_cracks(region)


def _measure_ranks(cracks: list[Crack], standard: Standard) -> Array:
    """Return the fraction of the length of `cracks` that reaches each severity, with one row per severity case."""
    fractions = np.zeros((3, len(DISTRESS_SEVERITIES)))
    length_m = sum(crack.length_m for crack in cracks)
    for crack in cracks:
        crack = replace(crack, surface="concrete")
        possible = get_possible_severities(crack, standard)
        likeliest = estimate_severity(crack, standard) or possible[len(possible) // 2]
        for row, severity in zip(fractions, (likeliest, possible[0], possible[-1]), strict=True):
            row[: DISTRESS_SEVERITIES.index(severity) + 1] += crack.length_m / length_m
    return fractions


def _get_highest_rank(fractions: Array, min_fraction: float = _PARAMETERS.min_severity_fraction) -> int:
    return int(np.count_nonzero(fractions[1:] > min_fraction))


def _rank_linear_cracking(piece_count: int, fractions: Array, standard: Standard) -> int:
    """D6433 counts two cracks of medium severity as one of high severity."""
    has_two_medium = piece_count == 3 and fractions[_MEDIUM] > 1 - _PARAMETERS.min_severity_fraction
    return _HIGH if standard == "D6433" and has_two_medium else _get_highest_rank(fractions)


def _rank_broken_slab(piece_count: int, fractions: Array, standard: Standard) -> int:
    if standard == "D5340":
        return min(_get_highest_rank(fractions) + (piece_count >= 6), _HIGH)
    return _DIVIDED_SLAB_RANKS[_get_highest_rank(fractions, 0.5)][bisect_left((5, 8), piece_count)]


def _make_distress(name: str, ranks: list[int]) -> SlabDistress:
    likeliest, lowest, highest = (DISTRESS_SEVERITIES[rank] for rank in ranks)
    return SlabDistress(name, (likeliest, lowest, highest))
