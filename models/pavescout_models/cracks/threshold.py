"""Selects the probability threshold that balances false and missed crack length."""

import numpy as np
import torch

from pavescout.arrays import Array
from pavescout.cracks.centrelines import trace_mask_centrelines
from pavescout.cracks.detection import extract_lines
from pavescout.cracks.linking import link_centrelines
from pavescout.cracks.metrics import LengthMetrics, compute_length_metrics
from pavescout.cracks.probability_maps import CrackMaps
from pavescout.geometry.box import Box
from pavescout.storage.records.findings import Centreline
from pavescout_models.cracks.examples import JOINT, CrackExample
from pavescout_models.cracks.network import CRACK_STRIDE, INPUT_MULTIPLE_PX, CrackProbabilityModel
from pavescout_models.datasets.crack_labels import BACKGROUND
from pavescout_models.datasets.types import IGNORE

DEFAULT_THRESHOLD = 0.5
_CANDIDATE_THRESHOLDS = (0.15, 0.25, 0.35, 0.43, DEFAULT_THRESHOLD, 0.57, 0.64, 0.7, 0.75, 0.8, 0.85)
_MAX_IMAGE_COUNT, _WINDOW_RADIUS_PX, _SIZE_MULTIPLE_PX = 40, 336, INPUT_MULTIPLE_PX
_NOMINAL_PIXEL_M, _TOLERANCE_PX = 0.005, 6


def select_threshold(network: CrackProbabilityModel, examples: list[CrackExample]) -> float:
    """Return the best candidate threshold on training `examples`, so that held-out images stay unseen."""
    totals = np.full(len(_CANDIDATE_THRESHOLDS), LengthMetrics())
    for example in examples[:: len(examples) // _MAX_IMAGE_COUNT + 1]:
        layers = _crop_window(example)
        mask = layers[..., 3]
        crack_mask = ~np.isin(mask, (BACKGROUND, JOINT, IGNORE))
        # Skip partly labelled images, such as those from boxes: false positives need complete labels.
        if mask.size and np.mean(mask == IGNORE) < 0.01 + 4 * np.mean(crack_mask):
            totals += _score_thresholds(network, layers[..., :3], crack_mask)
    if not totals[0].true_length:
        return DEFAULT_THRESHOLD
    return _CANDIDATE_THRESHOLDS[int(np.argmin([max(total.hi, total.mei) for total in totals]))]


def _crop_window(example: CrackExample) -> Array:
    layers = example.load_layers()
    centre = example.crack_points[len(example.crack_points) // 2 :][:1] if len(example.crack_points) else [[0, 0]]
    image_box = Box(0, 0, *layers.shape[1::-1])
    box = Box.from_points(np.array(centre)).add_margin(_WINDOW_RADIUS_PX).clip_to_bounds(image_box)
    height, width = (side - side % _SIZE_MULTIPLE_PX for side in (box.height, box.width))
    return np.array(layers[box.slices][:height, :width])


@torch.no_grad()
def _score_thresholds(network: CrackProbabilityModel, pixels: Array, crack_mask: Array) -> list[LengthMetrics]:
    (lines,), (surface,) = network(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    open_map, sealed_map, *joint_map = lines.numpy()
    maps = CrackMaps(open_map, sealed_map, surface[0].numpy(), *joint_map)
    pixels = np.ascontiguousarray(pixels)
    truth, cell_m = trace_mask_centrelines(crack_mask), CRACK_STRIDE * _NOMINAL_PIXEL_M
    scores = []
    for threshold in _CANDIDATE_THRESHOLDS:
        centrelines, _ = extract_lines(maps, pixels, _NOMINAL_PIXEL_M, threshold)
        cracks = link_centrelines([Centreline(line.kind, (line.points + 0.25) * cell_m) for line in centrelines])
        predicted = [crack.points / _NOMINAL_PIXEL_M for crack in cracks]
        scores.append(compute_length_metrics(predicted, truth, _TOLERANCE_PX))
    return scores
