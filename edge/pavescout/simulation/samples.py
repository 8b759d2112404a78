"""Synthetic input tiles, for checking a model when no photos are available."""

import numpy as np
import shapely

from pavescout.arrays import Pixels
from pavescout.geometry.views import AffineView
from pavescout.inference.tiling import CALIBRATION_TILE_PX, compute_tile_size
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec
from pavescout.storage.records.models import ModelManifest

_SCENE_COUNT = 2  # generating a scene's textures takes longer than rendering its tiles


def render_sample_tiles(manifest: ModelManifest, tile_count: int) -> list[Pixels]:
    """Return `tile_count` tiles at the model's resolution, each centred on a crack or marking for it to detect."""
    width, height = compute_tile_size(manifest.input, CALIBRATION_TILE_PX)
    gsd_m = float(np.sqrt(np.prod(manifest.resolution_mm))) / 1000
    tiles = []
    for tile_index in range(tile_count):
        seed = tile_index * _SCENE_COUNT // tile_count
        scene = Scene.from_seed(SceneSpec(layout="road" if seed % 2 else "taxiway"), seed)
        targets = [crack.points for crack in scene.true_cracks]
        if manifest.task != "crack_segmentation":
            targets = [shapely.get_coordinates(marking.outline) for marking in scene.markings]
        points = targets[np.random.default_rng(tile_index).integers(len(targets))]
        west, north = points[len(points) // 2] + gsd_m * np.array([-width, height]) / 2
        matrix = np.array([[gsd_m, 0, west], [0, -gsd_m, north], [0, 0, 1]])
        tiles.append(render_scene(scene, AffineView(width, height, matrix)))
    return tiles
