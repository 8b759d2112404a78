"""The error of a section's PCI from imagery and a walked sample, on runway units with published results.

The imagery is taken to detect each unit's cracks and patches exactly.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pavescout.pci.assessment import estimate_pci
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import DISTRESS_BY_PATTERN
from pavescout.pci.quantities import ImageryDistresses
from pavescout.pci.section_estimate import PciRange, UnitEvidence, estimate_section_condition
from pavescout.pci.vocabulary import parse_severity
from pavescout.storage.records.pci import Distress, Inspection


class SampleErrors(NamedTuple):
    bias: float
    mean_error: float
    coverage: float  # the fraction of intervals that contain the published PCI
    mean_margin: float


def load_runways(data_directory):
    """Return each runway's published PCI, and the evidence of its units as if all were walked."""
    units_by_runway = {}
    for unit in json.loads((data_directory / "worked_examples.json").read_text())["sample_units"]:
        if unit["standard"] == "D5340":
            units_by_runway.setdefault(unit["id"].partition(" unit")[0], []).append(unit)
    return {
        name: (np.mean([unit["published_pci"] for unit in units]), list(map(build_evidence, units)))
        for name, units in units_by_runway.items()
    }


def build_evidence(unit):
    walked = [Distress(row["distress"], parse_severity(row["severity"]), row["quantity"]) for row in unit["distresses"]]
    detected = [distress for distress in walked if distress.name in DISTRESS_BY_PATTERN.values()]
    imagery, charts = ImageryDistresses(unit["area"], (detected,) * 3), get_chart_set("D5340", "asphalt")
    inspection = Inspection(unit["id"], "D5340", "asphalt", unit["area"], walked)
    estimates = estimate_pci(imagery, charts), estimate_pci(imagery, charts, inspection)
    return UnitEvidence(unit["area"], unit["area"], *(PciRange(item.pci, item.low, item.high) for item in estimates))


def measure_sample_errors(runways, walked_fraction, draw_count, seed):
    random, results = np.random.default_rng(seed), []
    for published_pci, units in runways:
        unwalked_units = [replace(unit, walked=None) for unit in units]
        for _ in range(draw_count):
            is_walked = random.permutation(len(units)) < round(walked_fraction * len(units))
            sample = [(units if flag else unwalked_units)[index] for index, flag in enumerate(is_walked)]
            condition = estimate_section_condition(sample, "asphalt")
            error = condition.pci - published_pci
            results.append((error, abs(error), condition.low <= published_pci <= condition.high, condition.margin))
    return SampleErrors(*np.mean(results, 0).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="The directory of worked_examples.json.")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    runways = load_runways(arguments.data_directory)
    selections = {name: [runway] for name, runway in runways.items()} | {"both": runways.values()}
    for fraction in (0, 0.25, 0.5):
        for name, selection in selections.items():
            errors = measure_sample_errors(selection, fraction, arguments.draws if fraction else 1, arguments.seed)
            print(
                f"{fraction:.0%} walked, {name}: bias {errors.bias:+.2f}, mean error {errors.mean_error:.2f}, "
                f"coverage {errors.coverage:.1%}, margin ±{errors.mean_margin:.1f}"
            )


if __name__ == "__main__":
    main()
