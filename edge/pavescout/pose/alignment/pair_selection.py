"""Selection of a bounded number of matching candidates for each photo, so that the cost is linear."""

import numpy as np
import shapely
from scipy.spatial import Delaunay

from pavescout.geometry.polygons import add_bounding_points
from pavescout.geometry.views import PhotoView

_MIN_OVERLAP_FRACTION = 0.06
_SECTOR_COUNT = 4
_MIN_BASELINE_M = 0.3


def select_image_pairs(views: list[PhotoView]) -> list[tuple[int, int]]:
    """Return index pairs that link each photo to its nearest neighbour ahead, behind and on either side."""
    if len(views) < 2:
        return []
    centres = np.array([view.centre for view in views])
    # Delaunay neighbours reach the next strip however closely the shots follow each other.
    triangulation = Delaunay(add_bounding_points(centres))
    starts, neighbours = triangulation.vertex_neighbor_vertices
    pairs = {(int(index), int(duplicate_index)) for index, _, duplicate_index in triangulation.coplanar}
    for index, view in enumerate(views):
        adjacent = neighbours[starts[index] : starts[index + 1]]
        adjacent = adjacent[adjacent < len(views)]
        offsets = (centres[adjacent] - centres[index]) @ (1, 1j)
        image_right = view.rotation[:2, 0] @ (1, 1j)
        sectors = np.rint(np.angle(offsets / image_right) / (2 * np.pi) * _SECTOR_COUNT) % _SECTOR_COUNT
        filled_sectors = set()
        for candidate in np.argsort(np.abs(offsets)):
            if sectors[candidate] not in filled_sectors:
                pairs.add((index, int(adjacent[candidate])))
            if abs(offsets[candidate]) > _MIN_BASELINE_M:
                filled_sectors.add(sectors[candidate])
    sorted_pairs = sorted({(min(pair), max(pair)) for pair in pairs if max(pair) < len(views)})
    if not sorted_pairs:
        return []
    footprints = np.array([view.footprint for view in views])[np.array(sorted_pairs)]
    overlap = shapely.area(shapely.intersection(*footprints.T)) / shapely.area(footprints).min(axis=1)
    first, second = np.array(sorted_pairs).T
    is_selected = overlap > _MIN_OVERLAP_FRACTION
    # A wrong heading can hide all of a photo's overlap, so an unpaired photo is tested at any heading.
    is_unpaired = ~np.isin(np.arange(len(views)), [first[is_selected], second[is_selected]])
    radii_m = np.array([view.gsd_m * max(view.box.width, view.box.height) / 2 for view in views])
    may_overlap = np.hypot(*(centres[first] - centres[second]).T) < radii_m[first] + radii_m[second]
    is_selected |= may_overlap & (is_unpaired[first] | is_unpaired[second])
    return [pair for pair, is_included in zip(sorted_pairs, is_selected, strict=True) if is_included]
