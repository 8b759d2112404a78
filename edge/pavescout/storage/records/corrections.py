"""Persisted corrections from a survey's review."""

from typing import Annotated, Literal

import msgspec

from pavescout.storage.records.findings import CrackKind, CrackPattern, Orientation
from pavescout.storage.records.pci import DistressSeverity

ReviewDecision = Literal["accepted", "rejected", "drawn"]
CorrectionSubject = Literal["crack", "area", "marking", "line", "pavement", "slab_grid"]
"""A "line" is a drawn distress that is measured by length. Rejected "pavement" is ground that is not pavement."""

_Name = Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f]{1,80}\Z")]


class PixelAnchor(msgspec.Struct, frozen=True):
    """A ground point stored as an image pixel, so that it follows changes to the image's pose."""

    image: str
    pixel: tuple[float, float]
    degrees: tuple[float, float] | None
    """The longitude and latitude at the time of the correction: the fallback if the image is replaced."""


class FindingEdit(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A reviewer's changes to a finding. A field that is None keeps the detected value."""

    verdict: ReviewDecision = "accepted"
    kind: CrackKind | None = None
    orientation: Orientation | None = None
    severity: DistressSeverity | None = None
    pattern: Literal["alligator", "block"] | None = None
    category: _Name | None = None
    damage_ratio: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    distress: _Name | None = None  # an area's distress; supersedes `pattern`, which older corrections hold


class CrackAttributes(msgspec.Struct, frozen=True):
    """The attributes of a reviewed crack, from which it is restored if a later analysis misses it."""

    kind: CrackKind = "open"
    pattern: CrackPattern = "linear"
    width_m: float | None = None
    width_range_m: tuple[float, float | None] = (0.0, None)  # None if there is no upper bound
    estimated_width_m: float | None = None


class AreaAttributes(msgspec.Struct, frozen=True):
    """The attributes of a reviewed area, by which it is told from overlapping areas and restored."""

    distress: str
    severities: tuple[DistressSeverity, ...]


class Correction(msgspec.Struct, frozen=True):
    subject: CorrectionSubject
    edit: FindingEdit
    anchors: list[list[PixelAnchor]]
    """A polyline, or the outline of each part of a polygon.

    A slab grid has three points: one in its section, a slab corner, and one on a joint through that corner.
    """
    crack: CrackAttributes | None = None
    area: AreaAttributes | None = None
    slab_size_m: tuple[float, float] | None = None  # along and across that joint; None keeps the joint spacing
