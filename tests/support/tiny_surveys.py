"""Flights of a few tiny photos, and models of one convolution, for tests that run thousands of commands.

The pavement has one crack of each primary colour, and each crack model detects one colour. Results of different
models, dates or poses therefore differ by metres, while the pipeline runs unmodified.
"""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import shapely
from onnx import TensorProto, helper, numpy_helper

from pavescout.flight.mission import Mission
from pavescout.geometry.views import build_remap_grid
from pavescout.inference.model_loading import compute_graph_sha256, write_manifest
from pavescout.ingest.telemetry.encoder import encode_track
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.report.geojson import build_feature, write_features
from pavescout.settings import Settings
from pavescout.simulation.camera import save_photo
from pavescout.simulation.flight import BOOT_UTC, FlightSpec, simulate_flight
from pavescout.simulation.output import LOG_FILE, PHOTO_DIRECTORY, get_photo_name
from pavescout.simulation.scene import Scene, SceneSpec
from pavescout.storage.records.models import ImageInput, ModelManifest, ModelOutput

COLOURS = ("red", "green", "blue")
YEAR_S = 365 * 86_400
SPACING_M = 0.8

_FLIGHT = FlightSpec(photo_px=(320, 240), gsd_mm=8, height_m=3, speed_m_s=0.8, gnss_noise_m=0.02)
_SCENE = Scene.from_seed(SceneSpec(length_m=6, width_m=4, bearing_deg=90), seed=1)
_GROUND_SIZE_M, _GROUND_GSD_M = np.array([16, 6]), 0.008


def write_tiny_flight(directory, start_m, photo_count, time_offset_s=0, geotagged=False, longitude_offset=0):
    """Fly east from `start_m`, and write the log and photos. Return each photo's UTC exposure time by path."""
    spec = replace(_FLIGHT, boot_utc=BOOT_UTC + time_offset_s)
    scene = replace(_SCENE, spec=replace(_SCENE.spec, longitude=_SCENE.spec.longitude + longitude_offset))
    leg = np.array([[start_m, 0], [start_m + (photo_count - 1) * SPACING_M, 0]])
    track, shots = simulate_flight(scene, spec, Mission([leg], spec.height_m, spec.speed_m_s, SPACING_M))
    (directory / PHOTO_DIRECTORY).mkdir(parents=True)
    (directory / LOG_FILE).write_bytes(b"".join(packet.to_record() for packet in encode_track(track, spec.boot_utc)))
    ground, exposure_times = _render_ground(age_years=round(time_offset_s / YEAR_S)), {}
    for shot in shots:
        grid = build_remap_grid(shot.view.box, lambda pixels, view=shot.view: _to_ground_pixels(view.to_ground(pixels)))
        path, utc = directory / PHOTO_DIRECTORY / get_photo_name(shot), spec.boot_utc + shot.time
        pose = interpolate_pose(track, shot.time, Settings(), "exif") if geotagged else None
        save_photo(path, cv2.remap(ground, grid, None, cv2.INTER_LINEAR), spec.intrinsics, utc, pose)
        exposure_times[path] = utc
    return exposure_times


def write_tiny_site(path, west_m, east_m):
    section = {"name": "Taxiway", "standard": "D5340", "surface": "asphalt"}
    write_features(path, [build_feature(shapely.box(west_m, -1, east_m, 1), _SCENE.projection, **section)])
    return path


def project_geometry(geometry):
    """Return a GeoJSON geometry in metres."""
    return shapely.transform(shapely.geometry.shape(geometry), _SCENE.projection.to_metres)


def write_tiny_models(directory):
    """Return the manifest paths of a crack model for each of `COLOURS`, a "detector" and a "segmenter"."""
    directory.mkdir(parents=True)
    never, always = ([0, 0, 0], -9), ([0, 0, 0], 9)
    paths = {}
    for colour, weights in zip(COLOURS, 0.3 * np.eye(3) - 0.1, strict=True):
        paths[colour] = _write_model(directory, colour, "crack_segmentation", "open", [(weights, -7), always])
    paths["detector"] = _write_model(directory, "detector", "marking_detection", "line", [never] * 3, (42, 52))
    paths["segmenter"] = _write_model(directory, "segmenter", "marking_segmentation", "marking", [never])
    return paths


def _write_model(directory, name, task, class_name, outputs, resolution_mm=(4, 12)):
    """Write a model with one probability map for each (RGB weights, bias) of `outputs`."""
    nodes = [
        helper.make_node("Cast", ["image"], ["levels"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["levels"], ["planes"], perm=[0, 3, 1, 2]),
    ]
    initialisers, output_infos = [], []
    for index, (weights, bias) in enumerate(outputs):
        arrays = {f"weights{index}": np.reshape(weights, (1, 3, 1, 1)), f"bias{index}": np.array([bias])}
        initialisers += [numpy_helper.from_array(array.astype(np.float32), key) for key, array in arrays.items()]
        nodes.append(helper.make_node("Conv", ["planes", *arrays], [f"logits{index}"]))
        nodes.append(helper.make_node("Sigmoid", [f"logits{index}"], [f"map{index}"]))
        output_infos.append(helper.make_tensor_value_info(f"map{index}", TensorProto.FLOAT, [None] * 4))
    input_info = helper.make_tensor_value_info("image", TensorProto.UINT8, [1, None, None, 3])
    graph = helper.make_graph(nodes, name, [input_info], output_infos, initialisers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, graph_path := directory / f"{name}.onnx")
    manifest = ModelManifest(
        name=name,
        task=task,
        file=graph_path.name,
        sha256=compute_graph_sha256(graph_path.read_bytes()),
        classes=(class_name,),
        input=ImageInput(context_px=16),
        output=ModelOutput(),
        resolution_mm=resolution_mm,
        threshold=0.5,
        licence="CC0-1.0",
        trained_on=(),
    )
    write_manifest(manifest, directory / f"{name}.json")
    return directory / f"{name}.json"


def _to_ground_pixels(points_m):
    return (points_m * (1, -1) + _GROUND_SIZE_M / 2) / _GROUND_GSD_M


def _render_ground(age_years):
    """Return textured pavement, whose cracks lie 0.25 m further north for each of `age_years`."""
    width, height = (_GROUND_SIZE_M / _GROUND_GSD_M).astype(int)
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 50, (height, width)).astype(np.float32), None, 1.2)
    ground = np.dstack([(130 + noise).clip(0, 255).astype(np.uint8)] * 3)
    east_m = np.linspace(-8, 8, 800)
    for index, colour in enumerate((110 * np.eye(3)).tolist()):
        north_m = 0.55 * (index - 1) + 0.25 * age_years + 0.06 * np.sin(7 * east_m + index) + 0.02 * np.sin(23 * east_m)
        points = _to_ground_pixels(np.column_stack([east_m, north_m])).round().astype(np.int32)
        cv2.polylines(ground, [points], False, colour, 3, cv2.LINE_AA)
    return ground
