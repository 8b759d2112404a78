"""Check that every crack of a processed survey can be rejected and restored alone.

Usage: python -m benchmarks.review SURVEY
"""

import argparse
import sys
import time
from collections import defaultdict
from itertools import count
from pathlib import Path

import msgspec
import shapely

from pavescout.inventory.corrections import apply_corrections
from pavescout.inventory.derive import derive_inventories
from pavescout.inventory.findings import to_linestrings
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.review.requests import build_finding_correction
from pavescout.storage.database import open_reader
from pavescout.storage.records.corrections import Correction, FindingEdit

# Over twice the distance at which a correction can affect a crack, so that no two in a batch affect the same one.
MIN_SEPARATION_M = 0.7


def partition_into_batches(cracks):
    """Colour the proximity graph greedily, and return the cracks of each colour."""
    lines, batch_indices, batches = to_linestrings(cracks), {}, defaultdict(list)
    tree = shapely.STRtree(lines)
    for crack_index, line in enumerate(lines):
        used = {batch_indices.get(index) for index in tree.query(line, "dwithin", MIN_SEPARATION_M).tolist()}
        batch_indices[crack_index] = next(index for index in count() if index not in used)
        batches[batch_indices[crack_index]].append(cracks[crack_index])
    return list(batches.values())


def list_signatures(cracks):
    return sorted(
        (crack.points.tobytes(), crack.kind, crack.orientation, crack.pattern, crack.width_range_m) for crack in cracks
    )


def is_reversible(inventory, batch):
    """Return whether rejecting `batch` removes exactly its cracks, and accepting it then restores the inventory."""
    corrections, rejected = [], set(batch)
    remaining = [crack for crack in inventory.cracks if crack not in rejected]
    for verdict, expected in (("rejected", remaining), ("accepted", inventory.cracks)):
        stored = msgspec.json.encode(
            [build_finding_correction(crack, FindingEdit(verdict), inventory) for crack in batch]
        )
        corrections += msgspec.json.decode(stored, type=list[Correction])
        corrected = apply_corrections(inventory, corrections)
        if len(corrected.decisions) != len(batch):
            return False
        if list_signatures(corrected.inventory.cracks) != list_signatures(expected):
            return False
    return True


def find_irreversible_cracks(inventory):
    """Test the cracks in batches of distant ones, and singly only where a batch fails."""
    failed_batches = [
        batch for batch in partition_into_batches(inventory.cracks) if not is_reversible(inventory, batch)
    ]
    return [
        crack
        for batch in failed_batches
        for crack in [crack for crack in batch if not is_reversible(inventory, [crack])] or batch
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("survey_directory", type=Path)
    with open_reader(parser.parse_args().survey_directory) as survey:
        inventories = derive_inventories(survey, load_image_layout(survey))
    start_s = time.process_time()
    failures = [crack for inventory in inventories for crack in find_irreversible_cracks(inventory)]
    for crack in failures:
        print(f"Failed: {crack.length_m:.3f} m from {crack.points[0].round(2)}")
    crack_count = sum(len(inventory.cracks) for inventory in inventories)
    print(
        f"{crack_count - len(failures)} of {crack_count} cracks pass, in {time.process_time() - start_s:.1f} s of CPU"
    )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
