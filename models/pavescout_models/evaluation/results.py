"""Scores for each class and unit, and their totals."""

from dataclasses import dataclass, field
from statistics import fmean

from pavescout.cracks.metrics import LengthMetrics


@dataclass(frozen=True)
class ClassResult:
    metrics: LengthMetrics = field(default_factory=LengthMetrics)
    intersection_area: float = 0.0  # the overlap of the predicted and true masks, for IoU
    union_area: float = 0.0

    def __add__(self, other: "ClassResult") -> "ClassResult":
        intersection_area = self.intersection_area + other.intersection_area
        return ClassResult(self.metrics + other.metrics, intersection_area, self.union_area + other.union_area)

    def to_dict(self) -> dict[str, float | None]:
        """Return the metrics. A ratio with a zero denominator is None, since 0 % would read as perfect."""
        metrics = self.metrics
        return {
            "true": metrics.true_length,
            "found": metrics.predicted_length,
            "false": metrics.false_length,
            "missed": metrics.missed_length,
            "hi": metrics.hi if metrics.predicted_length else None,
            "mei": metrics.mei if metrics.true_length else None,
            "f1": (metrics.f1 if metrics.predicted_length else 0.0) if metrics.true_length else None,
            "iou": self.intersection_area / self.union_area if self.union_area else None,
        }


@dataclass(frozen=True)
class UnitResult:
    name: str
    area_m2: float
    classes: dict[str, ClassResult]  # the first class is the unit's overall result
    true_pci: float | None
    predicted_pci: float | None
    sealed_as_open_m: float = 0.0

    @property
    def pci_error(self) -> float | None:
        """The relative error, (predicted - true) / true."""
        if not self.true_pci or self.predicted_pci is None:
            return None
        return self.predicted_pci / self.true_pci - 1

    @property
    def overall_result(self) -> ClassResult:
        return next(iter(self.classes.values()))


@dataclass(frozen=True)
class CrackEvaluation:
    method: str
    units: list[UnitResult]

    @property
    def classes(self) -> dict[str, ClassResult]:
        names = dict.fromkeys(name for unit in self.units for name in unit.classes)
        return {name: sum((unit.classes[name] for unit in self.units), ClassResult()) for name in names}

    @property
    def area_m2(self) -> float:
        return sum(unit.area_m2 for unit in self.units)

    @property
    def mean_pci_error(self) -> float | None:
        """The mean absolute relative error, so that the errors of units do not cancel."""
        errors = [abs(unit.pci_error) for unit in self.units if unit.pci_error is not None]
        return fmean(errors) if errors else None

    @property
    def sealed_as_open_fraction(self) -> float | None:
        """The fraction of true sealed length that is reported as open."""
        sealed_m = self.classes.get("sealed", ClassResult()).metrics.true_length
        return sum(unit.sealed_as_open_m for unit in self.units) / sealed_m if sealed_m else None

    def get_worst_units(self, count: int) -> list[UnitResult]:
        def compute_error_length(unit: UnitResult) -> float:
            return unit.overall_result.metrics.false_length + unit.overall_result.metrics.missed_length

        return sorted(self.units, key=compute_error_length, reverse=True)[:count]
