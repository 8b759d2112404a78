"""Extracts brightness profiles across cracks, which preserve the true width that the network's output loses."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry import ragged
from pavescout.geometry.polyline_array import PolylineArray

PROFILE_STEP_PX = 0.5

_CROSS_SECTION_SPACING_PX = 1.5
_CROSS_SECTION_MULTIPLE, _MAX_CROSS_SECTION_COUNT = 8, 48
_HALF_WIDTH_M, _MIN_HALF_WIDTH_PX = 0.1, 9
# The core of a cross-section is interpolated at `PROFILE_STEP_PX`. Its tails take the nearest pixel, once per pixel.
_CORE_HALF_WIDTH_PX = 4
_PAVEMENT_FRACTION = 0.4  # of a cross-section's half width
_TANGENT_OFFSET_PX = 2.5
_MAX_SHIFT_STEPS = 4
_BATCH_CROSS_SECTION_COUNT = 4096  # keeps a batch in the CPU cache


class CrackProfiles(NamedTuple):
    """One row for each crack segment."""

    attenuation: Array  # fraction of the pavement's brightness lost at each offset; the median along the segment
    standard_error: Array  # of `attenuation`


def extract_profiles(
    image: Pixels, lines: PolylineArray, segment_counts: Array, scale: Points, pixel_m: float
) -> CrackProfiles:
    """Return the profiles of `lines`, each divided into its `segment_counts` equal segments.

    `lines` are in the pixels of `image`, which are `scale` times the size of the camera's pixels.
    """
    half_sample_count = round(max(_HALF_WIDTH_M / pixel_m, _MIN_HALF_WIDTH_PX) / PROFILE_STEP_PX)
    layout = _build_sampling_layout(2 * half_sample_count + 1)
    lines, green = PolylineArray(lines.points * scale, lines.vertex_counts), cv2.extractChannel(image, 1)
    line_indices, segment_indices = (
        ragged.compute_group_ids(segment_counts),
        ragged.compute_group_indices(segment_counts),
    )
    lengths_px = (lines.lengths / segment_counts)[line_indices]
    section_counts = np.ceil(lengths_px / _CROSS_SECTION_SPACING_PX / _CROSS_SECTION_MULTIPLE).astype(int)
    section_counts = np.minimum(section_counts.clip(min=1) * _CROSS_SECTION_MULTIPLE, _MAX_CROSS_SECTION_COUNT)
    attenuation = np.empty((len(lengths_px), len(layout.interpolation)), np.float32)
    median_deviations = np.empty(len(lengths_px))
    for section_count in np.unique(section_counts):
        indices = np.flatnonzero(section_counts == section_count)
        fractions = _locate_cross_sections(lengths_px[indices], section_count)
        fractions = (segment_indices[indices, None] + fractions) / segment_counts[line_indices[indices], None]
        previous, midpoints, following = lines.interpolate_points(line_indices[indices, None], fractions)
        normals = (following - previous)[..., ::-1] * (1, -1)
        normals /= np.sqrt(normals[..., :1] ** 2 + normals[..., 1:] ** 2) + 1e-9
        rays = np.stack([midpoints / scale, normals / scale], axis=-1, dtype=np.float32)
        for start in range(0, len(indices), batch_size := _BATCH_CROSS_SECTION_COUNT // section_count):
            batch = slice(start, start + batch_size)
            samples = _sample_attenuation(green, rays[batch].reshape(-1, 2, 2), layout)
            samples = samples.reshape(-1, section_count, samples.shape[1]).swapaxes(1, 2)
            attenuation[indices[batch]] = medians = _compute_median(samples)
            deviations = np.abs(samples[:, layout.noise_indices] - medians[:, layout.noise_indices, None])
            median_deviations[indices[batch]] = _compute_median(deviations.reshape(len(samples), -1))
    independent_counts = np.clip(lengths_px / 2, 1, _MAX_CROSS_SECTION_COUNT)
    # 1.86 converts a median absolute deviation to the standard error of a median.
    return CrackProfiles(attenuation @ layout.interpolation, 1.86 * median_deviations / np.sqrt(independent_counts))


def compute_profile_offsets(sample_count: int) -> Array:
    return (np.arange(sample_count, dtype=np.float32) - sample_count // 2) * np.float32(PROFILE_STEP_PX)


class _SamplingLayout(NamedTuple):
    """The offsets across a crack at which the image is sampled. A cross-section holds its core, then its tails."""

    core_offsets_px: Array  # with a margin of `_MAX_SHIFT_STEPS`
    tail_offsets_px: Array
    pavement_indices: Array  # into `tail_offsets_px`
    noise_indices: Array  # into a cross-section, evenly spaced
    interpolation: Array  # the matrix from a cross-section to a profile at `PROFILE_STEP_PX`


@lru_cache(maxsize=16)
def _build_sampling_layout(sample_count: int) -> _SamplingLayout:
    profile_offsets = compute_profile_offsets(sample_count)
    core_offsets = compute_profile_offsets(2 * (round(_CORE_HALF_WIDTH_PX / PROFILE_STEP_PX) + _MAX_SHIFT_STEPS) + 1)
    half_width_px = profile_offsets[-1] + _MAX_SHIFT_STEPS * PROFILE_STEP_PX
    tail = np.arange(_CORE_HALF_WIDTH_PX + 1, half_width_px + 1, dtype=np.float32)
    tail_offsets = np.r_[-tail, tail]
    offsets = np.r_[core_offsets[_MAX_SHIFT_STEPS:-_MAX_SHIFT_STEPS], tail_offsets]
    order = np.argsort(offsets)
    return _SamplingLayout(
        core_offsets,
        tail_offsets,
        np.flatnonzero(np.abs(tail_offsets) > (1 - _PAVEMENT_FRACTION) * half_width_px),
        np.flatnonzero((offsets % 2 == 0) & (np.abs(offsets) <= profile_offsets[-1])),
        np.array([np.interp(profile_offsets, offsets[order], row[order]) for row in np.eye(len(offsets))], np.float32),
    )


def _locate_cross_sections(lengths_px: Array, count: int) -> Array:
    """Return the fractions of each segment before, at and after its `count` cross-sections: 3 x segments x `count`."""
    tangent_offsets = np.multiply.outer((-1, 0, 1), _TANGENT_OFFSET_PX / (lengths_px + 1e-9))
    return np.asarray(np.clip((np.arange(count) + 0.5) / count + tangent_offsets[..., None], 0, 1))


def _sample_attenuation(green: Array, rays: Array, layout: _SamplingLayout) -> Array:
    """Return one cross-section per row of `rays`, relative to the pavement at its two ends.

    `rays` is cross-sections x (x, y) x (origin, direction).
    """

    def sample_offsets(offsets: Array, interpolation: int) -> Array:
        x, y = (np.ascontiguousarray(rays[:, axis]) @ np.array([offsets**0, offsets]) for axis in (0, 1))
        return cv2.remap(green, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)

    tails = sample_offsets(layout.tail_offsets_px, cv2.INTER_NEAREST)
    pavement = np.maximum(_compute_median(tails[:, layout.pavement_indices]), 1)[:, None]
    cores = _centre_cores(1 - sample_offsets(layout.core_offsets_px, cv2.INTER_CUBIC) / pavement)
    return np.hstack([cores, 1 - tails / pavement])


def _compute_median(values: Array) -> Array:
    """Return the median along the last axis, whose length is even. Sorting is much faster than np.median."""
    sorted_values, half = values.copy(order="C"), values.shape[-1] // 2
    sorted_values.sort()
    return np.asarray((sorted_values[..., half - 1] + sorted_values[..., half]) / 2)


def _centre_cores(cores: Array) -> Array:
    """Centre each core on its peak, since a crack's deviation from its centreline would blur the median."""
    shifts = np.arange(-_MAX_SHIFT_STEPS, _MAX_SHIFT_STEPS + 1, dtype=np.float32)
    kernels = np.exp(-0.5 * ((compute_profile_offsets(cores.shape[1])[:, None] / PROFILE_STEP_PX - shifts) / 2.5) ** 2)
    # The penalty favours the traced centreline where the profile of a wide crack is flat.
    best_shifts = (cores @ (kernels / kernels.sum(axis=0)) - 0.004 * shifts**2).argmax(axis=1)
    shifted = sliding_window_view(cores, cores.shape[1] - 2 * _MAX_SHIFT_STEPS, axis=1)
    return np.asarray(shifted[np.arange(len(cores)), best_shifts])
