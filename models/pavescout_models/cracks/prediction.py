"""Runs a network in training form over whole images."""

from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pavescout.arrays import Array, Pixels
from pavescout_models.cracks.network import INPUT_MULTIPLE_PX, compute_line_probabilities
from pavescout_models.cracks.pseudo_labels import TeacherPrediction
from pavescout_models.training.fit import run_network

_AUGMENTED_SCALES = (1.0, 1.5)
_TILE_PX, _MARGIN_PX = 1024, 96


@torch.no_grad()
def predict_probabilities(network: nn.Module, pixels: Pixels, use_augmentation: bool = False) -> Array:
    """Return the channels of `TeacherPrediction` at each pixel, as uint8 from 0 to 255.

    With `use_augmentation` it is the mean over two scales and two rotations, which is more accurate than any one.
    """
    height, width, _ = pixels.shape
    image = torch.from_numpy(pixels).to(next(network.parameters()).device).permute(2, 0, 1)[None]
    result = np.zeros((len(TeacherPrediction._fields), height, width), np.uint8)
    for top, left in product(range(0, height, _TILE_PX), range(0, width, _TILE_PX)):
        above, before = min(top, _MARGIN_PX), min(left, _MARGIN_PX)
        tile = image[
            ..., top - above : top + _TILE_PX + _MARGIN_PX, left - before : left + _TILE_PX + _MARGIN_PX
        ].float()
        if use_augmentation:
            views = torch.cat([tile, tile.flip(2, 3)])
            upright, rotated = torch.stack([_predict_tiles(network, views, s) for s in _AUGMENTED_SCALES]).mean(dim=0)
            maps = (upright + rotated.flip(1, 2)) / 2
        else:
            (maps,) = _predict_tiles(network, tile, 1.0)
        core = maps[:, above : above + _TILE_PX, before : before + _TILE_PX]
        result[:, top : top + _TILE_PX, left : left + _TILE_PX] = (255 * core).round().byte().cpu().numpy()
    return result


def _predict_tiles(network: nn.Module, tiles: Tensor, scale: float) -> Tensor:
    size = tiles.shape[2:]
    if scale != 1:
        tiles = functional.interpolate(tiles, scale_factor=scale, mode="bicubic")
    height, width = tiles.shape[2:]
    padded = functional.pad(tiles, (0, -width % INPUT_MULTIPLE_PX, 0, -height % INPUT_MULTIPLE_PX), "replicate")
    logits, pavement = (output.float() for output in run_network(network, padded.permute(0, 2, 3, 1)))
    outputs = compute_line_probabilities(logits), pavement.sigmoid()
    lines, pavement = (functional.interpolate(maps, padded.shape[2:], mode="bilinear") for maps in outputs)
    joint = lines[:, 2:] if lines.shape[1] > 2 else 0 * pavement
    maps = torch.cat([lines[:, :2], pavement, joint], dim=1)[..., :height, :width]
    resized: Tensor = functional.interpolate(maps, size, mode="bilinear")
    return resized
