"""Large inputs for the benchmarks of speed and memory: 20 MP photos and orthophotos."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle

import cv2
import msgspec
import numpy as np
import rasterio

from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import build_remap_grid
from pavescout.simulation.camera import save_photo
from pavescout.simulation.flight import BOOT_UTC, FlightSpec, simulate_flight
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec

LARGE_PHOTO_FLIGHT = FlightSpec(photo_px=(5472, 3648), gsd_mm=3.8, overlap=0.8)
REAL_GSD_MM = 5
GEOTIFF_LAYOUT = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}


def write_simulated_photos(photo_directory, photo_count, seed):
    """Write one geotagged strip of photos that show only simulated pavement."""
    scene = Scene.from_seed(SceneSpec(length_m=20 + 3 * photo_count, width_m=30), seed)
    shots = _simulate_strip(scene, LARGE_PHOTO_FLIGHT, photo_count)
    _save_photos(photo_directory, shots, partial(render_scene, scene))


def write_real_pavement_photos(photo_directory, data_directory, photo_count, seed):
    """Write one geotagged strip of photos, rendered over a montage of real cracked pavement at its own GSD."""
    scene = Scene.from_seed(SceneSpec(bearing_deg=0), seed)
    shots = _simulate_strip(scene, replace(LARGE_PHOTO_FLIGHT, gsd_mm=REAL_GSD_MM), photo_count)
    bounds = np.array([shot.view.footprint.bounds for shot in shots])
    (west, south), (east, north) = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    pixel_m = REAL_GSD_MM / 1000
    ground = build_montage(data_directory, round((east - west) / pixel_m), round((north - south) / pixel_m))

    def render_photo(view):
        grid = build_remap_grid(view.box, lambda pixels: (view.to_ground(pixels) - (west, north)) / (pixel_m, -pixel_m))
        return cv2.remap(ground, grid, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)

    _save_photos(photo_directory, shots, render_photo)


def write_real_pavement_orthophoto(path, data_directory, width, height):
    pixel_m = REAL_GSD_MM / 1000
    georeference = {"crs": LocalProjection(8.55, 47.46).crs, "transform": rasterio.Affine.scale(pixel_m, -pixel_m)}
    with rasterio.open(path, "w", "GTiff", width, height, 3, dtype="uint8", **GEOTIFF_LAYOUT, **georeference) as file:
        file.write(build_montage(data_directory, width, height).transpose(2, 0, 1))


def build_montage(data_directory, width, height):
    """Tile real drone images of cracked roads into one RGB image, since no real image that large is available."""
    paths = sorted((data_directory / "eval-only/uav-crackx/images").iterdir())
    images = (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in cycle(paths))
    tile_height, tile_width, _ = next(images).shape
    rows = [np.hstack([next(images) for _ in range(0, width, tile_width)]) for _ in range(0, height, tile_height)]
    return np.ascontiguousarray(np.vstack(rows)[:height, :width])


def _simulate_strip(scene, flight, photo_count):
    spacing_m = flight.photo_px[1] * flight.gsd_mm / 1000 * (1 - flight.overlap)
    strip = replace(scene, spec=SceneSpec(length_m=spacing_m * (photo_count + 2), width_m=4))
    return simulate_flight(strip, flight)[1][:photo_count]


def _save_photos(photo_directory, shots, render_photo):
    def write_photo(shot):
        pose = msgspec.structs.replace(shot.true_pose, accuracy_m=0.02)
        path = photo_directory / f"{shot.number:03}.jpg"
        save_photo(path, render_photo(shot.view), shot.view.intrinsics, BOOT_UTC + shot.time, pose)

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(write_photo, shots))
