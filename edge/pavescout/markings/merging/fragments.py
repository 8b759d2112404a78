"""Marking observations projected to the ground."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry.polygons import intersect_polygons
from pavescout.geometry.views import ImageView
from pavescout.storage.records.findings import Marking, MarkingObservation

REGISTRATION_TOLERANCE_M = 0.15  # between two views of one edge
_MIN_RATED_FRACTION = 0.5


class ViewMarkings(NamedTuple):
    """The observations of one view, and its assigned ground region."""

    view: ImageView
    region: shapely.Geometry
    markings: list[MarkingObservation]
    is_degraded: bool = False


@dataclass(frozen=True, eq=False)
class MarkingFragment:
    """A `MarkingObservation` in ground coordinates."""

    marking: Marking
    is_complete: bool
    centreline: Points | None
    wear_samples: Array
    view_index: int
    assigned_part: shapely.Geometry  # the part of the outline inside the view's assigned region


def project_marking(observation: MarkingObservation, view_markings: ViewMarkings, view_index: int) -> MarkingFragment:
    view = view_markings.view
    marking = observation.marking
    corners = None if marking.picture_corners is None else view.to_ground(marking.picture_corners)
    marking = replace(marking, outline=view.project_polygon(marking.outline), picture_corners=corners)
    wear_samples = observation.wear_samples.astype(float)
    if len(wear_samples):
        wear_samples[:, :2] = view.to_ground(wear_samples[:, :2])
    if view_markings.is_degraded:
        marking = replace(marking, damage_ratio=None, reason="its photo is blurred or badly exposed")
        wear_samples = wear_samples[:0]
    centreline = None if observation.centreline is None else view.to_ground(observation.centreline)
    assigned_part = intersect_polygons(marking.outline, view_markings.region)
    return MarkingFragment(marking, observation.is_complete, centreline, wear_samples, view_index, assigned_part)


def compute_fraction_near(points: Points, shapes: shapely.STRtree, max_distance_m: float) -> float:
    point_indices, _ = shapes.query(shapely.points(points), "dwithin", max_distance_m)
    return len(np.unique(point_indices)) / len(points)


def combine_fragments(
    outline: shapely.Geometry, fragments: list[MarkingFragment], weights: list[float], wear_samples: list[Array]
) -> Marking:
    """Return the marking of the highest-weighted fragment, with `outline` and the wear pooled over all fragments."""
    is_rated = np.array([fragment.marking.reason is None for fragment in fragments])
    rated_m2, worn_m2 = np.vstack(wear_samples)[:, 2:].sum(axis=0)
    has_ratio = bool(rated_m2 and (is_rated.all() or np.average(is_rated, weights=weights) > _MIN_RATED_FRACTION))
    dominant = fragments[int(np.argmax(np.multiply(weights, 1e-6 + (is_rated == has_ratio))))].marking
    if has_ratio:
        return replace(dominant, outline=outline, damage_ratio=float(worn_m2 / rated_m2))
    return replace(dominant, outline=outline)
