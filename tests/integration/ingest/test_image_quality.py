"""Image quality measurement on real photos."""

import cv2
import pytest

from pavescout.ingest.image_quality import flag_relative_blur, measure_image_quality
from pavescout.storage.records.images import Image, ImageStatus


def find_blurred_indices(qualities):
    photos = [
        Image(id=str(index), name="", path="", status=ImageStatus.DONE, arrival_time=2.0 * index + 1)
        for index in range(len(qualities))
    ]
    flagged_qualities = flag_relative_blur(photos, dict(zip((photo.id for photo in photos), qualities, strict=True)))
    return [index for index, photo in enumerate(photos) if flagged_qualities[photo.id].fault]


@pytest.mark.parametrize("flight_name", ["mirafiori-rtk", "garfield-carpark", "mini3-car-park"])
def test_real_sharp_flights_are_not_flagged(real_data_directory, flight_name):
    paths = sorted((real_data_directory / "flights" / flight_name / "images").iterdir())
    qualities = [measure_image_quality(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path in paths]
    assert len(qualities) >= 5
    assert find_blurred_indices(qualities) == []


def test_real_photos_pass_inspection_and_degraded_copies_fail(real_data_directory):
    for dataset in ("flights/mirafiori-rtk", "flights/garfield-carpark", "cracks/uav-pdd2023-samples"):
        for path in sorted((real_data_directory / dataset / "images").iterdir())[::3]:
            grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            assert measure_image_quality(grey).fault is None
            blurred_quality = measure_image_quality(cv2.blur(grey, (1, 13)))
            assert (blurred_quality.fault, blurred_quality.motion_blur_px) == ("motion_blur", pytest.approx(13, abs=4))
            if dataset.startswith("flights"):  # UAV-PDD2023's smooth roads have too little texture
                assert measure_image_quality(cv2.GaussianBlur(grey, (0, 0), 4)).fault == "out_of_focus"
            assert measure_image_quality(grey // 14).fault == "underexposed"
            assert measure_image_quality(cv2.multiply(grey, 8)).fault == "overexposed"
