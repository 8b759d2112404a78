"""Handle geometries that cross the antimeridian, where longitude wraps from 180 to -180."""

import numpy as np
import shapely
from shapely.affinity import translate

from pavescout.arrays import Array, Points

_WORLD_BOUNDS = shapely.box(-180, -90, 180, 90)


def unwrap_longitudes(degrees: Points) -> Points:
    """Shift each longitude by a multiple of 360 to within 180 degrees of the first."""
    wrap_counts = np.rint((degrees[:1, :1] - degrees[:, :1]) / 360)
    return np.asarray(degrees + wrap_counts * (360, 0))


def split_at_antimeridian(shapes: Array) -> Array:
    """Return a copy of `shapes` in which those that cross the antimeridian are split, as RFC 7946 recommends."""
    west, _, east, _ = shapely.bounds(shapes).T
    shapes = shapes.copy()
    for index in np.flatnonzero(east - west > 180):
        shapes[index] = _split_unwrapped_shape(shapely.transform(shapes[index], unwrap_longitudes))
    return shapes


def _split_unwrapped_shape(shape: shapely.Geometry) -> shapely.Geometry:
    copies = [translate(shapely.make_valid(shape), shift) for shift in (-360, 0, 360)]
    parts = shapely.get_parts(shapely.intersection(copies, _WORLD_BOUNDS))
    has_same_dimension = shapely.get_dimensions(parts) == shapely.get_dimensions(shape)
    parts = parts[has_same_dimension & ~shapely.is_empty(parts)]
    return shapely.multipolygons(parts) if shape.area else shapely.multilinestrings(parts)
