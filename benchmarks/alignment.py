"""Total crack length and camera placement on noisy simulated surveys, through `process`."""

import numpy as np

from benchmarks.common import (
    FLIGHT_ERRORS,
    add_centre_crack,
    get_flight_arguments,
    make_seed_parser,
    make_temporary_directory,
    read_cracks,
    read_features,
    run_pavescout,
)
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec


def main():
    parser = make_seed_parser(__doc__, (9100, 9104))
    parser.add_argument("--length", type=float, default=60)
    options = parser.parse_args()
    print("seed  overlap  photos  aligned  misfit cm  true m  found m   error")
    for seed in range(*options.seeds):
        for overlap in (0.6, 0.85):
            scene = add_centre_crack(Scene.from_seed(SceneSpec(length_m=options.length), seed))
            flight = FlightSpec(photo_px=(1500, 1000), gsd_mm=8, overlap=overlap, **FLIGHT_ERRORS)
            with make_temporary_directory() as directory:
                survey_directory = directory / "out"
                write_flight(scene, flight, directory)
                run_pavescout("process", *get_flight_arguments(directory), "--out", survey_directory)
                detected_m = sum(crack.length_m for crack in read_cracks(survey_directory, scene.projection))
                photos = [photo["properties"] for photo in read_features(survey_directory / "photos.geojson")]
            residuals_m = [photo["misfit_m"] for photo in photos if photo["quality"] == "aligned"]
            true_m = sum(crack.length_m for crack in scene.true_cracks)
            lengths = f"{true_m:8.1f}{detected_m:9.1f}{detected_m / true_m - 1:+8.1%}"
            residual_cm = 100 * np.median(residuals_m)
            print(f"{seed}{overlap:9.0%}{len(photos):8}{len(residuals_m):9}{residual_cm:11.1f}{lengths}", flush=True)


if __name__ == "__main__":
    main()
