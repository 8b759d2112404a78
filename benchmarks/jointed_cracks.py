"""False cracks on real concrete with joints and tining, through `evaluate --gsd 5`."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.real_cracks import TABLE_HEADER, format_row, run_evaluation
from pavescout_models.datasets.types import IGNORE


def read_half_size(path, flags):
    """Read the image at `path` at half size. The original is about 2.5 mm a pixel, estimated from the lane width."""
    image = cv2.imread(str(path), flags)
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def rotate_image(image, angle_deg, border_value):
    """Rotate `image` about its centre, on a canvas large enough to hold all of it."""
    if not angle_deg:
        return image
    size = np.array(image.shape[1::-1])
    transform = cv2.getRotationMatrix2D((size / 2).tolist(), angle_deg, 1)
    canvas_size = np.ceil(np.abs(transform[:, :2]) @ size).astype(int)
    transform[:, 2] += (canvas_size - size) / 2
    flags = cv2.INTER_CUBIC if image.ndim == 3 else cv2.INTER_NEAREST
    return cv2.warpAffine(image, transform, canvas_size.tolist(), flags=flags, borderValue=border_value)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", metavar="FOLDER", type=Path, help="NHA12D's Concrete_pavement_VD")
    parser.add_argument("--model")
    options = parser.parse_args()
    print(TABLE_HEADER)
    # A network detects straight lines best along its own axes, which joints need not follow.
    for angle_deg in (0, 30):
        with tempfile.TemporaryDirectory() as temporary_path:
            image_directory, mask_directory = Path(temporary_path, "images"), Path(temporary_path, "masks")
            image_directory.mkdir()
            mask_directory.mkdir()
            for photo_path in (options.directory / "Raw_images").glob("*.jpg"):
                name, image = f"{photo_path.stem}.png", read_half_size(photo_path, cv2.IMREAD_COLOR)
                mask = read_half_size(options.directory / "Masks" / name, cv2.IMREAD_GRAYSCALE) > 0
                cv2.imwrite(str(image_directory / name), rotate_image(image, angle_deg, cv2.mean(image)))
                cv2.imwrite(str(mask_directory / name), rotate_image(mask.astype("uint8"), angle_deg, IGNORE))
            units = run_evaluation(temporary_path, options.model)["units"]
        print(format_row(f"NHA12D concrete, turned {angle_deg}°", units), flush=True)


if __name__ == "__main__":
    main()
