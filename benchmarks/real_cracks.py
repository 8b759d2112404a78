"""Centreline scores on real images that the model never trained on, through `evaluate --gsd 5`."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from benchmarks.common import run_pavescout
from pavescout.cracks.metrics import LengthMetrics
from pavescout_models.datasets.discovery import read_labelled_images

EVALUATION_SET = "eval-only/uav-crackx"
HELD_OUT = {
    "cracks/kaggle-uav-concrete": "open",
    "cracks/rdd-drone-sealed": "sealed",
    "cracks/rdd-drone-negatives": "any crack",
}
TABLE_HEADER = f"{'':30}{'m2':>7}{'true m':>8}{'false m':>9}{'HI':>7}{'MEI':>7}{'F1':>7}"


def run_evaluation(data_directory, model=None, *options):
    model_options = ("--model", model) if model else ()
    return json.loads(run_pavescout("evaluate", data_directory, "--gsd", 5, "--json", *model_options, *options).stdout)


def format_row(name, units, class_name="any crack"):
    class_scores = [unit["classes"][class_name] for unit in units]
    total = LengthMetrics(*(sum(score[key] for score in class_scores) for key in ("found", "false", "true", "missed")))
    sizes = f"{sum(unit['area_m2'] for unit in units):7.0f}{total.true_length:8.0f}{total.false_length:9.1f}"
    rates = f"{total.hi:7.1%}{total.mei:7.1%}{total.f1:7.3f}" if total.true_length else ""
    return f"{name:30}{sizes}{rates}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    units = run_evaluation(options.data / EVALUATION_SET, options.model)["units"]
    print(TABLE_HEADER, format_row(EVALUATION_SET, units), sep="\n")
    groups = defaultdict(list)
    for image, unit in zip(read_labelled_images(options.data / EVALUATION_SET), units, strict=True):
        groups[image.group].append(unit)
    for group, group_units in groups.items():
        print(format_row(f"  {group}", group_units), flush=True)
    for name, label in HELD_OUT.items():
        result = run_evaluation(options.data / name, options.model, "--held-out")
        print(format_row(name, result["units"], label), flush=True)
        if result["sealed_as_open"] is not None:
            print(f"  {result['sealed_as_open']:.1%} of sealed length is reported as open")


if __name__ == "__main__":
    main()
