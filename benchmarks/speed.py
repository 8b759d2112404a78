"""pavescout beside YOLO26n-seg's network on the same pixels and cores, in one run, with the targets.

The inputs are generated on the first run, which takes a few minutes more.
"""

import argparse
import json
import math
import shutil
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

from PIL import Image

from benchmarks.commands import open_review
from benchmarks.common import (
    PAVESCOUT_COMMAND,
    make_temporary_directory,
    measure_process,
    measure_seconds,
    read_total_crack_length,
    run_pavescout,
)
from benchmarks.large import measure_burst_memory
from benchmarks.peer import BASELINE_MODELS, build_peer_command
from benchmarks.photos import REAL_GSD_MM
from benchmarks.speed_inputs import SpeedInputs
from benchmarks.stages import NETWORK_STAGE, measure_cpu_by_stage, store_findings
from pavescout.inference.backend import count_available_cores
from pavescout.pipeline.batch import list_source_images
from pavescout.pipeline.pool import WorkerPool
from pavescout.pipeline.worker_count import count_workers
from pavescout.progress import console
from pavescout.settings import Settings

TILE_COUNT = 77  # of a 20 MP photo
DAEMON_PHOTO_COUNT = 6


class Case(NamedTuple):
    title: str
    load_source: Callable[[], Path]
    measurements: dict[str, float | None]  # those of "warm", "cold" and "stages" that run by default, with any target
    gsd_mm: float | None = None

    @property
    def settings(self):
        return Settings().override_analysis(gsd_mm=self.gsd_mm)


def list_cases(inputs):
    real_cases = [
        Case("Patchwork: a real 20 MP image", inputs.load_patchwork, {"warm": 5, "stages": 1}, REAL_GSD_MM),
        Case("Orthophoto: 40 MP of real pavement", inputs.load_orthophoto, {"warm": 5, "cold": 2}),
        Case("Flight: 20 MP photos over real pavement", inputs.load_real_flight, {"warm": 10}),
        Case("Mirafiori: real 2 MP photos", inputs.load_mirafiori, {"warm": None, "stages": 1}),
    ]
    simulated_case = Case("Survey: simulated 20 MP photos", inputs.load_simulated_flight, {"warm": 20, "cold": None})
    return [*(real_cases if inputs.data_directory else ()), simulated_case]


def print_figure(label, value, unit="", minimum=None, maximum=None):
    target = ""
    if minimum or maximum:
        is_met = value >= minimum if minimum else value <= maximum
        target = f"at least {minimum}" if minimum else f"at most {maximum}"
        target = f"target: {target}, {'met' if is_met else 'MISSED'}"
    print(f"  {label:56}{value:9.{0 if unit == 'MB' else 2}f} {unit:6}{target}", flush=True)


def count_tiles(photo_path):
    """Return the number of 640 px tiles, overlapping by a fifth, that cover the photo at `photo_path`."""
    with Image.open(photo_path) as image:
        return math.prod(math.ceil((side - 128) / 512) for side in image.size)


def measure_network(model_directory, name, tile_count=TILE_COUNT):
    """Print and return the seconds that the network `name` takes for a 20 MP photo."""
    measurement = measure_process(
        sys.executable, "-m", "benchmarks.rivals", model_directory / f"{name}.onnx", tile_count
    )
    print_figure(f"{name}, network alone", seconds := TILE_COUNT * json.loads(measurement.output), "s")
    print_figure("  peak memory", measurement.peak_bytes / 1e6, "MB")
    return seconds


def measure_other_baselines(inputs):
    for name in BASELINE_MODELS[1:]:
        measure_network(inputs.load_baselines("rivals"), name, TILE_COUNT if name.endswith("n-seg") else 16)
    with make_temporary_directory() as directory:
        shutil.copy(list_source_images(inputs.load_simulated_flight())[0], directory / "photo.jpg")
        measurement = measure_process(*build_peer_command("sahi", directory))
        print_figure("Ultralytics with SAHI", json.loads((directory / "sahi.json").read_text()), "s")
        print_figure("  peak memory", measurement.peak_bytes / 1e6, "MB")


def warm_up_workers(pool, photo_path):
    """Give each worker of `pool` about two crops of the photo at `photo_path` to analyse."""
    settings = Settings().override_analysis(gsd_mm=REAL_GSD_MM)
    with make_temporary_directory() as directory, Image.open(photo_path) as image:
        for index in range(2 * count_workers(settings.analysis)):
            image.crop((50 * index, 0, 50 * index + 1600, 1200)).save(directory / f"{index}.jpg")
        store_findings(directory, settings, pool)


def measure_cold_run(case):
    with make_temporary_directory() as directory:
        options = ("--out", directory / "survey", *(("--gsd", case.gsd_mm) if case.gsd_mm else ()))
        measurement = measure_process(*PAVESCOUT_COMMAND, "process", case.load_source(), *options)
        assert read_total_crack_length(directory / "survey") > 10, f"`process` found no cracks in {case.title}"
    return measurement


def measure_case(case, pool, tile_s, round_count):
    paths = list_source_images(source := case.load_source())
    baseline_s = tile_s * sum(map(count_tiles, paths))
    print(f"\n{case.title} ({len(paths)})")
    if "warm" in case.measurements:
        seconds = median(
            measure_seconds(partial(store_findings, source, case.settings, pool)) for _ in range(round_count)
        )
        print_figure("Warm, from files to stored findings, per image", seconds / len(paths), "s")
        print_figure("  speed-up", baseline_s / seconds, "times", minimum=case.measurements["warm"])
    if "cold" in case.measurements:
        runs = [measure_cold_run(case) for _ in range(round_count)]
        seconds = median(run.elapsed_s for run in runs)
        print_figure("With start-up and report, per image", seconds / len(paths), "s")
        print_figure("  speed-up", baseline_s / seconds, "times", minimum=case.measurements["cold"])
        print_figure("  peak memory", max(run.peak_bytes for run in runs) / 1e6, "MB")
    if "stages" in case.measurements:
        stages = measure_cpu_by_stage(source, case.settings)
        for stage, seconds in stages.items():
            print_figure(f"CPU per image: {stage}", seconds / len(paths), "s")
        ratio = sum(stages.values()) / stages[NETWORK_STAGE] - 1
        print_figure("CPU outside the networks, over theirs", ratio, "times", maximum=case.measurements["stages"])
        max_speedup = baseline_s * count_available_cores() / stages[NETWORK_STAGE]
        print_figure("Speed-up of the networks alone", max_speedup, "times")


def measure_commands(inputs, crack_count):
    """Return the seconds of each command on a runway with `crack_count` cracks."""
    with make_temporary_directory() as directory:
        old, new = (shutil.copytree(inputs.load_runway_survey(crack_count), directory / name) for name in "ab")
        return {
            "report": measure_seconds(lambda: run_pavescout("report", old)),
            "review": measure_seconds(lambda: open_review(old)),
            "compare": measure_seconds(lambda: run_pavescout("compare", old, new)),
        }


def print_command_times(inputs, photo_s):
    print("\nA synthetic runway with 10,000 cracks")
    small, large = (measure_commands(inputs, crack_count) for crack_count in (1_000, 10_000))
    for name, max_ratio in {"report": 2, "review": None, "compare": 3}.items():
        print_figure(name, large[name], "s")
        print_figure("  over the network's time for a 20 MP photo", large[name] / photo_s, "times", maximum=max_ratio)
        print_figure("  over a tenth of the runway and its cracks", large[name] / small[name], "times", maximum=12)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="Adds the real cases, from this directory.")
    parser.add_argument("--cache", type=Path, default=Path("out/benchmark-inputs"), help="Holds the generated inputs.")
    parser.add_argument("--rounds", type=int, default=1, help="Report the median of this many runs of each case.")
    parser.add_argument("--full", action="store_true", help="Add the slower baselines, and every case's every figure.")
    options = parser.parse_args()
    console.quiet = True
    data_directory = options.data.resolve() if options.data and options.data.is_dir() else None
    inputs = SpeedInputs(options.cache.resolve(), data_directory)
    cases, model_directory = list_cases(inputs), inputs.load_baselines("fastest")
    photo_paths = list_source_images(inputs.load_real_flight() if data_directory else inputs.load_simulated_flight())

    print(f"Baselines: a 20 MP photo in {TILE_COUNT} tiles, on {count_available_cores()} cores")
    photo_s = median(measure_network(model_directory, BASELINE_MODELS[0]) for _ in range(options.rounds))
    if options.full:
        measure_other_baselines(inputs)
        every_measurement = dict.fromkeys(("warm", "cold", "stages"))
        cases = [case._replace(measurements=every_measurement | case.measurements) for case in cases]
    with closing(WorkerPool(Settings())) as pool, mock.patch.object(pool, "close"):
        warm_up_workers(pool, photo_paths[0])
        for case in cases:
            measure_case(case, pool, photo_s / TILE_COUNT, options.rounds)
    print(f"\nThe daemon: {DAEMON_PHOTO_COUNT} photos of {photo_paths[0].parent.name}, and the report")
    print_figure("Peak memory", measure_burst_memory(photo_paths[:DAEMON_PHOTO_COUNT]) / 1e6, "MB", maximum=1200)
    print_command_times(inputs, photo_s)


if __name__ == "__main__":
    main()
