"""Plan a regional airport, and fly the missions through the simulator's flight model, coverage and verdict.

No photo is rendered or analysed, so every photo counts as usable.
"""

import argparse

import numpy as np
import shapely

from pavescout.flight.aircraft import AIRCRAFT
from pavescout.flight.coverage import Coverage
from pavescout.flight.job import Job, plan_job
from pavescout.flight.mission import FlightPattern
from pavescout.flight.mission_files import decode_qgc_plan, encode_qgc_plan
from pavescout.flight.parameters import compute_flight_height_m, compute_footprint_size_m
from pavescout.flight.verdict import SurveyState, evaluate_coverage
from pavescout.geometry.polyline import compute_length
from pavescout.pose.placement import GeoreferencedImage
from pavescout.settings import Settings
from pavescout.simulation.flight import FlightSpec, simulate_flight
from pavescout.simulation.scene import Scene, SceneSpec, make_bearing_rotation
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.records.site import Section

CAMERA, GSD_M = AIRCRAFT["mavic-3e"].intrinsics, 0.004
PATTERN = FlightPattern(compute_flight_height_m(CAMERA, GSD_M), 4.0, *compute_footprint_size_m(CAMERA, GSD_M, 0))


def make_arc(centre, radius_m, start_deg, end_deg):
    angles = np.radians(np.linspace(start_deg, end_deg, 16))
    return (centre + radius_m * np.column_stack([np.cos(angles), np.sin(angles)])).tolist()


def make_corridor(points, width_m):
    return shapely.LineString(points).buffer(width_m / 2, cap_style="flat", join_style="mitre")


def make_airport(runway_width_m=30, taxiway_width_m=15):
    """Return the sections, in metres, of a runway of 1,500 m, two curved taxiways, an apron and a winding road."""
    edge_m = runway_width_m / 2
    road_x = np.linspace(0, 600, 61)
    shapes = {
        "Runway": shapely.box(0, -edge_m, 1500, edge_m),
        "Taxiway A": make_corridor([(20, edge_m), *make_arc((80, 90), 60, 180, 90), (650, 150)], taxiway_width_m),
        "Taxiway B": make_corridor([(1480, edge_m), *make_arc((1400, 70), 80, 0, 90), (850, 150)], taxiway_width_m),
        "Apron": shapely.box(650, 130, 850, 240),
        "Road": make_corridor(
            [(750, 240), *make_arc((790, 280), 40, 180, 90), *np.c_[800 + road_x, 290 + 30 * np.cos(road_x / 60)]], 7
        ),
    }
    rotation = make_bearing_rotation(62)
    return [Section(name, shapely.transform(shape, lambda xy: xy @ rotation)) for name, shape in shapes.items()]


def compute_path_ratio(missions, sections, pattern):
    """Return the whole path, with transits and returns, over the area divided by the line spacing."""
    area_m2 = sum(section.shape.area for section in sections)
    return sum(compute_length(mission.route) for mission in missions) / (area_m2 / pattern.line_spacing_m)


def simulate_verdict(plan, sections, scene):
    """Return the verdict, from the true footprints of the missions as they are decoded from their .plan files."""
    spec, photos = FlightSpec((CAMERA.width, CAMERA.height), GSD_M * 1000, PATTERN.height_m), []
    for flight_id, mission in enumerate(plan.missions):
        plan_json = encode_qgc_plan(mission, scene.projection, plan.job.geofence, firmware_type=3)
        for shot in simulate_flight(scene, spec, decode_qgc_plan(plan_json, scene.projection))[1]:
            name = f"{flight_id}-{shot.number}"
            image = Image(id=name, name=name, path=name, status=ImageStatus.DONE, pose=shot.true_pose, flight=flight_id)
            photos.append(GeoreferencedImage(image.replace_fields(capture_time=shot.time), shot.view))
    shapes = [section.shape for section in sections]
    coverage = Coverage(shapely.union_all(shapes))
    coverage.add_covered_views([photo.view for photo in photos])
    return evaluate_coverage(coverage, photos, Settings(), state=SurveyState(sections=shapes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", type=float, nargs=2, default=(30, 15), metavar=("RUNWAY_M", "TAXIWAY_M"))
    sections, scene = make_airport(*parser.parse_args().widths), Scene.from_seed(SceneSpec(5, 5), seed=1)
    plan = plan_job(Job("mavic-3e"), sections, PATTERN, scene.projection)
    print(f"Pavement: {sum(section.shape.area for section in sections):,.0f} m2")
    for mission in plan.missions:
        print(f"{len(mission.legs)} legs, {mission.photo_count} photos, {mission.duration_minutes:.1f} minutes")
    print(f"Path / (area / line spacing): {compute_path_ratio(plan.missions, sections, PATTERN):.2f}")
    verdict = simulate_verdict(plan, sections, scene)
    print(f"{verdict.message}; gaps of {verdict.gaps.area:.1f} m2")


if __name__ == "__main__":
    main()
