"""The key plan of the site, and the strip maps that name each sample unit."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import shapely
from reportlab.platypus import Flowable, KeepTogether

from pavescout.report.palette import PALETTE
from pavescout.report.pdf.baseline import NORTH_UP
from pavescout.report.pdf.content import Branch, BranchUnit, MapSource
from pavescout.report.pdf.legend import RATING_STYLES, Legend
from pavescout.report.pdf.map_figure import LABEL_SIZE_PT, MapFigure, fit_window, round_up_interval
from pavescout.report.pdf.typography import (
    BOLD_FONT,
    CONTENT_WIDTH_PT,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_paragraph,
    measure_text,
    shorten_text,
)
from pavescout.report.wording import build_pci_wording

_KEY_PLAN_HEIGHTS_PT = (110, 290)
_MIN_IMAGERY_SCALE = 0.7  # points per metre. Below it, imagery shows little and takes long to decode.
_UNIT_SIDE_PT = 42  # the least side of a typical unit on a strip map, which its label needs
_STRIP_MARGIN_PT = 24
_STRIP_SIZE_PT = np.array([CONTENT_WIDTH_PT - 2 * _STRIP_MARGIN_PT, 480])
_MAX_ENLARGED_HEIGHT_PT, _MAX_ENLARGEMENT = 280, 3  # for a branch that fits in one map
_MIN_TICK_SPACING_PT = 45


def create_key_plan(source: MapSource) -> list[Flowable]:
    bounds = NORTH_UP.compute_bounds(np.concatenate([branch.outlines for branch in source.branches]))
    width_m, height_m = bounds[1] - bounds[0]
    height_pt = float(np.clip(CONTENT_WIDTH_PT * height_m / width_m + 50, *_KEY_PLAN_HEIGHTS_PT))
    window, scale = fit_window(bounds, (CONTENT_WIDTH_PT, height_pt), 25)
    figure = MapFigure(NORTH_UP, window, scale, source, partial(_draw_key_plan, source), scale >= _MIN_IMAGERY_SCALE)
    return [create_paragraph("Key plan", "chapter"), figure, Legend(RATING_STYLES)]


def generate_strip_maps(branch: Branch, introduction: list[Flowable]) -> Iterator[Flowable]:
    """Yield maps along the baseline of `branch`, each with the units whose centres lie in it.

    `introduction` stays on the first map's page.
    """
    baseline = branch.baseline
    low, high = branch.bounds
    areas_m2 = shapely.area(branch.outlines)
    typical_side_m = float(np.sqrt(np.average(areas_m2, weights=areas_m2)))  # weighted, so that slivers count little
    min_scale = _UNIT_SIDE_PT / typical_side_m
    fitting_scale = float(np.min((_STRIP_SIZE_PT[0], _MAX_ENLARGED_HEIGHT_PT) / (high - low)))
    scale = float(np.clip(fitting_scale, min_scale, _MAX_ENLARGEMENT * min_scale))
    step_m, margin_m = _STRIP_SIZE_PT / scale, _STRIP_MARGIN_PT / scale
    low = low - (max(step_m[0] - (high - low)[0], 0) / 2, 0)  # centres a short branch
    units_by_cell: dict[tuple[int, int], list[BranchUnit]] = {}
    for unit in branch.units:
        column, row = (baseline.to_frame(unit.centre) - low) // step_m
        units_by_cell.setdefault((int(column), int(row)), []).append(unit)
    labels, label_note = _select_labels(branch, scale)
    description = create_paragraph(describe_baseline(branch) + label_note)
    introduction = [*introduction, create_paragraph(branch.name, "heading"), description]
    for (column, row), units in sorted(units_by_cell.items()):
        start = low + step_m * (column, row)
        bottom_m = max(min(unit.bounds[0, 1] for unit in units), start[1] - margin_m)
        top_m = min(max(unit.bounds[1, 1] for unit in units), start[1] + step_m[1] + margin_m)
        window = np.array([[start[0], bottom_m], [start[0] + step_m[0], top_m]])
        window += np.array([[-1, -0.8 if baseline.has_stations else -0.3], [1, 0.3]]) * margin_m
        draw_content = partial(_draw_strip_map, branch, labels)
        # Without stations, the imagery provides the landmarks.
        figure = MapFigure(baseline, window, scale, branch.source, draw_content, has_imagery=not baseline.has_stations)
        figure.caption = branch.name
        yield KeepTogether([*introduction, figure])
        introduction = []


def describe_baseline(branch: Branch) -> str:
    baseline, source = branch.baseline, branch.source
    if not baseline.has_stations:
        return "This branch has no straight centreline, so its units are located by their coordinates."
    start, end = map(source.format_coordinates, baseline.to_ground(np.array([[0, 0], [baseline.length_m, 0]])))
    first, last = map(source.unit_system.format_station, (0, baseline.length_m))
    return (
        f"Stations run along the centreline on a true bearing of {round(baseline.bearing_deg) % 360:03d}°, from "
        f"{first} at ({start}) to {last} at ({end}). Offsets are left (L) or right (R), facing that way."
    )


def draw_station_ticks(figure: MapFigure) -> None:
    """Draw the baseline, and label its stations along the bottom of `figure`."""
    baseline, unit_system = figure.baseline, figure.unit_system
    if not baseline.has_stations:
        return
    unit_m = unit_system.get_factor("length")
    interval_m = max(round_up_interval(_MIN_TICK_SPACING_PT / figure.scale / unit_m), 1) * unit_m
    (start_m, bottom_m), (end_m, _) = figure.bounds
    stations_m = np.arange(np.ceil(max(start_m, 0) / interval_m), min(end_m, baseline.length_m + 0.1) / interval_m)
    for station_m in stations_m * interval_m:
        if 12 < (x_pt := (station_m - start_m) * figure.scale) < figure.width - 12:
            tick = np.array([[station_m, bottom_m + height_pt / figure.scale] for height_pt in (10, 18)])
            figure.draw_shapes([shapely.LineString(baseline.to_ground(tick))], TEXT_COLOUR, 0.6)
            figure.draw_label((x_pt, 5.5), [unit_system.format_station(station_m)])
    centreline = shapely.LineString(baseline.to_ground(np.array([[0, 0], [baseline.length_m, 0]])))
    figure.draw_shapes([centreline], TEXT_COLOUR, 0.4, dashes_pt=(8, 2, 1, 2))


def _select_labels(branch: Branch, scale: float) -> tuple[list[str], str]:
    """Return each unit's name or, if the names do not fit, an abbreviation and a sentence that explains it."""
    names = [unit.name for unit in branch.units]
    typical_width_pt = scale * np.median([np.ptp(unit.bounds[:, 0]) for unit in branch.units])
    if max(measure_text(name, LABEL_SIZE_PT, BOLD_FONT) for name in names) + 3 < typical_width_pt:
        return names, ""
    if len(branch.sections) == 1:
        return [unit.number for unit in branch.units], f" Unit {branch.units[0].number} is {names[0]}, and so on."
    codes = {section.pavement.section.name: f"S{number}" for number, section in enumerate(branch.sections, 1)}
    labels = [f"{codes[unit.section.pavement.section.name]}-{unit.number}" for unit in branch.units]
    return labels, f" In the units' names, {', '.join(f'{code} is {name}' for name, code in codes.items())}."


def _draw_ratings(source: MapSource, figure: MapFigure, width_pt: float, opacity: float) -> None:
    for style, shapes in source.group_shapes_by_style("units", figure.window).items():
        figure.draw_shapes(shapes, MUTED_COLOUR, width_pt, PALETTE[style], opacity)
    figure.draw_shapes([shape for shape, _ in source.query_features("sections", figure.window)], TEXT_COLOUR, 0.9)


def _draw_key_plan(source: MapSource, figure: MapFigure) -> None:
    _draw_ratings(source, figure, 0.2, 0.45 if figure.image_request else 0.8)
    for branch in source.branches:
        baseline = branch.baseline
        if baseline.has_stations and len(branch.units) > 1 and baseline.length_m * figure.scale > 120:
            overhang_m = 14 / figure.scale
            for station_m, x_m in ((0, -overhang_m), (baseline.length_m, baseline.length_m + overhang_m)):
                position_pt = figure.to_page(baseline.to_ground(np.array([x_m, 0])))
                figure.draw_label(position_pt, [source.unit_system.format_station(station_m)])
    label_boxes: list[shapely.Geometry] = []
    for section in (section for branch in source.branches for section in branch.sections):
        name = shorten_text(section.pavement.section.name, 110, LABEL_SIZE_PT, BOLD_FONT)
        pci_text = build_pci_wording(section.condition)["pci_text"]
        lines = [name, f"PCI {pci_text}" if pci_text else "no PCI"]
        anchor = section.pavement.section.shape.point_on_surface()
        x_pt, y_pt = figure.to_page(shapely.get_coordinates(anchor)[0])
        radius_pt = max(measure_text(line, LABEL_SIZE_PT, BOLD_FONT) for line in lines) / 2
        # A label moves off a narrow section, and off earlier labels, along a leader line.
        is_narrow = anchor.distance(section.pavement.section.shape.boundary) * figure.scale < 12
        for shift_pt in (0, 26, -26, 44, -44, 62, -62)[is_narrow:]:
            box = shapely.box(x_pt - radius_pt, y_pt + shift_pt - 8, x_pt + radius_pt, y_pt + shift_pt + 8)
            if not shapely.intersects(box, label_boxes).any():
                break
        label_boxes.append(box)
        leader = shapely.LineString([(anchor.x, anchor.y), (anchor.x, anchor.y + shift_pt / figure.scale)])
        figure.draw_shapes([leader], TEXT_COLOUR, 0.4)
        figure.draw_label((x_pt, y_pt + shift_pt), lines)


def _draw_strip_map(branch: Branch, labels: list[str], figure: MapFigure) -> None:
    source = branch.source
    _draw_ratings(source, figure, 0.5, 0.6)
    for layer_name, colour in (("slabs", MUTED_COLOUR), ("markings", "white")):
        shapes = [shape for shape, _ in source.query_features(layer_name, figure.window)]
        figure.draw_shapes(shapes, colour, 0.15, colour if layer_name == "markings" else None)
    names = {section.pavement.section.name for section in branch.sections}
    neighbours = [shape for shape, row in source.query_features("sections", figure.window) if row["name"] not in names]
    figure.draw_shapes(neighbours, "white", 0.1, "white", 0.7)
    draw_station_ticks(figure)
    for unit, label in zip(branch.units, labels, strict=True):
        x_pt, y_pt = figure.to_page(unit.centre)
        if 6 < x_pt < figure.width - 6 and 0 < y_pt < figure.map_height:
            pci_text = build_pci_wording(unit.score.condition)["pci_text"].replace("at most ", "≤ ")
            status = "walked" if unit.score.inspection else "to walk" if unit.is_pending else ""
            figure.draw_label((x_pt, y_pt), list(filter(None, (label, pci_text, status))))
