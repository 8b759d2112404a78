"""Classifies cracks as longitudinal or transverse by their angle to the pavement's axis."""

import numpy as np

from pavescout.cracks.axis import AxisField, encode_double_angle
from pavescout.cracks.types import Crack
from pavescout.geometry.polyline_array import PolylineArray, PolylineRuns
from pavescout.geometry.viterbi import label_sequences
from pavescout.storage.records.findings import Centreline

_STEP_M = 0.1
_MIN_ORIENTATION_RUN_M = 0.5


def find_orientation_runs(lines: PolylineArray, axis: AxisField) -> PolylineRuns:
    """Split `lines` where their orientation changes, ignoring runs shorter than `_MIN_ORIENTATION_RUN_M`."""
    counts = lines.count_samples(_STEP_M)
    starts, ends = (lines.interpolate_samples(counts, fraction) for fraction in (0, 1))
    votes = np.real(encode_double_angle(ends - starts) * np.conj(axis(ends)))
    is_longitudinal = label_sequences(votes, counts, _MIN_ORIENTATION_RUN_M)
    runs = lines.split_by_labels(is_longitudinal, counts)
    return runs._replace(labels=np.where(runs.labels, "longitudinal", "transverse"))


def split_by_orientation(line: Centreline, axis: AxisField) -> list[Crack]:
    """Return the cracks that `find_orientation_runs` makes of one `line`."""
    runs = find_orientation_runs(PolylineArray.from_list([line.points]), axis)
    return [Crack(line.kind, *run) for run in zip(runs.labels.tolist(), runs.lines.to_list(), strict=True)]
