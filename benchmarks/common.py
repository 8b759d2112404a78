"""Helpers that run the real command and read its outputs. The tests use them too."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import shapely
from shapely.geometry import shape

from benchmarks import processes
from pavescout.cracks.metrics import compute_length_metrics
from pavescout.cracks.types import Crack
from pavescout.simulation.cracks import SyntheticCrack, generate_crack_path
from pavescout.simulation.output import LOG_FILE, PHOTO_DIRECTORY
from pavescout.simulation.scene import make_bearing_rotation
from pavescout.storage.records.findings import CRACK_KINDS, ORIENTATIONS

PAVESCOUT_COMMAND = [sys.executable, "-m", "pavescout"]
FLIGHT_ERRORS = {"gnss_noise_m": 0.4, "attitude_noise_deg": 1, "slope": 0.02, "takeoff_above_m": 2}


def run_pavescout(*arguments, check=True):
    result = processes.run_module(processes.start_module, "pavescout", arguments)
    if check and result.returncode:
        raise RuntimeError(result.stderr)
    return result


def get_flight_arguments(simulation_directory):
    """Return the command-line arguments that name a simulated flight's photos and log."""
    return simulation_directory / PHOTO_DIRECTORY, "--log", simulation_directory / LOG_FILE


def make_seed_parser(description, default_seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, nargs=2, default=default_seeds, metavar=("FROM", "TO"))
    return parser


@contextmanager
def make_temporary_directory():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def measure_seconds(action):
    start_s = time.perf_counter()
    action()
    return time.perf_counter() - start_s


class ProcessMeasurement(NamedTuple):
    elapsed_s: float
    peak_bytes: int
    output: str


def get_resident_bytes(pid):
    """Return the total RSS of `pid` and its descendants. Shared libraries count once for each process."""
    total_bytes = 0
    with suppress(psutil.NoSuchProcess):
        for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            total_bytes += process.memory_info().rss
    return total_bytes


def measure_process(*command):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_s, peak_bytes = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=stderr)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, get_resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        elapsed_s = time.perf_counter() - start_s
        stdout.seek(0), stderr.seek(0)
        if process.returncode:
            raise RuntimeError(stderr.read())
        return ProcessMeasurement(elapsed_s, peak_bytes, stdout.read())


def read_features(path):
    return json.loads(Path(path).read_text())["features"]


def read_cracks(survey_directory, projection):
    return [
        Crack(
            feature["properties"]["kind"],
            feature["properties"]["orientation"],
            projection.to_metres(np.array(feature["geometry"]["coordinates"])),
        )
        for feature in read_features(Path(survey_directory, "cracks.geojson"))
    ]


class ExportedMarking(NamedTuple):
    category: str
    colour: str
    confidence: float
    damage_ratio: float | None
    outline: shapely.Geometry


def read_markings(survey_directory, projection):
    return [
        ExportedMarking(
            *(feature["properties"][name] for name in ExportedMarking._fields[:-1]),
            shapely.make_valid(shapely.transform(shape(feature["geometry"]), projection.to_metres)),
        )
        for feature in read_features(Path(survey_directory, "markings.geojson"))
    ]


def read_camera_positions(survey_directory, projection):
    """Map each photo's name to its position in metres, or to None if it is unlocated."""
    return {
        feature["properties"]["name"]: feature["geometry"]
        and projection.to_metres(np.array([feature["geometry"]["coordinates"]]))[0]
        for feature in read_features(Path(survey_directory, "photos.geojson"))
    }


def read_total_crack_length(survey_directory):
    features = read_features(Path(survey_directory, "cracks.geojson"))
    return sum(feature["properties"]["length_m"] for feature in features)


def score_by_class(predicted, truth, tolerance_m=0.05):
    def select_polylines(cracks, kind, orientation):
        return [crack.points for crack in cracks if (crack.kind, crack.orientation) == (kind, orientation)]

    return {
        key: compute_length_metrics(select_polylines(predicted, *key), select_polylines(truth, *key), tolerance_m)
        for key in product(CRACK_KINDS, ORIENTATIONS)
    }


def add_centre_crack(scene):
    """Add a crack along the centreline: the worst case, since a two-strip survey's seam runs there."""
    end, rotation = np.array([scene.spec.length_m / 2 - 1, 0]), make_bearing_rotation(scene.bearing_deg)
    path = generate_crack_path(np.random.default_rng(scene.seed), np.array([-end[0], 0]), end, 0.3)
    crack = SyntheticCrack("open", path @ rotation, np.full(len(path), 0.014), 0.75)
    retained_cracks = [
        (other, orientation)
        for other, orientation in scene.cracks
        if orientation == "transverse" or np.abs(other.points @ rotation[1]).min() > 0.4
    ]
    return replace(scene, cracks=[*retained_cracks, (crack, "longitudinal")])
