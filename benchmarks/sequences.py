"""Run random sequences of commands, file changes and kills, and compare their outputs with those of fresh runs.

Each seed stands for one sequence. Hypothesis generates them in batches, each seeded with the batch's first seed.
"""

import sys
import traceback
from collections import Counter

from benchmarks.common import make_seed_parser, make_temporary_directory
from tests.support.command_sequences import run_sequences
from tests.support.sequence_inputs import open_sequence_inputs

BATCH_SIZE = 50


def main():
    start, end = make_seed_parser(__doc__, (0, 2000)).parse_args().seeds
    totals = Counter()
    with make_temporary_directory() as directory, open_sequence_inputs(directory) as inputs:
        for seed in range(start, end, BATCH_SIZE):
            try:
                totals += run_sequences(inputs, seed, min(BATCH_SIZE, end - seed))
            except Exception:
                totals["FAILED batches"] += 1
                traceback.print_exc()
            print(f"seeds {start} to {min(seed + BATCH_SIZE, end)}: {dict(totals)}", flush=True)
    sys.exit(totals["FAILED batches"] > 0)


if __name__ == "__main__":
    main()
