"""The preflight checks of the computer: its models, back ends and throughput."""

import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from pavescout.arrays import Pixels
from pavescout.errors import PavescoutError
from pavescout.geometry.box import Box
from pavescout.inference.backend import OnnxRuntimeBackend, count_available_cores
from pavescout.inference.backend_divergence import MAX_DIVERGENCE, compute_divergence
from pavescout.inference.gpu.nvidia import should_use_gpu
from pavescout.inference.gpu.selection import BackendSelection, describe_selections, select_backend
from pavescout.inference.model_loading import OnnxModel, load_models
from pavescout.inference.networks import build_networks
from pavescout.inference.tiling import compute_max_tile_size
from pavescout.pipeline.messages import AnalysisRequest
from pavescout.pipeline.worker import handle_analysis_request
from pavescout.settings import Settings
from pavescout.simulation.render import render_scene
from pavescout.simulation.samples import render_sample_tiles
from pavescout.simulation.scene import Scene, SceneSpec, make_orthophoto_view
from pavescout.storage.records.analysis import AnalysisTask
from pavescout.storage.records.models import ImageInput, ModelRole

_TEST_PHOTO_BOX = Box(0, 0, 5472, 3648)
_TEST_TILE_COUNT = 8


class HardwareChecks:
    """Each check depends on the previous one. It returns a summary, or raises `PavescoutError` with the remedy."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._models: dict[ModelRole, OnnxModel] = {}
        self._selections: dict[ModelRole, BackendSelection] = {}

    @property
    def is_loaded(self) -> bool:
        return bool(self._selections)

    @property
    def uses_gpu(self) -> bool:
        return any(selection.kind != "cpu" for selection in self._selections.values())

    def check_models(self) -> str:
        self._models = load_models(self._settings.analysis)
        manifests = [model.manifest for model in self._models.values()]
        return ", ".join(f"{manifest.name} ({manifest.sha256[:12]})" for manifest in manifests)

    def check_backends(self) -> str:
        analysis = self._settings.analysis
        self._selections = {role: select_backend(model, analysis) for role, model in self._models.items()}
        text = describe_selections(self._selections.values())
        acceptable_kinds = {"tensorrt", "cuda"} if analysis.backend == "best" else {analysis.backend}
        selected_kinds = {selection.kind for selection in self._selections.values()}
        if should_use_gpu(analysis) and selected_kinds - acceptable_kinds:
            raise PavescoutError(text)
        return f"{text} {count_available_cores()} CPU cores."

    def check_backend_divergence(self) -> str:
        """Compare each model on the GPU with the same model on the CPU, on simulated pavement."""
        results = []
        for role, (manifest, backend, kind, _) in self._selections.items():
            if kind == "cpu":
                continue
            tiles = render_sample_tiles(manifest, _TEST_TILE_COUNT)
            tiles += _make_boundary_tiles(tiles[0], manifest.input)
            divergence = compute_divergence(OnnxRuntimeBackend(self._models[role]), backend, manifest, tiles)
            # CUDA's FP32 convolutions round as FP16 does.
            is_int8 = (kind, self._settings.analysis.precision) == ("tensorrt", "int8")
            if divergence > (max_divergence := MAX_DIVERGENCE["int8" if is_int8 else "fp16"]):
                raise PavescoutError(
                    f"{manifest.name} on {backend.name} drifts {divergence:.1%} from the CPU, and the "
                    f"limit is {max_divergence:.0%}. Export it in a higher precision, or change `backend`."
                )
            results.append(f"{manifest.name} {divergence:.2%}")
        return f"drift from the CPU: {', '.join(results)}"

    def check_throughput(self) -> str:
        """Measure one worker's time to decode and analyse a whole simulated photo."""
        networks = build_networks({role: selection[:2] for role, selection in self._selections.items()})
        scene = Scene.from_seed(SceneSpec(length_m=8, width_m=6, bearing_deg=0), seed=0)
        sample = render_scene(scene, make_orthophoto_view(scene, 0.004), Box(400, 400, 1768, 2224))
        with tempfile.TemporaryDirectory() as temporary_directory:
            path = Path(temporary_directory, "photo.jpg")
            cv2.imwrite(str(path), np.tile(sample, (2, 4, 1))[..., ::-1])
            task = AnalysisTask("", 0, _TEST_PHOTO_BOX, (0.004, 0.004))
            request = AnalysisRequest(task, os.fsencode(path), _TEST_PHOTO_BOX, False)
            handle_analysis_request(request, networks, self._settings.wear)
            start_time_s = time.perf_counter()
            result = handle_analysis_request(request, networks, self._settings.wear)
            duration_s = time.perf_counter() - start_time_s
        # A user's model is not required to detect simulated cracks.
        if not (result.observation.centrelines or self._settings.analysis.model):
            raise PavescoutError("The model finds no crack in a test image. Reinstall pavescout.")
        return f"{1 / duration_s:.2f} whole 20 MP photos a second; overlapping photos take less"


def _make_boundary_tiles(tile: Pixels, input_spec: ImageInput) -> list[Pixels]:
    """Return tiles of the smallest, thinnest and largest shapes that an engine must accept."""
    if input_spec.size_px:
        return []
    min_size_px, (max_size_px, _) = input_spec.multiple_px, compute_max_tile_size(input_spec)
    largest_tile = np.pad(tile, ((0, max_size_px - len(tile)),) * 2 + ((0, 0),), "symmetric")
    middle = slice(len(tile) // 2, len(tile) // 2 + min_size_px)
    return [largest_tile[middle, middle], largest_tile[middle], largest_tile[:, middle], largest_tile]
