"""Measures the widths of open centrelines."""

from dataclasses import dataclass
from itertools import islice

from pavescout.arrays import Pixels, Points
from pavescout.cracks.profiles import extract_profiles
from pavescout.cracks.width_model import fit_widths
from pavescout.geometry.polyline_array import PolylineArray
from pavescout.storage.records.findings import Centreline, WidthEstimate


@dataclass(frozen=True)
class _WidthMeasurementParameters:
    segment_length_m: float = 0.8
    min_segment_length_px: int = 100


_PARAMETERS = _WidthMeasurementParameters()


def measure_widths(lines: list[Centreline], image: Pixels, cell_m: Points, pixel_m: float) -> list[Centreline]:
    """Return `lines`, which are in `image` cells of `cell_m`, the open ones with widths. `pixel_m` may be coarser."""
    paths = PolylineArray.from_list([line.points for line in lines if line.kind == "open"])
    if not len(paths):
        return lines
    scale = cell_m / pixel_m
    segment_length_px = max(_PARAMETERS.segment_length_m / pixel_m, _PARAMETERS.min_segment_length_px)
    counts = paths.count_samples(segment_length_px / scale.mean())
    widths_m = fit_widths(extract_profiles(image, paths, counts, scale, pixel_m)) * pixel_m
    estimates = (WidthEstimate(low, estimate, high, pixel_m) for low, estimate, high in widths_m.tolist())
    widths_by_line = (tuple(islice(estimates, count)) for count in counts.tolist())
    return [Centreline("open", line.points, next(widths_by_line)) if line.kind == "open" else line for line in lines]
