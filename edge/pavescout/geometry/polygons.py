"""Polygon overlay, morphology and rasterisation, built on Shapely."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry.polyline_array import PolylineArray

EMPTY_POLYGON = shapely.Polygon()
# Adjacent regions share edges up to rounding error, for which a floating-point overlay can be silently wrong.
_PRECISION_GRID_M = 1e-5


def union_polygons(polygons: Sequence[shapely.Geometry]) -> shapely.Geometry:
    return extract_polygons(shapely.union_all(polygons, grid_size=_PRECISION_GRID_M))


def intersect_polygons(first: shapely.Geometry, second: shapely.Geometry) -> shapely.Geometry:
    return extract_polygons(shapely.intersection(first, second, grid_size=_PRECISION_GRID_M))


def subtract_polygons(first: shapely.Geometry, second: shapely.Geometry) -> shapely.Geometry:
    return extract_polygons(shapely.difference(first, second, grid_size=_PRECISION_GRID_M))


def extract_polylines(shape: shapely.Geometry) -> list[Points]:
    """Return the vertices of each line in `shape`, which may also be an array of geometries."""
    if isinstance(shape, shapely.LineString) and not shape.is_empty:  # the common case, at a tenth of the cost
        return [shapely.get_coordinates(shape)]
    parts = shapely.get_parts(shape)
    lines = parts[(shapely.get_dimensions(parts) == 1) & ~shapely.is_empty(parts)]
    return PolylineArray.from_geometries(lines).to_list()


def clip_lines(lines: Array, area: shapely.Geometry) -> Array:
    """Return the parts of `lines` that lie inside `area`."""
    shapely.prepare(area)
    lines = lines[shapely.intersects(area, lines)]
    crossing = ~shapely.contains(area, lines)
    lines[crossing] = shapely.line_merge(shapely.intersection(lines[crossing], area), directed=True)
    return np.asarray(shapely.get_parts(lines))


def extract_polygons(shape: shapely.Geometry) -> shapely.Geometry:
    """Return the polygons in `shape`, without the degenerate lines and points that overlays produce."""
    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.multipolygons(parts[shapely.area(parts) > 0]) or EMPTY_POLYGON


def repair_polygon(shape: shapely.Geometry) -> shapely.Geometry:
    """Remove self-intersections, which buffering and projection can introduce."""
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def apply_opening(shape: shapely.Geometry, radius: float) -> shapely.Geometry:
    """Remove the parts of `shape` that are narrower than twice `radius`."""
    eroded = shape.buffer(-radius, join_style="mitre")
    return intersect_polygons(eroded.buffer(radius * 1.01, join_style="mitre"), shape)


def apply_closing(shape: shapely.Geometry, radius: float) -> shapely.Geometry:
    """Fill the gaps in `shape` that are narrower than twice `radius`."""
    dilated = shape.buffer(radius, join_style="mitre", mitre_limit=2)
    return dilated.buffer(-radius, join_style="mitre", mitre_limit=2)


def split_into_pieces(shape: shapely.Geometry, margin: float, max_vertex_count: int) -> list[shapely.Geometry]:
    """Bisect `shape` until each piece has at most `max_vertex_count` vertices. Pieces extend `margin` beyond a cut."""
    lower, upper = np.reshape(shape.bounds, (2, 2))
    axis = np.argmax(upper - lower)
    if shapely.get_num_coordinates(shape) <= max_vertex_count or (upper - lower)[axis] < 8 * margin:
        return [shape]
    half = np.eye(2)[axis] * (upper - lower) / 2
    halves = (np.r_[lower - margin, upper - half + margin], np.r_[lower + half - margin, upper + margin])
    clipped = (shapely.clip_by_rect(shape, *bounds) for bounds in halves)
    return [piece for part in clipped for piece in split_into_pieces(part, margin, max_vertex_count)]


def add_bounding_points(centres: Points) -> Points:
    """Subtract the mean from `centres` and append four distant corners, so that Qhull accepts collinear input."""
    bounding_points = (3 * np.ptp(centres) + 3000) * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return np.vstack([centres - centres.mean(axis=0), bounding_points])


def polygonise_mask(mask: Array) -> shapely.Geometry:
    """Return the polygons that cover a boolean `mask`, in pixel coordinates."""
    contours, hierarchy = cv2.findContours(mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings: dict[int, list[Points]] = {}
    parents = hierarchy[0, :, 3] if contours else np.empty(0)
    for index in np.argsort(parents, kind="stable"):  # shells first, whose parent is -1
        if len(contours[index]) >= 3:
            shell_index = index if parents[index] < 0 else parents[index]
            rings.setdefault(shell_index, []).append(contours[index][:, 0])
    parts = [repair_polygon(shapely.Polygon(shell, holes)) for shell, *holes in rings.values()]
    area = extract_polygons(shapely.geometrycollections(parts)) if parts else EMPTY_POLYGON
    return area.simplify(0.7).buffer(0.5, join_style="mitre", mitre_limit=2)


def rasterise_polygon(area: shapely.Geometry, width: int, height: int) -> Array:
    """Return the mask of pixels whose centres lie in `area`; the inverse of `polygonise_mask`."""
    mask = np.zeros((height, width), np.uint8)
    # OpenCV draws a polygon's boundary as well as its interior, so erode by half a pixel.
    rings = shapely.get_rings(shapely.get_parts(area.buffer(-0.5, 1)))
    fixed_point_rings = [np.rint(shapely.get_coordinates(ring) * 16).astype(np.int32) for ring in rings]
    cv2.fillPoly(mask, fixed_point_rings, (1,), shift=4)
    return mask.view(bool)
