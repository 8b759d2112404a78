"""The block that locates one sample unit: its imagery, a locator map, and its stations and coordinates."""

from functools import partial

import numpy as np
import shapely
from reportlab.platypus import Flowable

from pavescout.report.palette import PALETTE
from pavescout.report.pdf.content import BranchUnit
from pavescout.report.pdf.map_figure import MapFigure, fit_window
from pavescout.report.pdf.plans import draw_station_ticks
from pavescout.report.pdf.typography import (
    CONTENT_WIDTH_PT,
    MUTED_COLOUR,
    PANEL_COLOUR,
    TEXT_COLOUR,
    arrange_columns,
    create_property_table,
)

_DETAIL_SIZE_PT = (290.0, 185.0)
_GUTTER_PT = 10
_LOCATOR_SIZE_PT = (CONTENT_WIDTH_PT - _DETAIL_SIZE_PT[0] - _GUTTER_PT, 68.0)
_MAX_LOCATOR_UNIT_COUNT = 40  # more outlines would merge into a blur
_HIGHLIGHT_COLOUR = "#d4001a"


def create_location_block(unit: BranchUnit) -> Flowable:
    branch, source = unit.branch, unit.branch.source
    detail_window = fit_window(unit.bounds, _DETAIL_SIZE_PT, 19)
    detail = MapFigure(branch.baseline, *detail_window, source, partial(_draw_detail, unit), has_imagery=True)
    locator_window = fit_window(branch.bounds, _LOCATOR_SIZE_PT, 10)
    locator = MapFigure(branch.baseline, *locator_window, source, partial(_draw_locator, unit))
    slab_count = len(unit.score.unit.slabs)
    properties = {
        "Pavement": f"{unit.section.pavement.surface.capitalize()}, ASTM {unit.section.pavement.standard}",
        "Area": source.unit_system.format_area(unit.outline.area) + (f", {slab_count} slabs" if slab_count else ""),
        "Stations": unit.format_stations(),
        "Offsets": unit.format_offsets(),
        **{f"Corner {letter}": source.format_coordinates(point) for letter, point in unit.corners.items()},
    }
    table = create_property_table(properties, _LOCATOR_SIZE_PT[0], 3)
    return arrange_columns([detail], [locator, table], _DETAIL_SIZE_PT[0] + _GUTTER_PT)


def _draw_detail(unit: BranchUnit, figure: MapFigure) -> None:
    source = unit.branch.source
    figure.draw_shapes([slab.outline for slab in unit.score.unit.slabs], "white", 0.5)
    for layer_name in ("areas", "cracks"):
        for style, shapes in source.group_shapes_by_style(layer_name, unit.outline).items():
            figure.draw_shapes(shapes, PALETTE[style], 0.6, PALETTE[style] if layer_name == "areas" else None, 0.2)
    figure.draw_shapes([figure.window - unit.outline], "white", 0.1, "white", 0.55)
    figure.draw_shapes([shape for shape, _ in source.query_features("units", figure.window)], MUTED_COLOUR, 0.4)
    figure.draw_shapes([unit.outline], TEXT_COLOUR, 1)
    draw_station_ticks(figure)
    for slab in unit.score.unit.slabs:
        position_pt = figure.to_page(shapely.get_coordinates(slab.outline.point_on_surface())[0])
        figure.draw_label(position_pt, [get_slab_label(slab.name, unit)], 5)
    for letter, corner in unit.corners.items() if source.projection else ():
        figure.draw_label(figure.to_page(corner), [letter], 8)


def get_slab_label(slab_name: str, unit: BranchUnit) -> str:
    """Return `slab_name` without the name of its unit or section."""
    return slab_name.removeprefix(unit.name).removeprefix(unit.section.pavement.section.name).lstrip("-/ ")


def _draw_locator(unit: BranchUnit, figure: MapFigure) -> None:
    branch, baseline = unit.branch, unit.branch.baseline
    sections = [shape for shape, _ in branch.source.query_features("sections", figure.window)]
    figure.draw_shapes(sections, MUTED_COLOUR, 0.5, PANEL_COLOUR)
    if len(branch.units) <= _MAX_LOCATOR_UNIT_COUNT:
        figure.draw_shapes(branch.outlines, MUTED_COLOUR, 0.2)
    figure.draw_shapes([unit.outline], _HIGHLIGHT_COLOUR, 0.4, _HIGHLIGHT_COLOUR)
    if np.ptp(unit.bounds, axis=0).max() * figure.scale < 10:
        figure.draw_shapes([shapely.Point(unit.centre).buffer(8 / figure.scale)], _HIGHLIGHT_COLOUR, 0.8)
    for station_m in (0, baseline.length_m) if baseline.has_stations else ():
        x_pt = (station_m - figure.bounds[0, 0]) * figure.scale
        figure.draw_label((x_pt, 4.5), [figure.unit_system.format_station(station_m)], 6)
