"""The totals that every output shows. A crack inside a distress area counts in that area, and not as length."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pavescout.inventory.findings import CrackLengths
from pavescout.pci.scores import UnitScore
from pavescout.storage.records.findings import CRACK_KINDS, ORIENTATIONS, CrackKind

DISTRESS_AREA_LABELS = {
    "alligator": "alligator cracking",
    "block": "block cracking",
    "patch": "patches",
    "pothole": "potholes",
}


@dataclass(frozen=True)
class SurveyTotals:
    area_m2: float
    assessed_m2: float
    lengths_m: CrackLengths  # of linear cracks
    distress_areas_m2: dict[str, float]  # by the keys of `DISTRESS_AREA_LABELS`, where present

    def get_length_m(self, kind: CrackKind) -> float:
        return sum(self.lengths_m[kind, orientation] for orientation in ORIENTATIONS)

    def list_labelled_areas(self) -> list[tuple[str, float]]:
        areas_m2 = self.distress_areas_m2
        return [(label, areas_m2[name]) for name, label in DISTRESS_AREA_LABELS.items() if name in areas_m2]


def sum_unit_totals(scores: Sequence[UnitScore]) -> SurveyTotals:
    areas_m2: dict[str, float] = defaultdict(float)
    for score in scores:
        for name in score.distress_areas_m2.keys() & DISTRESS_AREA_LABELS:
            areas_m2[name] += score.distress_areas_m2[name]
    keys = [(kind, orientation) for kind in CRACK_KINDS for orientation in ORIENTATIONS]
    return SurveyTotals(
        sum(score.unit.outline.area for score in scores),
        sum(score.unit.assessed_region.area for score in scores),
        {key: sum(score.lengths[key] for score in scores) for key in keys},
        dict(areas_m2),
    )
