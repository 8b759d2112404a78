"""Unit PCI against the ground truth, and the accuracy of `pavescout compare` on two flights.

python -m benchmarks.condition [SEED ...]
"""

import json
import sys
from dataclasses import replace

import numpy as np
import shapely

from benchmarks.common import make_temporary_directory, read_camera_positions, read_features, run_pavescout
from pavescout.inventory.findings import CrackIndex
from pavescout.pci.imagery import estimate_unit_pci
from pavescout.simulation.cracks import SyntheticCrack, generate_crack_path
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import PHOTO_DIRECTORY, write_flight, write_ground_truth, write_orthophoto
from pavescout.simulation.scene import Scene, SceneSpec, make_bearing_rotation

SCENE_SPEC = SceneSpec(length_m=36, width_m=11)
FIRST_FLIGHT = FlightSpec(gsd_mm=5, height_m=12, overlap=0.6)
SECOND_FLIGHT = replace(FIRST_FLIGHT, gsd_mm=5.5, height_m=14, gnss_noise_m=0.5, gnss_bias_m=(1.7, -1.1))


def read_shapes(path, projection):
    """Return (geometry in metres, properties) for each feature in the GeoJSON file at `path`."""
    return [
        (shapely.transform(shapely.geometry.shape(feature["geometry"]), projection.to_metres), feature["properties"])
        for feature in read_features(path)
    ]


def compute_pci_errors(scene, survey_directory):
    """Yield each unit's PCI minus that of its true cracks, and whether its PCI range contains the true value."""
    truth = CrackIndex(scene.true_cracks, [])
    for outline, unit in read_shapes(survey_directory / "units.geojson", scene.projection):
        true_pci = estimate_unit_pci(truth.clip_cracks(outline), [], outline.area, unit["standard"]).pci
        yield unit["pci"] - true_pci, unit["pci_low"] - 0.5 <= true_pci <= unit["pci_high"] + 0.5


def resample_lighting(scene):
    other = Scene.from_seed(replace(scene.spec, bearing_deg=scene.bearing_deg), scene.seed + 1000)
    return replace(scene, shadows=other.shadows, asphalt_grey=other.asphalt_grey)


def add_diagonal_crack(scene, length_m=3):
    """Add a diagonal crack at the sampled position furthest from the existing cracks."""
    rng, rotation = np.random.default_rng(scene.seed), make_bearing_rotation(scene.bearing_deg)
    existing_cracks = shapely.MultiLineString([crack.points for crack, _ in scene.cracks])
    half_vector = np.array([0.85, 0.5]) * length_m / 2
    max_offset = np.array([scene.spec.length_m, scene.spec.width_m]) / 2 - half_vector - 0.8
    centres = rng.uniform(-max_offset, max_offset, (60, 2))
    paths = [generate_crack_path(rng, centre - half_vector, centre + half_vector, 0.6) @ rotation for centre in centres]
    path = max(paths, key=lambda points: shapely.LineString(points).distance(existing_cracks))
    crack = SyntheticCrack("open", path, np.full(len(path), 0.012), 0.7)
    return replace(scene, cracks=[*scene.cracks, (crack, "longitudinal")])


def simulate_and_process(scene, flight, directory, use_site=False):
    write_flight(scene, flight, directory, geotagged=True)
    write_ground_truth(scene, directory)
    options = ("--site", directory / "truth" / "site.geojson") if use_site else ()
    run_pavescout("process", directory / PHOTO_DIRECTORY, "--out", directory / "survey", *options)
    return directory / "survey"


def print_pci_errors(title, scene, survey_directory, site_path):
    for standard in ("D5340", "D6433"):
        (site_copy := survey_directory / "site.geojson").write_text(site_path.read_text().replace("D5340", standard))
        run_pavescout("report", survey_directory, "--site", site_copy)
        errors, is_in_range = zip(*compute_pci_errors(scene, survey_directory), strict=True)
        print(f"{title}, {standard}: PCI errors {np.round(errors, 2)}, in range {sum(is_in_range)}")


def measure_orthophoto_pci(seed, directory):
    scene, site_path = Scene.from_seed(SCENE_SPEC, seed), directory / "truth" / "site.geojson"
    write_ground_truth(scene, directory)
    write_orthophoto(scene, 0.003, image := directory / "fine.tif")
    run_pavescout("process", image, "--out", directory / "fine", "--site", site_path)
    print_pci_errors(f"seed {seed}, orthophoto at 3 mm", scene, directory / "fine", site_path)


def measure_change_detection(seed, directory):
    scene, site_path = Scene.from_seed(SCENE_SPEC, seed), directory / "first" / "truth" / "site.geojson"
    first_survey = simulate_and_process(scene, FIRST_FLIGHT, directory / "first", use_site=True)
    print_pci_errors(f"seed {seed}, flight at 5 mm", scene, first_survey, site_path)

    later_scene = add_diagonal_crack(resample_lighting(scene))
    second_survey = simulate_and_process(later_scene, SECOND_FLIGHT, directory / "second")
    comparison = json.loads(run_pavescout("compare", first_survey, second_survey, "--json").stdout)
    true_positions = read_camera_positions(second_survey.parent / "truth", scene.projection)
    positions = read_camera_positions(second_survey, scene.projection)
    offset = np.median([positions[name] - true_positions[name] for name in true_positions], axis=0)
    added_crack = shapely.LineString(later_scene.cracks[-1][0].points + offset)
    changes = read_shapes(second_survey / "compare" / "changes.geojson", scene.projection)
    lines = [(line, row) for line, row in changes if "length_m" in row]
    detected_m = sum(line.length for line, _ in lines if line.within(added_crack.buffer(1)))
    false_m = sum(line.length for line, _ in lines) - detected_m
    total_m = comparison["crack_length_before_m"]
    print(
        f"seed {seed}: {detected_m:.1f} of {added_crack.length:.1f} m planted found; {false_m / total_m:.1%} of "
        f"{total_m} m falsely changed, {comparison['unconfirmed_m'] / total_m:.1%} unconfirmed; "
        f"{len(changes) - len(lines)} markings falsely changed; {comparison['registration']}"
    )


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:] or (41, 42, 43, 44)):
        with make_temporary_directory() as temporary_path:
            measure_change_detection(seed, temporary_path)
            measure_orthophoto_pci(seed, temporary_path)
