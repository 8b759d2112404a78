"""Lines and bars as a centreline with a width, which keeps their edges straight where paint is missing."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Points
from pavescout.geometry import polyline
from pavescout.geometry.polygons import repair_polygon

MAX_DASH_LENGTH_M = 6.5  # a longer line is split into segments

_SEGMENT_LENGTH_M = 4.0
_MAX_GAP_M = 1.2


class BufferedPolyline(NamedTuple):
    centreline: Points
    width: float

    @property
    def outline(self) -> shapely.Geometry:
        return repair_polygon(shapely.LineString(self.centreline).buffer(self.width / 2, 2, cap_style="flat"))


def split_into_segments(centreline: Points) -> list[Points]:
    """Split a long `centreline` into equal segments of at most `_SEGMENT_LENGTH_M`."""
    length = polyline.compute_length(centreline)
    count = 1 if length < MAX_DASH_LENGTH_M else int(np.ceil(length / _SEGMENT_LENGTH_M))
    return [polyline.slice_polyline(centreline, *ends) for ends in pairwise(np.linspace(0, length, count + 1))]


def join_collinear_bars(bars: list[BufferedPolyline]) -> list[BufferedPolyline]:
    """Join the straight `bars` that are collinear and less than `_MAX_GAP_M` apart."""
    joined_bars: list[BufferedPolyline] = []
    for bar in sorted(bars, key=lambda bar: -polyline.compute_length(bar.centreline)):
        for index, longer in enumerate(joined_bars):
            start, direction = longer.centreline[0], longer.centreline[-1] - longer.centreline[0]
            length = np.hypot(*direction)
            along, across = np.array([direction, (-direction[1], direction[0])]) @ (bar.centreline - start).T / length
            gap = max(along.min() - length, -along.max())
            if 0 < gap < _MAX_GAP_M and np.abs(across).max() < longer.width / 2:
                points = np.vstack([longer.centreline, bar.centreline])
                joined_bars[index] = longer._replace(centreline=points[np.argsort(points @ direction)])
                break
        else:
            joined_bars.append(bar)
    return joined_bars
