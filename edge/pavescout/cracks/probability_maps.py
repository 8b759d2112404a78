"""Predicts crack and surface probability maps with a dense or YOLO model."""

from typing import NamedTuple

import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.geometry.resize import resize_image
from pavescout.inference.networks import Network
from pavescout.inference.tiling import predict_tiled
from pavescout.inference.yolo import predict_class_maps
from pavescout.storage.records.models import JOINT_CLASS, SURFACE_CLASSES


class CrackMaps(NamedTuple):
    """Probability maps, whose cell size in pixels is a power of two. A map that the model lacks is None."""

    open: Array
    sealed: Array
    pavement: Array
    joint: Array | None = None  # the part of `open + sealed` that is as straight as a joint
    concrete: Array | None = None  # the part of `pavement` that is concrete
    patch: Array | None = None
    pothole: Array | None = None


def predict_crack_maps(network: Network, pixels: Pixels, region_of_interest: Array | None = None) -> CrackMaps:
    manifest = network.manifest
    if manifest.is_dense:
        outputs = predict_tiled(network.backend, manifest.input, pixels, region_of_interest=region_of_interest)
    else:
        outputs = [predict_class_maps(network, pixels)]
    cracks = outputs[0]
    maps = dict(zip(manifest.active_classes, cracks, strict=True))
    pavement = _predict_pavement(network.pavement, network, pixels) if network.pavement else outputs[1][0]
    zeros = np.zeros(cracks.shape[1:], cracks.dtype)
    has_surfaces = not network.pavement and len(outputs[1]) == len(SURFACE_CLASSES)
    surfaces = outputs[1][1:] if has_surfaces else ()
    return CrackMaps(maps.get("open", zeros), maps.get("sealed", zeros), pavement, maps.get(JOINT_CLASS), *surfaces)


def _predict_pavement(pavement_network: Network, crack_network: Network, pixels: Pixels) -> Array:
    """Predict the pavement map, downsampling `pixels` if the crack model's resolution is finer."""
    ratio = pavement_network.manifest.resolution_mm[0] / crack_network.manifest.resolution_mm[0]
    factor = 2 ** round(np.log2(max(1, ratio)))
    size = -(-pixels.shape[1] // factor), -(-pixels.shape[0] // factor)
    return predict_crack_maps(pavement_network, resize_image(pixels, size)).pavement
