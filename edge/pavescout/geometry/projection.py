"""A local, true-scale map projection centred on a survey."""

from collections.abc import Callable

import numpy as np
from pyproj import CRS, Geod, Proj, Transformer

from pavescout.arrays import Array, Points

WGS84 = Geod(ellps="WGS84")
MAX_PROJECTION_RADIUS_M = 200_000
"""Within this distance of the origin, projected lengths are accurate to 0.05 %."""


class LocalProjection:
    """Transverse Mercator with x east and y north. Unlike UTM or Web Mercator, it needs no scale correction."""

    def __init__(self, longitude: float, latitude: float) -> None:
        self.origin = (longitude, latitude)
        self._proj = Proj(proj="tmerc", lon_0=longitude, lat_0=latitude, datum="WGS84")

    @property
    def crs(self) -> CRS:
        return self._proj.crs

    def to_metres(self, degrees: Points) -> Points:
        return np.column_stack(self._proj(degrees[:, 0], degrees[:, 1]))

    def to_degrees(self, metres: Points) -> Points:
        """Return rows of (longitude, latitude)."""
        return np.column_stack(self._proj(metres[:, 0], metres[:, 1], inverse=True))

    def make_crs_converter(self, crs: CRS) -> Callable[[Array], Array]:
        """Return a function that converts rows of (x, y, height) in `crs` to metres in this projection."""
        transformer = Transformer.from_crs(crs.to_2d(), self.crs, always_xy=True)
        # Heights use the unit of the vertical axis if `crs` has one, otherwise that of its horizontal axes.
        has_linear_unit = crs.is_projected or len(crs.axis_info) > 2
        unit_m = crs.axis_info[-1].unit_conversion_factor if has_linear_unit else 1.0
        return lambda rows: np.column_stack([*transformer.transform(rows[:, 0], rows[:, 1]), rows[:, 2] * unit_m])

    def compute_true_north_deg(self, longitude: float, latitude: float) -> float:
        """Return the bearing of true north, clockwise from the projection's y axis."""
        east_of_origin = (longitude - self.origin[0] + 180) % 360 - 180
        return float(-east_of_origin * np.sin(np.radians(latitude)))

    def compute_distance_m(self, longitude: float, latitude: float) -> float:
        return float(WGS84.inv(*self.origin, longitude, latitude)[2])


def offset_coordinates(longitude: float, latitude: float, north_m: float, east_m: float) -> tuple[float, float]:
    bearing, distance = np.degrees(np.arctan2(east_m, north_m)), np.hypot(east_m, north_m)
    longitude, latitude, _ = WGS84.fwd(longitude, latitude, bearing, distance)
    return float(longitude), float(latitude)
