"""The scores of sample units and sections."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pavescout.inventory.build import SampleUnit, SectionInventory
from pavescout.inventory.findings import CrackIndex, CrackLengths
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import DISTRESS_BY_PATTERN, PciEstimate, quantify_findings, to_distress_cases
from pavescout.pci.quantities import quantify_distresses
from pavescout.pci.sampling import select_units_to_walk
from pavescout.pci.section import count_required_units
from pavescout.pci.section_estimate import Condition, PciRange, UnitEvidence, estimate_section_condition
from pavescout.storage.records.pci import ChartLibrary, ChartSet, Distress, Inspection

SampleType = Literal["random", "additional"]


@dataclass(frozen=True)
class UnitScore:
    unit: SampleUnit
    lengths: CrackLengths  # of the linear cracks
    distress_areas_m2: dict[str, float]  # by `DistressArea.distress`
    unscored_m2: dict[str, float]  # the ground outside the scorable region, by cause
    inspection: Inspection | None
    imagery_estimate: PciEstimate | None
    estimate: PciEstimate | None  # with the inspection, if any
    reason: str | None  # Why the imagery gives no PCI. A field inspection may still give one.

    @property
    def scored_m2(self) -> float:
        """The area that the PCI represents."""
        region = self.unit.outline if self.reason else self.unit.scorable_region
        return float(region.area) if self.estimate else 0.0

    @property
    def basis(self) -> str | None:
        if self.reason:
            return "field inspection only" if self.estimate else None
        return "cracks and field inspection" if self.inspection else "cracks only"

    @property
    def sample_type(self) -> SampleType | None:
        """How the unit was chosen for its inspection, or None if it was not walked."""
        if self.inspection is None:
            return None
        return "additional" if self.inspection.is_additional else "random"

    @property
    def condition(self) -> Condition | None:
        pci_range = _get_pci_range(self.estimate)
        return Condition(pci_range, is_upper_bound=self.inspection is None) if pci_range else None


@dataclass(frozen=True)
class SectionScore:
    pavement: SectionInventory
    units: list[UnitScore]
    custom_charts: ChartLibrary

    @cached_property
    def charts(self) -> ChartSet:
        return get_chart_set(self.pavement.standard, self.pavement.surface, self.custom_charts)

    @property
    def area_m2(self) -> float:
        return float(sum(score.unit.outline.area for score in self.units))

    @property
    def branch(self) -> str:
        """The site file's `branch`, or else the branch in its `pid`, or else the section's name."""
        section = self.pavement.section
        id_parts = (section.paver_id or "").split("::")
        return section.branch or (id_parts[1] if len(id_parts) == 3 else "") or section.name

    @property
    def random_units(self) -> list[UnitScore]:
        return [score for score in self.units if score.sample_type == "random"]

    @cached_property
    def condition(self) -> Condition | None:
        evidence = [
            UnitEvidence(
                score.unit.outline.area,
                score.scored_m2,
                _get_pci_range(score.imagery_estimate),
                _get_pci_range(score.estimate) if score.inspection else None,
                score.sample_type == "additional",
            )
            for score in self.units
        ]
        return estimate_section_condition(evidence, self.pavement.surface)

    @property
    def reason(self) -> str | None:
        """Why the section has no PCI."""
        if self.condition:
            return None
        if any(score.inspection for score in self.units):
            return "only additional units were walked, and they do not represent the others"
        reasons = Counter(score.reason for score in self.units)
        if len(reasons) == 1:
            return next(iter(reasons))
        best_unit = max(self.units, key=lambda score: score.unit.scorable_region.area)
        return f"no unit can be scored. The best covered is {best_unit.unit.name}: {best_unit.reason}"

    @cached_property
    def unrepaired_distresses(self) -> list[list[Distress]]:
        """The detected and drawn distresses of each unit, even one that has no PCI, without the sealed cracks."""
        crack_index = CrackIndex(self.pavement.cracks, self.pavement.areas)
        return [_list_unrepaired_distresses(score.unit, self, crack_index) for score in self.units]

    @cached_property
    def units_to_walk(self) -> list[UnitScore]:
        """The random units that the standard still asks for. A section that the survey did not reach has none."""
        if not any(score.unit.assessed_region.area or score.inspection for score in self.units):
            return []
        # The spread of what imagery misses, rather than of the PCI, determines the error of the section's estimate.
        missed_points = [
            (score.imagery_estimate.pci if score.imagery_estimate else 100) - score.estimate.pci
            for score in self.random_units
            if score.estimate
        ]
        surface, unit_count = self.pavement.surface, len(self.units)
        pending_count = count_required_units(missed_points, unit_count, surface) - len(missed_points)
        walked_indices = {index for index, score in enumerate(self.units) if score.inspection}
        indices = select_units_to_walk(self.pavement.section.name, unit_count, surface, pending_count, walked_indices)
        return [self.units[index] for index in indices]


def _list_unrepaired_distresses(unit: SampleUnit, section: SectionScore, crack_index: CrackIndex) -> list[Distress]:
    pavement, outline = section.pavement, unit.outline
    if unit.slabs:
        return quantify_distresses(crack_index, outline, pavement, section.charts, count_sealed=False).cases[0]
    is_asphalt = pavement.surface == "asphalt"
    charts = section.charts if is_asphalt else get_chart_set(pavement.standard, "asphalt")
    cracks = [crack for crack in crack_index.clip_cracks(outline) if crack.kind == "open"]
    areas = [area for area in crack_index.clip_areas(outline) if is_asphalt or area.distress in DISTRESS_BY_PATTERN]
    return to_distress_cases(quantify_findings(cracks, areas, pavement.standard, charts))[0]


def _get_pci_range(estimate: PciEstimate | None) -> PciRange | None:
    return PciRange(estimate.pci, estimate.low, estimate.high) if estimate else None
