"""Straight and wide cracks drawn on real asphalt that the model never trained on, through `evaluate --gsd 5`.

The drawing shares no code with the simulator or with training.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.real_cracks import run_evaluation
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import split_by_scene
from pavescout_models.datasets.types import IGNORE

GSD_MM = 5
SUPERSAMPLING = 4
CASES = (
    ("Straight, surface declared as asphalt", (6, 20), 0, '[pci]\nsurface = "asphalt"'),
    ("Straight", (6, 20), 0, ""),
    ("Wide and open", (30, 90), 0.3, ""),
)


def load_backgrounds(data_directory):
    """Return every ninth tile of UAV-CrackX, and the held-out photos of two sets of asphalt streets."""
    images = read_labelled_images(data_directory / "eval-only/uav-crackx")[::9]
    for name in ("cracksc", "sut-crack-full"):
        images += split_by_scene(read_labelled_images(data_directory / "cracks" / name))[1][::2]
    return [cv2.imread(str(image.path)) for image in images]


def draw_crack(rng, image, width_mm, roughness):
    """Return the image with a crack through its middle, and a mask in which all else is IGNORE."""
    size = np.array(image.shape[1::-1])
    angle = rng.uniform(0, np.pi)
    direction, normal = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    distances = np.arange(-size.max(), size.max(), 6)
    offsets = np.cumsum(rng.normal(0, 6 * roughness, len(distances)))
    points = size / 2 + np.outer(distances, direction) + np.outer(offsets - offsets[len(offsets) // 2], normal)
    widths_px = width_mm / GSD_MM * np.exp(rng.normal(0, roughness / 2, len(points)))
    canvas = np.zeros(SUPERSAMPLING * size[::-1], np.uint8)
    vertices = np.rint(SUPERSAMPLING * points).astype(int).tolist()
    for start, end, width_px in zip(vertices, vertices[1:], widths_px, strict=False):
        cv2.line(canvas, start, end, 255, round(SUPERSAMPLING * width_px))
    coverage = cv2.GaussianBlur(cv2.resize(canvas, size, interpolation=cv2.INTER_AREA) / 255, (0, 0), 0.6)
    mask = np.full(image.shape[:2], IGNORE, np.uint8)
    cv2.polylines(mask, [np.rint(points).astype(np.int32)], False, 1, 2)
    return (image * (1 - rng.uniform(0.6, 0.9) * coverage[..., None])).astype(np.uint8), mask


def write_dataset(directory, backgrounds, width_range_mm, roughness):
    rng = np.random.default_rng(0)
    for part in ("images", "masks"):
        (directory / part).mkdir(parents=True)
    for index, background in enumerate(backgrounds):
        image, mask = draw_crack(rng, background, rng.uniform(*width_range_mm), roughness)
        cv2.imwrite(str(directory / f"images/{index}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 92])
        cv2.imwrite(str(directory / f"masks/{index}.png"), mask)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    backgrounds = load_backgrounds(options.data)
    for name, width_range_mm, roughness, settings in CASES:
        with tempfile.TemporaryDirectory() as directory:
            write_dataset(dataset_directory := Path(directory, "labels"), backgrounds, width_range_mm, roughness)
            (settings_path := Path(directory, "settings.toml")).write_text(settings)
            classes = run_evaluation(dataset_directory, options.model, "--settings", settings_path)["classes"]
        missed, not_open = classes["any crack"]["mei"], classes["open"]["mei"]
        rates = f"{1 - missed:.1%} detected, {not_open - missed:.1%} reported as sealed"
        print(f"{name}: {classes['open']['true']:.0f} m, {rates}", flush=True)


if __name__ == "__main__":
    main()
