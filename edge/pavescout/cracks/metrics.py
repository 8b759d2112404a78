"""Compares predicted cracks with ground truth by centreline length."""

from dataclasses import dataclass

from pavescout.arrays import Array, Points
from pavescout.geometry.sampling import PolylineSamples


@dataclass(frozen=True)
class LengthMetrics:
    predicted_length: float = 0.0
    false_length: float = 0.0
    true_length: float = 0.0
    missed_length: float = 0.0

    @classmethod
    def from_lengths(cls, *lengths: Array) -> "LengthMetrics":
        return cls(*(float(part.sum()) for part in lengths))

    def __add__(self, other: "LengthMetrics") -> "LengthMetrics":
        return LengthMetrics(
            self.predicted_length + other.predicted_length,
            self.false_length + other.false_length,
            self.true_length + other.true_length,
            self.missed_length + other.missed_length,
        )

    @property
    def hi(self) -> float:
        """Hallucination index: false length over predicted length."""
        return self.false_length / self.predicted_length if self.predicted_length else 0.0

    @property
    def mei(self) -> float:
        """Model error index: missed length over true length."""
        return self.missed_length / self.true_length if self.true_length else 0.0

    @property
    def f1(self) -> float:
        precision, recall = 1 - self.hi, 1 - self.mei
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def compute_length_metrics(predicted: list[Points], truth: list[Points], tolerance: float) -> LengthMetrics:
    """Compare two sets of polylines. A segment is matched if the other set passes within `tolerance` of it."""
    predicted_samples = PolylineSamples.from_polylines(predicted, tolerance / 10)
    true_samples = PolylineSamples.from_polylines(truth, tolerance / 10)
    false_lengths = predicted_samples.lengths[~predicted_samples.is_near(true_samples.midpoints, tolerance)]
    missed_lengths = true_samples.lengths[~true_samples.is_near(predicted_samples.midpoints, tolerance)]
    return LengthMetrics.from_lengths(predicted_samples.lengths, false_lengths, true_samples.lengths, missed_lengths)
