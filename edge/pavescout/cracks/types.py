"""The crack and distress-area types of the inventory."""

from dataclasses import dataclass
from functools import cached_property

import shapely

from pavescout.arrays import Points
from pavescout.geometry import polyline
from pavescout.settings import Surface
from pavescout.storage.records.findings import CrackKind, CrackPattern, Orientation, Severity
from pavescout.storage.records.pci import DistressSeverity


@dataclass(frozen=True, eq=False)
class Crack:
    """One crack of the inventory, in the survey's ground metres."""

    kind: CrackKind
    orientation: Orientation
    points: Points
    pattern: CrackPattern = "linear"  # any other pattern belongs to a `DistressArea` and is not counted as length
    width_m: float | None = None  # None if unresolved at this resolution
    width_range_m: tuple[float, float] = (0.0, float("inf"))
    estimated_width_m: float | None = None  # set even if the width is unresolved
    severity_override: Severity | None = None  # a reviewer's rating
    original: "Crack | None" = None  # the crack before a reviewer changed its kind
    surface: Surface = "asphalt"  # selects the width limits of the severities
    is_straight: bool = False  # on concrete, a line that is as straight as a joint

    @cached_property
    def length_m(self) -> float:
        return polyline.compute_length(self.points)


@dataclass(frozen=True, eq=False)
class DistressArea:
    """A distress that has an outline: a crack pattern, a patch, a pothole, or any that a reviewer draws."""

    distress: str  # "alligator", "block", "patch", "pothole", or the name of a deduct chart
    shape: shapely.Geometry
    severities: tuple[DistressSeverity, ...]  # the possible ones, from low to high
    centreline: shapely.Geometry | None = None  # set if the distress is measured by length
    estimated_severity: Severity | None = None  # ignored unless it is among `severities`

    @property
    def likeliest_severity(self) -> DistressSeverity:
        if self.estimated_severity and self.estimated_severity in self.severities:
            return self.estimated_severity
        # High alligator cracking requires spalling. Otherwise the default is conservative, as for a linear crack.
        return self.severities[(len(self.severities) - (self.distress == "alligator")) // 2]
