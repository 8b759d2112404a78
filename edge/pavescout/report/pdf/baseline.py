"""The straight baseline from which a branch's stations and offsets are measured."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array, Points

_MIN_STRAIGHT_FILL = 0.6  # a straight branch's area, as a fraction of its oriented bounding rectangle


@dataclass(frozen=True)
class Baseline:
    """A frame whose x is the station and whose y is the offset to the left, both in metres."""

    origin: Points
    rotation: Array  # its rows are the frame's axes on the ground
    length_m: float = 0.0
    has_stations: bool = False
    """False if the baseline does not follow the pavement, as on a curved road, and only orients the maps."""

    @property
    def bearing_deg(self) -> float:
        return float(np.degrees(np.arctan2(*self.rotation[0])) % 360)

    def to_frame(self, ground: Points) -> Points:
        return np.asarray((ground - self.origin) @ self.rotation.T)

    def to_ground(self, coordinates: Points) -> Points:
        return np.asarray(coordinates @ self.rotation + self.origin)

    def compute_bounds(self, shapes: shapely.Geometry | Array) -> Array:
        """Return the minimum and the maximum of `shapes` in this frame, as two rows."""
        coordinates = self.to_frame(shapely.get_coordinates(shapes))
        return np.array([coordinates.min(axis=0), coordinates.max(axis=0)])


NORTH_UP = Baseline(np.zeros(2), np.eye(2))


def fit_baseline(unit_outlines: Array) -> Baseline:
    """Return the long axis of `unit_outlines`, directed from the first unit to the last."""
    envelope = shapely.multipoints(shapely.get_coordinates(unit_outlines)).convex_hull.oriented_envelope
    sides = np.diff(shapely.get_coordinates(envelope)[:3], axis=0)
    direction = max(sides, key=np.linalg.norm)
    first, last = shapely.get_coordinates(shapely.centroid(unit_outlines[[0, -1]]))
    is_reversed = ((last - first) @ direction or direction[0]) < 0
    x, y = direction / np.linalg.norm(direction) * (-1 if is_reversed else 1)
    frame = Baseline(np.zeros(2), np.array([[x, y], [-y, x]]))
    low, high = frame.compute_bounds(unit_outlines)
    # The area's centroid keeps the baseline near a runway's centreline if a turn pad widens one side.
    areas_m2 = shapely.area(unit_outlines)
    centroids = frame.to_frame(shapely.get_coordinates(shapely.centroid(unit_outlines)))
    origin = frame.to_ground(np.array([low[0], np.average(centroids[:, 1], weights=areas_m2)]))
    is_straight = bool(areas_m2.sum() >= _MIN_STRAIGHT_FILL * envelope.area)
    return Baseline(origin, frame.rotation, float(high[0] - low[0]), is_straight)
