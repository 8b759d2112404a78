"""Persisted crack and marking observations, and their vocabularies."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import msgspec
import shapely

from pavescout.arrays import Array, Points

CrackKind = Literal["open", "sealed"]
Orientation = Literal["longitudinal", "transverse"]
CrackPattern = Literal["linear", "alligator", "block", "patch", "pothole"]
"""The distress that a crack is counted as. Only a linear crack is counted by length."""
Severity = Literal["low", "medium", "high"]

CRACK_KINDS: tuple[CrackKind, ...] = get_args(CrackKind)
ORIENTATIONS: tuple[Orientation, ...] = get_args(Orientation)

MIN_RESOLVED_WIDTH_PX = 1.55
"""A smaller width estimate depends on an assumed crack darkness."""


class WidthEstimate(NamedTuple):
    """The width of a crack segment and its bounds, measured at a ground sample distance of `pixel_m`."""

    min_m: float
    estimate_m: float
    max_m: float
    pixel_m: float

    @property
    def is_resolved(self) -> bool:
        is_wide = self.estimate_m > MIN_RESOLVED_WIDTH_PX * self.pixel_m
        return is_wide and self.max_m < 3 * self.min_m


@dataclass(frozen=True, eq=False)
class Centreline:
    """A crack polyline: in pixels as observed, in metres once projected."""

    kind: CrackKind
    points: Points
    widths: tuple[WidthEstimate, ...] = ()  # The widths of equal-length segments, in order. Empty for a sealed crack.


class AreaObservation(msgspec.Struct, frozen=True):
    """A patch or a pothole in one image, in pixels."""

    distress: Literal["patch", "pothole"]
    outline: shapely.Geometry


ARROW_CATEGORIES = (
    "arrow_straight",
    "arrow_left",
    "arrow_right",
    "arrow_straight_left",
    "arrow_straight_right",
    "arrow_u_turn",
)
MARKING_CATEGORIES = (*ARROW_CATEGORIES, "crosswalk", "stop_line", "line", "text", "symbol")
"""The default model's categories. A custom model may add others."""
AIRFIELD_CATEGORIES = ("threshold_bar", "aiming_point", "touchdown_zone", "runway_designation", "holding_position")
"""The categories that are derived from size and layout on D5340 sections."""
GENERIC_ARROW = "arrow"
"""An arrow whose direction is classified later, from its outline on the ground."""


@dataclass(frozen=True, eq=False)
class WearDensity:
    """The data of a marking's density plot. Levels range from 0 to 255."""

    estimate: Array  # the kernel density estimate at each level
    components: list[tuple[float, float, float]]  # the weight, mean and standard deviation of each fitted Gaussian
    threshold: float
    axis: str  # the label of the level axis


@dataclass(frozen=True, eq=False)
class Marking:
    """One marking or line segment: in pixels as observed, in metres once projected."""

    category: str
    colour: str
    confidence: float
    outline: shapely.Geometry  # the whole footprint, including worn parts
    damage_ratio: float | None
    reason: str | None  # the reason that `damage_ratio` is None
    density: WearDensity | None
    picture: bytes  # a JPEG of the crop above an overlay in which intact paint is green and worn paint is red
    obscured_fraction: float = 0.0  # of `outline`, under rubber; that part does not count towards `damage_ratio`
    picture_corners: Points | None = None  # the top left, top right and bottom left corners of the crop in `picture`
    visibility: float | None = None  # the contrast of its best remaining paint, over the least that paint has
    is_inferred: bool = False  # whether its footprint comes from the pattern of its neighbours


class MarkingObservation(
    msgspec.Struct,
    frozen=True,
    eq=False,
    rename={"is_complete": "is_whole", "centreline": "spine", "wear_samples": "tallies"},
):
    """A marking in one image, with the data needed to merge it across images."""

    marking: Marking
    is_complete: bool  # False if the image boundary may truncate the marking
    centreline: Points | None
    wear_samples: Array  # rows of (x, y, rated area in square metres, worn area in square metres)
