"""Builds the compact JSON from which a page's scripts draw maps and tables."""

from dataclasses import asdict
from typing import Any

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import subtract_polygons, union_polygons
from pavescout.geometry.views import PhotoView
from pavescout.inventory.build import Inventory
from pavescout.pci.assessment import Assessment
from pavescout.pci.calculation_export import build_calculation_record
from pavescout.report.layers import FeatureLayer, FindingIdRegistry, LayersByName, compute_representative_points
from pavescout.report.mosaic import Mosaic
from pavescout.report.palette import get_palette_key
from pavescout.report.properties import PropertyRow
from pavescout.report.tiles import render_tile_levels
from pavescout.report.wording import build_pci_wording, describe_section_basis
from pavescout.storage.records.findings import Marking, WearDensity

JsonObject = dict[str, Any]

_MAX_OVERLAY_BYTES = 15_000_000
_SEVERITY_PRIORITY = {"high": 3, "medium": 2, "unresolved": 1, "low": 0}


def build_map_data(
    assessment: Assessment, layers: LayersByName, finding_ids: FindingIdRegistry, imagery: list[JsonObject]
) -> JsonObject:
    inventory = assessment.inventory
    return {
        "located": inventory.projection is not None,
        "bounds": shapely.total_bounds([region.polygon for region in inventory.regions]).tolist(),
        "imagery": imagery,
        "layers": build_layer_data(assessment, layers, finding_ids) | _build_coverage_layers(inventory),
    }


def build_imagery_data(mosaic: Mosaic, layers: list[FeatureLayer]) -> list[JsonObject]:
    """Return the tile levels of `mosaic`, with detail tiles around the findings in `layers`."""
    return list(map(asdict, render_tile_levels(mosaic, list(map(_sort_shapes_by_priority, layers)))))


def build_layer_data(assessment: Assessment, layers: LayersByName, finding_ids: FindingIdRegistry) -> JsonObject:
    """Pack `layers` with the page-only properties: style, wording, calculation sheet, wear overlay and density plot."""
    sheets = [unit.estimate and build_calculation_record(unit.estimate.calculation) for unit in assessment.units]
    markings = [finding_ids.findings_by_id[row["id"]] for row in layers["markings"].rows]
    extras_by_layer: dict[str, list[PropertyRow]] = {
        "units": [
            build_pci_wording(unit.condition) | {"sheet": sheet}
            for unit, sheet in zip(assessment.units, sheets, strict=True)
        ],
        "sections": [
            build_pci_wording(section.condition) | {"basis": describe_section_basis(section)}
            for section in assessment.sections
        ],
        "markings": _build_marking_extras(markings),
    }
    packed_layers = {}
    for name, layer in layers.items():
        extras = extras_by_layer.get(name, [{}] * len(layer.rows))
        rows = [
            row | extra | {"style": get_palette_key(name, row)} for row, extra in zip(layer.rows, extras, strict=True)
        ]
        packed_layers[name] = pack_features(layer.shapes, rows)
    return packed_layers


def pack_features(shapes: Array, rows: list[PropertyRow]) -> JsonObject:
    """Pack `rows` as lists, with each line or ring of `shapes` delta-encoded in whole millimetres."""
    simplified = shapely.simplify(shapes, 0.004)
    parts, row_indices = shapely.get_parts(simplified, return_index=True)
    if len(parts) and parts[0].geom_type == "Polygon":
        parts, polygon_indices = shapely.get_rings(parts, return_index=True)
        row_indices = row_indices[polygon_indices]
    points, part_indices = shapely.get_coordinates(parts, return_index=True)
    millimetres = np.rint(points * 1000).astype(int)
    starts = np.searchsorted(part_indices, np.arange(len(parts) + 1))
    deltas = np.diff(millimetres, axis=0, prepend=millimetres[:1])
    first_indices = starts[:-1][starts[:-1] < len(points)]
    deltas[first_indices] = millimetres[first_indices]
    flat_deltas = deltas.ravel().tolist()
    paths: list[list[list[int]]] = [[] for _ in rows]
    for row_index, start, end in zip(row_indices.tolist(), starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        paths[row_index].append(flat_deltas[2 * start : 2 * end])
    centres = np.zeros((len(rows), 2))
    points, index = shapely.get_coordinates(compute_representative_points(shapes), return_index=True)
    centres[index] = points.round(2)
    return {
        "columns": [*(rows[0] if rows else ()), "middle", "paths"],
        "rows": [[*row.values(), *geometry] for row, *geometry in zip(rows, centres.tolist(), paths, strict=True)],
    }


def _sort_shapes_by_priority(layer: FeatureLayer) -> Array:
    priorities = [
        (_SEVERITY_PRIORITY.get(row.get("severity", ""), 0), row.get("length_m") or row.get("damage_ratio") or 0)
        for row in layer.rows
    ]
    order = sorted(range(len(priorities)), key=priorities.__getitem__, reverse=True)
    return np.asarray(layer.shapes[order])


def _build_marking_extras(markings: list[Any]) -> list[PropertyRow]:
    """Return each marking's overlay and density plot. Beyond `_MAX_OVERLAY_BYTES`, the least worn get no overlay."""
    by_wear: list[Marking] = sorted(markings, key=lambda marking: -(marking.damage_ratio or 0))
    cumulative_bytes = np.cumsum([len(marking.picture) for marking in by_wear])
    with_overlay = set(by_wear[: np.searchsorted(cumulative_bytes, _MAX_OVERLAY_BYTES)])
    return [
        {
            "picture": marking.picture if marking in with_overlay else None,
            "picture_axes": _compute_picture_axes(marking),
            "is_inferred": marking.is_inferred,
            "density": marking.density and _build_density_plot(marking.density),
        }
        for marking in markings
    ]


def _compute_picture_axes(marking: Marking) -> list[list[float]] | None:
    """Return the top and left edges of the marking's crop as ground vectors, by which the page turns it north up."""
    corners = marking.picture_corners
    return None if corners is None else (corners[1:] - corners[0]).round(3).tolist()


def _build_density_plot(density: WearDensity) -> JsonObject:
    peak = float(density.estimate.max()) or 1.0
    return {
        "percent_of_peak": np.rint(density.estimate / peak * 100).astype(int).tolist(),
        "peak": peak / (float(density.estimate.sum()) or 1.0),
        "components": np.round(density.components, 3).tolist(),
        "threshold": round(float(density.threshold), 1),
        "axis": density.axis,
    }


def _build_coverage_layers(inventory: Inventory) -> JsonObject:
    units, regions = inventory.units, inventory.regions
    assessed = union_polygons([unit.assessed_region for unit in units]).buffer(0.03, join_style="mitre")
    expected = union_polygons([*(region.polygon for region in regions), *(unit.outline for unit in units)])
    gaps = shapely.get_parts(subtract_polygons(expected, assessed))
    gaps = gaps[shapely.area(gaps) > 0.05]
    photos = [(region.image, region.view) for region in regions if isinstance(region.view, PhotoView)]
    camera_positions = np.array([shapely.Point(view.position[:2]) for _, view in photos], object)
    return {
        "unassessed": pack_features(gaps, [{} for _ in gaps]),
        "cameras": pack_features(camera_positions, [{"name": image.name} for image, _ in photos]),
    }
