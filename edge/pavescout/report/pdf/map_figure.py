"""A map on a page: imagery, shapes, labels, a scale bar and a north arrow."""

from collections.abc import Callable, Sequence
from io import BytesIO

import numpy as np
import shapely
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Flowable

from pavescout.arrays import Array, Points
from pavescout.report.pdf.baseline import Baseline
from pavescout.report.pdf.content import MapSource
from pavescout.report.pdf.typography import (
    BOLD_FONT,
    REGULAR_FONT,
    RULE_COLOUR,
    TEXT_COLOUR,
    measure_text,
    shorten_text,
    to_printable,
)

LABEL_SIZE_PT = 6.5
FOOTER_HEIGHT_PT = 18  # below the map, for its scale bar and north arrow

_SIMPLIFY_TOLERANCE_PT = 0.15
_POLYGON_TYPE_ID = 3


def round_up_interval(value: float) -> float:
    """Return the smallest of 1, 2 and 5 times a power of ten that is at least `value`."""
    power = 10 ** np.floor(np.log10(value))
    return float(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value))


class MapFigure(Flowable):  # type: ignore[misc]
    """The window `bounds` of `frame`, at `scale` points per metre. `draw_content` runs when the page is drawn."""

    def __init__(
        self,
        frame: Baseline,
        bounds: Array,
        scale: float,
        source: MapSource,
        draw_content: Callable[["MapFigure"], None],
        has_imagery: bool = False,
    ) -> None:
        super().__init__()
        self.baseline, self.bounds, self.scale, self.unit_system = frame, bounds, scale, source.unit_system
        self._source, self._draw_content = source, draw_content
        self.image_request = source.imagery.request_image(frame, bounds, scale) if has_imagery else None
        self.width, self.map_height = ((bounds[1] - bounds[0]) * scale).tolist()
        self.height, self.caption = self.map_height + FOOTER_HEIGHT_PT, ""
        self.window = shapely.transform(shapely.box(*bounds.ravel()), frame.to_ground)

    def to_page(self, ground: Points) -> Points:
        return np.asarray((self.baseline.to_frame(ground) - self.bounds[0]) * self.scale)

    def draw(self) -> None:
        canvas = self.canv
        self._draw_scale_bar()
        canvas.drawCentredString(self.width / 2, 8, shorten_text(self.caption, self.width / 2, LABEL_SIZE_PT))
        if self._source.projection:
            self._draw_north_arrow()
        canvas.translate(0, FOOTER_HEIGHT_PT)
        border = canvas.beginPath()
        border.rect(0, 0, self.width, self.map_height)
        canvas.clipPath(border, stroke=0)
        canvas.setLineJoin(1)
        if (request := self.image_request) and (jpeg := self._source.imagery.get_jpeg(request)):
            size_pt = np.array([request.width_px, request.height_px]) * request.pixel_m * self.scale
            canvas.drawImage(ImageReader(BytesIO(jpeg)), 0, 0, *size_pt.tolist())
        self._draw_content(self)
        canvas.setStrokeColor(RULE_COLOUR)
        canvas.drawPath(border)

    def draw_shapes(
        self,
        shapes: Sequence[shapely.Geometry] | Array,
        stroke: str,
        width_pt: float,
        fill: str | None = None,
        opacity: float = 1,
        dashes_pt: Sequence[float] = (),
    ) -> None:
        """Draw lines or polygons, given on the ground, as one path. `opacity` applies to `fill`."""
        parts = shapely.get_parts(shapely.simplify(np.array(shapes, object), _SIMPLIFY_TOLERANCE_PT / self.scale))
        is_polygon = shapely.get_type_id(parts) == _POLYGON_TYPE_ID
        lines = np.concatenate([shapely.get_rings(parts[is_polygon]), parts[~is_polygon]])
        points, line_indices = shapely.get_coordinates(lines, return_index=True)
        if not len(points):
            return
        # ReportLab's path objects take ten times longer, which matters for 50,000 cracks.
        operators = np.where(np.diff(line_indices, prepend=-1), "m", "l").tolist()
        vertices = zip(self.to_page(points).tolist(), operators, strict=True)
        canvas = self.canv
        canvas.saveState()
        canvas.setStrokeColor(stroke)
        canvas.setLineWidth(width_pt)
        canvas.setLineCap(0 if dashes_pt else 1)
        canvas.setDash(list(dashes_pt))
        if fill:
            canvas.setFillColor(fill, alpha=opacity)
        path = "\n".join(f"{x:.1f} {y:.1f} {operator}" for (x, y), operator in vertices)
        canvas.addLiteral(f"{path} {'B*' if fill else 'S'}")
        canvas.restoreState()

    def draw_label(self, position_pt: Sequence[float], lines: Sequence[str], size_pt: float = LABEL_SIZE_PT) -> None:
        """Draw `lines` on a white box, the first in bold, as near to `position_pt` as the map's border allows."""
        canvas, leading_pt = self.canv, 1.15 * size_pt
        styled_lines = [(to_printable(line), REGULAR_FONT if index else BOLD_FONT) for index, line in enumerate(lines)]
        width_pt = max(measure_text(line, size_pt, font) for line, font in styled_lines) + 2
        height_pt = leading_pt * len(lines) + 1
        x = min(max(position_pt[0], width_pt / 2), self.width - width_pt / 2)
        y = min(max(position_pt[1], height_pt / 2), self.map_height - height_pt / 2)
        canvas.setFillColor("white", alpha=0.85)
        canvas.rect(x - width_pt / 2, y - height_pt / 2, width_pt, height_pt, stroke=0, fill=1)
        canvas.setFillColor(TEXT_COLOUR, alpha=1)
        for index, (line, font) in enumerate(styled_lines):
            canvas.setFont(font, size_pt)
            canvas.drawCentredString(x, y + height_pt / 2 - size_pt - index * leading_pt, line)

    def _draw_scale_bar(self) -> None:
        canvas, unit_pt = self.canv, self.unit_system.get_factor("length") * self.scale
        length = round_up_interval(30 / unit_pt)
        canvas.setFillColor(TEXT_COLOUR)
        canvas.rect(0, 9, length * unit_pt, 2, stroke=0, fill=1)
        canvas.setFont(REGULAR_FONT, LABEL_SIZE_PT)
        canvas.drawString(length * unit_pt + 3, 8, f"{length:,g} {self.unit_system.get_symbol('length')}")

    def _draw_north_arrow(self) -> None:
        canvas = self.canv
        canvas.drawRightString(self.width - 17, 8, "North")
        canvas.saveState()
        canvas.translate(self.width - 8, 10)
        canvas.rotate(self.baseline.bearing_deg - 90)
        canvas.addLiteral("0 7 m 3.5 -6 l 0 -3 l -3.5 -6 l f")
        canvas.restoreState()


def fit_window(bounds: Array, size_pt: tuple[float, float], margin_pt: float) -> tuple[Array, float]:
    """Return the window and the scale that centre `bounds` in a map of `size_pt`."""
    size = np.array(size_pt)
    scale = float(np.min((size - 2 * margin_pt) / np.maximum(bounds[1] - bounds[0], 0.01)))
    return bounds.mean(axis=0) + np.outer((-0.5, 0.5), size / scale), scale
