"""Draw a top-down view of a reference, to reveal holes, doming and outlier points."""

from pathlib import Path

import cv2
import numpy as np

from pavescout.arrays import Array
from pavescout.reference.ground_control import SurveyedPoint

_SIZE_PX, _MARGIN_PX = 1600, 70
_FOREGROUND_BGR = (30, 30, 30)
_MARKERS_BY_ROLE = {"control": cv2.MARKER_TRIANGLE_UP, "check": cv2.MARKER_TILTED_CROSS}


def draw_plan_view(
    path: Path, points: Array, camera_positions: list[Array], surveyed_points: list[SurveyedPoint]
) -> None:
    """Write a north-up PNG to `path`, with `points` coloured by height and cameras as circles."""
    all_points = np.vstack([points, *camera_positions, *(point.position for point in surveyed_points)])[:, :2]
    corner, extent = all_points.min(axis=0), np.ptp(all_points, axis=0)
    scale = _SIZE_PX / extent.max()
    width, height = np.maximum(extent * scale + 2 * _MARGIN_PX, (900, 0)).astype(int)
    canvas = np.full((height, width, 3), 255, np.uint8)

    def to_pixels(positions: Array) -> Array:
        pixels = ((positions[..., :2] - corner) * scale + _MARGIN_PX) * (1, -1) + (0, height - 1)
        return np.asarray(pixels.astype(int))

    def draw_text(text: str, pixel: Array) -> None:
        cv2.putText(canvas, text, pixel.tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _FOREGROUND_BGR, 1, cv2.LINE_AA)

    min_height_m, max_height_m = np.percentile(points[:, 2], (2, 98))
    colour_indices = np.interp(points[:, 2], (min_height_m, max_height_m + 1e-3), (0, 255)).astype(np.uint8)
    for offset in np.ndindex(3, 3):
        x, y = (to_pixels(points) + offset - 1).T
        canvas[y, x] = cv2.applyColorMap(colour_indices[:, None], cv2.COLORMAP_VIRIDIS)[:, 0]
    for position in camera_positions:
        cv2.circle(canvas, to_pixels(position).tolist(), 5, _FOREGROUND_BGR, 2, cv2.LINE_AA)
    for point in surveyed_points:
        pixel = to_pixels(point.position)
        cv2.drawMarker(canvas, pixel.tolist(), (40, 40, 220), _MARKERS_BY_ROLE[point.role], 16, 3)
        draw_text(point.name, pixel + 14)
    legend = f"Heights from {min_height_m:.2f} m (blue) to {max_height_m:.2f} m (yellow)."
    draw_text(f"{extent[0]:.0f} x {extent[1]:.0f} m, north up. {legend}", np.array([20, 30]))
    path.write_bytes(cv2.imencode(".png", canvas)[1].tobytes())
