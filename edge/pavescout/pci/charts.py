"""Loads the deduct and corrected-deduct charts, built-in or custom, and interpolates their curves."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from operator import itemgetter

import msgspec

from pavescout.settings import Standard, Surface
from pavescout.storage.records.pci import (
    US_TO_METRIC_FACTORS,
    Chart,
    ChartLibrary,
    ChartSet,
    DeductCurve,
    DistressSeverity,
)


@cache
def load_default_charts() -> ChartLibrary:
    return msgspec.toml.decode((files("pavescout.pci") / "charts.toml").read_bytes(), type=ChartLibrary)


def get_chart_set(standard: Standard, surface: Surface, custom_charts: ChartLibrary | None = None) -> ChartSet:
    """Return the built-in charts, with each curve in `custom_charts` overriding the built-in one."""
    default = load_default_charts()[standard][surface]
    custom = (custom_charts or {}).get(standard, {}).get(surface, ChartSet())
    distresses = dict(default.distresses)
    for name, chart in custom.distresses.items():
        base_chart = distresses.get(name, chart)
        distresses[name] = Chart(base_chart.code, base_chart.measure, base_chart.curves | chart.curves)
    return ChartSet(distresses, default.corrected | custom.corrected, default.threshold)


def compute_density(chart: Chart, quantity: float, size: float) -> float:
    """Return the density in percent of a metric `quantity`, in the charts' convention of feet and square feet."""
    if chart.measure == "whole_unit":
        return 100.0
    size_factor = US_TO_METRIC_FACTORS["slabs" if chart.measure == "slabs" else "area"]
    return 100 * (quantity / US_TO_METRIC_FACTORS[chart.measure]) / (size / size_factor)


def compute_deduct(chart: Chart, severity: DistressSeverity, density: float) -> float:
    """Interpolate the deduct value. The density axis is logarithmic for asphalt and linear for concrete."""
    is_linear = chart.measure in ("slabs", "whole_unit")
    return _interpolate_curve(chart.curves[severity], density, float if is_linear else math.log)


def compute_corrected_deduct(charts: ChartSet, q: int, total: float) -> float:
    """Interpolate the corrected deduct of `total` on the curve for `q`, or else for the next lower q."""
    curve = charts.corrected.get(q) or charts.corrected[max(lower_q for lower_q in charts.corrected if lower_q < q)]
    return _interpolate_curve(curve, total)


def _interpolate_curve(curve: DeductCurve, x: float, axis_transform: Callable[[float], float] = float) -> float:
    """Interpolate `curve` linearly in `axis_transform(x)`, clamping to its end values."""
    index = bisect_right(curve, x, key=itemgetter(0))
    if index in (0, len(curve)):
        return curve[max(index - 1, 0)][1]
    (x0, y0), (x1, y1) = curve[index - 1], curve[index]
    return y0 + (y1 - y0) * (axis_transform(x) - axis_transform(x0)) / (axis_transform(x1) - axis_transform(x0))
