"""Detects the cracks that differ between two surveys, in the area that both assessed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
import shapely
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Points
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry import polyline
from pavescout.geometry.sampling import PolylineSamples
from pavescout.geometry.viterbi import split_runs
from pavescout.inventory.findings import CrackIndex, to_linestrings
from pavescout.report.compare.photometric_check import compute_darkness_ratio
from pavescout.report.mosaic import Mosaic
from pavescout.storage.records.findings import Marking

CrackChangeKind = Literal["new", "grown", "widened", "sealed", "reopened", "gone"]
CRACK_CHANGE_KINDS: tuple[CrackChangeKind, ...] = get_args(CrackChangeKind)


@dataclass(frozen=True)
class ChangeDetectionParameters:
    match_distance_m: float = 0.1
    sample_spacing_m: float = 0.05
    min_change_length_m: float = 0.4
    crack_band_width_m: float = 0.008
    sealant_band_width_m: float = 0.04
    max_absent_ratio: float = 0.4  # relative darkness below which a crack is absent
    max_unsealed_ratio: float = 0.7  # relative darkness below which a crack is unsealed or narrower


_PARAMETERS = ChangeDetectionParameters()


@dataclass(frozen=True)
class SurveyEpoch:
    """One survey's findings and imagery, in the later survey's coordinates."""

    cracks: list[Crack]
    areas: list[DistressArea]
    markings: list[Marking]
    assessed_region: shapely.Geometry
    scorable_region: shapely.Geometry
    mosaic: Mosaic


class ChangedCrack(NamedTuple):
    change: CrackChangeKind | None  # None if the findings differ but the imagery does not
    crack: Crack
    points: Points
    earlier_crack: Crack | None = None  # what a widened crack was


def detect_crack_changes(old: SurveyEpoch, new: SurveyEpoch, common_area: shapely.Geometry) -> Iterator[ChangedCrack]:
    earlier, later = _CrackMatcher(old.cracks), _CrackMatcher(new.cracks)
    for crack, same_kind, other_kind in earlier.match_cracks(_list_cracks_in_access_order(new, common_area)):
        for points in _extract_flagged_segments(crack, (same_kind < 0) & (other_kind < 0)):
            change: CrackChangeKind = "grown" if earlier.has_endpoint_near(points) else "new"
            yield ChangedCrack(change if _is_crack_absent(crack, points, old, new) else None, crack, points)
        for points in _extract_flagged_segments(crack, (same_kind < 0) & (other_kind >= 0)):
            unsealed, sealed = (old, new) if crack.kind == "sealed" else (new, old)
            change = "sealed" if crack.kind == "sealed" else "reopened"
            yield ChangedCrack(change if _is_band_lighter(points, unsealed, sealed) else None, crack, points)
        for points in _extract_flagged_segments(crack, earlier.max_widths_m[same_kind] < crack.width_range_m[0]):
            narrower_indices = same_kind[earlier.max_widths_m[same_kind] < crack.width_range_m[0]]
            earlier_crack = old.cracks[np.bincount(narrower_indices).argmax()]
            yield ChangedCrack("widened" if _is_band_lighter(points, old, new) else None, crack, points, earlier_crack)
    for crack, same_kind, other_kind in later.match_cracks(_list_cracks_in_access_order(old, common_area)):
        for points in _extract_flagged_segments(crack, (same_kind < 0) & (other_kind < 0)):
            yield ChangedCrack("gone" if _is_crack_absent(crack, points, new, old) else None, crack, points)


class _CrackMatcher:
    def __init__(self, cracks: list[Crack]) -> None:
        samples, is_open = _sample_cracks(cracks)
        self._trees = [
            (cKDTree(samples.midpoints[mask], balanced_tree=False), np.r_[samples.line_indices[mask], -1])
            for mask in (is_open, ~is_open)
        ]
        self._endpoint_index = shapely.STRtree(shapely.boundary(to_linestrings(cracks)))
        # The final element is for index -1, which means no match.
        self.max_widths_m = np.array([*(crack.width_range_m[1] for crack in cracks), np.inf])

    def match_cracks(self, cracks: list[Crack]) -> Iterator[tuple[Crack, Array, Array]]:
        """Yield each differing crack with, per sample, the nearby crack's index of the same and other kind, or -1."""
        samples, is_open = _sample_cracks(cracks)
        open_matches, sealed_matches = (
            crack_indices[tree.query(samples.midpoints, distance_upper_bound=_PARAMETERS.match_distance_m)[1]]
            for tree, crack_indices in self._trees
        )
        same_kind, other_kind = np.where(is_open, [open_matches, sealed_matches], [sealed_matches, open_matches])
        starts = np.searchsorted(samples.line_indices, np.arange(len(cracks) + 1)).tolist()
        min_widths_m = np.array([crack.width_range_m[0] for crack in cracks])[samples.line_indices]
        is_different = (same_kind < 0) | (self.max_widths_m[same_kind] < min_widths_m)
        for index in np.unique(samples.line_indices[is_different]).tolist():
            start, end = starts[index : index + 2]
            yield cracks[index], same_kind[start:end], other_kind[start:end]

    def has_endpoint_near(self, points: Points) -> bool:
        endpoints = shapely.multipoints(points[[0, -1]])
        return bool(len(self._endpoint_index.query(endpoints, "dwithin", 3 * _PARAMETERS.match_distance_m)))


def _sample_cracks(cracks: list[Crack]) -> tuple[PolylineSamples, Array]:
    """Return samples along `cracks`, and a mask of those on open cracks."""
    samples = PolylineSamples.from_polylines([crack.points for crack in cracks], _PARAMETERS.sample_spacing_m)
    return samples, np.array([crack.kind == "open" for crack in cracks], bool)[samples.line_indices]


def _list_cracks_in_access_order(epoch: SurveyEpoch, common_area: shapely.Geometry) -> list[Crack]:
    cracks = CrackIndex(epoch.cracks, []).clip_cracks(common_area)
    starts = shapely.points(np.reshape([crack.points[0] for crack in cracks], (-1, 2)))
    return [cracks[index] for index in epoch.mosaic.compute_access_order(starts)]


def _is_crack_absent(crack: Crack, points: Points, other_epoch: SurveyEpoch, source_epoch: SurveyEpoch) -> bool:
    width_m = _PARAMETERS.sealant_band_width_m if crack.kind == "sealed" else _PARAMETERS.crack_band_width_m
    return (
        compute_darkness_ratio(points, width_m, other_epoch.mosaic, source_epoch.mosaic) < _PARAMETERS.max_absent_ratio
    )


def _is_band_lighter(points: Points, other_epoch: SurveyEpoch, source_epoch: SurveyEpoch) -> bool:
    """Return whether a sealant-wide band along `points` is clearly less dark in `other_epoch`."""
    ratio = compute_darkness_ratio(points, _PARAMETERS.sealant_band_width_m, other_epoch.mosaic, source_epoch.mosaic)
    return ratio < _PARAMETERS.max_unsealed_ratio


def _extract_flagged_segments(crack: Crack, flags: Array) -> Iterator[Points]:
    """Yield the segments of `crack` where `flags` is true, bridging the short gaps where other cracks cross it."""
    if flags.any():
        step_m = crack.length_m / len(flags)
        for start, end, is_flagged in split_runs(np.where(flags, step_m, -step_m), _PARAMETERS.min_change_length_m / 2):
            if is_flagged and (end - start) * step_m >= _PARAMETERS.min_change_length_m:
                yield polyline.slice_polyline(crack.points, start * step_m, end * step_m)
