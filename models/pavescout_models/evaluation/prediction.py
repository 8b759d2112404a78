"""Runs `process` on labelled images."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pavescout.pipeline import batch
from pavescout.progress import make_progress_bar
from pavescout.settings import Settings
from pavescout.storage.records.findings import Centreline
from pavescout_models.datasets.types import LabelledImage


def predict_cracks(images: list[LabelledImage], settings: Settings) -> list[list[Centreline]]:
    return [
        [Centreline(crack["kind"], np.array(crack["pixels"])) for crack in cracks]
        for cracks in predict_findings(images, settings, "cracks")
    ]


def predict_findings(images: list[LabelledImage], settings: Settings, layer_name: str) -> list[list[dict[str, Any]]]:
    """Return, for each image, the properties of its features in the GeoJSON file of `layer_name`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        image_directory, survey_directory = Path(temporary_directory, "images"), Path(temporary_directory, "survey")
        image_directory.mkdir()
        with make_progress_bar() as bar:
            names = [_write_png_copy(image, image_directory) for image in bar.track(images, description="Copying")]
        batch.process_images(image_directory, survey_directory, settings, None, [])
        features = json.loads((survey_directory / f"{layer_name}.geojson").read_bytes())["features"]
    findings_by_name: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for feature in features:
        findings_by_name[feature["properties"]["image"]].append(feature["properties"])
    return [findings_by_name[name] for name in names]


def _write_png_copy(image: LabelledImage, directory: Path) -> str:
    """Write `image` upright and without a geotag, so that cracks are in label coordinates. Return its name."""
    _, png = cv2.imencode(".png", cv2.cvtColor(image.read_pixels(), cv2.COLOR_RGB2BGR))
    name = f"{hashlib.sha256(png.data).hexdigest()}.png"
    png.tofile(directory / name)
    return name
