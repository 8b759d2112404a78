"""Fine-tune on two groups of UAV-CrackX, and score the third. The weights are discarded."""

import argparse
from pathlib import Path

from benchmarks.common import make_temporary_directory, run_pavescout
from benchmarks.real_cracks import EVALUATION_SET, TABLE_HEADER, format_row, run_evaluation
from pavescout_models.datasets.discovery import read_labelled_images


def link_dataset(images, directory):
    for subdirectory in ("images", "masks"):
        (directory / subdirectory).mkdir(parents=True)
    for image in images:
        (directory / "images" / image.path.name).symlink_to(image.path.resolve())
        (directory / "masks" / image.mask.path.name).symlink_to(image.mask.path.resolve())
    rows = "".join(f"{image.path.name},{image.group}\n" for image in images)
    (directory / "split.csv").write_text(f"name,group\n{rows}")
    return directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--group", default="x4_1550", help="the one to score")
    parser.add_argument("--steps", type=int, help="in place of ten minutes")
    options = parser.parse_args()
    images = read_labelled_images(options.data / EVALUATION_SET)
    duration_options = ("--steps", options.steps) if options.steps else ("--minutes", 10)
    with make_temporary_directory() as temporary_path:
        train_images = [image for image in images if image.group != options.group]
        test_images = [image for image in images if image.group == options.group]
        train_set = link_dataset(train_images, temporary_path / "train")
        test_set = link_dataset(test_images, temporary_path / "test")
        print(TABLE_HEADER, format_row("shipped", run_evaluation(test_set)["units"]), sep="\n", flush=True)
        run_pavescout("train", train_set, "--out", temporary_path, *duration_options)
        print(format_row("fine-tuned", run_evaluation(test_set, temporary_path / "cracks.json")["units"]))


if __name__ == "__main__":
    main()
