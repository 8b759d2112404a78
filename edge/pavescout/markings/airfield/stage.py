"""Finds the large markings of a survey, and substitutes them for the networks' fragments of the same paint."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from pavescout.geometry.polygons import apply_closing, extract_polylines, repair_polygon
from pavescout.markings.airfield.bars import Bar, apply_level_closing
from pavescout.markings.airfield.centrelines import find_centreline_stripes
from pavescout.markings.airfield.holding_positions import match_holding_position
from pavescout.markings.airfield.imagery import GroundImagery
from pavescout.markings.airfield.layout import (
    MIN_BAR_LENGTH_M,
    classify_bar,
    find_runway_axis,
    find_symmetry_axis,
    find_twins,
    has_aiming_point_size,
    has_runway_line_size,
    is_line_bar,
)
from pavescout.markings.airfield.numerals import find_numerals
from pavescout.markings.airfield.rating import REASON_OBSCURED, MeasuredPaint, measure_paint
from pavescout.markings.airfield.tiles import generate_tiles
from pavescout.markings.buffered_polylines import BufferedPolyline, split_into_segments
from pavescout.markings.categories import get_road_category
from pavescout.markings.merging.fragments import compute_fraction_near
from pavescout.settings import WearSettings
from pavescout.storage.records.findings import Marking


@dataclass(frozen=True)
class _VerificationParameters:
    min_length_m: float = 6.0
    min_evidence_length_m: float = 15.0
    pavement_closing_radius_m: float = 6.0  # the pavement detector may exclude a marking that is up to 11 m wide
    min_pavement_fraction: float = 0.6
    min_adjacent_pavement_fraction: float = 0.3
    max_designation_offset_m: float = 5.0
    min_lone_pavement_fraction: float = 0.8
    min_contrast: float = 1.12
    min_paired_paint_level: float = 150.0
    min_lone_paint_level: float = 190.0  # of white paint that no symmetric partner confirms
    min_level_fraction: float = 0.55  # of the way from the pavement's level to that of the runway's other paint
    max_rubber_level: float = 0.8  # of a marking that is wholly under rubber and of its flanks, relative to clean ones
    max_duplicate_fraction: float = 0.4
    fragment_margin_m: float = 0.3


_PARAMETERS = _VerificationParameters()


class PavementAreas(NamedTuple):
    pavement: shapely.Geometry
    declared_airfield: shapely.Geometry  # the sections whose standard is given as D5340
    road: shapely.Geometry  # the D6433 sections


class _PaintedBar(NamedTuple):
    bar: Bar
    paint: MeasuredPaint


def add_large_markings(
    markings: list[Marking], imagery: GroundImagery, areas: PavementAreas, settings: WearSettings
) -> list[Marking]:
    """Return `markings` with the large markings in `imagery`, and without their fragments."""
    large_markings = _LargeMarkingFinder(imagery, areas, settings).find_markings(markings)
    if not large_markings:
        return markings
    hulls = [marking.outline.convex_hull.buffer(_PARAMETERS.fragment_margin_m, 1) for marking in large_markings]
    tree = shapely.STRtree(hulls)

    def is_fragment(marking: Marking) -> bool:
        covered = shapely.union_all(tree.geometries[tree.query(marking.outline)]) & marking.outline
        return bool(covered.area > _PARAMETERS.max_duplicate_fraction * marking.outline.area)

    combined = large_markings + [marking for marking in markings if not is_fragment(marking)]
    return sorted(combined, key=lambda marking: (marking.category, marking.outline.bounds))


class _LargeMarkingFinder:
    def __init__(self, imagery: GroundImagery, areas: PavementAreas, settings: WearSettings) -> None:
        self._imagery, self._areas, self._settings = imagery, areas, settings
        closed = apply_closing(areas.pavement.simplify(0.3), _PARAMETERS.pavement_closing_radius_m)
        self._closed_pavement = repair_polygon(closed.buffer(0.3, 1))
        self._tiles = list(generate_tiles(imagery, self._closed_pavement))

    def find_markings(self, small_markings: list[Marking]) -> list[Marking]:
        """Without a declared airfield, the costly search for short bars needs long ones that suggest a runway."""
        is_declared = not self._areas.declared_airfield.is_empty
        markings: list[Marking] = []
        if is_declared or self._has_runway_evidence(self._find_bars("white", _PARAMETERS.min_evidence_length_m)):
            bars = self._find_bars("white")
            markings += self._find_white_markings(bars) if self._has_runway_evidence(bars) else []
        is_airfield = is_declared or bool(markings)
        markings += self._find_yellow_markings(self._find_bars("yellow"), small_markings if is_airfield else None)
        return [self._apply_standard(marking) for marking in _remove_duplicates(markings)]

    def _find_bars(self, colour: str, min_length_m: float = _PARAMETERS.min_length_m) -> list[Bar]:
        bars = (bar for tile in self._tiles for bar in tile.find_bars(colour, min_length_m))
        return [bar for bar in bars if self._is_on_pavement(bar.outline)]

    def _find_white_markings(self, candidates: list[Bar]) -> Iterator[Marking]:
        painted = [
            item
            for item in self._measure_bars(candidates, "white")
            if item.paint.paint_level > _PARAMETERS.min_contrast * item.paint.pavement_level
        ]
        if not (references := self._select_references(painted)):
            return
        paint_level = float(np.quantile([paint.paint_level for paint in references], 0.75))
        pavement_level = float(np.median([paint.pavement_level for paint in references]))
        min_level = pavement_level + _PARAMETERS.min_level_fraction * (paint_level - pavement_level)
        bright_bars = [bar for bar, paint in painted if paint.paint_level > min_level]
        painted = [
            item
            for item in painted
            if item.paint.paint_level > min_level
            or (not is_line_bar(item.bar) and find_twins(item.bar, bright_bars, 2))
        ]
        painted = self._add_centreline_stripes(painted, min_level, pavement_level)
        bars = [item.bar for item in painted]

        markings: list[Marking] = []
        short_lines: list[Marking] = []  # may be the strokes of numerals
        for bar, paint in sorted(painted, key=_compute_fit_score, reverse=True):
            is_truncated = self._is_truncated(bar)
            category = classify_bar(bar, bars, is_truncated)
            is_short_line = (
                category == "line" and bar.length_m < MIN_BAR_LENGTH_M and not (is_truncated or bar.is_continuous)
            )
            if category is None or (is_short_line and _is_oblique(bar, bright_bars)):
                continue
            parts = [replace(part, category=category) for part in paint.markings]
            if (
                max(paint.paint_level / paint_level, paint.pavement_level / pavement_level)
                < _PARAMETERS.max_rubber_level
            ):
                parts = [_mark_as_obscured(part) for part in parts]
            (short_lines if is_short_line else markings).extend(parts)
        numerals = list(self._find_designations(markings, bars, paint_level))
        yield from markings + numerals
        hulls = shapely.union_all([numeral.outline.convex_hull for numeral in numerals])
        yield from (line for line in short_lines if not hulls.intersects(line.outline.centroid))

    def _select_references(self, painted: list[_PaintedBar]) -> list[MeasuredPaint]:
        """Return the paint that is most certainly a runway's, which sets the level that other paint must approach."""
        bars = [item.bar for item in painted]
        paired = [paint for bar, paint in painted if self._is_paired_standard_bar(bar, bars)]
        lone = [item for item in painted if self._is_lone_standard_bar(item.bar)]
        return [paint for paint in paired if paint.paint_level > _PARAMETERS.min_paired_paint_level] or [
            paint for _, paint in lone if paint.paint_level > _PARAMETERS.min_lone_paint_level
        ]

    def _add_centreline_stripes(
        self, painted: list[_PaintedBar], min_paint_level: float, pavement_level: float
    ) -> list[_PaintedBar]:
        """Return `painted` with the centreline's stripes in place of the parts of them that were found as bars."""
        for stripe in self._find_centreline_stripes([item.bar for item in painted]):
            is_part = [
                is_line_bar(bar)
                and abs(bar.direction @ stripe.direction) > 0.99
                and bar.outline.intersects(stripe.outline)
                for bar, _ in painted
            ]
            if any(_covers_stripe(item, stripe) for item in compress(painted, is_part)):
                continue
            for item in self._measure_bars([stripe], "white"):
                if item.paint.paint_level > min_paint_level or item.paint.pavement_level < 0.9 * pavement_level:
                    painted = [*compress(painted, np.logical_not(is_part)), item]
        return painted

    def _find_centreline_stripes(self, bars: list[Bar]) -> Iterator[Bar]:
        for tile in self._tiles:
            tile_bars = [bar for bar in bars if tile.hull.intersects(bar.outline)]
            if tile_bars and (axis := find_symmetry_axis(tile_bars)):
                extended_axis = shapely.LineString(axis.ends + np.outer((-1, 1), axis.direction) * tile.hull.length)
                for points in extract_polylines(extended_axis & tile.hull):
                    for stripe in find_centreline_stripes(self._imagery, points[[0, -1]]):
                        if tile.core.intersects(stripe.outline.centroid) and self._is_on_pavement(stripe.outline):
                            yield stripe

    def _find_designations(self, markings: list[Marking], bars: list[Bar], paint_level: float) -> Iterator[Marking]:
        excluded = shapely.union_all([marking.outline.buffer(0.5, join_style="mitre") for marking in markings])
        for tile in self._tiles:
            if not (tile_bars := [bar for bar in bars if tile.core.intersects(bar.outline)]):
                continue
            axis, centreline = find_runway_axis(tile_bars), find_symmetry_axis(tile_bars)
            closed = apply_level_closing(tile.rotate_levels(tile.render_levels("white"), axis))
            for outline in find_numerals(self._imagery, closed, excluded, paint_level):
                offset_m = centreline.compute_offsets(shapely.get_coordinates(outline)).mean() if centreline else 0
                is_central = abs(offset_m) < _PARAMETERS.max_designation_offset_m
                if is_central and tile.core.intersects(outline.centroid) and self._is_on_pavement(outline):
                    paint = measure_paint(self._imagery, [outline], axis, "white", self._settings)
                    if paint and paint.paint_level > (paint_level + paint.pavement_level) / 2:
                        yield replace(paint.markings[0], category="runway_designation")

    def _is_lone_standard_bar(self, bar: Bar) -> bool:
        """Return whether `bar` is an aiming point, or a declared airfield's runway line, with pavement all round it."""
        is_line = has_runway_line_size(bar) and self._areas.declared_airfield.intersects(bar.outline)
        if not (is_line or has_aiming_point_size(bar)):
            return False
        ring = bar.outline.buffer(1.5, 1) - bar.outline.buffer(0.3, 1)
        return bool((ring & self._areas.pavement).area > _PARAMETERS.min_lone_pavement_fraction * ring.area)

    def _find_yellow_markings(self, bars: list[Bar], small_markings: list[Marking] | None) -> Iterator[Marking]:
        """Yield holding positions, and the straight lines that are not among `small_markings`, if that is given."""
        hulls: list[shapely.Geometry] = []
        found = shapely.STRtree([marking.outline for marking in small_markings or []])
        for bar in sorted(bars, key=lambda bar: -bar.length_m * bar.width_m):
            centre = bar.outline.centroid
            if self._areas.road.intersects(centre) or shapely.intersects(hulls, centre).any():
                continue
            if 0.25 < bar.width_m < 2.8 and (outline := match_holding_position(self._imagery, bar)):
                if paint := measure_paint(self._imagery, [outline], bar.direction, "yellow", self._settings):
                    hulls.append(outline.convex_hull)
                    yield replace(paint.markings[0], category="holding_position")
            elif small_markings is not None and is_line_bar(bar):
                is_found = compute_fraction_near(np.linspace(*bar.ends, 50), found, bar.width_m / 2) > 0.8
                for _, paint in self._measure_bars([] if is_found else [bar], "yellow"):
                    yield from paint.markings

    def _measure_bars(self, bars: list[Bar], colour: str) -> list[_PaintedBar]:
        """Return the `bars` that have paint of `colour`. A line is rated in segments."""
        painted = []
        for bar in bars:
            centrelines = split_into_segments(bar.ends) if is_line_bar(bar) else [bar.ends]
            parts = [BufferedPolyline(centreline, bar.width_m).outline for centreline in centrelines]
            paint = measure_paint(self._imagery, parts, bar.direction, colour, self._settings)
            if paint and (paint.is_painted_across or bar.width_m < 1):
                painted.append(_PaintedBar(bar, paint))
        return painted

    def _is_paired_standard_bar(self, bar: Bar, bars: list[Bar]) -> bool:
        """Return whether `bar` has a standard size, and another of `bars` has the same width and the same ends."""
        if is_line_bar(bar) or bar.length_m < _PARAMETERS.min_evidence_length_m:
            return False
        is_truncated = self._is_truncated(bar)
        twins = find_twins(bar, bars, 1 if is_truncated else 2)
        return bool(twins) and classify_bar(bar, bars, is_truncated) is not None

    def _has_runway_evidence(self, bars: list[Bar]) -> bool:
        return any(self._is_paired_standard_bar(bar, bars) or self._is_lone_standard_bar(bar) for bar in bars)

    def _is_on_pavement(self, outline: shapely.Geometry) -> bool:
        hull = outline.convex_hull
        if (self._closed_pavement & hull).area < _PARAMETERS.min_pavement_fraction * hull.area:
            return False
        ring = hull.buffer(1.5, 1) - hull
        return bool((self._areas.pavement & ring).area > _PARAMETERS.min_adjacent_pavement_fraction * ring.area)

    def _is_truncated(self, bar: Bar) -> bool:
        points = shapely.points(bar.ends + np.outer((-1.5, 1.5), bar.direction))
        return not np.isin((0, 1), self._imagery.spatial_index.query(points, "dwithin", 0.05)[0]).all()

    def _apply_standard(self, marking: Marking) -> Marking:
        if self._areas.road.intersects(marking.outline.centroid):
            return replace(marking, category=get_road_category(marking.category))
        return marking


def _covers_stripe(item: _PaintedBar, stripe: Bar) -> bool:
    """Return whether `item` is all of `stripe`. Under rubber, a longer bar may have followed a streak."""
    excess_m = item.bar.length_m - stripe.length_m
    is_obscured = any(marking.reason == REASON_OBSCURED for marking in item.paint.markings)
    return item.bar.width_m < stripe.width_m + 0.15 and excess_m > -1.5 and (excess_m < 1.5 or not is_obscured)


def _is_oblique(bar: Bar, bright_bars: list[Bar]) -> bool:
    return bool(abs(bar.direction @ find_runway_axis(bright_bars)) < 0.99)


def _compute_fit_score(item: _PaintedBar) -> float:
    """Return a score that is highest, among the outlines of one marking, for the widest that includes no pavement."""
    return float(item.bar.width_m * item.paint.painted_fraction**2 * item.bar.length_m**0.2)


def _mark_as_obscured(marking: Marking) -> Marking:
    return replace(marking, damage_ratio=None, density=None, reason=REASON_OBSCURED, obscured_fraction=1.0)


def _remove_duplicates(markings: list[Marking]) -> list[Marking]:
    """Of two markings that overlap, keep a standard one in preference to a line, and otherwise the earlier."""
    markings = sorted(markings, key=lambda marking: marking.category == "line")
    tree, is_kept = shapely.STRtree([marking.outline for marking in markings]), np.zeros(len(markings), bool)
    for index, marking in enumerate(markings):
        others = tree.geometries[[other for other in tree.query(marking.outline) if is_kept[other]]]
        overlap_m2 = shapely.area(shapely.intersection(others, marking.outline)).sum()
        is_kept[index] = overlap_m2 < _PARAMETERS.max_duplicate_fraction * marking.outline.area
    return [marking for marking, is_marking_kept in zip(markings, is_kept, strict=True) if is_marking_kept]
