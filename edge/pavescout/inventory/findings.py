"""Spatial queries and clipping for cracks, distress areas and markings."""

from dataclasses import replace

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import extract_polylines, intersect_polygons
from pavescout.storage.records.findings import CRACK_KINDS, ORIENTATIONS, CrackKind, Marking, Orientation

type Finding = Crack | DistressArea | Marking
type CrackLengths = dict[tuple[CrackKind, Orientation], float]


def get_finding_shape(finding: Finding) -> shapely.Geometry:
    if isinstance(finding, Crack):
        return shapely.LineString(finding.points)
    return finding.shape if isinstance(finding, DistressArea) else finding.outline


def to_linestrings(cracks: list[Crack]) -> Array:
    if not cracks:
        return np.empty(0, object)
    crack_indices = np.repeat(np.arange(len(cracks)), [len(crack.points) for crack in cracks])
    return np.asarray(shapely.linestrings(np.vstack([crack.points for crack in cracks]), indices=crack_indices))


def sum_crack_lengths(cracks: list[Crack]) -> CrackLengths:
    totals = {(kind, orientation): 0.0 for kind in CRACK_KINDS for orientation in ORIENTATIONS}
    for crack, length in zip(cracks, shapely.length(to_linestrings(cracks)).tolist(), strict=True):
        totals[crack.kind, crack.orientation] += length
    return totals


class CrackIndex:
    """A spatial index of cracks and distress areas, for clipping them to many regions."""

    def __init__(self, cracks: list[Crack], areas: list[DistressArea]) -> None:
        self._cracks, self._areas = cracks, areas
        self._crack_tree = shapely.STRtree(to_linestrings(cracks))
        self._area_tree = shapely.STRtree([area.shape for area in areas])

    def clip_cracks(self, region: shapely.Geometry) -> list[Crack]:
        shapely.prepare(region)
        indices = np.sort(self._crack_tree.query(region, "intersects"))
        lines = self._crack_tree.geometries[indices]
        clipped_cracks = []
        for index, line, is_contained in zip(indices, lines, shapely.contains(region, lines), strict=True):
            if is_contained:
                clipped_cracks.append(self._cracks[index])
            else:
                segments = extract_polylines(shapely.line_merge(line & region, directed=True))
                clipped_cracks += [replace(self._cracks[index], points=points) for points in segments]
        return clipped_cracks

    def find_areas(self, region: shapely.Geometry) -> list[DistressArea]:
        """Return the areas that intersect `region`, unclipped."""
        return [self._areas[index] for index in np.sort(self._area_tree.query(region, "intersects"))]

    def clip_areas(self, region: shapely.Geometry) -> list[DistressArea]:
        """Clip the areas to `region`. A pothole is counted, so it belongs whole to the region of one interior point."""
        clipped_areas = []
        for area in self.find_areas(region):
            if area.distress == "pothole":
                clipped_areas += [area] if region.contains(area.shape.point_on_surface()) else []
            elif (shape := intersect_polygons(area.shape, region)).area:
                clipped_areas.append(
                    replace(area, shape=shape, centreline=area.centreline and area.centreline & region)
                )
        return clipped_areas
