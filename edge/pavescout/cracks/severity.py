"""Rates a crack's severity from its width."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pavescout.settings import Standard, Surface

if TYPE_CHECKING:  # `pavescout pci` starts without NumPy and Shapely
    from pavescout.cracks.types import Crack
    from pavescout.storage.records.findings import Severity

# The maximum width of each severity. On airfield asphalt, High depends on spalling, which width does not indicate.
_MAX_WIDTH_M: dict[Surface, dict[Standard, dict[Severity, float]]] = {
    "asphalt": {
        "D5340": {"low": 0.0064, "medium": float("inf")},
        "D6433": {"low": 0.010, "medium": 0.075, "high": float("inf")},
    },
    "concrete": {  # unreinforced
        "D5340": {"low": 0.003, "medium": 0.025, "high": float("inf")},
        "D6433": {"low": 0.013, "medium": 0.050, "high": float("inf")},
    },
}
SEVERITY_THRESHOLDS_M = sorted({width for limits in _MAX_WIDTH_M["asphalt"].values() for width in limits.values()})[:-1]
"""The widths at which the severity of an asphalt crack changes in any standard."""


def get_possible_severities(crack: Crack, standard: Standard) -> tuple[Severity, ...]:
    """Return the severities consistent with `crack`, from low to high. More than one means unresolved."""
    if crack.severity_override:
        return (crack.severity_override,)
    if crack.kind == "sealed":
        return ("low",)  # the standards rate a soundly filled crack as low, whatever its width
    if crack.pattern == "alligator":
        return ("medium", "high")  # closed cells rule out Low, and High depends on spalling
    min_width_m, max_width_m = crack.width_range_m
    limits = _MAX_WIDTH_M[crack.surface][standard]
    return tuple(
        severity
        for (severity, upper), lower in zip(limits.items(), (-1.0, *limits.values()), strict=False)
        if min_width_m <= upper and max_width_m > lower
    )


def estimate_severity(crack: Crack, standard: Standard) -> Severity | None:
    """Return the severity at the estimated width of `crack`, or None if it has no estimate."""
    if crack.estimated_width_m is None:
        return None
    possible = get_possible_severities(crack, standard)
    is_rated_by_width = len(possible) > 1 and crack.pattern != "alligator"
    return classify_width(crack.estimated_width_m, crack.surface, standard) if is_rated_by_width else possible[0]


def classify_width(width_m: float, surface: Surface, standard: Standard) -> Severity:
    """Return the severity of an open crack of `width_m`."""
    return next(severity for severity, limit_m in _MAX_WIDTH_M[surface][standard].items() if width_m <= limit_m)
