"""Classifies arrows by matching their outlines against generated templates.

Outlines are in ground coordinates, so left and right are correct even if the image was stored mirrored.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.markings.arrow_templates import generate_arrow
from pavescout.markings.categories import GLYPH_CATEGORIES
from pavescout.storage.records.findings import ARROW_CATEGORIES, GENERIC_ARROW, Marking

TEMPLATE_PATH = Path(__file__).with_name("arrow_templates.npz")

# The similarity that makes each detected category an arrow. Generated symbols reach 0.91, and text 0.96.
_MIN_SIMILARITY = {GENERIC_ARROW: 0.9, "symbol": 0.935, "text": 0.975}
_DESCRIPTOR_ROWS, _DESCRIPTOR_COLUMNS, _SUPERSAMPLING_FACTOR = 16, 24, 4
_EXTENT_SIGMAS = 2.8


@dataclass(frozen=True)
class _ArrowParameters:
    templates_per_category: int = 200
    neighbour_count: int = 5
    min_detector_confidence: float = 0.6
    low_confidence_similarity: float = 0.98  # the minimum below `min_detector_confidence`
    line_similarity_bias: float = 0.03  # there is one line template, but hundreds for each arrow
    min_length_m: float = 1.5


_PARAMETERS = _ArrowParameters()


def classify_arrow(marking: Marking) -> Marking:
    """Return `marking` with its arrow, text or symbol category corrected by template matching."""
    if marking.category not in GLYPH_CATEGORIES:
        return marking
    category, similarity = match_template(marking.outline)
    is_confident = marking.confidence > _PARAMETERS.min_detector_confidence
    min_similarity = _MIN_SIMILARITY[marking.category] if is_confident else _PARAMETERS.low_confidence_similarity
    is_long = 2 * shapely.minimum_bounding_radius(marking.outline) > _PARAMETERS.min_length_m
    if is_long and similarity > min_similarity:
        return replace(marking, category=category)
    if marking.category == GENERIC_ARROW:
        return replace(marking, category="line" if category == "line" else "symbol")
    return marking


def match_template(outline: shapely.Geometry) -> tuple[str, float]:
    """Return the closest arrow category or `line`, over both orientations of `outline`, and its similarity up to 1."""
    names, templates = _load_templates()
    descriptor = _compute_shape_descriptor(outline)
    scores = np.maximum(templates @ descriptor.ravel(), templates @ descriptor[::-1, ::-1].ravel())
    nearest = slice(-_PARAMETERS.neighbour_count, None)
    similarity = {name: np.sort(scores[names == name])[nearest].mean() for name in (*ARROW_CATEGORIES, "line")}
    similarity["line"] += _PARAMETERS.line_similarity_bias
    best = max(similarity, key=similarity.__getitem__)
    return best, float(similarity[best])


@cache
def _load_templates() -> tuple[Array, Array]:
    """Return the category and descriptor of each template, the mirror image of each arrow included."""
    with np.load(TEMPLATE_PATH) as file:
        names, descriptors = file["names"], file["descriptors"].astype(np.float32)
    is_arrow = names != "line"
    mirrored_names = [name.replace("left", "right") for name in names[is_arrow]]
    rows = np.concatenate([descriptors, descriptors[is_arrow, ::-1]]).reshape(-1, descriptors[0].size)
    return np.array([*names, *mirrored_names]), rows / np.linalg.norm(rows, axis=1, keepdims=True)


def generate_templates() -> dict[str, Array]:
    """Return the arrays of `TEMPLATE_PATH`, which are stored because this takes a second."""
    rng = np.random.default_rng(0)
    names, descriptors = ["line"], [_compute_shape_descriptor(shapely.box(0, 0, 4, 0.3))]
    for name in ARROW_CATEGORIES:
        for _ in range(0 if name.endswith("right") else _PARAMETERS.templates_per_category):
            names.append(name)
            # Dilation models paint spread and the blur of a coarse photo.
            descriptors.append(_compute_shape_descriptor(generate_arrow(rng, name), dilation_px=int(rng.integers(3))))
    levels = np.rint(255 * np.array(descriptors) / np.max(descriptors, axis=(1, 2), keepdims=True))
    return {"names": np.array(names), "descriptors": levels.astype(np.uint8)}


def _compute_shape_descriptor(outline: shapely.Geometry, dilation_px: int = 0) -> Array:
    """Rasterise `outline` on its principal axes, each scaled to unit variance, to remove size and elongation."""
    rings = [shapely.get_coordinates(part.exterior) for part in shapely.get_parts(outline)]
    origin = rings[0][0]
    moments = [cv2.moments((ring - origin).astype(np.float32)) for ring in rings]
    area, x, y, xx, xy, yy = (sum(part[key] for part in moments) for key in ("m00", "m10", "m01", "m20", "m11", "m02"))
    centre = np.array([x, y]) / area
    variances, axes = np.linalg.eigh(np.array([[xx, xy], [xy, yy]]) / area - np.outer(centre, centre))
    major_axis = axes[:, 1]
    size = np.array([_DESCRIPTOR_COLUMNS, _DESCRIPTOR_ROWS]) * _SUPERSAMPLING_FACTOR
    scale = size / (2 * _EXTENT_SIGMAS * np.sqrt(np.maximum(variances[::-1], 1e-9)))
    to_cells = np.array([major_axis, (-major_axis[1], major_axis[0])]).T * scale
    all_rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(outline)))
    corners = [np.rint((ring - origin - centre) @ to_cells + (size - 1) / 2) for ring in all_rings]
    raster: Array = np.zeros(tuple(size[::-1]), np.uint8)
    cv2.fillPoly(raster, [ring.astype(np.int32) for ring in corners], (255,))
    if dilation_px:
        raster = cv2.dilate(raster, np.ones((2 * dilation_px + 1, 1), np.uint8))
    downsampled = cv2.resize(raster, (_DESCRIPTOR_COLUMNS, _DESCRIPTOR_ROWS), interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    descriptor = cv2.GaussianBlur(downsampled, (0, 0), 0.7)
    return np.asarray(descriptor / (np.linalg.norm(descriptor) + 1e-9))
