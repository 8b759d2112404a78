"""Blurred runs of any length and position are detected, and sharp pavement is not flagged."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pavescout.ingest.image_quality import flag_relative_blur, measure_image_quality
from pavescout.storage.records.images import Image, ImageQuality, ImageStatus

# `texture_contrast` of simulated asphalt at 8 mm/px, sharp and with 11 px of motion blur.
SHARP = ImageQuality(None, texture_contrast=(0.0561, 0.0948))
BLURRED = ImageQuality(None, texture_contrast=(0.0193, 0.0385))


def find_blurred_indices(qualities):
    photos = [
        Image(id=str(index), name="", path="", status=ImageStatus.DONE, arrival_time=2.0 * index + 1)
        for index in range(len(qualities))
    ]
    flagged_qualities = flag_relative_blur(photos, dict(zip((photo.id for photo in photos), qualities, strict=True)))
    return [index for index, photo in enumerate(photos) if flagged_qualities[photo.id].fault]


def compress_jpeg(grey):
    encoded = cv2.imencode(".jpg", grey.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return cv2.imdecode(encoded[1], cv2.IMREAD_GRAYSCALE)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 60)), min_size=1, max_size=5))
def test_runs_of_any_length_and_position_are_detected(runs):
    is_blurred = [flag for flag, length in runs for _ in range(length)]
    is_blurred += [False] * all(is_blurred)
    qualities = [BLURRED if flag else SHARP for flag in is_blurred]
    assert find_blurred_indices(qualities) == np.flatnonzero(is_blurred).tolist()


def test_abrupt_change_to_smooth_pavement_is_not_blur():
    rng = np.random.default_rng(0)
    texture = cv2.GaussianBlur(rng.normal(0, 1, (600, 800)), (0, 0), 0.9)
    rough, smooth = (measure_image_quality(compress_jpeg(120 + gain * texture)) for gain in (60, 12))
    assert smooth.texture_contrast[0] < 0.3 * rough.texture_contrast[0]
    assert find_blurred_indices([smooth, rough, rough, smooth, smooth]) == []


def test_grooved_and_brushed_pavement_is_not_blur():
    rng = np.random.default_rng(0)
    aggregate = 20 * cv2.GaussianBlur(rng.normal(0, 1, (800, 1200)), (0, 0), 1.1)
    grooves = -30.0 * (np.arange(1200) % 9 < 2)
    brush_marks = 40 * cv2.GaussianBlur(rng.normal(0, 1, (800, 1200)), (0, 0), 0.7, sigmaY=9)
    for finish in (grooves, brush_marks):
        assert measure_image_quality(compress_jpeg(140 + aggregate + finish)).fault is None


def test_blur_that_leaves_only_sensor_noise_is_detected_from_the_previous_photo():
    rng = np.random.default_rng(0)
    sharp = rng.normal(120, 12, (600, 800))
    shots = [sharp, sharp, cv2.blur(sharp, (1, 31)), cv2.GaussianBlur(sharp, (0, 0), 6), sharp / 2]
    photos = [
        Image(id=str(index), name="", path="", status=ImageStatus.DONE, arrival_time=index + 1) for index in range(5)
    ]
    qualities = {
        photo.id: measure_image_quality((shot + rng.normal(0, 2, shot.shape)).astype(np.uint8))
        for photo, shot in zip(photos, shots, strict=True)
    }
    faults = [bool(quality.fault) for quality in flag_relative_blur(photos, qualities).values()]
    assert faults == [False, False, True, True, False]


def test_grass_leaving_the_view_is_not_blur():
    rng = np.random.default_rng(0)
    ground = np.vstack([rng.normal(90, 30, (900, 800)), rng.normal(120, 4, (1500, 800))])
    photos = [
        Image(id=str(index), name="", path="", status=ImageStatus.DONE, arrival_time=index + 1) for index in range(8)
    ]
    qualities = {
        photo.id: measure_image_quality(ground[240 * index :][:600].astype(np.uint8))
        for index, photo in enumerate(photos)
    }
    assert not any(quality.fault for quality in flag_relative_blur(photos, qualities).values())
