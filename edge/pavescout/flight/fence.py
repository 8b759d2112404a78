"""The geofence and rally points of a QGroundControl plan. Coordinates are (latitude, longitude)."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import shapely

from pavescout.errors import PavescoutError
from pavescout.geometry.polygons import intersect_polygons, repair_polygon, subtract_polygons
from pavescout.geometry.projection import LocalProjection
from pavescout.user_files import check_file_size, read_text

FENCE_MARGIN_M = 50.0
_MAX_FILE_MB = 20

Latitude = Annotated[float, msgspec.Meta(ge=-90, le=90)]
Longitude = Annotated[float, msgspec.Meta(ge=-180, le=180)]


class FencePolygon(msgspec.Struct, frozen=True):
    polygon: Annotated[list[tuple[Latitude, Longitude]], msgspec.Meta(min_length=3)]
    inclusion: bool
    version: int = 1


class Circle(msgspec.Struct, frozen=True):
    center: tuple[Latitude, Longitude]
    radius: float


class FenceCircle(msgspec.Struct, frozen=True):
    circle: Circle
    inclusion: bool
    version: int = 1


class FenceZones(msgspec.Struct, frozen=True, rename="camel"):
    polygons: list[FencePolygon] = []
    circles: list[FenceCircle] = []
    breach_return: tuple[Latitude, Longitude, float] | msgspec.UnsetType = msgspec.UNSET
    version: Literal[2] = 2


class RallyPoints(msgspec.Struct, frozen=True):
    points: list[tuple[Latitude, Longitude, float]] = []
    version: Literal[2] = 2


class Geofence(msgspec.Struct, frozen=True, rename={"zones": "geoFence", "rally_points": "rallyPoints"}):
    zones: FenceZones = msgspec.field(default_factory=FenceZones)
    rally_points: RallyPoints = msgspec.field(default_factory=RallyPoints)

    @property
    def zone_count(self) -> int:
        return len(self.zones.polygons) + len(self.zones.circles)

    def project_zones(self, projection: LocalProjection) -> list[tuple[shapely.Geometry, bool]]:
        """Return each zone as (polygon in metres, is an inclusion zone)."""
        zones = []
        for polygon in self.zones.polygons:
            vertices = projection.to_metres(np.array(polygon.polygon)[:, ::-1])
            zones.append((repair_polygon(shapely.Polygon(vertices)), polygon.inclusion))
        for circle in self.zones.circles:
            centre = shapely.Point(projection.to_metres(np.array([circle.circle.center[::-1]]))[0])
            # The polygon is inscribed in an inclusion circle, and circumscribed about an exclusion circle.
            radius_m = circle.circle.radius / (1 if circle.inclusion else np.cos(np.pi / 64))
            zones.append((centre.buffer(radius_m, quad_segs=16), circle.inclusion))
        return zones

    def clip_area(self, area: shapely.Geometry, projection: LocalProjection) -> shapely.Geometry:
        """Return the part of `area` that is inside every inclusion zone and outside every exclusion zone."""
        for zone, is_inclusion in self.project_zones(projection):
            area = intersect_polygons(area, zone) if is_inclusion else subtract_polygons(area, zone)
        return area


def read_geofence(path: Path) -> Geofence:
    remedy = "Give --fence a .plan file saved by QGroundControl, with the fence and rally points in it"
    check_file_size(path, _MAX_FILE_MB, remedy)
    try:
        geofence = msgspec.json.decode(read_text(path), type=Geofence)
    except (msgspec.DecodeError, PavescoutError) as error:
        cause = error if isinstance(error, msgspec.ValidationError) else "it is not JSON"
        raise PavescoutError(f"Cannot read the fence in {path}: {cause}. {remedy}.") from error
    if not (geofence.zone_count or geofence.rally_points.points):
        raise PavescoutError(f"{path} has no fence and no rally points. {remedy}, or omit --fence.")
    return geofence


def add_inclusion_zone(geofence: Geofence, shapes: list[shapely.Geometry], projection: LocalProjection) -> Geofence:
    """Return `geofence` with a convex inclusion polygon around `shapes` and its rally points."""
    rally_degrees = np.array(geofence.rally_points.points).reshape(-1, 3)[:, 1::-1]
    hull = shapely.GeometryCollection([*shapes, shapely.multipoints(projection.to_metres(rally_degrees))]).convex_hull
    # Autopilots store few fence vertices. The simplification moves the outline by at most `tolerance_m`.
    tolerance_m = FENCE_MARGIN_M / 5
    outline = hull.buffer(FENCE_MARGIN_M + tolerance_m).simplify(tolerance_m)
    degrees = projection.to_degrees(shapely.get_coordinates(outline)[:-1]).round(7)
    polygon = FencePolygon([(latitude, longitude) for longitude, latitude in degrees.tolist()], inclusion=True)
    return msgspec.structs.replace(geofence, zones=msgspec.structs.replace(geofence.zones, polygons=[polygon]))
