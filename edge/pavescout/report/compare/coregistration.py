"""Co-registers two surveys by template matching of their imagery.

GNSS error offsets the surveys by metres, and each is slightly distorted. Windows of the earlier mosaic are matched in
the later one: first at low resolution over a large radius, then at high resolution over a small one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from rich.progress import Progress
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Points
from pavescout.geometry.box import Box
from pavescout.report.compare.warp import DisplacementField, SurveyWarp
from pavescout.report.mosaic import Mosaic, make_north_up_view

MAX_SURVEY_OFFSET_M = 12.0

_MIN_MATCHES = 3
_MIN_RIGID_FRACTION = 0.75  # of the probe windows, which must match
_MIN_PEAK_RATIO = 1.2  # best to second-best correlation; rejects ambiguous windows, as on a painted line


class _MatchingStage(NamedTuple):
    title: str
    gsd_m: float
    window_m: float
    search_radius_m: float
    tolerance_m: float  # the maximum deviation of a match from its neighbours
    spacing_m: float
    window_count_range: tuple[int, int]  # the minimum and maximum count, which override `spacing_m`
    probe_count: int  # If this many windows fit one similarity transform, no more are matched.
    rigid_tolerance_m: float


_MATCHING_STAGES = (
    _MatchingStage("Finding the offset", 0.05, 5.0, MAX_SURVEY_OFFSET_M, 0.6, 15, (30, 150), 10, 0.15),
    _MatchingStage("Matching the ground", 0.016, 2.0, 0.7, 0.12, 2, (60, 2500), 40, 0.025),
)


@dataclass(frozen=True)
class Coregistration:
    warp: SurveyWarp
    match_count: int
    displacement_m: float
    residual_m: float  # the median deviation of a match from its neighbours


def coregister_surveys(
    warp: SurveyWarp, build_old_mosaic: Callable[[SurveyWarp], Mosaic], new_mosaic: Mosaic, progress: Progress
) -> Coregistration | None:
    """Refine `warp` in each matching stage. Return None if the first stage finds too few consistent matches."""
    initial_warp, coregistration = warp, None
    for stage in _MATCHING_STAGES:
        match_points, displacements = _match_adaptively(build_old_mosaic(warp), new_mosaic, stage, progress)
        if (fitted := _fit_displacement_field(match_points, displacements, stage)) is None:
            break
        field, match_count, residual_m = fitted
        warp = replace(warp, displacement_fields=(*warp.displacement_fields, field))
        initial_points = initial_warp.transform_points(warp.inverse_transform_points(match_points))
        distances_m = np.hypot(*(initial_points - match_points).T)
        coregistration = Coregistration(warp, match_count, float(np.median(distances_m)), residual_m)
    return coregistration


def _match_adaptively(
    old_mosaic: Mosaic, new_mosaic: Mosaic, stage: _MatchingStage, progress: Progress
) -> tuple[Points, Points]:
    """Match a few windows, and the rest only if the surveys are distorted relative to each other."""
    probes, others = np.split(_sample_window_centres(old_mosaic, new_mosaic, stage), [stage.probe_count])
    match_points, displacements = _match_windows(old_mosaic, new_mosaic, probes, stage, progress)
    if len(match_points) > _MIN_RIGID_FRACTION * stage.probe_count:
        _, inliers = cv2.estimateAffinePartial2D(
            match_points, match_points + displacements, ransacReprojThreshold=stage.rigid_tolerance_m
        )
        if inliers.all():
            return match_points, displacements
    more_points, more_displacements = _match_windows(old_mosaic, new_mosaic, others, stage, progress)
    return np.vstack([match_points, more_points]), np.vstack([displacements, more_displacements])


def _match_windows(
    old_mosaic: Mosaic, new_mosaic: Mosaic, centres: Points, stage: _MatchingStage, progress: Progress
) -> tuple[Points, Points]:
    centres = centres[old_mosaic.compute_access_order(shapely.points(centres))]
    gsd_m = max(stage.gsd_m, old_mosaic.min_gsd_m, new_mosaic.min_gsd_m)
    grid, match_points, displacements = make_north_up_view(gsd_m), [], []
    for centre in progress.track(centres, description=stage.title):
        centre_px = np.rint(grid.to_pixels(centre[None]))
        box = Box.from_points(centre_px).add_margin(round(stage.window_m / gsd_m / 2))
        window, covered_fraction = _normalise_local_contrast(*old_mosaic.render_window(grid, box))
        if covered_fraction > 0.5:
            search_radius_px = round(stage.search_radius_m / gsd_m)
            search_box = box.add_margin(search_radius_px)
            search_area, _ = _normalise_local_contrast(*new_mosaic.render_window(grid, search_box))
            if (peak := _find_subpixel_peak(cv2.matchTemplate(search_area, window, cv2.TM_CCORR))) is not None:
                match_points.append(grid.to_ground(centre_px)[0])
                displacements.append((peak - search_radius_px) * (gsd_m, -gsd_m))
    return np.reshape(match_points, (-1, 2)), np.reshape(displacements, (-1, 2))


def _sample_window_centres(old_mosaic: Mosaic, new_mosaic: Mosaic, stage: _MatchingStage) -> Points:
    """Return window centres in random order, from a dense grid, since a sparse grid could miss a narrow road."""
    step, polygons = 0.4 * stage.window_m, old_mosaic.spatial_index.geometries
    rng, bounds = np.random.default_rng(0), shapely.bounds(polygons)
    weights = np.nan_to_num(np.prod(bounds[:, 2:] - bounds[:, :2], axis=1))
    indices = rng.choice(len(polygons), 8 * stage.window_count_range[1], p=weights / weights.sum())
    centres = (rng.uniform(bounds[indices, :2], bounds[indices, 2:]) // step + 0.5) * step
    centres = np.unique(centres[shapely.contains_xy(polygons[indices], centres)], axis=0)
    near_indices = np.unique(
        new_mosaic.spatial_index.query(shapely.points(centres), "dwithin", stage.search_radius_m)[0]
    )
    overlap_m2 = shapely.area(polygons).sum() * len(near_indices) / max(len(centres), 1)
    window_count = np.clip(overlap_m2 / stage.spacing_m**2, *stage.window_count_range)
    return np.asarray(rng.permutation(centres[near_indices])[: int(window_count)])


def _normalise_local_contrast(pixels: Array, coverage_mask: Array) -> tuple[Array, float]:
    """Return the contrast-normalised band-pass image, so that shadows do not dominate, and the covered fraction."""
    mask = coverage_mask.astype(np.float32)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32) * mask

    def compute_local_mean(values: Array, size: int) -> Array:
        return np.asarray(cv2.blur(values, (size, size)) / (cv2.blur(mask, (size, size)) + 1e-3))

    detail = (compute_local_mean(grey, 3) - compute_local_mean(grey, 13)) * mask
    return detail / np.sqrt(np.abs(compute_local_mean(detail**2, 13)) + 1), float(mask.mean())


def _find_subpixel_peak(scores: Array) -> Array | None:
    """Return the subpixel position of the maximum of `scores`, or None if it is ambiguous or on the border."""
    _, max_score, _, (x, y) = cv2.minMaxLoc(scores)
    if not (0 < x < scores.shape[1] - 1 and 0 < y < scores.shape[0] - 1):
        return None
    profiles = np.array([scores[y, x - 1 : x + 2], scores[y - 1 : y + 2, x]])
    cv2.circle(scores, (x, y), 5, (0,), -1)
    if max_score <= _MIN_PEAK_RATIO * scores.max():
        return None
    before, peak, after = profiles.T
    return np.asarray((x, y) + (after - before) / (2 * (2 * peak - before - after) + 1e-9))


def _fit_displacement_field(
    match_points: Points, displacements: Points, stage: _MatchingStage
) -> tuple[DisplacementField, int, float] | None:
    if len(match_points) < _MIN_MATCHES:
        return None
    affine, inliers = cv2.estimateAffinePartial2D(
        match_points, match_points + displacements, ransacReprojThreshold=3 * stage.tolerance_m
    )
    if affine is None or abs(complex(*affine[:, 0]) - 1) > 0.15 or inliers.sum() < _MIN_MATCHES:
        return None
    residuals = match_points + displacements - (match_points @ affine[:, :2].T + affine[:, 2])
    _, neighbour_indices = cKDTree(match_points).query(match_points, list(range(2, min(9, len(match_points)) + 1)))
    deviations_m = np.hypot(*(residuals - np.median(residuals[neighbour_indices], axis=1)).T)
    is_consistent = deviations_m < stage.tolerance_m
    if is_consistent.sum() < max(_MIN_MATCHES, 0.4 * len(match_points)):
        return None
    field = DisplacementField(affine, match_points[is_consistent], residuals[is_consistent])
    return field, int(is_consistent.sum()), float(np.median(deviations_m[is_consistent]))
