"""Links centreline fragments into whole cracks: through crossings, over seams and across short gaps."""

from itertools import compress

import numpy as np
import shapely

from pavescout.geometry.chaining import MAX_CHAIN_GAP_M, chain_polylines
from pavescout.geometry.polyline_array import PolylineArray
from pavescout.storage.records.findings import CRACK_KINDS, Centreline

_MIN_BRANCH_LENGTH_M, _MIN_ISOLATED_LENGTH_M = 0.1, 0.4


def link_centrelines(fragments: list[Centreline]) -> list[Centreline]:
    """Chain `fragments`, in metres, into cracks. A short crack is kept only if it is adjacent to another."""
    cracks = [
        Centreline(kind, line)
        for kind in CRACK_KINDS
        for line in chain_polylines([fragment.points for fragment in fragments if fragment.kind == kind])
    ]
    lines = PolylineArray.from_list([crack.points for crack in cracks])
    shapes = np.where(lines.lengths >= _MIN_BRANCH_LENGTH_M, lines.to_geometries(), None)
    keep_mask = lines.lengths >= _MIN_ISOLATED_LENGTH_M
    queries, neighbours = shapely.STRtree(shapes).query(np.where(keep_mask, None, shapes), "dwithin", MAX_CHAIN_GAP_M)
    keep_mask[queries[queries != neighbours]] = True
    return list(compress(cracks, keep_mask))
