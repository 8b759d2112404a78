"""Writes a simulated survey: photos, telemetry, an orthophoto and the ground truth."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
import shapely
from pyproj import Transformer

from pavescout.errors import PavescoutError
from pavescout.flight.mission import Mission
from pavescout.geometry.polygons import extract_polygons
from pavescout.geometry.views import Georeference, OrthophotoView
from pavescout.ingest.telemetry.encoder import encode_track
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.progress import make_progress_bar
from pavescout.report.geojson import build_crack_feature, build_feature, write_features
from pavescout.settings import Settings
from pavescout.simulation import drawing
from pavescout.simulation.camera import save_photo
from pavescout.simulation.flight import FlightSpec, SimulatedShot, simulate_flight
from pavescout.simulation.render import compute_wear_mask, render_scene
from pavescout.simulation.scene import VERGE_WIDTH_M, Scene, SimulatedMarking

PHOTO_DIRECTORY, LOG_FILE, ORTHOPHOTO_FILE, TRUTH_DIRECTORY = "photos", "flight.tlog", "orthophoto.tif", "truth"
_WINDOW_PX = 1024
_MOTION_BLUR_PX = 11


def write_flight(
    scene: Scene,
    spec: FlightSpec,
    output_directory: Path,
    geotagged: bool = False,
    px4: bool = False,
    mission: Mission | None = None,
) -> list[SimulatedShot]:
    track, shots = simulate_flight(scene, spec, mission)
    _delete_previous_photos(output_directory / PHOTO_DIRECTORY)
    packets = encode_track(track, spec.boot_utc, px4)
    (output_directory / LOG_FILE).write_bytes(b"".join(packet.to_record() for packet in packets))

    def write_photo(shot: SimulatedShot) -> None:
        estimated_pose = interpolate_pose(track, shot.time, Settings(), "exif") if geotagged else None
        assert not isinstance(estimated_pose, str)
        camera_time_s = spec.boot_utc + shot.time + spec.camera_clock_error_s
        blur_px = _MOTION_BLUR_PX * (shot.number in spec.blurred_shots)
        pixels = render_scene(scene, shot.view, shot_number=shot.number, motion_blur_px=blur_px)
        path = output_directory / PHOTO_DIRECTORY / get_photo_name(shot)
        save_photo(path, pixels, spec.intrinsics, camera_time_s, estimated_pose)

    with ThreadPoolExecutor(4) as pool, make_progress_bar() as bar:
        list(bar.track(pool.map(write_photo, shots), len(shots), description="Rendering photos"))
    cameras = []
    for shot in shots:
        position, utc = shapely.Point(shot.view.position[:2]), spec.boot_utc + shot.time
        name, height_m = get_photo_name(shot), shot.true_pose.height_m
        cameras.append(build_feature(position, scene.projection, name=name, height_m=height_m, utc=utc))
    write_features(output_directory / TRUTH_DIRECTORY / "photos.geojson", cameras)
    return shots


def get_photo_name(shot: SimulatedShot) -> str:
    return f"SIM_{shot.number:04d}.jpg"


def write_orthophoto(scene: Scene, gsd_m: float, path: Path, crs: str | None = None) -> None:
    """Write a north-up GeoTIFF in `crs`, or else the local UTM zone, transparent beyond the verges."""
    spec, projection = scene.spec, scene.projection
    zone = int((spec.longitude + 180) // 6) % 60 + 1
    crs = crs or f"EPSG:{(32600 if spec.latitude >= 0 else 32700) + zone}"
    to_crs = Transformer.from_crs(projection.crs, crs, always_xy=True)
    boundary = scene.get_outline(VERGE_WIDTH_M)
    x, y = to_crs.transform(*boundary.T)
    steps = np.array(to_crs.transform([0, gsd_m, 0], [0, 0, gsd_m])).T
    pixel_width, pixel_height = np.hypot(*(steps[1:] - steps[0]).T).tolist()
    width, height = round(np.ptp(x) / pixel_width), round(np.ptp(y) / pixel_height)
    transform = (pixel_width, 0, float(x.min()), 0, -pixel_height, float(y.max()))
    view = OrthophotoView(width, height, Georeference(crs, transform), projection)
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    colour = {"count": 4, "dtype": "uint8", "photometric": "rgb", "alpha": "yes"}
    georeference = {"crs": crs, "transform": rasterio.Affine(*transform)}

    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        rasterio.open(path, "w", "GTiff", width, height, **layout, **colour, **georeference) as file,
        make_progress_bar() as bar,
    ):
        windows = view.box.split_into_grid(_WINDOW_PX, multiple_px=256)
        for box in bar.track(windows, description="Rendering the orthophoto"):
            mask = drawing.fill_polygons((box.height, box.width), [view.to_pixels(boundary) - box[:2]]) > 0.5
            if mask.any():
                bands = np.dstack([render_scene(scene, view, box), np.full(mask.shape, 255, np.uint8)])
                window = ((box.top, box.bottom), (box.left, box.right))
                file.write(bands.transpose(2, 0, 1) * mask, window=window)


def write_ground_truth(scene: Scene, output_directory: Path) -> None:
    projection = scene.projection
    cracks = [build_crack_feature(crack, projection) for crack in scene.true_cracks]
    markings = [
        build_feature(
            marking.outline,
            projection,
            category=marking.category,
            colour=marking.colour,
            area_m2=round(marking.outline.area, 3),
            damage_ratio=round(compute_true_damage_ratio(scene, marking), 3),
        )
        for marking in scene.markings
    ]
    outline = shapely.Polygon(scene.get_outline())
    standard = "D6433" if scene.spec.layout == "road" else "D5340"
    name = "Runway" if scene.spec.layout == "runway-end" else "Taxiway"
    site = build_feature(
        outline, projection, name=name, standard=standard, surface=scene.spec.surface, bearing_deg=scene.bearing_deg
    )
    for name, features in (("cracks", cracks), ("markings", markings), ("site", [site])):
        write_features(output_directory / TRUTH_DIRECTORY / f"{name}.geojson", features)


def compute_true_damage_ratio(scene: Scene, marking: SimulatedMarking, region: shapely.Geometry | None = None) -> float:
    """Return the worn fraction of `marking`, or of its part `region`, by uniform sampling of its triangles."""
    paint = region or marking.outline
    paint = extract_polygons(paint & marking.striations if marking.striations else paint)
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(paint))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    weights = np.random.default_rng(0).dirichlet((1, 1, 1), 8000)
    is_worn = compute_wear_mask(scene, marking, (weights @ corners).astype(np.float32))
    return float(np.average(is_worn.mean(axis=1), weights=shapely.area(triangles)))


def _delete_previous_photos(photo_directory: Path) -> None:
    photo_directory.mkdir(parents=True, exist_ok=True)
    existing_paths = list(photo_directory.iterdir())
    if not all(path.match("SIM_*.jpg") for path in existing_paths):
        raise PavescoutError(f"{photo_directory} holds files that no simulation made. Choose another --out.")
    for path in existing_paths:
        path.unlink()
