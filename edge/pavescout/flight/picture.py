"""Draw a job's missions over its site as a PNG image."""

import io
from itertools import cycle

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from pavescout.arrays import Points
from pavescout.flight.job import JobPlan
from pavescout.geometry.projection import LocalProjection
from pavescout.storage.records.site import Section

_WIDTH_PX, _MAX_MAP_HEIGHT_PX, _MARGIN_PX, _ROW_PX, _FONT_PX = 2000, 1500, 70, 40, 26
_MISSION_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9")
_PAVEMENT_COLOUR, _OTHER_SECTION_COLOUR, _FENCE_COLOUR, _TEXT_COLOUR = "#d4d4d4", "#f6c6c6", "#7b3294", "#202020"
_LEGEND = "Thick: photos. Thin: transit. Numbered: take-off. Purple: fence. Pink: not planned. North is up."


def draw_plan(
    plan: JobPlan, sections: list[Section], projection: LocalProjection, title: str, captions: list[str]
) -> bytes:
    """`sections` are in metres, and `captions` has one line for each mission."""
    zones = [zone for zone, _ in plan.job.geofence.project_zones(projection)]
    routes = shapely.MultiLineString([mission.route for mission in plan.missions])
    # A fence may be far larger than the job, so the view shows at most 30 % beyond the routes.
    view_limit = routes.envelope.buffer(100 + 0.3 * shapely.minimum_bounding_radius(routes))
    shapes = shapely.intersection([*zones, *(section.shape for section in sections)], view_limit)
    min_x, min_y, max_x, max_y = shapely.total_bounds([routes.buffer(1), *shapes])
    scale = min((_WIDTH_PX - 2 * _MARGIN_PX) / (max_x - min_x), _MAX_MAP_HEIGHT_PX / (max_y - min_y))
    map_height_px = round((max_y - min_y) * scale) + 2 * _MARGIN_PX

    def to_pixels(points: Points) -> list[float]:
        offsets = (points - ((min_x + max_x) / 2, (min_y + max_y) / 2)) * (scale, -scale)
        return list((offsets + np.array([_WIDTH_PX, map_height_px]) / 2).ravel())

    image = Image.new("RGB", (_WIDTH_PX, map_height_px + _ROW_PX * (len(captions) + 4)), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(_FONT_PX)
    # Larger outlines go first, so that a section in another's hole is not erased.
    parts = [(part, section) for section in sections for part in shapely.get_parts(section.shape) if part.area]
    for part, section in sorted(parts, key=lambda pair: -pair[0].envelope.area):
        colour = _PAVEMENT_COLOUR if plan.job.includes_section(section) else _OTHER_SECTION_COLOUR
        for index, ring in enumerate(shapely.get_rings(part)):
            draw.polygon(to_pixels(shapely.get_coordinates(ring)), "white" if index else colour, "grey")
    for ring in shapely.get_rings(shapely.get_parts(zones)):
        draw.line(to_pixels(shapely.get_coordinates(ring)), _FENCE_COLOUR, 2)
    colours = [colour for colour, _ in zip(cycle(_MISSION_COLOURS), plan.missions)]
    for mission, colour in zip(plan.missions, colours, strict=True):
        draw.line(to_pixels(mission.route), colour, 1)
        for leg in mission.legs:
            draw.line(to_pixels(leg), colour, 4, joint="curve")
    for section in sections:
        if section.shape.area:
            x, y = to_pixels(shapely.get_coordinates(section.shape.point_on_surface()))
            draw.text((x, y), section.name, _TEXT_COLOUR, font, "mm", stroke_width=3, stroke_fill="white")
    for number, (mission, colour) in enumerate(zip(plan.missions, colours, strict=True), 1):
        x, y = to_pixels(mission.takeoff_position[None])
        draw.circle((x, y), _FONT_PX * 0.7, colour, "white", 2)
        draw.text((x, y), str(number), "white", font, "mm")

    draw.rectangle((0, map_height_px, *image.size), "white")
    bar_m = 10 ** np.floor(np.log10(_WIDTH_PX / 4 / scale))
    bar_end_px, bar_y_px = _WIDTH_PX - _MARGIN_PX, map_height_px + _ROW_PX
    draw.line((bar_end_px - bar_m * scale, bar_y_px, bar_end_px, bar_y_px), _TEXT_COLOUR, 4)
    draw.text((bar_end_px, bar_y_px - 8), f"{bar_m:g} m", _TEXT_COLOUR, font, "rb")
    rows = [(title, _TEXT_COLOUR), *zip(captions, colours, strict=True), (_LEGEND, "grey")]
    for index, (text, colour) in enumerate(rows):
        draw.text((_MARGIN_PX, map_height_px + _ROW_PX * (index + 0.5)), text, colour, font)
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
