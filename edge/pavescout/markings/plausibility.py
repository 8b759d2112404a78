"""Separates nearly gone paint from the kerbs, branches and shadow edges that also rate as heavily worn."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry import polyline
from pavescout.storage.records.findings import Marking, MarkingObservation


@dataclass(frozen=True)
class _PlausibilityParameters:
    min_unrated_confidence: float = 0.5
    max_sound_ratio: float = 0.4  # A marking that is less worn than this needs no further evidence.
    min_worn_confidence: float = 0.5
    min_visibility: float = 0.55
    min_wide_visibility: float = 1.0
    wide_line_m: float = 0.4
    bright_visibility: float = 3.0
    min_bright_confidence: float = 0.7
    max_unsupported_ratio: float = 0.93
    support_distance_m: float = 10.0
    contact_distance_m: float = 0.1
    min_dash_gap_m: float = 1.0
    max_width_log_ratio: float = np.log(1.6)
    min_parallel_cosine: float = np.cos(np.radians(6))
    surroundings_m: float = 0.5
    min_pavement_fraction: float = 0.3
    conclusive_confidence: float = 0.9  # overrules the pavement mask, which can miss an unfamiliar surface


_PARAMETERS = _PlausibilityParameters()


def select_plausible_markings(markings: list[Marking]) -> list[Marking]:
    """Keep the `markings`, in metres, that are evidently paint, and the doubtful lines in line with an evident one."""
    markings = [marking for marking in markings if not _is_paving_band(marking)]
    evident = [marking for marking in markings if _is_evident(marking)]
    doubtful = [m for m in markings if m.category == "line" and m.damage_ratio is not None and not _is_evident(m)]
    supports = [marking for marking in evident if marking.category == "line" and not marking.is_inferred]
    if not doubtful or not supports:
        return evident
    centres, directions, widths = _compute_line_axes([*doubtful, *supports])
    tree = shapely.STRtree([marking.outline for marking in supports])
    first, second = tree.query([marking.outline for marking in doubtful], "dwithin", _PARAMETERS.support_distance_m)
    second += len(doubtful)
    offsets = centres[first] - centres[second]
    lateral_m = np.abs(offsets[:, 0] * directions[second, 1] - offsets[:, 1] * directions[second, 0])
    is_supported = (
        (np.abs((directions[first] * directions[second]).sum(axis=1)) > _PARAMETERS.min_parallel_cosine)
        & (lateral_m < widths[second] / 2 + 0.01 * np.hypot(*offsets.T))
        & (np.abs(np.log(widths[first] / widths[second])) < _PARAMETERS.max_width_log_ratio)
    )
    # A piece of a solid line touches it, and a dash is far from the next. In between lies an erased line in a gap.
    outlines = np.array([marking.outline for marking in (*doubtful, *supports)])
    first, second = first[is_supported], second[is_supported]
    gaps_m = shapely.distance(outlines[first], outlines[second])
    is_in_gap = (gaps_m > _PARAMETERS.contact_distance_m) & (gaps_m < _PARAMETERS.min_dash_gap_m)
    return evident + [doubtful[index] for index in np.setdiff1d(first, first[is_in_gap])]


def select_markings_on_pavement(
    observations: list[MarkingObservation], pavement: shapely.Geometry, imaged_area: shapely.Geometry, pixel_m: float
) -> list[MarkingObservation]:
    """Drop the `observations` whose surroundings within `imaged_area` are not `pavement`. Shapes are in pixels."""
    shapely.prepare([pavement, imaged_area])
    selected = []
    for observation in observations:
        margin_px = _PARAMETERS.surroundings_m / pixel_m
        ring = observation.marking.outline.convex_hull.buffer(margin_px, 1).boundary
        points = shapely.get_coordinates(shapely.segmentize(ring, margin_px))
        points = points[shapely.contains_xy(imaged_area, points)]
        is_paved = shapely.contains_xy(pavement, points).sum() >= _PARAMETERS.min_pavement_fraction * len(points)
        if is_paved or observation.marking.confidence > _PARAMETERS.conclusive_confidence:
            selected.append(observation)
    return selected


def is_outline_uncertain(confidence: float, damage_ratio: float | None, visibility: float | None) -> bool:
    """Return whether bright paint fills little of a doubtful footprint. The detector is sure of such paint if worn."""
    is_bright, is_worn = (
        (visibility or 0) > _PARAMETERS.bright_visibility,
        (damage_ratio or 0) > _PARAMETERS.max_sound_ratio,
    )
    return is_bright and is_worn and confidence < _PARAMETERS.min_bright_confidence


def _is_paving_band(marking: Marking) -> bool:
    """Return whether a line is both wide and fainter than paint, as a band of paler blocks or a repair is."""
    is_faint = marking.visibility is not None and marking.visibility < _PARAMETERS.min_wide_visibility
    return (
        is_faint and marking.category == "line" and not marking.outline.buffer(-_PARAMETERS.wide_line_m / 2, 1).is_empty
    )


def _is_evident(marking: Marking) -> bool:
    if marking.damage_ratio is None:
        return marking.confidence > _PARAMETERS.min_unrated_confidence and not marking.is_inferred
    if marking.is_inferred or marking.damage_ratio < _PARAMETERS.max_sound_ratio:
        return True
    if marking.damage_ratio > _PARAMETERS.max_unsupported_ratio:
        return False
    if marking.visibility is None:  # not measured by this wear method, or stored by an earlier release
        return True
    return marking.visibility > _PARAMETERS.min_visibility and marking.confidence > _PARAMETERS.min_worn_confidence


def _compute_line_axes(lines: list[Marking]) -> tuple[Array, Array, Array]:
    """Return the centre, unit direction and mean width of each of `lines`."""
    outlines = np.array([line.outline for line in lines])
    corners = shapely.get_coordinates(shapely.oriented_envelope(outlines)).reshape(-1, 5, 2)
    sides = np.diff(corners[:, :3], axis=1)
    chords = sides[np.arange(len(sides)), np.linalg.norm(sides, axis=2).argmax(axis=1)]
    widths = shapely.area(outlines) / np.hypot(*chords.T)
    return corners[:, :4].mean(axis=1), polyline.normalise_vectors(chords), widths
