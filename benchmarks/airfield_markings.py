"""Paint area, categories and wear on simulated runway ends over real pavement textures.

By default the analysis stage runs without the crack network, on views with a small pose error. `--process` runs the
whole `process` command instead, which takes several times as long.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from benchmarks.common import make_seed_parser, make_temporary_directory, read_markings, run_pavescout
from benchmarks.simulated_markings import align_to_scene
from pavescout.geometry.box import Box
from pavescout.geometry.views import PhotoView
from pavescout.inference.crop import Crop
from pavescout.inference.networks import load_networks
from pavescout.inventory.view_assignment import ViewCandidate, assign_regions_to_views
from pavescout.markings.airfield.imagery import GroundImagery, PreviewRegion
from pavescout.markings.airfield.stage import PavementAreas, add_large_markings
from pavescout.markings.detection.stage import detect_markings
from pavescout.markings.merging.fragments import ViewMarkings
from pavescout.markings.merging.merge import merge_view_markings
from pavescout.pipeline.analysis import encode_preview
from pavescout.settings import AnalysisSettings, WearSettings
from pavescout.simulation import output
from pavescout.simulation.flight import FlightSpec, simulate_flight
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec, make_orthophoto_view
from pavescout.storage.records.analysis import AnalysisTask

TEXTURE_DIRECTORIES = {
    "asphalt": ("eval-only/crackairport", "eval-only/uav-crackx", "cracks/sut-crack-full"),
    "concrete": ("cracks/kaggle-uav-concrete", "cracks/omu-quay-boxes"),
}
TEXTURE_GSD_M, TILE_PX, TILE_COUNT = 0.005, 256, 8
POSE_ERROR_M = 0.015


class Score(NamedTuple):
    true_m2: float
    found_m2: float
    invented_m2: float
    marking_count: int
    faults: list[str]
    wear_errors: list[float]
    unrated_count: int


def build_texture(data_directory, scene, gsd_m):
    """Return a patchwork of real photos of one pavement, and its GSD. Photos with paint or objects are excluded."""
    rng = np.random.default_rng(scene.seed)
    paths = sorted((data_directory / rng.choice(TEXTURE_DIRECTORIES[scene.spec.surface]) / "images").iterdir())
    tiles = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)[:TILE_PX, :TILE_PX] for path in rng.permutation(paths)[:40]]
    tiles = [tile for tile in tiles if tile.shape[:2] == (TILE_PX, TILE_PX)]
    tiles = sorted(tiles, key=lambda tile: cv2.blur(tile, (15, 15)).std(axis=(0, 1)).max() / tile.mean())[:12]
    tint = (tiles[0].mean(axis=(0, 1)) / tiles[0].mean()) ** 0.5
    tiles = [tile * (scene.asphalt_grey * rng.normal(1, 0.025) * tint / tile.mean(axis=(0, 1))) for tile in tiles]
    indices = rng.integers(len(tiles), size=(TILE_COUNT, TILE_COUNT))
    texture = np.vstack([np.hstack([np.rot90(tiles[index], rng.integers(4)) for index in row]) for row in indices])
    size = round(len(texture) * TEXTURE_GSD_M / gsd_m)
    return cv2.resize(cv2.convertScaleAbs(texture), (size, size), interpolation=cv2.INTER_AREA), gsd_m


def generate_scene(data_directory, seed, gsd_m):
    rng = np.random.default_rng([seed, 9])
    length_m, width_m = [(160, 18), (190, 30), (190, 45), (160, 23)][rng.integers(4) if gsd_m > 0.012 else 0]
    is_concrete = rng.random() < 0.4
    spec = SceneSpec(
        length_m,
        width_m,
        rng.uniform(0, 360),
        layout="runway-end",
        max_wear=0.6,
        surface="concrete" if is_concrete else "asphalt",
        has_black_borders=is_concrete and rng.random() < 0.7,
        is_striated=rng.random() < 0.3,
        rubber_opacity=rng.choice([0, 0.5, 0.9]),
        flake_scale=rng.choice([1, 2, 4, 8]),
    )
    scene = Scene.from_seed(spec, seed)
    return replace(scene, texture=build_texture(data_directory, scene, gsd_m))


def make_flight_spec(gsd_m):
    """Return a flight whose photos cover 12 m by 8 m or more, so that some lie almost wholly in an aiming point."""
    width_px = max(900, round(12 / gsd_m))
    return FlightSpec((width_px, width_px * 2 // 3), gsd_m * 1000, max(14, 0.7 * width_px * gsd_m), overlap=0.5)


def plan_regions(scene, gsd_m, is_flight):
    """Return the true view, the estimated view and the ground region of each photo or orthophoto window."""
    site, rng = shapely.Polygon(scene.get_outline(1)), np.random.default_rng(scene.seed)
    if not is_flight:
        view = make_orthophoto_view(scene, gsd_m)
        windows = (view.project_polygon(shapely.Polygon(box.corners)) for box in view.box.split_into_grid(1024))
        return [(view, view, window & site) for window in windows if (window & site).area > 0.1]
    true_views = [shot.view for shot in simulate_flight(scene, make_flight_spec(gsd_m))[1]]
    views = [
        PhotoView(view.intrinsics, view.position + rng.normal(0, POSE_ERROR_M, 3), view.rotation) for view in true_views
    ]
    regions = assign_regions_to_views([ViewCandidate(view.footprint, view.gsd_m, view.centre) for view in views])
    return [item for item in zip(true_views, views, shapely.intersection(regions, site), strict=True) if item[2].area]


def analyse_scene(scene, gsd_m, is_flight, networks=None):
    """Return the previews of `scene`, and the markings that `networks` find. Photos have automatic exposure."""
    previews, view_markings = [], []
    for number, (true_view, view, region) in enumerate(plan_regions(scene, gsd_m, is_flight)):
        box = Box.from_points(view.to_pixels(shapely.get_coordinates(region))).add_margin(round(0.3 / gsd_m))
        box = box.clip_to_bounds(view.box)
        pixels = render_scene(scene, true_view, box, number)
        if is_flight:
            pixels = cv2.convertScaleAbs(pixels, alpha=min(1.05, (scene.asphalt_grey / pixels[::8].mean()) ** 0.5))
        task, crop = AnalysisTask("", number, box, (gsd_m, gsd_m)), Crop(box, pixels)
        previews.append(PreviewRegion(view, region, box, partial(bytes, encode_preview(task, crop))))
        if networks:
            view_markings.append(ViewMarkings(view, region, detect_markings(task, crop, networks, WearSettings())))
    return previews, merge_view_markings(view_markings, shapely.Polygon(scene.get_outline()))


def find_markings(scene, previews, small_markings, settings=None):
    site = shapely.Polygon(scene.get_outline())
    areas = PavementAreas(site, site, shapely.Polygon())
    return add_large_markings(small_markings, GroundImagery(previews), areas, settings or WearSettings())


def process_scene(scene, gsd_m, is_flight):
    with make_temporary_directory() as directory:
        output.write_ground_truth(scene, directory)
        source = directory / (output.PHOTO_DIRECTORY if is_flight else output.ORTHOPHOTO_FILE)
        if is_flight:
            output.write_flight(scene, make_flight_spec(gsd_m), directory, geotagged=True)
        else:
            output.write_orthophoto(scene, gsd_m, source)
        run_pavescout("process", source, "--site", directory / "truth/site.geojson", "--out", directory / "out")
        markings = read_markings(directory / "out", scene.projection)
    return align_to_scene(scene, markings) if is_flight else markings


def score_markings(scene, markings):
    """A true line may be reported as segments. Any other marking must be reported once, in its category."""
    true_paint, found_paint = (
        shapely.union_all([item.outline for item in items]) for items in (scene.markings, markings)
    )
    tree = shapely.STRtree([truth.outline.buffer(0.1) for truth in scene.markings])
    matches, faults, wear_errors = {index: [] for index in range(len(scene.markings))}, [], []
    for marking in markings:
        overlaps = shapely.area(shapely.intersection(tree.geometries, marking.outline))
        if overlaps.max() > marking.outline.area / 2:
            matches[overlaps.argmax()].append(marking)
        else:
            faults.append(f"invented {marking.category}")
    for index, truth in enumerate(scene.markings):
        covered = shapely.union_all([marking.outline for marking in matches[index]])
        if (covered.buffer(0.05) & truth.outline).area < 0.7 * truth.outline.area:
            faults.append(f"missed {truth.colour} {truth.category}")
        elif any(marking.category != truth.category for marking in matches[index]):
            faults.append(f"misclassified {truth.category}")
        elif truth.category != "line" and len(matches[index]) > 1:
            faults.append(f"split {truth.category}")
        elif sum(marking.outline.area for marking in matches[index]) > 1.05 * covered.area:
            faults.append(f"repeated {truth.category}")
        for marking in matches[index]:
            part = truth.outline & marking.outline.buffer(0.1) if truth.category == "line" else None
            if marking.damage_ratio is not None:
                wear_errors.append(marking.damage_ratio - output.compute_true_damage_ratio(scene, truth, part))
    unrated_count = sum(marking.damage_ratio is None for marking in markings)
    areas_m2 = true_paint.area, (true_paint & found_paint).area, (found_paint - true_paint).area
    return Score(*areas_m2, len(scene.markings), faults, wear_errors, unrated_count)


def format_scores(scores):
    true_m2, found_m2, invented_m2, marking_count = np.sum([score[:4] for score in scores], axis=0)
    errors = np.abs([error for score in scores for error in score.wear_errors] or [np.nan])
    faults = dict(Counter(fault for score in scores for fault in score.faults))
    return (
        f"found {found_m2 / true_m2:.1%} of {true_m2:.0f} m2, and {invented_m2:.0f} m2 outside; "
        f"{marking_count:.0f} markings, faults {faults}; wear error mean {errors.mean():.3f}, "
        f"{np.sum(errors > 0.08)} of {len(errors)} over 0.08, {sum(score.unrated_count for score in scores)} unrated"
    )


def main():
    parser = make_seed_parser(__doc__, (7100, 7110))
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--gsd", type=float, nargs="+", default=(25, 20, 15, 10, 5), metavar="MM", help="In turn.")
    parser.add_argument("--process", action="store_true", help="Run the whole `process` command.")
    options = parser.parse_args()
    networks, scores = load_networks(AnalysisSettings()), []
    for seed, gsd_mm in zip(range(*options.seeds), cycle(options.gsd)):
        gsd_m, is_flight = gsd_mm / 1000, bool(seed % 2)
        scene = generate_scene(options.data_directory, seed, gsd_m)
        if options.process:
            markings = process_scene(scene, gsd_m, is_flight)
        else:
            markings = find_markings(scene, *analyse_scene(scene, gsd_m, is_flight, networks))
        scores.append(score_markings(scene, markings))
        source = "photos" if is_flight else "orthophoto"
        print(f"{seed} {scene.spec.surface} {gsd_mm:g} mm {source}: {format_scores(scores[-1:])}", flush=True)
    print(f"All: {format_scores(scores)}")


if __name__ == "__main__":
    main()
