"""False marking changes that `compare` reports between two simulated flights over the same paint."""

import json
from collections import Counter
from dataclasses import replace

from benchmarks.common import make_seed_parser, make_temporary_directory, run_pavescout
from benchmarks.condition import resample_lighting
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import PHOTO_DIRECTORY, write_flight
from pavescout.simulation.scene import Scene, SceneSpec

SCENE_SPECS = [SceneSpec(11, 4.5, layout="road", max_wear=0.6), SceneSpec(8, 4.5, layout="taxiway", max_wear=0.4)]
FIRST_FLIGHT = FlightSpec(photo_px=(640, 480), gsd_mm=16, overlap=0.55)
SECOND_FLIGHT = replace(FIRST_FLIGHT, gsd_mm=16.8, gnss_bias_m=(-2, 1.2), gnss_noise_m=0.4)


def compare_two_flights(scene, directory):
    """Return the metrics of `compare` for flights over `scene` at different heights and in different light."""
    for name, lit_scene, flight in (("old", scene, FIRST_FLIGHT), ("new", resample_lighting(scene), SECOND_FLIGHT)):
        write_flight(lit_scene, flight, directory / name, geotagged=True)
        run_pavescout("process", directory / name / PHOTO_DIRECTORY, "--out", directory / name / "survey")
    return json.loads(run_pavescout("compare", directory / "old/survey", directory / "new/survey", "--json").stdout)


def main():
    totals = Counter()
    for seed in range(*make_seed_parser(__doc__, (9500, 9520)).parse_args().seeds):
        scene = Scene.from_seed(SCENE_SPECS[seed % len(SCENE_SPECS)], seed)
        with make_temporary_directory() as directory:
            metrics = compare_two_flights(scene, directory)
        totals.update(metrics["markings"])
        print(seed, len(scene.markings), "markings", metrics["compared_m2"], "m2", metrics["markings"], flush=True)
    print(dict(totals))


if __name__ == "__main__":
    main()
