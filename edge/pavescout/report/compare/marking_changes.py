"""Detects the markings that differ between two surveys, and confirms each change in the imagery."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array, Pixels
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import rasterise_polygon, union_polygons
from pavescout.markings.wear.estimation import MarkingSample, estimate_wear
from pavescout.report.compare.changes import SurveyEpoch
from pavescout.report.mosaic import Mosaic, make_north_up_view
from pavescout.settings import WearSettings
from pavescout.storage.records.findings import Marking

MarkingChangeKind = Literal["worn", "repainted", "vanished", "added"]
MARKING_CHANGE_KINDS: tuple[MarkingChangeKind, ...] = get_args(MarkingChangeKind)


@dataclass(frozen=True)
class _MarkingChangeParameters:
    match_tolerance_m: float = 0.05
    min_common_fraction: float = 0.7  # of a marking, in the area that both surveys assessed
    min_matched_fraction: float = 0.3
    min_identical_fraction: float = 0.8
    min_wear_change: float = 0.1
    min_confirmed_fraction: float = 0.5  # of the reported change, which the imagery must show
    max_absent_ratio: float = 0.4  # of the other survey's paint, below which a marking is absent
    min_comparable_fraction: float = 0.3  # of the footprint, which must be rated in both surveys
    margin_m: float = 0.3
    search_radius_m: float = 0.1
    max_window_px: float = 1e6


_PARAMETERS = _MarkingChangeParameters()


class ChangedMarking(NamedTuple):
    change: MarkingChangeKind
    marking: Marking
    damage_before: float | None
    damage_after: float | None


def detect_marking_changes(
    old: SurveyEpoch, new: SurveyEpoch, common_area: shapely.Geometry
) -> Iterator[ChangedMarking]:
    """Yield the changes that remain when one footprint is rated in both surveys' imagery.

    Two surveys of unchanged paint detect different footprints, which alone changes a damage ratio.
    """
    all_paint = shapely.STRtree([marking.outline for marking in (*old.markings, *new.markings)])
    for marking, old_matches in _match_markings(new.markings, old.markings, common_area):
        after = marking.damage_ratio
        rated = [(match.damage_ratio, area) for match, area in old_matches if match.damage_ratio is not None]
        if not old_matches and _is_paint_absent(marking, new.mosaic, old.mosaic, all_paint):
            yield ChangedMarking("added", marking, None, after)
        elif rated and after is not None:
            ratios, areas = zip(*rated, strict=True)
            before = float(np.average(ratios, weights=areas))
            if _has_wear_changed(marking, after - before, new.mosaic, old.mosaic, all_paint):
                yield ChangedMarking("worn" if after > before else "repainted", marking, before, after)
    for marking, new_matches in _match_markings(old.markings, new.markings, common_area):
        if not new_matches and _is_paint_absent(marking, old.mosaic, new.mosaic, all_paint):
            yield ChangedMarking("vanished", marking, marking.damage_ratio, None)


def _match_markings(
    markings: list[Marking], candidates: list[Marking], common_area: shapely.Geometry
) -> Iterator[tuple[Marking, list[tuple[Marking, float]]]]:
    """Yield each marking with its matching `candidates` and overlap areas; surveys may segment a line differently."""
    outlines, other_outlines = (np.array([item.outline for item in items], object) for items in (markings, candidates))
    areas_m2, other_areas_m2 = shapely.area(outlines), shapely.area(other_outlines)
    shapely.prepare(common_area)
    is_common = shapely.contains(common_area, outlines)
    common_m2 = shapely.area(shapely.intersection(outlines[~is_common], common_area))
    is_common[~is_common] = common_m2 > _PARAMETERS.min_common_fraction * areas_m2[~is_common]
    tree = shapely.STRtree(shapely.buffer(other_outlines, _PARAMETERS.match_tolerance_m, quad_segs=2))
    first, second = tree.query(outlines, "intersects")
    overlaps_m2 = shapely.area(shapely.intersection(outlines[first], tree.geometries[second]))
    is_matched = np.bincount(first, overlaps_m2, len(markings)) > _PARAMETERS.min_matched_fraction * areas_m2
    larger_m2 = np.maximum(areas_m2[first], other_areas_m2[second])
    is_identical = overlaps_m2 > _PARAMETERS.min_identical_fraction * larger_m2
    # A near-identical match takes precedence over markings that only cross or underlie this one.
    has_identical = np.bincount(first, is_identical, len(markings)) > 0
    matches: list[list[tuple[Marking, float]]] = [[] for _ in markings]
    for pair in np.flatnonzero(is_matched[first] & (is_identical | ~has_identical[first]) & (overlaps_m2 > 0)):
        matches[first[pair]].append((candidates[second[pair]], overlaps_m2[pair]))
    for index in np.flatnonzero(is_common):
        yield markings[index], matches[index]


def _is_paint_absent(marking: Marking, source: Mosaic, other: Mosaic, all_paint: shapely.STRtree) -> bool:
    source_paint, other_paint = _measure_paint_fractions(marking.outline, source, other, all_paint)
    is_significant = source_paint - other_paint > _PARAMETERS.min_wear_change
    return is_significant and other_paint < _PARAMETERS.max_absent_ratio * source_paint


def _has_wear_changed(
    marking: Marking, wear_change: float, new: Mosaic, old: Mosaic, all_paint: shapely.STRtree
) -> bool:
    if abs(wear_change) < _PARAMETERS.min_wear_change:
        return False
    after, before = _measure_paint_fractions(marking.outline, new, old, all_paint)
    is_confirmed = (before - after) / wear_change > _PARAMETERS.min_confirmed_fraction
    return is_confirmed and abs(before - after) >= _PARAMETERS.min_wear_change


def _measure_paint_fractions(
    outline: shapely.Geometry, source: Mosaic, other: Mosaic, all_paint: shapely.STRtree
) -> tuple[float, float]:
    """Return the intact fraction of `outline` in each mosaic, on the pixels rated in both; (0, 0) if too few are."""
    window = outline.envelope.buffer(_PARAMETERS.margin_m, join_style="mitre")
    gsd_m = max(source.min_gsd_m, other.min_gsd_m, np.sqrt(window.area / _PARAMETERS.max_window_px))
    grid, radius_px = make_north_up_view(gsd_m), round(_PARAMETERS.search_radius_m / gsd_m)
    box = Box.from_points(grid.to_pixels(shapely.get_coordinates(window)))

    def make_mask(shape: shapely.Geometry) -> Array:
        return rasterise_polygon(
            shapely.transform(shape, lambda xy: grid.to_pixels(xy) - box[:2]), box.width, box.height
        )

    source_pixels, is_covered = source.render_window(grid, box)
    other_pixels, is_other_covered = other.render_window(grid, box.add_margin(radius_px))
    scores = cv2.matchTemplate(_extract_detail(other_pixels), _extract_detail(source_pixels), cv2.TM_CCORR)
    x, y = cv2.minMaxLoc(scores)[3]
    aligned = Box(x, y, x + box.width, y + box.height).slices
    is_covered &= is_other_covered[aligned]
    footprint = make_mask(outline) & is_covered
    pavement_mask = is_covered & ~make_mask(union_polygons(all_paint.geometries[all_paint.query(window)]))
    source_wear, other_wear = (
        estimate_wear(MarkingSample(pixels, footprint, pavement_mask, gsd_m, gsd_m), WearSettings())
        for pixels in (source_pixels, other_pixels[aligned].copy())
    )
    is_rated = source_wear.rated_mask & other_wear.rated_mask
    if is_rated.sum() <= _PARAMETERS.min_comparable_fraction * footprint.sum():
        return 0.0, 0.0
    return float(1 - source_wear.worn_mask[is_rated].mean()), float(1 - other_wear.worn_mask[is_rated].mean())


def _extract_detail(pixels: Pixels) -> Array:
    """Return the high-pass log brightness, limited so that a shadow's edge weighs no more than pavement texture."""
    levels = np.log(cv2.extractChannel(pixels, 0) + np.float32(8))
    return np.asarray(np.clip(cv2.blur(levels, (3, 3)) - cv2.blur(levels, (13, 13)), -0.15, 0.15))
