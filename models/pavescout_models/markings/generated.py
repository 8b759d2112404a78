"""Synthetic worn markings, drawn on real or synthetic pavement."""

import cv2
import numpy as np
import shapely
from scipy.special import ndtri

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry.resize import resize_image
from pavescout.simulation import drawing, roadway
from pavescout.simulation.scene import make_bearing_rotation
from pavescout_models.markings import clutter
from pavescout_models.markings.example import DETECTOR_CLASSES, MarkingExample, get_detector_class
from pavescout_models.markings.layouts import LAYOUT_COUNT, generate_layout
from pavescout_models.synthesis import backgrounds
from pavescout_models.synthesis.airfield import add_slab_joints
from pavescout_models.synthesis.distress import add_open_cracks, add_sealant
from pavescout_models.synthesis.hard_negatives import add_structure
from pavescout_models.training.sample import CROP_SHAPE, CROP_SIZE_PX, TrainingSample, crop_swatch, sample_log_uniform

_MAX_CRACK_DRAWING_GSD_M = 0.012  # the largest GSD at which cracks and joints can be drawn
_MIN_FADED_CONTRAST = 0.17  # in the channel in which paint and pavement differ most
_PAINT_COLOURS = {"white": (235, 235, 230), "yellow": (228, 188, 60)}
_RARE_PAINT_COLOURS = ((90, 170, 235), (110, 190, 165), (235, 150, 175), (235, 140, 50), (215, 70, 60))


def generate_example(
    rng: np.random.Generator,
    gsd_m: float,
    pavements: list[Pixels],
    clutter_crops: clutter.ClutterCrops,
    is_axis_aligned: bool = False,
) -> MarkingExample:
    """Return a crop around a random marking. `is_axis_aligned` aligns it with the crop, as for a segmenter."""
    layout, half_width_m = generate_layout(int(rng.integers(LAYOUT_COUNT)))
    bearing_deg = 90 * rng.integers(4) + rng.normal(0, 1.5) if is_axis_aligned else rng.uniform(0, 360)
    ground_to_pixels = make_bearing_rotation(bearing_deg) * (1, rng.choice([-1, -1, -1, 1])) / gsd_m
    centre = _sample_marking_point(rng, layout) + rng.normal(0, 0.15 * CROP_SIZE_PX * gsd_m, 2)

    def to_crop_pixels(points: Points) -> Points:
        return np.asarray((points - centre) @ ground_to_pixels + CROP_SIZE_PX / 2)

    example = MarkingExample.from_background(_sample_pavement(rng, gsd_m, pavements))
    shapes = shapely.transform([marking.shape for marking in layout], to_crop_pixels)
    in_view = shapely.intersects(shapes, shapely.box(0, 0, CROP_SIZE_PX, CROP_SIZE_PX)) & (rng.random() < 0.95)
    # Drop markings at random, so that recognition does not depend on the usual neighbours.
    in_view &= rng.random(len(shapes)) < rng.choice([1, 1, 0.9, 0.5])
    _draw_markings(rng, example, [layout[i]._replace(shape=shapes[i]) for i in np.flatnonzero(in_view)], gsd_m)

    sample = TrainingSample.from_background(example.image, pavement=1)
    if rng.random() < 0.25:
        add_open_cracks(rng, sample, min(gsd_m, _MAX_CRACK_DRAWING_GSD_M))
    if rng.random() < 0.1:
        add_sealant(rng, sample, min(gsd_m, _MAX_CRACK_DRAWING_GSD_M), is_labelled=False)
    if rng.random() < 0.25:
        backgrounds.add_stains(rng, sample, gsd_m)
    if rng.random() < 0.06:
        add_slab_joints(rng, sample, min(gsd_m, _MAX_CRACK_DRAWING_GSD_M))
    if rng.random() < 0.06:
        add_structure(rng, sample, gsd_m)
        example.footprint *= sample.pavement > 0
    example.image = sample.image
    clutter.add_road_edges(rng, example, to_crop_pixels, half_width_m, clutter_crops)
    for _ in range(rng.poisson(12 * gsd_m)):
        clutter.add_vehicle(rng, example, gsd_m, clutter_crops)
    if rng.random() < 0.45:
        backgrounds.add_shadow(rng, sample, gsd_m)
    if is_axis_aligned and gsd_m > 0.02 and rng.random() < 0.7:  # simulate an upscaled coarser photo
        side_px = round(CROP_SIZE_PX * gsd_m / rng.uniform(0.03, 0.052))
        example.image = resize_image(resize_image(example.image, (side_px, side_px)), CROP_SHAPE)
    return example


def _sample_marking_point(rng: np.random.Generator, layout: list[roadway.MarkingShape]) -> Points:
    """Return a random point on a marking's outline, with the detector classes about equally likely."""
    classes = np.array([get_detector_class(marking.category) for marking in layout])
    indices = np.flatnonzero(classes == rng.choice([*np.unique(classes), classes[-1]]))
    sizes = np.sqrt([layout[index].shape.area for index in indices])
    outline = layout[rng.choice(indices, p=sizes / sizes.sum())].shape.boundary
    return np.array(outline.interpolate(rng.random(), normalized=True).coords[0])


def _sample_pavement(rng: np.random.Generator, gsd_m: float, pavements: list[Pixels]) -> Pixels:
    swatch = pavements[rng.integers(len(pavements))] if pavements and rng.random() < 0.4 else None
    surface = backgrounds.generate_asphalt(rng) if swatch is None else crop_swatch(rng, swatch)
    sample = TrainingSample.from_background(surface, pavement=1)
    mean = sample.image.mean()
    # A coarse pixel averages many aggregate particles, which lowers the contrast.
    sample.image += (mean - sample.image) * np.float32(rng.random() * min(0.8, 18 * gsd_m))
    choice = rng.random()
    if choice < 0.12:  # concrete
        sample.image = (sample.image - mean) * 0.6 + np.float32(rng.uniform(160, 205))
    elif choice < 0.17:
        sample.image *= np.array([1.15, 0.75, 0.72], np.float32)
    elif mean > 160:
        sample.image *= np.float32(rng.uniform(0.6, 1))
    if rng.random() < 0.4:
        backgrounds.add_weathering(rng, sample)
    return sample.image


def _draw_markings(
    rng: np.random.Generator, example: MarkingExample, markings: list[roadway.MarkingShape], gsd_m: float
) -> None:
    shape = example.footprint.shape
    colours = np.zeros((*shape, 3), np.float32)
    thresholds, opacities = np.zeros((2, *shape), np.float32)
    pavement_colour, is_dusty = example.image[::8, ::8].mean(axis=(0, 1)), rng.random() < 0.3
    typical_wear = rng.choice([0.02, 0.75 * rng.random() ** 0.75], p=[0.15, 0.85])
    brightness = rng.uniform(0.85, 1.05)
    typical_opacity = min(1, rng.uniform(0.45, 1.8) + 0.4 * typical_wear)
    dusty_contrast = sample_log_uniform(rng, _MIN_FADED_CONTRAST, 0.45)
    for marking in markings:
        coverage = drawing.compute_area_coverage(shape, marking.shape)
        mask = coverage > example.footprint
        example.footprint[mask] = coverage[mask]
        example.class_bits[mask] = 1 << DETECTOR_CLASSES.index(get_detector_class(marking.category))
        colour = _PAINT_COLOURS.get(marking.colour)
        if colour is None or (marking.category == "line" and rng.random() < 0.03):
            colour = _RARE_PAINT_COLOURS[rng.integers(len(_RARE_PAINT_COLOURS))]
        colours[mask] = np.multiply(colour, brightness)
        wear = typical_wear if rng.random() < 0.6 else rng.uniform(0, 0.75)
        opacity = typical_opacity
        if is_dusty:  # faded yellow may be no brighter than the pavement
            full_contrast = np.abs(np.multiply(colour, brightness) / pavement_colour - 1).max()
            opacity, wear = min(1, dusty_contrast * rng.uniform(1, 1.3) / full_contrast), 0.6 * wear
        elif marking.category in ("line", "crosswalk") and rng.random() < 0.06:
            wear = rng.uniform(0.75, 0.93)
        thresholds[mask], opacities[mask] = ndtri(max(wear, 1e-4)), opacity
    if rng.random() < (0.3 if pavement_colour.min() > 160 else 0.03):  # airfields outline paint on concrete in black
        border = cv2.dilate(example.footprint, np.ones((2 * round(0.15 / gsd_m) + 1,) * 2))
        drawing.apply_shading(example.image, border, np.full(3, rng.uniform(0.25, 0.5)))
    paint_coverage = _generate_paint_coverage(rng, thresholds, gsd_m) * opacities
    drawing.blend_layer(example.image, colours, example.footprint * paint_coverage)


def _generate_paint_coverage(rng: np.random.Generator, thresholds: Array, gsd_m: float) -> Array:
    """Return the remaining paint fraction: flaked, most in worn patches. Sub-pixel flakes only dim the paint."""
    flake_px = sample_log_uniform(rng, 0.005, 0.08) / gsd_m
    flakes = cv2.GaussianBlur(rng.standard_normal(CROP_SHAPE, np.float32), (0, 0), flake_px)
    patchiness = rng.choice([0, 0.3, rng.uniform(0, 0.8)])
    noise = backgrounds.sample_noise(rng, is_low_frequency=True)
    field = (flakes / flakes.std() + patchiness * (noise - noise.mean())) / np.hypot(1, patchiness)
    resolved_fraction = flake_px / np.hypot(flake_px, 0.3)
    margin = (resolved_fraction * field - thresholds) / np.sqrt(1 - resolved_fraction**2)
    return np.asarray(0.5 + 0.5 * np.tanh(0.8 * margin), np.float32)
