"""Merges arrows, crosswalks, text and symbols across views.

A marking that is complete in some photo is taken from the best such photo. Any other is assembled from the parts in
each view's assigned region.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import shapely

from pavescout.geometry.components import label_connected_components
from pavescout.geometry.polygons import apply_closing, repair_polygon, union_polygons
from pavescout.markings.arrows import classify_arrow
from pavescout.markings.categories import get_max_gap_m
from pavescout.markings.merging.fragments import (
    REGISTRATION_TOLERANCE_M,
    MarkingFragment,
    combine_fragments,
    compute_fraction_near,
)
from pavescout.storage.records.findings import Marking

_SEAM_TOLERANCE_M = 0.02
# A marking below the minimum area or confidence of its category is a fragment of something else.
_MIN_AREA_M2_AND_CONFIDENCE = {"crosswalk": (1.5, 0.78), "text": (0.25, 0.4), "symbol": (0.2, 0.5), "line": (0.1, 0)}
_LETTER_SPACING_RATIO = 0.6


def merge_area_markings(fragments: list[MarkingFragment]) -> Iterator[Marking]:
    for group in _group_fragments(fragments):
        marking = classify_arrow(_merge_group(group) if len(group) > 1 else group[0].marking)
        min_area_m2, min_confidence = _MIN_AREA_M2_AND_CONFIDENCE.get(marking.category, (0, 0))
        if marking.outline.area >= min_area_m2 and marking.confidence >= min_confidence:
            yield marking


def _merge_group(group: list[MarkingFragment]) -> Marking:
    parts = [fragment.assigned_part for fragment in group]
    outline = repair_polygon(apply_closing(union_polygons(parts), _SEAM_TOLERANCE_M))
    if covering := [fragment for fragment in group if _covers_outline(fragment, outline)]:
        best = max(covering, key=lambda fragment: (fragment.marking.reason is None, fragment.assigned_part.area))
        return best.marking
    wear_samples = [
        samples[shapely.dwithin(part, shapely.points(samples[:, :2]), _SEAM_TOLERANCE_M)]
        for part, samples in zip(parts, (fragment.wear_samples for fragment in group), strict=True)
    ]
    return combine_fragments(outline, group, [part.area for part in parts], wear_samples)


def _covers_outline(fragment: MarkingFragment, merged_outline: shapely.Geometry) -> bool:
    points = shapely.get_coordinates(shapely.segmentize(merged_outline, REGISTRATION_TOLERANCE_M))
    outline = shapely.STRtree([fragment.marking.outline])
    return fragment.is_complete and compute_fraction_near(points, outline, REGISTRATION_TOLERANCE_M) > 0.9


def _group_fragments(fragments: list[MarkingFragment]) -> list[list[MarkingFragment]]:
    """Group the fragments from different views that overlap, or that have the same category and nearly touch."""
    if not fragments:
        return []
    outlines = np.array([fragment.marking.outline for fragment in fragments])
    views = np.array([fragment.view_index for fragment in fragments])
    categories = np.array([fragment.marking.category for fragment in fragments])
    gaps = np.array([get_max_gap_m(category) for category in categories])
    # A runway's numerals are metres high, and spaced more widely than a road's letters.
    spacing = _LETTER_SPACING_RATIO * shapely.minimum_bounding_radius(outlines) * (categories == "text")
    first, second = shapely.STRtree(outlines).query(outlines, "dwithin", np.maximum(gaps, spacing))
    is_same = (views[first] != views[second]) | (spacing[first] * spacing[second] > 0)
    conflicts = np.flatnonzero(is_same & (categories[first] != categories[second]))
    pairs = outlines[first[conflicts]], outlines[second[conflicts]]
    is_same[conflicts] = shapely.area(shapely.intersection(*pairs)) > shapely.area(pairs).min(axis=0) / 3
    labels = label_connected_components(first[is_same], second[is_same], len(fragments))
    groups = defaultdict(list)
    for fragment, label in zip(fragments, labels, strict=True):
        groups[label].append(fragment)
    return list(groups.values())
