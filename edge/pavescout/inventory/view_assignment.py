"""Assigns each ground point to its best view, so that overlapping images are counted once."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import Voronoi

from pavescout.arrays import Array, Points
from pavescout.geometry.polygons import (
    EMPTY_POLYGON,
    add_bounding_points,
    apply_opening,
    intersect_polygons,
    subtract_polygons,
    union_polygons,
)
from pavescout.storage.records.analysis import MAX_CRACK_GSD_M, MAX_PCI_GSD_M

_GSD_TIER_RATIO = 1.6
_SLIVER_RADIUS_M = 0.75


@dataclass(frozen=True)
class ViewCandidate:
    footprint: shapely.Geometry
    gsd_m: float
    centre: Array | None  # The ground point of a photo's best view. None for an orthophoto, whose quality is uniform.
    priority_rank: int = 0
    age_rank: int = 0  # 0 for the newest visit


def assign_regions_to_views(candidates: list[ViewCandidate]) -> list[shapely.Geometry]:
    """Partition the imaged area among `candidates`. Return one polygon for each, empty if better views cover it.

    The newest visit is assigned first. Within a visit, orthophotos come first, then photos in tiers of decreasing pose
    quality and resolution. Within a tier, a point goes to the nearest photo centre or, if that photo does not cover
    it, to any photo that does.
    """
    regions = [EMPTY_POLYGON] * len(candidates)
    tree = shapely.STRtree([candidate.footprint for candidate in candidates])

    def subtract_assigned(polygon: shapely.Geometry, ignored_indices: set[int]) -> shapely.Geometry:
        overlapping = [regions[other] for other in tree.query(polygon) if other not in ignored_indices]
        overlapping = [region for region in overlapping if region.intersects(polygon)]
        return subtract_polygons(polygon, union_polygons(overlapping)) if overlapping else polygon

    for age_rank in sorted({candidate.age_rank for candidate in candidates}):
        visit = [index for index, candidate in enumerate(candidates) if candidate.age_rank == age_rank]
        orthophotos = [index for index in visit if candidates[index].centre is None]
        for index in sorted(orthophotos, key=lambda index: round(candidates[index].gsd_m, 4)):
            regions[index] = subtract_assigned(candidates[index].footprint, set())
        for tier in _group_by_priority(candidates, visit):
            cells = compute_voronoi_cells(np.array([candidates[index].centre for index in tier]))
            tier_indices = set(tier)
            for index, cell in zip(tier, cells, strict=True):
                regions[index] = subtract_assigned(intersect_polygons(candidates[index].footprint, cell), tier_indices)
            for index in tier:
                # Slivers along the survey's irregular boundary do not justify analysing another photo.
                remainder = apply_opening(subtract_assigned(candidates[index].footprint, set()), _SLIVER_RADIUS_M)
                if not remainder.is_empty:
                    regions[index] = union_polygons([regions[index], remainder])
    return regions


def compute_voronoi_cells(centres: Points) -> list[shapely.Geometry]:
    """Return the Voronoi cell of each of `centres`. A duplicate centre gets an empty polygon."""
    centroid = centres.mean(axis=0)
    diagram = Voronoi(add_bounding_points(centres))
    cells = [EMPTY_POLYGON] * len(centres)
    regions, first_indices = np.unique(diagram.point_region[: len(centres)], return_index=True)
    for region, index in zip(regions, first_indices, strict=True):
        corners = diagram.vertices[diagram.regions[region]] + centroid
        cells[index] = shapely.multipoints(corners).convex_hull
    return cells


def compute_gsd_tier(gsd_m: Array, median_gsd_m: float) -> Array:
    """Return the logarithmic resolution tier: 0 near `median_gsd_m`, and negative for a finer GSD."""
    return np.asarray(np.rint(np.log(gsd_m / median_gsd_m) / np.log(_GSD_TIER_RATIO)))


def _group_by_priority(candidates: list[ViewCandidate], indices: list[int]) -> list[list[int]]:
    photo_indices = np.array([index for index in indices if candidates[index].centre is not None])
    if not len(photo_indices):
        return []
    gsds_m = np.array([candidates[index].gsd_m for index in photo_indices])
    tiers = compute_gsd_tier(gsds_m, float(np.median(gsds_m)))
    priority_ranks = np.array([candidates[index].priority_rank for index in photo_indices])
    # Pose quality takes precedence over resolution, unless the GSD is too coarse to detect cracks.
    ranks = tiers + 100 * priority_ranks + 50 * (gsds_m > MAX_PCI_GSD_M) + 1000 * (gsds_m > MAX_CRACK_GSD_M)
    return [photo_indices[ranks == rank].tolist() for rank in np.unique(ranks)]
