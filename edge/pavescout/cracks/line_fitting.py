"""Fits straight-line hypotheses to dark lines in an image."""

from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry import polyline

CROSS_SECTION_SPACING_PX = 2
_NORMAL_OFFSETS_PX = np.arange(-5, 6, dtype=np.float32)
_CENTRE_WINDOW_PX = 16
_ROBUST_SCALES_PX = (1.5, 0.8, 0.5)
_GREY_LEVEL_OFFSET, _MAX_SIDE_BRIGHTNESS_RATIO = 5, 1.25


class LineFit(NamedTuple):
    hypotheses: "LineHypotheses"
    residuals_px: Array  # lines x cross-sections: distance to the darkest point, infinite if there is no dip
    contrasts: Array  # how much brighter the darker side is than that point, as a fraction of the point's level


class LineHypotheses(NamedTuple):
    """Straight lines in pixels, one in each row."""

    centres: Points
    directions: Points

    @classmethod
    def from_vectors(cls, centres: Points, vectors: Points) -> "LineHypotheses":
        return cls(centres, polyline.normalise_vectors(vectors))

    @property
    def normals(self) -> Points:
        return np.asarray(self.directions[:, ::-1] * (1, -1))

    def select_rows(self, selection: Array | slice) -> "LineHypotheses":
        return LineHypotheses(self.centres[selection], self.directions[selection])

    def compute_points(self, distances_px: Array) -> Array:
        """Return the points at `distances_px` from each centre, as lines x distances x 2."""
        return np.asarray(self.centres[:, None] + distances_px[..., None] * self.directions[:, None])

    def fit_to_image(self, pixels: Pixels, half_length_px: int) -> LineFit:
        """Shift and rotate each line onto the dark line within `half_length_px` of its centre."""
        distances_px = np.arange(-half_length_px, half_length_px + 1, CROSS_SECTION_SPACING_PX)
        if not len(self.centres):
            return LineFit(self, *np.empty((2, 0, len(distances_px))))
        minima = _locate_minima(self._sample_cross_sections(pixels, distances_px))
        offsets, contrasts = (values.reshape(-1, len(distances_px)) for values in minima)
        design = np.column_stack([distances_px**0, distances_px / half_length_px])
        centre_offsets = np.median(offsets[:, np.abs(distances_px) <= _CENTRE_WINDOW_PX], axis=1, keepdims=True)
        residuals_px = offsets - centre_offsets
        for scale_px in _ROBUST_SCALES_PX:  # iteratively reweighted least squares
            weights = (1 + (residuals_px / scale_px) ** 2) ** -2
            normal_matrix = np.tensordot(weights, design[:, :, None] * design[:, None], 1)
            coefficients = np.linalg.solve(normal_matrix, (weights * offsets @ design)[..., None])[..., 0]
            residuals_px = offsets - coefficients @ design.T
        shift, rotation = coefficients.T[..., None] * self.normals
        fitted = LineHypotheses.from_vectors(self.centres + shift, self.directions + rotation / half_length_px)
        return LineFit(fitted, np.where(contrasts > 0, np.abs(residuals_px), np.inf), contrasts)

    def _sample_cross_sections(self, pixels: Pixels, distances_px: Array) -> Array:
        """Return a row of smoothed grey levels for each cross-section of each line. Outside the image is black."""
        centres, tangents, normals = (part.astype(np.float32).T[..., None] for part in (*self, self.normals))
        first_px, last_px = distances_px[0] - CROSS_SECTION_SPACING_PX, distances_px[-1] + CROSS_SECTION_SPACING_PX
        padded_px = np.r_[first_px, distances_px, last_px].astype(np.float32)
        along_px, across_px = (grid.ravel() for grid in np.meshgrid(padded_px, _NORMAL_OFFSETS_PX, indexing="ij"))
        x, y = centres + tangents * along_px + normals * across_px
        green = cv2.remap(pixels, x, y, cv2.INTER_LINEAR)[..., 1].astype(np.float32)
        size = len(_NORMAL_OFFSETS_PX)
        cross_sections = (green[:, : -2 * size] + green[:, size:-size] + green[:, 2 * size :]) / 3
        return cv2.GaussianBlur(cross_sections.reshape(-1, size), (5, 1), 1)[:, 1:-1]


def _locate_minima(cross_sections: Array) -> tuple[Array, Array]:
    """Return the sub-pixel offset and the contrast of the minimum of each cross-section."""
    rows, index = np.arange(len(cross_sections)), cross_sections[:, 1:-1].argmin(axis=1) + 1
    before, darkest, after = (cross_sections[rows, index + step] for step in (-1, 0, 1))
    subpixel_offset = (before - after) / (2 * (before + after - 2 * darkest) + 1e-6)
    sides = [reduce(np.maximum, side) + _GREY_LEVEL_OFFSET for side in (cross_sections.T[:3], cross_sections.T[-3:])]
    darker, brighter = np.minimum(*sides), np.maximum(*sides)
    offsets = index - cross_sections.shape[1] // 2 + subpixel_offset.clip(-0.5, 0.5)
    # A paint edge is straight too, and would make an adjacent crack appear straight.
    is_dip = brighter < _MAX_SIDE_BRIGHTNESS_RATIO * darker
    return offsets, is_dip * (darker / (darkest + _GREY_LEVEL_OFFSET) - 1)
