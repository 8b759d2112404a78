"""Writes a comparison as a page, GeoJSON and CSV, and computes its metrics."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import shapely

from pavescout.atomic_write import write_file_atomically
from pavescout.geometry import polyline
from pavescout.geometry.polygons import subtract_polygons, union_polygons
from pavescout.pci.section import PciSample, compute_section_pci
from pavescout.report.compare.changes import CRACK_CHANGE_KINDS, ChangedCrack
from pavescout.report.compare.comparison import SurveyComparison, UnitChange
from pavescout.report.compare.marking_changes import MARKING_CHANGE_KINDS, ChangedMarking
from pavescout.report.exports import write_csv
from pavescout.report.geojson import build_layer_features, write_features
from pavescout.report.layers import FeatureLayer, LayersByName, build_rows_with_coordinates, find_containing_areas
from pavescout.report.page_data import build_imagery_data, pack_features
from pavescout.report.palette import PALETTE
from pavescout.report.properties import PropertyRow
from pavescout.report.templates import render_template
from pavescout.report.wording import UPPER_BOUND_NOTE
from pavescout.storage.output_files import COMPARISON_NAMES, claim_outputs

_CHANGE_COLOURS = {
    "new": "#ff3b30",
    "grown": "#ffb000",
    "widened": "#ff4fd8",
    "sealed": "#2f8bff",
    "reopened": "#b98cff",
    "gone": "#3ddc84",
    "worn": "#ff8a1f",
    "repainted": "#19e0d0",
    "vanished": "#e0115f",
    "added": "#d7e83a",
    "fell": PALETTE["very-poor"],
    "steady": PALETTE["unknown"],
    "rose": PALETTE["good"],
}
_MIN_PCI_CHANGE = 2


def write_comparison(comparison: SurveyComparison, title: str, output_directory: Path) -> PropertyRow:
    """Write the files to `output_directory`, and return the metrics with the page's path."""
    layers = _build_change_layers(comparison)
    metrics = _compute_comparison_metrics(comparison, layers)
    changes = [*build_layer_features(layers["cracks"]), *build_layer_features(layers["markings"])]
    page = render_template(
        "report/compare/assets/compare.html",
        title=title,
        dates=comparison.dates,
        metrics=metrics,
        maps=[_build_comparison_map(comparison, layers)],
        palette=_CHANGE_COLOURS,
        upper_bound_note=UPPER_BOUND_NOTE,
        version=version("pavescout"),
    )
    with claim_outputs(output_directory, COMPARISON_NAMES):
        write_features(output_directory / "changes.geojson", changes)
        for name, layer in layers.items():
            write_csv(output_directory / f"{name}_changed.csv", build_rows_with_coordinates(layer))
        write_file_atomically(path := output_directory / "compare.html", page)
    return metrics | {"page": str(path)}


def format_comparison_lines(metrics: PropertyRow) -> Iterator[str]:
    yield "{compared_m2:,.0f} m2 compared, where {changed_share:.1%} of the crack length changed".format_map(metrics)
    yield from (f"  {name:<10}{length:9,.1f} m" for name, length in metrics["cracks_m"].items())
    yield "Markings: " + ", ".join(f"{count} {name}" for name, count in metrics["markings"].items())
    if metrics["pci_change"] is not None:
        yield "PCI, cracks only: {pci_before} to {pci_after} ({pci_change:+})".format_map(metrics)


def _build_change_layers(comparison: SurveyComparison) -> LayersByName:
    confirmed_cracks = [item for item in comparison.cracks if item.change]
    cracks = [(shapely.LineString(item.points), _build_crack_change_row(item)) for item in confirmed_cracks]
    markings = [(item.marking.outline, _build_marking_change_row(item)) for item in comparison.markings]
    units, projection = comparison.inventory.units, comparison.inventory.projection
    outlines = [unit.outline for unit in units]
    unit_rows = list(map(_build_unit_change_row, comparison.units))
    layers = {"units": FeatureLayer(projection, np.array(outlines, object), unit_rows)}
    for name, pairs in (("cracks", cracks), ("markings", markings)):
        shapes = np.array([shape for shape, _ in pairs], object)
        indexed = zip(pairs, find_containing_areas(shapes, outlines), strict=True)
        layers[name] = FeatureLayer(projection, shapes, [row | {"unit": units[i].name} for (_, row), i in indexed])
    return layers


def _build_crack_change_row(changed_crack: ChangedCrack) -> PropertyRow:
    change, crack, points, earlier_crack = changed_crack
    widths_m = (earlier_crack.estimated_width_m, crack.estimated_width_m) if earlier_crack else (None, None)
    before_mm, after_mm = (width_m and round(1000 * width_m, 1) for width_m in widths_m)
    row = {"change": change, "kind": crack.kind, "length_m": round(polyline.compute_length(points), 2)}
    return {**row, "width_before_mm": before_mm, "width_after_mm": after_mm}


def _build_marking_change_row(changed_marking: ChangedMarking) -> PropertyRow:
    change, marking, before, after = changed_marking
    row = {"change": change, "category": marking.category, "area_m2": round(marking.outline.area, 2)}
    return {**row, "damage_before": before and round(before, 3), "damage_after": after and round(after, 3)}


def _build_pci_change_properties(unit_changes: list[UnitChange]) -> PropertyRow:
    scored = [(unit.scores, unit.compared_m2) for unit in unit_changes if unit.scores]
    if not scored:
        return dict.fromkeys(("pci_before", "pci_after", "pci_change"))
    epoch_samples = ([PciSample(scores[epoch].pci, area) for scores, area in scored] for epoch in (0, 1))
    before, after = (round(compute_section_pci(samples), 1) for samples in epoch_samples)
    return {"pci_before": before, "pci_after": after, "pci_change": round(after - before, 1)}


def _build_unit_change_row(change: UnitChange) -> PropertyRow:
    return {
        "unit": change.unit.name,
        "section": change.pavement.section.name,
        "area_m2": round(change.unit.outline.area, 1),
        "compared_m2": round(change.compared_m2, 1),
        **_build_pci_change_properties([change]),
    }


def _compute_comparison_metrics(comparison: SurveyComparison, layers: LayersByName) -> PropertyRow:
    lengths = dict.fromkeys((*CRACK_CHANGE_KINDS, None), 0.0)
    for changed_crack in comparison.cracks:
        lengths[changed_crack.change] += polyline.compute_length(changed_crack.points)
    changed_m = sum(lengths[change] for change in CRACK_CHANGE_KINDS)
    before_m, after_m = comparison.lengths_m
    marking_changes = [marking.change for marking in comparison.markings]
    registration = comparison.registration
    return {
        "compared_m2": round(comparison.common_area.area, 1),
        "registration": registration
        and {
            "spots": registration.match_count,
            "moved_m": round(registration.displacement_m, 3),
            "misfit_m": round(registration.residual_m, 3),
        },
        "crack_length_before_m": round(before_m, 1),
        "crack_length_after_m": round(after_m, 1),
        "cracks_m": {change: round(lengths[change], 1) for change in CRACK_CHANGE_KINDS},
        "changed_share": round(changed_m / (max(before_m, after_m) or 1), 4),
        "unconfirmed_m": round(lengths[None], 1),
        "markings": {change: marking_changes.count(change) for change in MARKING_CHANGE_KINDS},
        **_build_pci_change_properties(comparison.units),
        "sections": [
            {
                "name": pavement.section.name,
                **_build_pci_change_properties([unit for unit in comparison.units if unit.pavement is pavement]),
            }
            for pavement in comparison.inventory.sections
        ],
        "units": layers["units"].rows,
        "cautions": comparison.warnings,
    }


def _classify_pci_trend(row: PropertyRow) -> str:
    change = row["pci_change"] or 0
    return "steady" if abs(change) < _MIN_PCI_CHANGE else "rose" if change > 0 else "fell"


def _build_comparison_map(comparison: SurveyComparison, layers: LayersByName) -> PropertyRow:
    old_epoch, new_epoch = comparison.epochs
    changes = [layers["cracks"], layers["markings"]]
    packed_layers = {}
    for name, layer in layers.items():
        rows = [row | {"style": row.get("change") or _classify_pci_trend(row)} for row in layer.rows]
        packed_layers[name] = pack_features(layer.shapes, rows)
    imaged_area = union_polygons(new_epoch.mosaic.spatial_index.geometries)
    gaps = shapely.get_parts(subtract_polygons(imaged_area, comparison.common_area))
    return {
        "located": True,
        "bounds": comparison.common_area.bounds,
        "imagery": build_imagery_data(new_epoch.mosaic, changes),
        "earlier": build_imagery_data(old_epoch.mosaic, changes),
        "layers": packed_layers | {"uncompared": pack_features(gaps, [{} for _ in gaps])},
    }
