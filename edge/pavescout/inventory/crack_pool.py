"""A spatial index that keeps the cost of a correction independent of the number of cracks."""

from collections import defaultdict

import shapely

from pavescout.cracks.types import Crack
from pavescout.inventory.findings import to_linestrings


class CrackPool:
    """A section's cracks while corrections replace them, indexed by the corrections within `radius_m` of each."""

    def __init__(self, cracks: list[Crack], correction_shapes: list[shapely.Geometry], radius_m: float) -> None:
        self.cracks: dict[Crack, None] = {}  # an ordered set
        self._correction_tree, self._radius_m = shapely.STRtree(correction_shapes), radius_m
        self._cracks_by_correction: defaultdict[int, list[Crack]] = defaultdict(list)
        self.replace_cracks([], cracks)

    def get_nearby_cracks(self, correction_index: int) -> list[Crack]:
        return [crack for crack in self._cracks_by_correction[correction_index] if crack in self.cracks]

    def replace_cracks(self, old_cracks: list[Crack], new_cracks: list[Crack]) -> None:
        for crack in set(old_cracks).difference(new_cracks):
            del self.cracks[crack]
        added = [crack for crack in new_cracks if crack not in self.cracks]
        self.cracks |= dict.fromkeys(added)
        pairs = self._correction_tree.query(to_linestrings(added), "dwithin", self._radius_m)
        for crack_index, correction_index in pairs.T.tolist():
            self._cracks_by_correction[correction_index].append(added[crack_index])
