"""Conversion of target ground areas to the pixel regions of analysis tasks."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import intersect_polygons
from pavescout.geometry.views import ImageView
from pavescout.inventory.view_assignment import compute_gsd_tier, compute_voronoi_cells
from pavescout.markings.categories import MAX_MARKING_GSD_M
from pavescout.pose.placement import GeoreferencedImage
from pavescout.storage.records.analysis import MAX_CRACK_GSD_M, AnalysisTask

type SiteBoundary = shapely.Geometry | None


@dataclass(frozen=True)
class _RegionParameters:
    aligned_margin_m: float = 0.3
    unaligned_margin_m: float = 0.8
    window_px: int = 4096
    window_margin_px: int = 96
    window_gsd_m: float = 0.003  # finer orthophotos get proportionally larger windows
    grid_px: int = 32
    neighbour_count: int = 12


_PARAMETERS = _RegionParameters()


def make_photo_task(
    image: GeoreferencedImage, assigned_area: shapely.Geometry, site: SiteBoundary, margin_m: float | None = None
) -> AnalysisTask | None:
    view, margin_m = image.view, _PARAMETERS.aligned_margin_m if margin_m is None else margin_m
    target_area = assigned_area if site is None else intersect_polygons(assigned_area, site)
    if target_area.is_empty:
        return None
    boundary_points = shapely.get_coordinates(shapely.segmentize(target_area, 1.0))
    box = Box.from_points(view.to_pixels(boundary_points)).add_margin(round(margin_m / view.gsd_m))
    # Snapping to a fixed grid makes the network's output for a pixel independent of the region.
    grid_px = _PARAMETERS.grid_px
    left, top, right, bottom = (edge // grid_px * grid_px for edge in box)
    region = Box(left, top, right + grid_px, bottom + grid_px).clip_to_bounds(view.box)
    pixel_m = round(float(np.mean(view.pixel_m)), 7)
    return AnalysisTask(image.image.id, 0, region, (pixel_m, pixel_m))


def make_in_flight_task(image: GeoreferencedImage, view_rows: Array, site: SiteBoundary) -> AnalysisTask | None:
    """Return the task for the photo's Voronoi cell. `view_rows` holds `get_centre_and_gsd` of the photos so far."""
    view = image.view
    peer_centres = view_rows[compute_gsd_tier(view_rows[:, 2], view.gsd_m) == 0, :2]
    distances_m = np.hypot(*(peer_centres - view.centre).T)
    nearest_indices = [i for i in np.argsort(distances_m)[: _PARAMETERS.neighbour_count] if distances_m[i] > 0.01]
    cell = compute_voronoi_cells(np.vstack([view.centre, peer_centres[nearest_indices]]))[0]
    return make_photo_task(image, intersect_polygons(view.footprint, cell), site, _PARAMETERS.unaligned_margin_m)


def get_centre_and_gsd(view: ImageView) -> tuple[float, ...]:
    return (*view.centre, view.gsd_m)


def make_window_tasks(image: GeoreferencedImage, site: SiteBoundary) -> list[AnalysisTask]:
    view = image.view
    downscale_factor = max(1, int(_PARAMETERS.window_gsd_m / min(view.pixel_m)))
    windows = view.box.split_into_grid(_PARAMETERS.window_px * downscale_factor, _PARAMETERS.grid_px * downscale_factor)
    return [
        AnalysisTask(image.image.id, part, window, view.pixel_m, _PARAMETERS.window_margin_px * downscale_factor)
        for part, window in enumerate(windows)
        if site is None or site.intersects(view.project_polygon(shapely.Polygon(window.corners)))
    ]


def is_task_satisfied(completed: AnalysisTask | None, required: AnalysisTask) -> bool:
    """Return whether `completed` covers the region of `required` at about the same scale."""
    if completed is None:
        return False
    return completed.region.contains_box(required.region) and has_same_scale(completed, required)


def has_same_scale(first: AnalysisTask, second: AnalysisTask) -> bool:
    gsd_bands = np.searchsorted((MAX_CRACK_GSD_M, MAX_MARKING_GSD_M), [max(t.pixel_m) for t in (first, second)])
    return gsd_bands[0] == gsd_bands[1] and bool(np.allclose(first.pixel_m, second.pixel_m, 0.2, 0))
