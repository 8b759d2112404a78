"""The `pavescout manifest` command."""

import json

from benchmarks.common import run_pavescout
from pavescout.inference.introspection import ManifestHints, infer_manifest
from pavescout.inference.model_loading import write_manifest
from tests.support.toy_models import write_convolution_model


def test_manifest_command_requires_scaling_and_force_to_overwrite(tmp_path):
    onnx_path = write_convolution_model(tmp_path / "toy.onnx", [1, 3, 64, 96], ([[50, 0, 0]], [-30]))
    manifest, _ = infer_manifest(onnx_path, ManifestHints("marking_segmentation", (5, 5), {}, "unit"))
    write_manifest(manifest, tmp_path / "toy.json")
    command = ["manifest", onnx_path, "--for", "marking-segmenter", "--gsd", 5]
    assert "Give --force" in run_pavescout(*command, check=False).stderr
    assert "Give --scaling" in run_pavescout(*command, "--force", check=False).stderr
    run_pavescout(*command, "--force", "--scaling", "ImageNet")
    assert json.loads((tmp_path / "toy.json").read_text())["input"]["mean"][0] == 0.485
