"""Custom dense models and their manifests."""

import json

import numpy as np
import onnx
import pytest

from pavescout.errors import PavescoutError
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.introspection import ManifestHints, infer_manifest
from pavescout.inference.model_loading import OnnxModel, write_manifest
from pavescout.inference.networks import load_networks
from pavescout.inference.tiling import predict_tiled
from pavescout.settings import AnalysisSettings
from pavescout_export.export import convert_model
from tests.support.toy_models import write_convolution_model

# (weights, biases) of a layer that detects pixels whose red channel exceeds 60 %, by activation.
RED_THRESHOLD_LAYERS = {"sigmoid": ([[50, 0, 0]], [-30]), "softmax": ([[0, 0, 0], [50, 0, 0]], [0, -30])}
INPUT_SHAPES = {
    "fixed": [1, 3, 64, 96],
    "batch of 3": [3, 3, 64, 64],
    "any size": ["n", 3, "h", "w"],
    "channels last": ["n", 64, 64, 3],
}


def write_toy_manifest(directory, task, shape="fixed", activation="sigmoid"):
    layer, is_channels_last = RED_THRESHOLD_LAYERS[activation], shape == "channels last"
    onnx_path = write_convolution_model(
        directory / "toy.onnx", INPUT_SHAPES[shape], layer, channels_last=is_channels_last
    )
    write_manifest(infer_manifest(onnx_path, ManifestHints(task, (5, 5), {}, "unit"))[0], directory / "toy.json")
    return str(directory / "toy.json")


@pytest.mark.parametrize("activation", RED_THRESHOLD_LAYERS)
@pytest.mark.parametrize("shape", INPUT_SHAPES)
@pytest.mark.parametrize(
    ("task", "setting"), [("marking_segmentation", "marking_segmenter"), ("crack_segmentation", "model")]
)
def test_probability_map_matches_crop_of_any_size(tmp_path, task, setting, shape, activation):
    path = write_toy_manifest(tmp_path, task, shape, activation)
    network = load_networks(AnalysisSettings(**{setting: path}))[task]
    for height, width in [(9, 30), (64, 96), (301, 170)]:
        crop = np.full((height, width, 3), (60, 200, 200), np.uint8)
        crop[height // 3 :, width // 2 :] = (240, 0, 0)
        ((probabilities,),) = predict_tiled(network.backend, network.manifest.input, crop)
        assert probabilities.shape == (height, width)
        assert np.mean((probabilities > 0.5) == (crop[..., 0] > 153)) > 0.985
        assert 0 <= probabilities.min() < 0.01 and 0.99 < probabilities.max() <= 1


@pytest.mark.parametrize("shape", ["fixed", "channels last"])
def test_numpy_and_in_graph_preprocessing_agree(tmp_path, shape):
    layer, is_channels_last = (np.eye(3), np.zeros(3)), shape == "channels last"
    onnx_path = write_convolution_model(
        tmp_path / "toy.onnx", INPUT_SHAPES[shape], layer, channels_last=is_channels_last
    )
    classes = {"0": "a", "1": "b", "2": "c"}
    manifest, _ = infer_manifest(onnx_path, ManifestHints("marking_segmentation", (5, 5), classes, "imagenet", True))
    model = OnnxModel(manifest, onnx_path.read_bytes())
    tile = np.full((*manifest.input.size_px[::-1], 3), (255, 0, 51), np.uint8)
    expected = (np.array([0.2, 0, 1]) - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    for variant in (model, convert_model(model, "fp32", [], "folded.onnx")):
        ((output,),) = OnnxRuntimeBackend(variant).run_tiles([tile])
        assert (output[0, 0] if is_channels_last else output[:, 0, 0]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"classes": ["open", "sealed"]}, "gives 1 x 64 x 96"),
        ({"classes": ["pothole"]}, "open, sealed, joint or ignore, not pothole"),
        ({"input": {}}, "refuses the `input`"),
        ({"input": {"multiple_px": 128}}, "must be a multiple of `multiple_px`"),
        ({"output": {}}, "do not describe"),
        ({"treshold": 0.3}, "unknown field `treshold`"),
        ({"task": "marking_segmentation"}, "Name it as `marking_segmenter`"),
    ],
)
def test_invalid_manifest_is_rejected_on_load(tmp_path, overrides, message):
    path = write_toy_manifest(tmp_path, "crack_segmentation")
    fields = json.loads((tmp_path / "toy.json").read_text())
    (tmp_path / "toy.json").write_text(json.dumps(fields | overrides), "utf-8-sig")
    with pytest.raises(PavescoutError, match=message):
        load_networks(AnalysisSettings(model=path))


def save_with_external_data(model, path):
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)


def save_with_unpadded_convolution(model, path):
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones((1, 3, 3, 3), "f"), "w0"))
    onnx.save(model, path)


def save_with_argmax(model, path):
    model.graph.node.append(onnx.helper.make_node("ArgMax", ["t1"], ["labels"], axis=1))
    model.graph.output[0].name = "labels"
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("save_model", "message"),
    [
        (save_with_external_data, "external_data=False"),
        (save_with_unpadded_convolution, "94 x 62"),
        (save_with_argmax, "argmax"),
    ],
)
def test_unsupported_unet_is_rejected_when_manifest_is_inferred(tmp_path, monkeypatch, save_model, message):
    monkeypatch.chdir(tmp_path)
    write_toy_manifest(tmp_path, "crack_segmentation")
    save_model(onnx.load(path := tmp_path / "toy.onnx"), path)
    with pytest.raises(PavescoutError, match=message):
        infer_manifest(path, ManifestHints("crack_segmentation", (5, 5), {}, "unit"))
