"""Finds a runway's designation: strokes of paint that form characters 9 to 18 m high, in any typeface."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import polygonise_mask
from pavescout.markings.airfield.imagery import GroundImagery, LevelRaster, compute_paint_levels, make_kernel
from pavescout.markings.detection.metric_raster import OrientedWindow


@dataclass(frozen=True)
class _NumeralParameters:
    max_stroke_m: float = 3.6
    min_stroke_m: float = 0.4
    min_contrast: float = 0.07
    min_part_area_m2: float = 1.5
    max_gap_m: tuple[float, float] = (7.0, 9.0)  # along the runway to the letter, and across it between two ones
    height_m: tuple[float, float] = (7.5, 48.0)
    max_width_m: float = 22.0
    min_area_m2: float = 6.0
    cell_m: float = 0.04


_PARAMETERS = _NumeralParameters()


def find_numerals(
    imagery: GroundImagery, closed: LevelRaster, excluded: shapely.Geometry, paint_level: float
) -> Iterator[shapely.Geometry]:
    """Yield the footprint of each designation outside `excluded`. The rows of `closed` run along the runway."""
    window, cell_m = closed.window, closed.window.cell_m
    levels = cv2.blur(np.fmax(closed.levels, 0), (3, 3))
    levels = cv2.morphologyEx(levels, cv2.MORPH_CLOSE, make_kernel(cell_m, 1.0, 0.5))
    background = cv2.morphologyEx(levels, cv2.MORPH_OPEN, make_kernel(cell_m, *[_PARAMETERS.max_stroke_m] * 2))
    pavement_level = float(np.nanmedian(closed.levels[::4, ::4]))
    contrast = max(_PARAMETERS.min_contrast, 0.2 * (paint_level / pavement_level - 1))
    is_paint = (levels > background * (1 + contrast)) & (background > 0) & ~window.make_mask(excluded)
    mask = cv2.morphologyEx(
        is_paint.view(np.uint8), cv2.MORPH_OPEN, make_kernel(cell_m, *[_PARAMETERS.min_stroke_m] * 2)
    )
    count, labels, extents, _ = cv2.connectedComponentsWithStats(mask)
    # Clean pavement between streaks of rubber is brighter than its surroundings, but no brighter than other pavement.
    bright_counts = np.bincount(
        labels[mask.view(bool) & (levels > pavement_level + 0.45 * (paint_level - pavement_level))], minlength=count
    )
    is_part = (extents[:, 4] * cell_m**2 > _PARAMETERS.min_part_area_m2) & (bright_counts > 0.2 * extents[:, 4])
    mask = is_part[labels].view(np.uint8)
    count, groups, extents, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(mask, make_kernel(cell_m, *_PARAMETERS.max_gap_m))
    )
    for label, (left, top, width, height, _) in enumerate(extents[1:count].tolist(), 1):
        slices = slice(top, top + height), slice(left, left + width)
        strokes = shapely.transform(
            polygonise_mask(mask[slices] & (groups[slices] == label)),
            lambda xy, corner=(left, top): window.to_metres(xy + corner),
        )
        if _has_numeral_size(strokes, window.axes):
            footprint = _segment_strokes(imagery, strokes, LevelRaster(window, background), excluded, paint_level)
            if _has_numeral_size(footprint, window.axes):
                yield footprint


def _has_numeral_size(strokes: shapely.Geometry, axes: Array) -> bool:
    if strokes.area < _PARAMETERS.min_area_m2:
        return False
    height_m, width_m = np.ptp(shapely.get_coordinates(strokes) @ axes.T, axis=0)
    min_height_m, max_height_m = _PARAMETERS.height_m
    is_dense = strokes.area > 0.1 * height_m * width_m
    return bool(
        is_dense and min_height_m < height_m < max_height_m and 0.07 * height_m < width_m < _PARAMETERS.max_width_m
    )


def _segment_strokes(
    imagery: GroundImagery,
    strokes: shapely.Geometry,
    background: LevelRaster,
    excluded: shapely.Geometry,
    paint_level: float,
) -> shapely.Geometry:
    """Return the footprint of the paint near `strokes`, including its worn parts."""
    cell_m = _PARAMETERS.cell_m
    window = OrientedWindow.from_points(shapely.get_coordinates(strokes), background.window.axes[0], 2.5, cell_m)
    levels = cv2.GaussianBlur(compute_paint_levels(imagery.render_window(window)[0], "white"), (3, 3), 0.6)
    is_stroke, is_near = (window.make_mask(strokes.buffer(distance_m, 2) - excluded) for distance_m in (0, 1.2))
    ratios = levels / np.fmax(background.resample_to(window).levels, 1)
    paint_ratio, pavement_ratio = np.quantile(ratios[is_stroke], 0.9), np.median(ratios[~is_stroke])
    is_paint = is_near & (ratios > pavement_ratio + 0.55 * (paint_ratio - pavement_ratio))
    is_paint &= is_stroke | (cv2.blur(is_paint.astype(np.float32), (5, 5)) > 0.3)
    # A larger closing restores more of the worn paint, but also fills the acute corners between strokes.
    wear = 1 - is_paint.sum() / max(
        1, cv2.morphologyEx(is_paint.view(np.uint8), cv2.MORPH_CLOSE, make_kernel(cell_m, 1, 1)).sum()
    )
    height_m = min(18.0, window.size_m[0] - 5)
    distances_m = cv2.distanceTransform((is_stroke & ~is_paint).view(np.uint8), cv2.DIST_L2, 3) * cell_m
    hole_m = 4 * float(np.quantile(distances_m[is_stroke], 0.99))
    size_m = float(np.clip(hole_m * (0.5 + 4 * wear), 0.3, 0.13 * height_m))
    mask = cv2.morphologyEx(
        is_paint.view(np.uint8), cv2.MORPH_CLOSE, make_kernel(cell_m, size_m, min(size_m, 0.075 * height_m))
    )
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, make_kernel(cell_m, 0.25, 0.25))
    parts = shapely.get_parts(shapely.transform(polygonise_mask(mask), window.to_metres))
    return shapely.MultiPolygon([part for part in parts if part.area > 0.3 and part.intersects(strokes)])
