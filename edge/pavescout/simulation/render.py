"""Renders a scene from any view. Photos and the orthophoto share this code, so they agree."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
import shapely
from scipy.ndimage import gaussian_filter
from scipy.special import ndtri

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import intersect_polygons
from pavescout.geometry.views import ImageView, build_remap_grid
from pavescout.simulation import drawing
from pavescout.simulation.cracks import SyntheticCrack, draw_crack
from pavescout.simulation.noise import generate_noise_2d
from pavescout.simulation.scene import Scene, SimulatedMarking, make_bearing_rotation

_BLOCK_PX = 1024
_BLUR_MARGIN_PX = 16
_TEXTURE_SIZE_TEXELS = 1024
# (metres per texel, sigma_px, spectral_exponent). Incommensurate sizes hide the tiling.
_AGGREGATE_LAYER, _MOTTLE_LAYER, _WEATHERING_LAYER = (0.0031, 0.6, 0.0), (0.0173, 1.0, 0.5), (0.113, 2.0, 1.3)
_PAINT_COLOURS = {"white": np.array([232, 232, 226]), "yellow": np.array([226, 186, 52])}
_GRASS_COLOUR = np.array([86, 112, 58], np.float32)
_BORDER_COLOUR, _RUBBER_COLOUR = np.array([32, 32, 34]), np.array([38, 37, 38])
_BORDER_WIDTH_M = 0.15
_SLAB_SIZE_M, _JOINT_WIDTH_M = 5.0, 0.02
_PENUMBRA_M = 0.015
_LENS_BLUR_PX = 0.55
_SENSOR_NOISE_SIGMA = 1.5

TextureLayer = tuple[float, float, float]


def render_scene(
    scene: Scene, view: ImageView, box: Box | None = None, shot_number: int = 0, motion_blur_px: int = 0
) -> Pixels:
    box = box or view.box
    image = np.empty((box.height, box.width, 3), np.uint8)
    for block in box.split_into_grid(_BLOCK_PX):
        padded = block.add_margin(_BLUR_MARGIN_PX)
        canvas: Array = cv2.GaussianBlur(_render_block(scene, view, padded), (3, 3), _LENS_BLUR_PX)
        if motion_blur_px:
            canvas = cv2.blur(canvas, (1, motion_blur_px))
        canvas = canvas[block.to_relative(padded).slices]
        rng = np.random.default_rng([scene.seed, 1, shot_number, block.left, block.top])
        canvas += _SENSOR_NOISE_SIGMA * rng.standard_normal((block.height, block.width, 1), np.float32)
        image[block.to_relative(box).slices] = cv2.convertScaleAbs(canvas)
    return image


def compute_wear_mask(scene: Scene, marking: SimulatedMarking, ground_points: Array) -> Array:
    """Return whether the paint of `marking` is worn away at each of `ground_points`, a 2D grid."""
    return np.asarray(_sample_wear_texture(scene, ground_points) < ndtri(marking.wear))


def _sample_wear_texture(scene: Scene, ground_points: Array) -> Array:
    return _sample_texture(scene, _MOTTLE_LAYER, ground_points / np.float32(scene.spec.flake_scale), gsd_m=0)


def compute_rubber_opacity(scene: Scene, ground_points: Array) -> Array:
    """Return the opacity at `ground_points`, a 2D grid, of streaks along the middle of the pavement's far half."""
    spec = scene.spec
    along, across = cv2.split(cv2.transform(ground_points, make_bearing_rotation(scene.bearing_deg)))
    envelope = np.exp(
        -np.square(np.square(across / (0.22 * spec.width_m))) - np.square(along * 5 / spec.length_m - 1.4)
    )
    streaks = _sample_texture(scene, _MOTTLE_LAYER, cv2.merge([along / 300, across / 6]), gsd_m=0)
    return np.asarray(np.clip(spec.rubber_opacity * envelope * (1 + 0.25 * streaks), 0, 0.97))


def _render_block(scene: Scene, view: ImageView, block: Box) -> Array:
    ground_points = build_remap_grid(block, view.to_ground)
    visible = view.project_polygon(shapely.Polygon(block.add_margin(8).corners))

    def to_block_pixels(points: Points) -> Points:
        return np.asarray(view.to_pixels(points) - block[:2])

    def project_outlines(*outlines: Points) -> list[Points]:
        parts = shapely.get_parts([shapely.Polygon(outline) & visible for outline in outlines])
        parts = shapely.segmentize(parts[shapely.area(parts) > 0], 0.5)
        return [to_block_pixels(shapely.get_coordinates(part)) for part in parts]

    def compute_coverage(shape: shapely.Geometry) -> Array:
        footprint = shapely.transform(shapely.segmentize(shape, 0.5), to_block_pixels)
        return drawing.compute_area_coverage(canvas.shape, footprint)

    layers = (_AGGREGATE_LAYER, _MOTTLE_LAYER, _WEATHERING_LAYER)
    aggregate, mottle, weathering = (_sample_texture(scene, layer, ground_points, view.gsd_m) for layer in layers)
    relief = 1 + 0.11 * aggregate + 0.03 * mottle + 0.05 * weathering
    canvas: Array = cv2.merge([relief * np.float32(scene.asphalt_grey * tint) for tint in (1, 1, 1.03)])
    if scene.texture:
        photo, texel_m = scene.texture
        canvas = _sample_tile(photo, ground_points / np.float32(texel_m)).astype(np.float32)
    if scene.spec.surface == "concrete":
        canvas *= _compute_slab_gain(scene, ground_points, view.gsd_m)[..., None]
    for area in scene.surface_areas:
        if outlines := project_outlines(area.outline):
            area_relief = 1 + area.aggregate_contrast * aggregate + 0.015 * mottle + 0.03 * weathering
            area_colour = cv2.merge([area_relief * np.float32(channel) for channel in area.colour])
            drawing.blend_layer(canvas, area_colour, drawing.fill_polygons(canvas.shape, outlines))
    verge = 1 - drawing.fill_polygons(canvas.shape, project_outlines(scene.get_outline()))
    if verge.any():
        grass_texture = 1 + 0.3 * aggregate + 0.14 * mottle + 0.1 * weathering
        drawing.blend_layer(canvas, cv2.merge([grass_texture * channel for channel in _GRASS_COLOUR]), verge)
    for marking in scene.markings if scene.spec.has_black_borders else ():
        if border := (marking.outline.buffer(_BORDER_WIDTH_M, join_style="mitre") - marking.outline) & visible:
            drawing.blend_layer(canvas, _BORDER_COLOUR, compute_coverage(border) * np.float32(0.92))
    wear_texture = _sample_wear_texture(scene, ground_points)
    for marking in scene.markings:
        if shape := intersect_polygons(marking.striations or marking.outline, visible):
            coverage = compute_coverage(shape) * (wear_texture >= np.float32(ndtri(marking.wear)))
            drawing.blend_layer(canvas, _PAINT_COLOURS[marking.colour], coverage * np.float32(0.92))
    if scene.spec.rubber_opacity:
        canvas += (_RUBBER_COLOUR.astype(np.float32) - canvas) * compute_rubber_opacity(scene, ground_points)[..., None]
    west, south, east, north = visible.buffer(0.1).bounds
    for crack, _ in scene.cracks:
        visible_indices = np.flatnonzero(((crack.points > (west, south)) & (crack.points < (east, north))).all(1))
        if len(visible_indices) > 1:
            _draw_crack_segment(canvas, crack, slice(visible_indices[0], visible_indices[-1] + 1), view, block)
    if shadows := project_outlines(*scene.shadows):
        coverage = drawing.fill_polygons(canvas.shape, shadows, min(_PENUMBRA_M / view.gsd_m, 4))
        drawing.apply_shading(canvas, coverage, scene.shadow_gain * np.array([0.93, 1, 1.12]))
    return canvas


def _compute_slab_gain(scene: Scene, ground_points: Array, gsd_m: float) -> Array:
    """Return the brightness factor of concrete at `ground_points`: a tone for each slab, and dark joints."""
    slabs = cv2.transform(ground_points, make_bearing_rotation(scene.bearing_deg) / _SLAB_SIZE_M)
    indices = np.floor(slabs)
    tones = _sample_texture(scene, _AGGREGATE_LAYER, indices * np.float32(0.05), gsd_m=0)
    distances_m = cv2.min(*cv2.split(0.5 - np.abs(slabs - indices - 0.5))) * _SLAB_SIZE_M
    joints = np.clip((_JOINT_WIDTH_M / 2 - distances_m) / gsd_m + 0.5, 0, min(1, _JOINT_WIDTH_M / gsd_m))
    return np.asarray((1 + 0.03 * tones) * (1 - 0.6 * joints))


def _draw_crack_segment(canvas: Array, crack: SyntheticCrack, point_slice: slice, view: ImageView, block: Box) -> None:
    points = view.to_pixels(crack.points[point_slice]) - block[:2]
    draw_crack(canvas, replace(crack, points=points, widths=crack.widths[point_slice] / view.gsd_m))


def _sample_texture(scene: Scene, layer: TextureLayer, ground_points: Array, gsd_m: float) -> Array:
    texel_m = layer[0]
    # A pixel averages the texels under it.
    tile = _generate_texture_tile(scene.seed, layer, round(0.3 * gsd_m / texel_m, 1))
    return _sample_tile(tile, ground_points * np.float32(1 / texel_m))


def _sample_tile(tile: Array, texels: Array) -> Array:
    """Interpolate the repeating square `tile` at `texels`, which are modified in place."""
    # OpenCV takes five times as long to wrap coordinates that lie outside the tile.
    texels -= np.floor(texels / len(tile)) * len(tile)
    x, y = cv2.split(texels)
    return cv2.remap(tile, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


@lru_cache(maxsize=16)
def _generate_texture_tile(seed: int, layer: TextureLayer, blur_sigma: float) -> Array:
    rng = np.random.default_rng([seed, 2, round(layer[0] * 1e4)])
    tile = generate_noise_2d(rng, _TEXTURE_SIZE_TEXELS, *layer[1:])
    return np.asarray(gaussian_filter(tile, blur_sigma, mode="wrap")) if blur_sigma > 0.25 else tile
