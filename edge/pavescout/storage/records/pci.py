"""Persisted PCI types: distresses, field inspections and deduct charts."""

from typing import Literal, get_args

import msgspec

from pavescout.settings import Standard, Surface

DistressSeverity = Literal["low", "medium", "high", "none"]
"""A severity, or "none" for a distress that has no severities."""
DistressMeasure = Literal["area", "length", "count", "slabs", "whole_unit"]

DISTRESS_SEVERITIES: tuple[DistressSeverity, ...] = get_args(DistressSeverity)

DEFAULT_UNIT_AREA_M2: dict[Standard, float] = {"D5340": 450.0, "D6433": 225.0}
"""The nominal area of an asphalt sample unit."""

FOOT_M = 0.3048
US_TO_METRIC_FACTORS: dict[DistressMeasure, float] = {
    "area": FOOT_M**2,
    "length": FOOT_M,
    "count": 1,
    "slabs": 1,
    "whole_unit": 1,
}
"""One US unit of each measure, in metric units."""


class Distress(msgspec.Struct, frozen=True):
    name: str
    severity: DistressSeverity
    quantity: float  # square metres, metres, or a count of potholes or slabs


class Inspection(msgspec.Struct, frozen=True, rename={"is_additional": "additional", "outline_wkt": "ground"}):
    """The field inspection of one sample unit."""

    unit: str
    standard: Standard
    surface: Surface
    size: float  # square metres of asphalt, or the number of slabs
    distresses: list[Distress]
    section: str = ""
    section_size: float | None = None
    is_additional: bool = False
    """True for an atypical unit that was not sampled at random, and so represents only its own area."""
    outline_wkt: str | None = None  # in a survey, the unit's outline when the inspection was added, as WKT


DeductCurve = list[tuple[float, float]]


class Chart(msgspec.Struct, frozen=True):
    """The deduct curves of one distress."""

    code: int | None  # the PAVER distress code
    measure: DistressMeasure
    curves: dict[DistressSeverity, DeductCurve]


class ChartSet(msgspec.Struct, frozen=True):
    """The charts of one standard for one surface."""

    distresses: dict[str, Chart] = {}
    corrected: dict[int, DeductCurve] = {}  # the corrected-deduct curves by q, the number of deducts above `threshold`
    threshold: float = 0.0


ChartLibrary = dict[Standard, dict[Surface, ChartSet]]
