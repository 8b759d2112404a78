"""Measured against true width, on simulated cracks of many widths, through `process`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.common import make_seed_parser, make_temporary_directory, read_features, run_pavescout
from pavescout.simulation.output import write_orthophoto
from pavescout.simulation.scene import Scene, SceneSpec

BANDS_PX = (0.5, 1, 2, 3, 5)


def set_crack_widths(scene, widths_m):
    """Return `scene` with only its open cracks, each scaled to the corresponding mean width in `widths_m`."""
    cracks = [
        (replace(crack, widths=crack.widths * width / crack.widths.mean()), orientation)
        for (crack, orientation), width in zip(scene.cracks, widths_m, strict=False)
        if crack.kind == "open"
    ]
    return replace(scene, cracks=cracks)


def measure_crack_widths(scene, gsd_m, survey_directory):
    """Yield the true width in metres and the properties of each reported crack at least 1 m long."""
    write_orthophoto(scene, gsd_m, image_path := Path(survey_directory, "ortho.tif"))
    run_pavescout("process", image_path, "--out", survey_directory)
    tree = cKDTree(np.vstack([crack.points for crack, _ in scene.cracks]))
    widths = np.concatenate([crack.widths for crack, _ in scene.cracks])
    for feature in read_features(Path(survey_directory, "cracks.geojson")):
        if feature["properties"]["length_m"] >= 1:
            points = scene.projection.to_metres(np.array(feature["geometry"]["coordinates"]))
            yield widths[tree.query(points)[1]].mean(), feature["properties"]


def main():
    parser = make_seed_parser(__doc__, (9100, 9106))
    parser.add_argument("--gsd", type=float, default=5, metavar="MM")
    options = parser.parse_args()
    gsd_m, rows = options.gsd / 1000, []
    for seed in range(*options.seeds):
        max_width_px = min(6, 0.028 / gsd_m)
        widths = gsd_m * np.exp(np.random.default_rng(seed).uniform(0, np.log(max_width_px), 99))
        scene = set_crack_widths(Scene.from_seed(SceneSpec(16, 10), seed), widths)
        with make_temporary_directory() as directory:
            rows += [
                (true_width_m / gsd_m, (crack["width_mm"] or np.nan) / 1000 / true_width_m - 1)
                for true_width_m, crack in measure_crack_widths(scene, gsd_m, directory)
            ]
    widths_px, errors = np.array(rows).T
    print(f"{'true px':>8}{'cracks':>8}{'no width':>10}{'mean error':>12}{'worst':>8}")
    for band, min_width_px in enumerate(BANDS_PX, 1):
        band_errors = errors[np.digitize(widths_px, BANDS_PX) == band]
        finite_errors = band_errors[np.isfinite(band_errors)]
        statistics = f"{finite_errors.mean():12.1%}{np.abs(finite_errors).max():8.1%}" if len(finite_errors) else ""
        print(f"{min_width_px:7}+{len(band_errors):8}{len(band_errors) - len(finite_errors):10}{statistics}")


if __name__ == "__main__":
    main()
