"""Calculates one sample unit's PCI and records each step."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from pavescout.pci.charts import compute_corrected_deduct, compute_deduct, compute_density
from pavescout.storage.records.pci import DISTRESS_SEVERITIES, ChartSet, Distress, DistressSeverity

_MAX_DEDUCT_COUNT = 10
_BEAM_WIDTH = 125


@dataclass(frozen=True)
class DeductEntry:
    distress: Distress
    density: float
    deduct: float


@dataclass(frozen=True)
class CorrectedDeductStep:
    deducts: list[float]
    q: int
    total: float
    corrected: float


@dataclass(frozen=True)
class PciCalculation:
    size: float
    recorded: list[DeductEntry]  # the total of each distress at each severity
    counted: list[DeductEntry]  # the entries after any merging of a lower severity into a higher one
    allowable_deducts: float | None  # The standard's m. None if at most one deduct exceeds the threshold.
    steps: list[CorrectedDeductStep]

    @property
    def pci(self) -> float:
        return max(0.0, 100 - max(step.corrected for step in self.steps))


def calculate_pci(distresses: Iterable[Distress], size: float, charts: ChartSet) -> PciCalculation:
    """Calculate the PCI of a unit whose inspected `size` is in square metres or slabs.

    A lower severity must not score worse than a higher one, so each merge of a lower severity into a higher one is
    evaluated and the highest PCI is returned.
    """
    totals: dict[str, dict[DistressSeverity, float]] = defaultdict(lambda: defaultdict(float))
    for distress in distresses:
        if distress.quantity > 0:
            totals[distress.name][distress.severity] += distress.quantity
    choices = [
        [_compute_entries(name, merged, size, charts) for merged in _enumerate_severity_merges(totals[name])]
        for name in sorted(totals)
    ]
    unmerged = [alternatives[0] for alternatives in choices]
    recorded = list(chain(*unmerged))

    def evaluate_choice(choice: list[list[DeductEntry]]) -> PciCalculation:
        counted = list(chain(*choice))
        deducts = [entry.deduct for entry in counted]
        return PciCalculation(size, recorded, counted, *_compute_corrected_deducts(deducts, charts))

    # Beam search: exhaustive for up to four distresses at all three severities. A dozen give billions of combinations.
    beam = [unmerged]
    for index, alternatives in enumerate(choices):
        if len(alternatives) > 1:
            candidates = [[*best[:index], entries, *best[index + 1 :]] for best in beam for entries in alternatives]
            beam = sorted(candidates, key=lambda choice: -evaluate_choice(choice).pci)[:_BEAM_WIDTH]
    return evaluate_choice(beam[0])


def _enumerate_severity_merges(quantities: dict[DistressSeverity, float]) -> list[dict[DistressSeverity, float]]:
    """Return `quantities` unchanged, then with each lower severity merged into each higher one that is present."""
    severities = sorted(quantities, key=DISTRESS_SEVERITIES.index)
    merges = [{severity: quantities[severity] for severity in severities}]
    for index, lower in enumerate(severities):
        for higher in severities[index + 1 :]:
            merged = merges[0] | {higher: quantities[higher] + quantities[lower]}
            merges.append({severity: merged[severity] for severity in severities if severity != lower})
    if len(severities) > 2:
        merges.append({severities[-1]: sum(quantities.values())})
    return merges


def _compute_entries(
    name: str, quantities: dict[DistressSeverity, float], size: float, charts: ChartSet
) -> list[DeductEntry]:
    chart, entries = charts.distresses[name], []
    for severity, quantity in quantities.items():
        density = compute_density(chart, quantity, size)
        deduct = compute_deduct(chart, severity, density)
        entries.append(DeductEntry(Distress(name, severity, quantity), density, deduct))
    return entries


def _compute_corrected_deducts(
    deducts: list[float], charts: ChartSet
) -> tuple[float | None, list[CorrectedDeductStep]]:
    """Run the standard's corrected-deduct procedure. Return the allowable deduct count m and the steps."""
    threshold = charts.threshold
    deducts = sorted(deducts, reverse=True)
    if (q := sum(deduct > threshold for deduct in deducts)) <= 1:
        return None, [CorrectedDeductStep(deducts, q, sum(deducts), sum(deducts))]

    allowable_deducts = min(1 + 9 * (100 - deducts[0]) / (100 - threshold), _MAX_DEDUCT_COUNT)
    counted = [
        deduct * min(allowable_deducts - rank, 1) for rank, deduct in enumerate(deducts) if rank < allowable_deducts
    ]
    steps = []
    for q in range(sum(deduct > threshold for deduct in counted), 0, -1):
        reduced = [*counted[:q], *(min(deduct, threshold) for deduct in counted[q:])]
        steps.append(CorrectedDeductStep(reduced, q, sum(reduced), compute_corrected_deduct(charts, q, sum(reduced))))
    return allowable_deducts, steps
