"""Warps an earlier survey into a later survey's coordinates."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Points
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import extract_polygons
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import ImageView
from pavescout.inventory.build import AssignedRegion, Inventory
from pavescout.storage.records.findings import Marking

_NEIGHBOUR_COUNT = 6


class DisplacementField:
    """A smooth displacement field: an affine transform plus inverse-distance-weighted residuals of nearby matches."""

    def __init__(self, affine: Array, match_points: Points, residuals: Points) -> None:
        self._affine, self._tree, self._residuals = affine, cKDTree(match_points), residuals

    def compute_displacements(self, points: Points) -> Points:
        ranks = list(range(1, min(_NEIGHBOUR_COUNT, self._tree.n) + 1))
        distances, neighbour_indices = self._tree.query(points, ranks)
        weights = (distances**2 + 1)[..., None] ** -2.0
        local_residuals = (weights * self._residuals[neighbour_indices]).sum(axis=1) / weights.sum(axis=1)
        return np.asarray(points @ self._affine[:, :2].T + self._affine[:, 2] - points + local_residuals)


@dataclass(frozen=True)
class SurveyWarp:
    old_projection: LocalProjection
    new_projection: LocalProjection
    displacement_fields: tuple[DisplacementField, ...] = ()

    def transform_points(self, points: Points) -> Points:
        points = self.new_projection.to_metres(self.old_projection.to_degrees(points))
        for displacement_field in self.displacement_fields:
            points = points + displacement_field.compute_displacements(points)
        return points

    def inverse_transform_points(self, points: Points) -> Points:
        for displacement_field in reversed(self.displacement_fields):
            target = points
            for _ in range(3):
                points = target - displacement_field.compute_displacements(points)
        return self.old_projection.to_metres(self.new_projection.to_degrees(points))

    def transform_polygon(self, shape: shapely.Geometry) -> shapely.Geometry:
        return self.transform_polygons([shape])[0]

    def transform_polygons(self, shapes: list[shapely.Geometry]) -> list[shapely.Geometry]:
        warped = shapely.transform(shapely.segmentize(np.array(shapes, object), 1), self.transform_points)
        return list(map(extract_polygons, shapely.make_valid(warped)))

    def transform_regions(self, regions: list[AssignedRegion]) -> list[AssignedRegion]:
        polygons = self.transform_polygons([region.polygon for region in regions])
        return [
            replace(region, view=_CoregisteredView(region.view, self), polygon=polygon)
            for region, polygon in zip(regions, polygons, strict=True)
        ]

    def transform_findings(self, inventory: Inventory) -> tuple[list[Crack], list[DistressArea], list[Marking]]:
        cracks = inventory.cracks
        end_indices = np.cumsum([len(crack.points) for crack in cracks], dtype=int)
        points = self.transform_points(np.vstack([np.empty((0, 2)), *(crack.points for crack in cracks)]))
        shapes = self.transform_polygons([area.shape for area in inventory.areas])
        outlines = self.transform_polygons([marking.outline for marking in inventory.markings])
        return (
            [
                replace(crack, points=warped)
                for crack, warped in zip(cracks, np.split(points, end_indices), strict=False)
            ],
            [replace(area, shape=shape) for area, shape in zip(inventory.areas, shapes, strict=True)],
            [replace(marking, outline=outline) for marking, outline in zip(inventory.markings, outlines, strict=True)],
        )


class _CoregisteredView(ImageView):
    def __init__(self, view: ImageView, warp: SurveyWarp) -> None:
        self.box, self._view, self._warp = view.box, view, warp

    def to_ground(self, pixels: Points) -> Points:
        return self._warp.transform_points(self._view.to_ground(pixels))

    def to_pixels(self, ground: Points) -> Points:
        return self._view.to_pixels(self._warp.inverse_transform_points(ground))
