"""Converts an assessment to layers of shapes and properties, from which every output format is written."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.findings import Finding, get_finding_shape, to_linestrings
from pavescout.pci.assessment import Assessment
from pavescout.report.properties import PropertyRow, build_finding_properties, build_section_row, build_unit_rows
from pavescout.report.slabs import build_slab_rows
from pavescout.storage.records.findings import Marking


@dataclass(frozen=True)
class FeatureLayer:
    projection: LocalProjection | None
    shapes: Array
    rows: list[PropertyRow]


LayersByName = dict[str, FeatureLayer]


class FindingIdRegistry:
    """Assigns ids such as C1, A1 and M1. An id is stable across corrections that keep the finding's shape."""

    def __init__(self) -> None:
        self.findings_by_id: dict[str, Finding] = {}
        self._ids_by_shape: dict[tuple[str, bytes], str] = {}
        self._counts_by_prefix: Counter[str] = Counter()

    def assign_id(self, finding: Finding) -> str:
        prefix = {Crack: "C", DistressArea: "A", Marking: "M"}[type(finding)]
        key = (prefix, finding.points.tobytes() if isinstance(finding, Crack) else get_finding_shape(finding).wkb)
        if key not in self._ids_by_shape:
            self._counts_by_prefix[prefix] += 1
            self._ids_by_shape[key] = f"{prefix}{self._counts_by_prefix[prefix]}"
        self.findings_by_id[self._ids_by_shape[key]] = finding
        return self._ids_by_shape[key]


def build_layers(assessment: Assessment, finding_ids: FindingIdRegistry) -> LayersByName:
    return build_score_layers(assessment) | build_finding_layers(assessment, assessment.findings, finding_ids)


def build_score_layers(assessment: Assessment) -> LayersByName:
    projection, sections = assessment.inventory.projection, assessment.sections
    section_shapes = np.array([section.pavement.section.shape for section in sections], object)
    unit_outlines = np.array([score.unit.outline for score in assessment.units], object)
    unit_rows = [row for section in sections for row in build_unit_rows(section)]
    return {
        "sections": FeatureLayer(projection, section_shapes, list(map(build_section_row, sections))),
        "units": FeatureLayer(projection, unit_outlines, unit_rows),
    }


def build_slab_layer(assessment: Assessment, count_sealed: bool) -> FeatureLayer:
    slabs = [
        slab
        for section in assessment.sections
        for slab in build_slab_rows(section.pavement, section.charts, count_sealed)
    ]
    shapes = np.array([shape for shape, _ in slabs], object)
    return FeatureLayer(assessment.inventory.projection, shapes, [row for _, row in slabs])


def build_finding_layers(
    assessment: Assessment, findings: list[Finding], finding_ids: FindingIdRegistry
) -> LayersByName:
    units = [(score.unit, section.pavement) for section in assessment.sections for score in section.units]
    outlines = [unit.outline for unit, _ in units]
    layers = {}
    for name, kind in (("cracks", Crack), ("areas", DistressArea), ("markings", Marking)):
        selected: list[Any] = [finding for finding in findings if isinstance(finding, kind)]
        shapes = to_linestrings(selected) if kind is Crack else np.array(list(map(get_finding_shape, selected)), object)
        rows = []
        for finding, unit_index in zip(selected, find_containing_areas(shapes, outlines), strict=True):
            unit, pavement = units[unit_index] if unit_index >= 0 else (None, None)
            rows.append(
                {
                    "id": finding_ids.assign_id(finding),
                    **build_finding_properties(finding, pavement.standard if pavement else "D5340"),
                    "section": pavement and pavement.section.name,
                    "unit": unit and unit.name,
                    "review": assessment.decisions.get(finding),
                }
            )
        layers[name] = FeatureLayer(assessment.inventory.projection, shapes, rows)
    return layers


def compute_representative_points(shapes: Array) -> Array:
    """Return the midpoint of each line, or an interior point of each polygon."""
    if len(shapes) and shapes[0].geom_type == "LineString":
        return np.asarray(shapely.line_interpolate_point(shapes, 0.5, normalized=True))
    return np.asarray(shapely.point_on_surface(shapes))


def build_rows_with_coordinates(layer: FeatureLayer) -> list[PropertyRow]:
    """Return the rows of `layer` with the longitude and latitude of each shape's representative point."""
    coordinates = np.full((len(layer.rows), 2), None)
    if layer.projection:
        points, index = shapely.get_coordinates(compute_representative_points(layer.shapes), return_index=True)
        coordinates[index] = layer.projection.to_degrees(points).round(8)
    return [
        row | {"longitude": longitude, "latitude": latitude}
        for row, (longitude, latitude) in zip(layer.rows, coordinates.tolist(), strict=True)
    ]


def find_containing_areas(shapes: Array, areas: list[shapely.Geometry]) -> list[int]:
    """Return the index of the area that contains, or is nearest to, each shape's representative point; -1 if none."""
    points, area_indices = compute_representative_points(shapes), np.full(len(shapes), -1)
    matched_areas, matched_points = shapely.STRtree(points).query(np.array(areas, object), "intersects")
    area_indices[matched_points] = matched_areas
    unassigned_indices = np.flatnonzero(area_indices < 0)
    matched_points, matched_areas = shapely.STRtree(areas).query_nearest(points[unassigned_indices], all_matches=False)
    area_indices[unassigned_indices[matched_points]] = matched_areas
    return list(area_indices.tolist())
