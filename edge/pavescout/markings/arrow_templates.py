"""Generates arrow outlines in the styles of many countries, in metres, with x forwards and y to the left.

Most are elongated along the road, to compensate for the driver's perspective.
"""

import numpy as np
import shapely

from pavescout.arrays import Array, Points


def generate_arrow(rng: np.random.Generator, category: str) -> shapely.Geometry:
    """Return a random outline of `category`, with its tail at the origin."""
    shaft_width = rng.uniform(0.14, 0.3)
    elongation = rng.choice([rng.uniform(1, 1.6), rng.uniform(1.6, 4.2)], p=[0.35, 0.65])
    length = float(np.clip(rng.uniform(1.5, 3.2) * elongation, 2.4, 7.5)) / elongation
    if category == "arrow_u_turn":
        parts = _make_u_turn_arrow(rng, length, shaft_width)
    elif category == "arrow_straight":
        parts = _make_straight_arrow(rng, length, shaft_width, head_fraction=rng.uniform(0.22, 0.55))
    elif "straight" in category:
        head_fraction = rng.uniform(0.22, 0.42)
        parts = _make_straight_arrow(rng, length, shaft_width, head_fraction)
        branch_length = length * (1 - head_fraction) * rng.uniform(0.7, 1.1)
        parts += _make_turn_arrow(rng, branch_length, shaft_width, is_branch=True)
    else:
        parts = _make_turn_arrow(rng, length, shaft_width, is_branch=False)
    # In left-hand traffic, U-turns go to the right.
    is_mirrored = category.endswith("right") or (category == "arrow_u_turn" and rng.random() < 0.3)
    lateral_scale = rng.uniform(max(0.55, 0.13 / shaft_width), 1) if elongation > 2 else 1
    scale = np.array([elongation, -lateral_scale if is_mirrored else lateral_scale])
    return shapely.transform(shapely.union_all(parts), lambda points: points * scale)


def _make_straight_arrow(
    rng: np.random.Generator, length: float, shaft_width: float, head_fraction: float
) -> list[shapely.Geometry]:
    head_x, tail_half_width = length * (1 - head_fraction), shaft_width * rng.choice([0.5, 0.5, 0.5, 0.75])
    shaft = shapely.Polygon(
        [(0, tail_half_width), (0, -tail_half_width), (head_x, -shaft_width / 2), (head_x, shaft_width / 2)]
    )
    head_half_width = shaft_width / 2 + rng.uniform(0.14, 0.42)
    return [shaft, _make_arrowhead(rng, np.array([head_x, 0]), 0, length - head_x, head_half_width)]


def _make_turn_arrow(
    rng: np.random.Generator, length: float, shaft_width: float, is_branch: bool
) -> list[shapely.Geometry]:
    """Return a shaft that bends left, sharply or in a curve, and its head. Together they span `length` along x."""
    bend_rad = np.radians(rng.choice([90, rng.uniform(40, 90)]))
    radius = shaft_width / 2 + rng.choice([0.01, rng.uniform(0.02, 0.15), rng.uniform(0.1, 0.6)])
    head_half_width = min(shaft_width / 2 + rng.uniform(0.17, 0.45), 0.38 * length)
    angles = np.linspace(0, bend_rad, 6)
    path = radius * np.column_stack([np.sin(angles), 1 - np.cos(angles)])
    heading_rad = rng.choice([bend_rad, np.pi / 2])
    clearance = shaft_width / 2 + head_half_width * np.cos(heading_rad) * is_branch + rng.uniform(0.04, 0.3)
    arm_length = max(0.02, (clearance - path[-1, 1]) / np.sin(bend_rad))
    path = np.vstack([path, path[-1] + arm_length * _to_unit_vector(bend_rad)])
    head = _make_arrowhead(rng, path[-1], heading_rad, rng.uniform(0.28, 0.65), head_half_width)
    tail_x = min(head.bounds[2] - length, -0.1)
    shaft = _buffer_path(np.vstack([(tail_x, 0), path, path[-1] + 0.06 * _to_unit_vector(heading_rad)]), shaft_width)
    return list(shapely.transform([shaft, head], lambda points: points - (tail_x, 0)))


def _make_u_turn_arrow(rng: np.random.Generator, length: float, shaft_width: float) -> list[shapely.Geometry]:
    head_half_width = shaft_width / 2 + rng.uniform(0.1, 0.28)
    radius = (head_half_width + shaft_width / 2 + rng.uniform(0.08, 0.45)) / 2
    angles = np.linspace(0, np.pi, 9)
    arc = radius * np.column_stack([np.sin(angles), 1 - np.cos(angles)]) + (length - radius, 0)
    head_base = arc[-1] - (length * rng.uniform(0.05, 0.35), 0)
    head = _make_arrowhead(rng, head_base, np.pi, length * rng.uniform(0.2, 0.38), head_half_width)
    return [_buffer_path(np.vstack([(0, 0), arc, head_base]), shaft_width), head]


def _make_arrowhead(
    rng: np.random.Generator, base_point: Array, heading_rad: float, length: float, head_half_width: float
) -> shapely.Polygon:
    forward, left = _to_unit_vector(heading_rad), _to_unit_vector(heading_rad + np.pi / 2)
    barb = rng.choice([0, 0, rng.uniform(0, 0.2)]) * length
    corners = np.array([(length, 0), (-barb, head_half_width), (-0.01, 0), (-barb, -head_half_width)])
    return shapely.Polygon(base_point + corners @ np.array([forward, left]))


def _buffer_path(path: Points, width: float) -> shapely.Geometry:
    return shapely.LineString(path).buffer(width / 2, cap_style="flat", join_style="mitre")


def _to_unit_vector(angle_rad: float) -> Array:
    return np.array([np.cos(angle_rad), np.sin(angle_rad)])
