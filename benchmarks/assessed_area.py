"""The fraction of real images, none of them trained on, that `process` assesses as pavement."""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.common import read_features, run_pavescout
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import split_by_scene

GSD_MM_BY_SET = {
    "cracks/aerial-not-pavement": 18,
    "cracks/cracksc": 3,
    "cracks/sut-crack-full": 2,
    "cracks/camcrack789": 2,
    "cracks/kaggle-uav-concrete": 3,
    "eval-only/uav-crackx": 5,
}


def measure_assessed_fraction(images, gsd_mm, model=None):
    with tempfile.TemporaryDirectory() as directory:
        (photo_directory := Path(directory, "photos")).mkdir()
        for image in images:
            shutil.copy(image.path, photo_directory)
        model_options = ("--model", model) if model else ()
        run_pavescout("process", photo_directory, "--gsd", gsd_mm, "--out", Path(directory, "survey"), *model_options)
        units = read_features(Path(directory, "survey", "units.geojson"))
    total_m2 = sum(image.read_pixels()[..., 0].size for image in images) * (gsd_mm / 1000) ** 2
    return sum(unit["properties"]["assessed_m2"] for unit in units) / total_m2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    for name, gsd_mm in GSD_MM_BY_SET.items():
        images = read_labelled_images(options.data / name)
        images = images[::9] if name.startswith("eval-only") else split_by_scene(images)[1]
        fraction = measure_assessed_fraction(images, gsd_mm, options.model)
        print(f"{name:30}{len(images):4} images{fraction:8.1%} assessed", flush=True)


if __name__ == "__main__":
    main()
