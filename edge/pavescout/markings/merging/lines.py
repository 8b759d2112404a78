"""Merges lines and stop lines along their centrelines, then splits lines into segments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from pavescout.arrays import Points
from pavescout.geometry import polyline
from pavescout.geometry.chaining import chain_polylines
from pavescout.geometry.polygons import extract_polylines
from pavescout.geometry.seams import clip_lines_to_regions
from pavescout.markings.buffered_polylines import BufferedPolyline, split_into_segments
from pavescout.markings.merging.fragments import (
    REGISTRATION_TOLERANCE_M,
    MarkingFragment,
    combine_fragments,
    compute_fraction_near,
)
from pavescout.markings.stop_lines import is_confirmed_stop_line
from pavescout.storage.records.findings import Marking

_MIN_LENGTH_M, _MIN_LOW_CONFIDENCE_LENGTH_M = 0.4, 3.5
_LOW_CONFIDENCE = 0.35


def merge_line_markings(
    fragments: list[MarkingFragment], regions: list[shapely.Geometry], areas: list[Marking]
) -> Iterator[Marking]:
    area_tree = shapely.STRtree([marking.outline for marking in areas])
    fragments = [fragment for fragment in fragments if _is_line_fragment(fragment, area_tree)]
    lines_by_view: list[list[Points]] = [[] for _ in regions]
    for fragment in fragments:
        lines_by_view[fragment.view_index] += [] if fragment.centreline is None else [fragment.centreline]
    tree = shapely.STRtree([fragment.marking.outline for fragment in fragments])
    for line in chain_polylines(extract_polylines(clip_lines_to_regions(lines_by_view, regions))):
        if not (merged_line := _build_line_marking(line, fragments, tree)):
            continue
        min_length_m = _MIN_LENGTH_M if merged_line.confidence > _LOW_CONFIDENCE else _MIN_LOW_CONFIDENCE_LENGTH_M
        if polyline.compute_length(line) < min_length_m:
            continue
        if is_confirmed_stop_line(merged_line, line, fragments, tree):
            yield merged_line
        else:
            parts = (_build_line_marking(part, fragments, tree) for part in split_into_segments(line))
            yield from (replace(part, category="line") for part in parts if part)


def _is_line_fragment(fragment: MarkingFragment, area_tree: shapely.STRtree) -> bool:
    """Exclude lines on area markings: in a photo that shows only an arrow's tail, it is detected as a line."""
    if fragment.centreline is None:
        return False
    points = polyline.resample_polyline(fragment.centreline, 0.2)
    return compute_fraction_near(points, area_tree, REGISTRATION_TOLERANCE_M / 2) < 0.5


def _build_line_marking(centreline: Points, fragments: list[MarkingFragment], tree: shapely.STRtree) -> Marking | None:
    """Combine the fragments along `centreline` into one marking, or return None if there are none."""
    line = shapely.LineString(centreline)
    intersecting = [fragments[index] for index in np.sort(tree.query(line, "intersects"))]
    centrelines = [fragment.centreline for fragment in intersecting if fragment.centreline is not None]
    areas_m2 = np.array([fragment.marking.outline.area for fragment in intersecting])
    widths = areas_m2 / [polyline.compute_length(points) for points in centrelines]
    lengths = np.array([(line & fragment.marking.outline).length for fragment in intersecting])
    # A fragment that merely crosses the line overlaps it by no more than the fragment's width.
    indices = np.flatnonzero(lengths > np.minimum(1.5 * widths, 0.6 * line.length))
    if not len(indices):
        return None
    sources = [intersecting[index] for index in indices]
    width = float(np.average(widths[indices], weights=lengths[indices]))
    outline = BufferedPolyline(shapely.get_coordinates(line.simplify(0.002)), width).outline
    wear_samples = [source.wear_samples[shapely.contains_xy(outline, source.wear_samples[:, :2])] for source in sources]
    return combine_fragments(outline, sources, lengths[indices].tolist(), wear_samples)
