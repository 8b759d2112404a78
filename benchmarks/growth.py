"""How the CPU time of `process`, `reference` and `refine` grows with a simulated survey."""

import argparse
import resource
from pathlib import Path

from benchmarks.common import get_flight_arguments, make_temporary_directory, run_pavescout
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec

# Small photos minimise the per-photo cost, which would mask superlinear growth.
FLIGHT = FlightSpec((640, 480), 13, 8, overlap=0.6, gnss_noise_m=0.4, attitude_noise_deg=1)
SPACING_M = 480 * 0.013 * 0.4


def measure_cpu_seconds(*arguments):
    start_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run_pavescout(*arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_s


def measure_commands(photo_count, directory):
    spec = SceneSpec(length_m=(photo_count / 2 - 1.5) * SPACING_M, width_m=9)
    assert len(write_flight(Scene.from_seed(spec, 9300), FLIGHT, directory)) == photo_count
    survey, reference = directory / "survey", directory / "reference"
    return {
        "process": measure_cpu_seconds("process", *get_flight_arguments(directory), "--out", survey),
        "reference": measure_cpu_seconds("reference", survey, "--out", reference),
        "refine": measure_cpu_seconds("refine", survey, "--reference", reference),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs=2, default=(60, 600), metavar=("FEW", "MANY"))
    parser.add_argument("--keep", type=Path, help="A directory in which to keep the surveys.")
    options = parser.parse_args()
    with make_temporary_directory() as temporary_path:
        root = options.keep or temporary_path
        small_s, large_s = (measure_commands(count, root / str(count)) for count in options.photos)
    for command in small_s:
        ratio = large_s[command] / small_s[command]
        print(f"{command:<10}{small_s[command]:8.1f} s{large_s[command]:8.1f} s{ratio:6.1f} times")


if __name__ == "__main__":
    main()
