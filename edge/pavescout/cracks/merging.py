"""Merges the centrelines of all views into the cracks of a section."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.cracks.assembly import WidthIndex, assemble_cracks
from pavescout.cracks.axis import AxisField, estimate_axis_field, make_constant_axis_field
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import clip_lines, extract_polylines
from pavescout.geometry.polyline_array import PolylineArray
from pavescout.geometry.seams import clip_lines_to_regions
from pavescout.pose.placement import AssignedObservation, ImageObservation
from pavescout.settings import Standard, Surface
from pavescout.storage.records.analysis import Observation
from pavescout.storage.records.findings import CRACK_KINDS, Centreline, CrackKind

_EDGE_TOLERANCE_M = 0.1
_BORDER_MARGIN_M = 0.3
_MIN_ASPHALT_EVIDENCE_M2 = 60
"""Worn concrete looks like asphalt. Unless more than one large slab is seen, a straight line may be a joint."""
# The weight per metre of each kind of line in the axis estimate. Flight lines usually follow the pavement.
_PAVEMENT_EDGE_WEIGHT, _PAINT_EDGE_WEIGHT, _IMAGERY_EDGE_WEIGHT = 1.0, 0.25, 0.03


class SectionCracks(NamedTuple):
    cracks: list[Crack]
    areas: list[DistressArea]
    axis: AxisField


class _CentrelineIndex(NamedTuple):
    trees: dict[CrackKind, shapely.STRtree]
    widths: WidthIndex


class CrackMerger:
    """Holds the survey's centrelines, deduplicated across views, and assembles them by section."""

    def __init__(
        self, assignments: list[AssignedObservation], measured_region: shapely.Geometry, axis_deg: float | None
    ) -> None:
        self._assignments = assignments
        self._indices_by_surface: dict[Surface | None, _CentrelineIndex] = {}
        paint_edges = [edge for assignment in assignments for edge in _project_paint_edges(*assignment)]
        self._paint_edge_tree = shapely.STRtree(paint_edges)
        self._measured_region, self._axis_deg = measured_region, axis_deg

    def assemble_section(
        self,
        shape: shapely.Geometry,
        measured_part: shapely.Geometry,
        is_from_site_file: bool,
        standard: Standard,
        surface: Surface | None,
    ) -> SectionCracks:
        """Assemble the cracks inside `measured_part`, the part of the section `shape` that was measured.

        A declared `surface` overrides the network's, which decides whether a straight line is a joint or a crack.
        """
        if surface is None and measured_part.area < _MIN_ASPHALT_EVIDENCE_M2:
            surface = "concrete"
        if surface not in self._indices_by_surface:
            self._indices_by_surface[surface] = _index_cracks(self._assignments, surface)
        trees, width_index = self._indices_by_surface[surface]
        if is_from_site_file:
            weighted_lines = [(shape.boundary, _PAVEMENT_EDGE_WEIGHT)]
            clipped = {kind: _query_and_clip(trees[kind], measured_part) for kind in CRACK_KINDS}
        else:
            outline, edges = _find_pavement_edges(measured_part, self._measured_region)
            weighted_lines = [
                (edges, _PAVEMENT_EDGE_WEIGHT),
                (_query_and_clip(self._paint_edge_tree, measured_part), _PAINT_EDGE_WEIGHT),
                (outline, _IMAGERY_EDGE_WEIGHT),
            ]
            clipped = {kind: _clip_to_detected_pavement(trees[kind], measured_part, edges) for kind in CRACK_KINDS}
        if self._axis_deg is None:
            axis = estimate_axis_field(shape, weighted_lines)
        else:
            axis = make_constant_axis_field(self._axis_deg)
        lines = [Centreline(kind, line) for kind in CRACK_KINDS for line in extract_polylines(clipped[kind])]
        return SectionCracks(*assemble_cracks(lines, width_index, measured_part, axis, standard), axis)


def _index_cracks(assignments: list[AssignedObservation], surface: Surface | None) -> _CentrelineIndex:
    lines_by_view = [_project_cracks(observation, surface) for observation, _ in assignments]
    regions = [region for _, region in assignments]
    lines = clip_cracks_to_regions(lines_by_view, regions)
    nearby_lines = [line for view in map(_select_nearby_lines, lines_by_view, regions) for line in view]
    return _CentrelineIndex({kind: shapely.STRtree(lines[kind]) for kind in CRACK_KINDS}, WidthIndex(nearby_lines))


def _project_cracks(observation: ImageObservation, surface: Surface | None) -> list[Centreline]:
    centrelines = observation.observation.centrelines + select_straight_cracks(observation.observation, surface)
    projected = observation.georeferenced.view.project_lines([line.points for line in centrelines])
    return [Centreline(line.kind, points, line.widths) for line, points in zip(centrelines, projected, strict=True)]


def select_straight_cracks(observation: Observation, surface: Surface | None) -> list[Centreline]:
    """Return the straight lines that lie on asphalt. If neither `surface` nor the model says, none does."""
    if surface is not None or observation.concrete is None:
        return observation.joints if surface == "asphalt" else []
    midpoints = np.reshape([line.points[len(line.points) // 2] for line in observation.joints], (-1, 2))
    return list(compress(observation.joints, ~shapely.intersects_xy(observation.concrete, midpoints)))


def _select_nearby_lines(lines: list[Centreline], region: shapely.Geometry) -> list[Centreline]:
    """Return the `lines` at `region`. A view supplies widths only in its assigned region, where it is the best."""
    tree = shapely.STRtree(PolylineArray.from_list([line.points for line in lines]).to_geometries())
    return [lines[index] for index in np.sort(tree.query(region, "dwithin", _BORDER_MARGIN_M))]


def _project_paint_edges(observation: ImageObservation, region: shapely.Geometry) -> Array:
    edges = observation.georeferenced.view.project_lines(observation.observation.paint_edges)
    return clip_lines(PolylineArray.from_list(edges).to_geometries(), region)


def _query_and_clip(tree: shapely.STRtree, area: shapely.Geometry) -> Array:
    return clip_lines(tree.geometries[np.sort(tree.query(area))], area)


def _find_pavement_edges(
    pavement: shapely.Geometry, imagery: shapely.Geometry
) -> tuple[shapely.Geometry, shapely.Geometry]:
    """Return the outline of `pavement`, and the part of that outline which is not the border of `imagery`."""
    if pavement.is_empty:
        return pavement, pavement
    outline = pavement.simplify(_EDGE_TOLERANCE_M).boundary
    nearby = shapely.clip_by_rect(imagery, *pavement.envelope.buffer(1).bounds)
    return outline, outline & nearby.buffer(-_BORDER_MARGIN_M)


def _clip_to_detected_pavement(tree: shapely.STRtree, pavement: shapely.Geometry, edges: shapely.Geometry) -> Array:
    """Clip to `pavement` plus the tolerance of its outline, and drop the lines that merely follow its `edges`."""
    lines = _query_and_clip(tree, pavement.buffer(_EDGE_TOLERANCE_M))
    edge_buffer = edges.buffer(2 * _EDGE_TOLERANCE_M, quad_segs=2)
    shapely.prepare(edge_buffer)
    return np.asarray(lines[~shapely.contains(edge_buffer, lines)])


def clip_cracks_to_regions(
    lines_by_view: list[list[Centreline]], regions: list[shapely.Geometry]
) -> dict[CrackKind, Array]:
    """Clip each view's centrelines, in metres, to its region, so that every crack segment appears once."""
    lines_by_kind: dict[CrackKind, Array] = {}
    for kind in CRACK_KINDS:
        points_by_view = [[line.points for line in view if line.kind == kind] for view in lines_by_view]
        lines_by_kind[kind] = clip_lines_to_regions(points_by_view, regions)
    return lines_by_kind
