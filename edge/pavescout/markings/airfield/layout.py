"""Classifies white bars by the sizes and layout of FAA AC 150/5340-1 and ICAO Annex 14."""

from dataclasses import dataclass

import numpy as np

from pavescout.arrays import Array
from pavescout.markings.airfield.bars import Bar

MIN_BAR_LENGTH_M = 20.3  # a numeral is at most 18.3 m high, and the shortest bar 22.5 m long


@dataclass(frozen=True)
class _LayoutParameters:
    max_line_width_m: float = 1.05  # centrelines and edge stripes are at most 0.9 m wide
    min_aiming_point_width_m: float = (
        3.35  # a touchdown zone bar is at most 3 m wide, and an aiming point 3.6 m or more
    )
    max_touchdown_zone_length_m: float = 26.0  # it is 22.5 m long, and a threshold stripe 30 m or more
    max_touchdown_zone_bar_count: int = 3  # on each side
    max_stripe_pitch_ratio: float = 3.7  # the gap on the centreline is twice the others
    max_row_width_m: float = 62.0


_PARAMETERS = _LayoutParameters()


def find_runway_axis(bars: list[Bar]) -> Array:
    """Return the direction of the bar to which most of the painted area is parallel."""
    directions = np.array([bar.direction for bar in bars])
    areas_m2 = np.array([bar.length_m * bar.width_m for bar in bars])
    is_parallel = np.abs(directions @ directions.T) > 0.99
    return np.asarray(directions[np.argmax(is_parallel @ areas_m2 + 1e-3 * np.array([bar.length_m for bar in bars]))])


def find_row_offsets(bar: Bar, bars: list[Bar]) -> Array:
    """Return the sorted lateral offsets of the `bars` that are abreast of `bar` and equally wide, itself included."""
    axes = np.array([bar.direction, (-bar.direction[1], bar.direction[0])])
    offsets = []
    for other in bars:
        along, across = ((other.ends - bar.ends[0]) @ axes.T).T
        overlap_m = min(along.max(), bar.length_m) - max(along.min(), 0)
        is_abreast = overlap_m > 0.7 * min(bar.length_m, other.length_m) and np.ptp(across) < 0.03 * other.length_m
        if is_abreast and 0.7 < other.width_m / bar.width_m < 1.4 and abs(across[0]) < _PARAMETERS.max_row_width_m:
            offsets.append(across.mean())
    return np.sort(offsets)


def find_twins(bar: Bar, bars: list[Bar], min_end_count: int) -> list[Bar]:
    """Return the other `bars` that are parallel to `bar`, equally wide, and level with it at `min_end_count` ends."""

    def is_twin(other: Bar) -> bool:
        offsets_m = bar.compute_offsets(other.ends)
        end_errors_m = np.abs(np.sort((other.ends - bar.ends[0]) @ bar.direction) - (0, bar.length_m))
        is_parallel = np.ptp(offsets_m) < 0.012 * other.length_m
        is_abreast = bar.width_m < abs(offsets_m[0]) < _PARAMETERS.max_row_width_m
        is_equal = abs(other.width_m - bar.width_m) < 0.1 + 0.03 * bar.width_m
        return bool(is_parallel and is_abreast and is_equal and np.sum(end_errors_m < 0.6) >= min_end_count)

    return list(filter(is_twin, bars))


def is_line_bar(bar: Bar) -> bool:
    return bar.width_m < _PARAMETERS.max_line_width_m or bar.is_continuous


def has_runway_line_size(bar: Bar) -> bool:
    return bar.length_m > MIN_BAR_LENGTH_M and any(abs(bar.width_m - width_m) < 0.06 for width_m in (0.3, 0.45, 0.9))


def has_aiming_point_size(bar: Bar) -> bool:
    return 29 < bar.length_m < 61 and _PARAMETERS.min_aiming_point_width_m < bar.width_m < bar.length_m / 4


def find_symmetry_axis(bars: list[Bar]) -> Bar | None:
    """Return a bar on the runway's centreline, or None if no row of `bars` has equally many on both sides."""
    axis = find_runway_axis(bars)
    normal, centres = np.array([-axis[1], axis[0]]), []
    for bar in bars:
        if (
            abs(bar.direction @ axis) > 0.999
            and bar.length_m > 15
            and not len(offsets := find_row_offsets(bar, bars)) % 2
        ):
            centres.append(bar.ends + offsets.mean() * np.array([-bar.direction[1], bar.direction[0]]))
    if not centres:
        return None
    along, across = (np.vstack(centres) @ np.array([axis, normal]).T).T
    is_inlier = np.abs(across - np.quantile(across, 0.5, method="nearest")) < 0.5
    line = np.polynomial.Polynomial.fit(along[is_inlier], across[is_inlier], int(np.ptp(along[is_inlier]) > 10))
    limits = np.array([along.min(), along.max() + 1])
    return Bar(np.outer(limits, axis) + np.outer(line(limits), normal), 0)


def classify_bar(bar: Bar, bars: list[Bar], is_truncated: bool) -> str | None:
    """Return the category of `bar`, one of `bars`, or None if it is too short to be anything but a numeral's stroke.

    `is_truncated` is True if the bar may continue beyond the imagery.
    """
    if is_line_bar(bar):
        return "line"
    offsets = find_row_offsets(bar, bars)
    if len(offsets) == 1 and bar.width_m < _PARAMETERS.min_aiming_point_width_m and _is_across_stripes(bar, bars):
        return "threshold_bar"
    if bar.width_m >= _PARAMETERS.min_aiming_point_width_m:
        return "aiming_point" if is_truncated or bar.length_m > MIN_BAR_LENGTH_M else None
    if len(offsets) == 1 and abs(bar.direction @ find_runway_axis(bars)) < 0.99 and bar.length_m < MIN_BAR_LENGTH_M:
        return None
    groups = np.split(offsets, np.flatnonzero(np.diff(offsets) > _PARAMETERS.max_stripe_pitch_ratio * bar.width_m) + 1)
    is_in_stripe_group = max(map(len, groups)) > _PARAMETERS.max_touchdown_zone_bar_count
    if bar.length_m < MIN_BAR_LENGTH_M and not is_truncated:
        return "threshold_bar" if max(map(len, groups)) > 4 else None
    if is_in_stripe_group or bar.length_m > _PARAMETERS.max_touchdown_zone_length_m:
        return "threshold_bar"
    return "touchdown_zone"


def _is_across_stripes(bar: Bar, bars: list[Bar]) -> bool:
    """Return whether at least two wide bars begin at a right angle to `bar`, within 10 m of it."""
    stripes = [
        other
        for other in bars
        if abs(other.direction @ bar.direction) < 0.5 and other.width_m > _PARAMETERS.max_line_width_m
    ]
    return sum(other.length_m > MIN_BAR_LENGTH_M and other.outline.distance(bar.outline) < 10 for other in stripes) >= 2
