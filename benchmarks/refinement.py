"""Simulated surveys with a 2 m GNSS bias and different lighting, refined against an RTK reference."""

from dataclasses import replace

import numpy as np
import shapely
from pyproj import Transformer

from benchmarks.common import (
    get_flight_arguments,
    make_seed_parser,
    make_temporary_directory,
    read_cracks,
    read_total_crack_length,
    run_pavescout,
)
from pavescout.geometry.polygons import union_polygons
from pavescout.geometry.warp import make_pixel_grid
from pavescout.inventory.derive import derive_inventories
from pavescout.pose.image_layout import load_image_layout
from pavescout.pose.placement import georeference_images
from pavescout.simulation.flight import BOOT_UTC, FlightSpec
from pavescout.simulation.output import get_photo_name, write_flight
from pavescout.simulation.scene import Scene, SceneSpec, make_bearing_rotation
from pavescout.storage.database import open_reader
from pavescout.storage.records.images import ImageStatus

RTK_FLIGHT = FlightSpec(photo_px=(1500, 1000), gsd_mm=8, gnss_noise_m=0.01, slope=0.02)
BIASED_FLIGHT = replace(
    RTK_FLIGHT,
    gsd_mm=9,
    height_m=16,
    overlap=0.6,
    gnss_noise_m=0.4,
    gnss_bias_m=(1.6, -1.2),
    attitude_noise_deg=1,
    takeoff_above_m=2,
    distortion=(-0.05, 0, 0, 0, 0),
    boot_utc=BOOT_UTC + 365 * 86400,
)


def darken_scene(scene):
    """Return `scene` with different, darker shadows, and pavement that is a third darker."""
    other = Scene.from_seed(replace(scene.spec, bearing_deg=scene.bearing_deg), scene.seed + 1)
    return replace(scene, shadows=other.shadows, shadow_gain=0.35, asphalt_grey=scene.asphalt_grey * 0.65)


def generate_gcp_list(scene, shots, pitch_m, height_offset_m=0):
    """Return a gcp_list.txt: control points along both edges, check points between, with 0.5 px marking noise."""
    rng, to_utm = np.random.default_rng(scene.seed), Transformer.from_crs(scene.projection.crs, 32632)
    half_length_m, half_width_m = scene.spec.length_m / 2 - 1, scene.spec.width_m / 2 - 1
    stations = np.linspace(-half_length_m, half_length_m, round(2 * half_length_m / pitch_m) + 1)
    midpoints = (stations[1:] + stations[:-1]) / 2
    targets = [("GCP", x, y) for x in stations for y in (-half_width_m, half_width_m)]
    targets += [("CHK", x, y) for x in midpoints for y in (-half_width_m / 2, half_width_m / 3)]
    lines = ["WGS84 UTM 32N"]
    for number, (role, *position) in enumerate(targets, 1):
        ground = position @ make_bearing_rotation(scene.bearing_deg)
        x, y = to_utm.transform(*ground)
        for shot in shots:
            view = shot.view
            if view.footprint.buffer(-0.2).contains(shapely.Point(ground)):
                column, row = view.to_pixels(ground[None])[0] + rng.normal(0, 0.5, 2)
                z = 430 + height_offset_m + ground @ view.slope
                mark = f"{column:.1f} {row:.1f} {get_photo_name(shot)} {role}-{number}"
                lines.append(f"{x:.3f} {y:.3f} {z:.3f} {mark}")
    return "\n".join(lines)


def load_georeferenced_images(survey_directory, projection=None):
    """Return the analysed photos with the views that the inventory uses, sorted by name."""
    with open_reader(survey_directory) as survey:
        photos = sorted(survey.load_images(ImageStatus.DONE), key=lambda photo: photo.name)
        poses = survey.alignment.load_best_poses()
        return georeference_images(photos, projection or survey.load_projection(), poses, {})


def load_assessed_area(survey_directory, projection):
    with open_reader(survey_directory) as survey:
        (inventory,) = derive_inventories(survey, load_image_layout(survey))
    assessed_area = union_polygons([region.polygon for region in inventory.regions if region.is_measured]).buffer(0.02)
    return shapely.transform(assessed_area, lambda xy: projection.to_metres(inventory.projection.to_degrees(xy)))


def compute_ground_errors(survey_directory, scene, shots):
    """Map each photo's name to the ground position errors of a grid of its pixels, in metres."""
    truth, errors = {get_photo_name(shot): shot.view for shot in shots}, {}
    for photo in load_georeferenced_images(survey_directory, scene.projection):
        pixels, name = make_pixel_grid(photo.image.intrinsics, 12).reshape(-1, 2), photo.image.name
        errors[name] = np.hypot(*(photo.view.to_ground(pixels) - truth[name].to_ground(pixels)).T)
    return errors


def compute_crack_errors(survey_directory, scene):
    """Return the distance from each point of the reported cracks to the nearest true crack."""
    truth = shapely.STRtree([shapely.LineString(crack.points) for crack in scene.true_cracks])
    points = shapely.points(np.vstack([crack.points for crack in read_cracks(survey_directory, scene.projection)]))
    return truth.query_nearest(points, return_distance=True, all_matches=False)[1]


def print_row(label, survey_directory, scene, shots):
    refined_count = sum(photo.pose_quality == "refined" for photo in load_georeferenced_images(survey_directory))
    errors_cm = 100 * np.concatenate(list(compute_ground_errors(survey_directory, scene, shots).values()))
    length_ratio = read_total_crack_length(survey_directory) / sum(crack.length_m for crack in scene.true_cracks)
    crack_error_cm = 100 * np.median(compute_crack_errors(survey_directory, scene))
    errors = f"{np.median(errors_cm):19.1f}{np.percentile(errors_cm, 90):6.1f}{crack_error_cm:19.1f}"
    print(f"{scene.seed}  {label:<14}{refined_count:4}/{len(shots)}{errors}{length_ratio - 1:+14.1%}", flush=True)


def main():
    parser = make_seed_parser(__doc__, (9200, 9203))
    parser.add_argument("--length", type=float, default=40)
    parser.add_argument("--rtk", type=float, nargs="+", default=(1, 2), help="Its errors, in cm.")
    parser.add_argument("--method", default="pnp")
    options = parser.parse_args()
    print("seed  reference     refined  ground cm: median  90 %  cracks cm: median  length error")
    for seed in range(*options.seeds):
        scene = Scene.from_seed(SceneSpec(length_m=options.length), seed)
        with make_temporary_directory() as temporary_path:
            old, new, reference, survey = (temporary_path / name for name in ("old", "new", "ref", "survey"))
            shots = write_flight(darken_scene(scene), BIASED_FLIGHT, new)
            run_pavescout("process", *get_flight_arguments(new), "--out", survey)
            print_row("none", survey, scene, shots)
            for error_cm in options.rtk:
                write_flight(scene, replace(RTK_FLIGHT, gnss_noise_m=error_cm / 100), old)
                run_pavescout("reference", *get_flight_arguments(old), "--out", reference)
                run_pavescout("refine", survey, "--reference", reference, "--method", options.method)
                print_row(f"RTK {error_cm:g} cm", survey, scene, shots)


if __name__ == "__main__":
    main()
