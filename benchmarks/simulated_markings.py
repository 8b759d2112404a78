"""Detection, footprints and wear on simulated scenes that no model saw, through `process`."""

from collections import Counter

import numpy as np
import shapely

from benchmarks.common import (
    FLIGHT_ERRORS,
    get_flight_arguments,
    make_seed_parser,
    make_temporary_directory,
    read_markings,
    run_pavescout,
)
from pavescout.inference.detection import Detection
from pavescout.markings.metrics import MarkingMetrics, MaskScore
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import ORTHOPHOTO_FILE, compute_true_damage_ratio, write_flight, write_orthophoto
from pavescout.simulation.scene import Scene, SceneSpec

SCENE_SPECS = [
    SceneSpec(26, 11, layout="road", max_wear=0.7),
    SceneSpec(26, 11, layout="road", max_wear=0.7),
    SceneSpec(34, 14, layout="runway", max_wear=0.7),
    SceneSpec(26, 11, layout="road", max_wear=0.7),
    SceneSpec(26, 14, layout="taxiway", max_wear=0.7),
    SceneSpec(26, 8, layout="road", max_wear=0.7),
]


def get_true_markings(scene):
    return [Detection(marking.category, 1, marking.outline) for marking in scene.markings]


def compute_wear_errors(scene, detected_markings):
    """Yield the damage ratio error of each detected marking that is mostly true paint, or None if it is unrated."""
    for marking in detected_markings:
        overlaps = [(truth, truth.outline & marking.outline) for truth in scene.markings]
        overlaps = [(truth, part) for truth, part in overlaps if part.area > 1e-3]
        areas = [part.area for _, part in overlaps]
        if sum(areas) > marking.outline.area / 2:
            # Wear varies along a line, so use only the overlapping part. Other markings are rated whole.
            ratios = [
                compute_true_damage_ratio(scene, truth, part if truth.category == "line" else None)
                for truth, part in overlaps
            ]
            ratio = marking.damage_ratio
            yield None if ratio is None else ratio - np.average(ratios, weights=areas)


def survey_markings(scene, directory, gsd_mm, overlap):
    """Return the markings detected in an orthophoto, or in a noisy flight if `overlap` is given."""
    if overlap is None:
        write_orthophoto(scene, gsd_mm / 1000, directory / ORTHOPHOTO_FILE)
        run_pavescout("process", directory / ORTHOPHOTO_FILE, "--out", directory / "out")
        return read_markings(directory / "out", scene.projection)
    write_flight(scene, FlightSpec(photo_px=(1500, 1000), gsd_mm=gsd_mm, overlap=overlap, **FLIGHT_ERRORS), directory)
    run_pavescout("process", *get_flight_arguments(directory), "--out", directory / "out")
    return align_to_scene(scene, read_markings(directory / "out", scene.projection))


def align_to_scene(scene, markings):
    """Fit `markings` to the scene by affine ICP, to remove the survey-wide GNSS error, which is not scored."""
    true_area = shapely.union_all([marking.outline for marking in scene.markings])
    points = shapely.get_coordinates(shapely.segmentize([marking.outline for marking in markings], 0.3))
    # Lines are periodic and give false minima, so initialise the shift from arrows and words.
    true_centroids = shapely.get_coordinates(
        [marking.outline.centroid for marking in scene.markings if marking.category != "line"]
    )
    centroids = shapely.get_coordinates(
        [marking.outline.centroid for marking in markings if marking.category != "line"]
    )
    shifts = true_centroids[np.linalg.norm(centroids[:, None] - true_centroids, axis=2).argmin(axis=1)] - centroids
    transform = np.vstack([np.eye(2), np.median(shifts, axis=0)])
    homogeneous_points = np.column_stack([points, np.ones(len(points))])
    for max_distance_m in np.geomspace(0.3, 0.04, 40):
        links = shapely.shortest_line(shapely.points(homogeneous_points @ transform), true_area.boundary)
        is_inlier = shapely.length(links) < max_distance_m
        targets = shapely.get_coordinates(links[is_inlier])[1::2]
        transform = np.linalg.lstsq(homogeneous_points[is_inlier], targets, rcond=None)[0]
    return [
        marking._replace(outline=shapely.transform(marking.outline, lambda xy: xy @ transform[:2] + transform[2]))
        for marking in markings
    ]


def main():
    parser = make_seed_parser(__doc__, (9300, 9312))
    parser.add_argument("--gsd", type=float, default=8, metavar="MM")
    parser.add_argument("--overlap", type=float, help="Fly it, in place of an orthophoto.")
    options = parser.parse_args()
    metrics, errors = MarkingMetrics(), []
    for seed in range(*options.seeds):
        scene = Scene.from_seed(SCENE_SPECS[seed % len(SCENE_SPECS)], seed)
        with make_temporary_directory() as directory:
            markings = survey_markings(scene, directory, options.gsd, options.overlap)
        faults = metrics.add_scene(markings, get_true_markings(scene))
        fault_counts = Counter(f"{fault} {marking.category}" for fault, marking in faults)
        errors += compute_wear_errors(scene, markings)
        print(seed, scene.spec.layout, len(scene.markings), "markings", dict(fault_counts), flush=True)
    for name in (*metrics.categories, None):
        score = metrics.compute_detection_score(*filter(None, [name]))
        print(f"{name or 'all':22}{score.true:5} true{score.found:5} found   F1 {score.f1:.3f}")
    print(MaskScore(*np.mean(metrics.mask_scores, axis=0).round(3).tolist()))
    absolute_errors = np.abs([error for error in errors if error is not None])
    print(f"Damage ratio: {len(absolute_errors)} rated and {errors.count(None)} not; ", end="")
    mean_error, max_error = absolute_errors.mean(), absolute_errors.max()
    print(f"mean error {mean_error:.3f}, worst {max_error:.3f}, {np.sum(absolute_errors > 0.08)} over 0.08")


if __name__ == "__main__":
    main()
