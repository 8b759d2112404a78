"""Area scores of patches and potholes on the held-out groups of real images, through `process --gsd 5`."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from pavescout.settings import Settings
from pavescout_models.datasets.area_labels import PATCH, POTHOLE, read_area_mask
from pavescout_models.datasets.crack_labels import map_label_classes, read_ground_truth
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import split_by_scene
from pavescout_models.datasets.types import IGNORE
from pavescout_models.evaluation.prediction import predict_findings

SETS = ("cracks/rdd2022-china-drone", "cracks/rdd-drone-boxes", "cracks/paveseg")


def count_pixels(truth, areas, distress, value):
    """Return the counts of correct, false, labelled and unlabelled pixels."""
    predicted = np.zeros_like(truth)
    for area in areas:
        if area["distress"] == distress:
            cv2.fillPoly(predicted, [np.rint(ring).astype(np.int32) for ring in area["pixels"]], 1)
    is_positive, is_negative = truth == value, (truth != value) & (truth != IGNORE)
    return predicted[is_positive].sum(), predicted[is_negative].sum(), is_positive.sum(), is_negative.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    settings = Settings().override_analysis(gsd_mm=5, model=options.model)
    for directory in filter(Path.exists, (options.data / name for name in SETS)):
        _, images = split_by_scene(read_labelled_images(directory))
        class_roles, truths = map_label_classes(images, {}), []
        for image in images:
            pixels = image.read_pixels()
            truths.append(read_area_mask(image, pixels, read_ground_truth(image, pixels, class_roles).mask))
        pairs = list(zip(truths, predict_findings(images, settings, "areas"), strict=True))
        for distress, value in (("patch", PATCH), ("pothole", POTHOLE)):
            correct, false, positive, negative = np.sum(
                [count_pixels(*pair, distress, value) for pair in pairs], axis=0
            )
            image_count = sum((truth == value).any() for truth in truths)
            f1 = f"{2 * correct / (correct + false + positive):.2f}" if positive else "-"
            print(f"{directory.name}, {distress} in {image_count} of {len(images)} images: ", end="")
            print(f"F1 {f1}, {false / negative:.2%} of the other area is false", flush=True)


if __name__ == "__main__":
    main()
