"""Wall time of the interactive commands, with small and large input.

The large survey is the synthetic runway of benchmarks.report. `compare` compares each survey with a copy of itself.
"""

import argparse
import signal
import subprocess
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import numpy as np

from benchmarks.common import PAVESCOUT_COMMAND, make_temporary_directory, measure_seconds, run_pavescout
from benchmarks.daemon_harness import simulate_small_flight
from benchmarks.real_cracks import EVALUATION_SET
from benchmarks.report import write_runway_survey

DISTRESSES = ("alligator", "block cracking", "L&T cracking", "rutting", "weathering")


def open_review(survey_directory):
    """Start `review`, fetch its page, and stop the server."""
    command = [*PAVESCOUT_COMMAND, "review", survey_directory, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        urlopen(server.stdout.readline().split()[-1]).read()
        server.send_signal(signal.SIGINT)


def print_median_time(name, size_label, action, repeat_count=1):
    median_s = median(measure_seconds(action) for _ in range(repeat_count))
    print(f"{name:<22}{size_label:<16}{median_s:7.2f} s", flush=True)


def time_survey(survey_directory, size_label):
    copy_directory = survey_directory.with_name(f"{survey_directory.name}-copy")
    for name, action in {
        "report": lambda: run_pavescout("report", survey_directory),
        "sync, results": lambda: run_pavescout("sync", survey_directory, copy_directory, "--results-only"),
        "sync, nothing new": lambda: run_pavescout("sync", survey_directory, copy_directory, "--results-only"),
        "review, to its page": lambda: open_review(survey_directory),
        "compare": lambda: run_pavescout("compare", survey_directory, copy_directory),
    }.items():
        print_median_time(name, size_label, action)
    print_median_time("status", size_label, lambda: run_pavescout("status", survey_directory), repeat_count=9)


def time_pci(table_path, unit_count):
    rng = np.random.default_rng(0)
    rows = [
        f"{unit},450,{distress},{rng.choice(list('LMH'))},{rng.uniform(1, 40):.1f}\n"
        for unit in range(unit_count)
        for distress in DISTRESSES
    ]
    table_path.write_text("".join(["unit,area,distress,severity,quantity\n", *rows]))
    pci_options = "--standard", "D5340", "--surface", "asphalt"
    print_median_time(
        "pci", f"{unit_count:,} units", lambda: run_pavescout("pci", table_path, *pci_options), repeat_count=3
    )


def time_evaluate(dataset_directory, directory, image_count):
    for subdirectory in ("images", "masks"):
        (directory / subdirectory).mkdir(parents=True)
        for path in sorted((dataset_directory / subdirectory).iterdir())[:image_count]:
            (directory / subdirectory / path.name).symlink_to(path.resolve())
    size_label = f"{image_count} real images"
    print_median_time("evaluate", size_label, lambda: run_pavescout("evaluate", directory, "--gsd", 5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="Adds `evaluate`, on real images.")
    parser.add_argument("--cracks", type=int, default=50_000)
    options = parser.parse_args()
    with make_temporary_directory() as directory:
        print_median_time("--help", "", lambda: run_pavescout("--help"), repeat_count=9)
        _, shots = simulate_small_flight(directory / "flight", geotagged=True)
        run_pavescout("process", directory / "flight/photos", "--out", directory / "small")
        time_survey(directory / "small", f"{len(shots)} photos")
        write_runway_survey(directory / "large", options.cracks)
        time_survey(directory / "large", f"{options.cracks:,} cracks")
        for unit_count in (4, 10_000):
            time_pci(directory / "table.csv", unit_count)
        for image_count in (5, 270) if options.data and options.data.is_dir() else ():
            time_evaluate(options.data / EVALUATION_SET, directory / str(image_count), image_count)


if __name__ == "__main__":
    main()
