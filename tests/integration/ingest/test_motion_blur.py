"""Motion blur measurement on a rendered photo."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from pavescout.ingest.image_quality import measure_image_quality
from pavescout.simulation.flight import FlightSpec, simulate_flight
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec


def compress_jpeg(grey):
    encoded = cv2.imencode(".jpg", grey.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return cv2.imdecode(encoded[1], cv2.IMREAD_GRAYSCALE)


def test_motion_blur_is_detected_without_a_sharp_reference():
    scene = Scene.from_seed(SceneSpec(length_m=40, width_m=12), seed=1)
    flight = replace(FlightSpec(), photo_px=(1500, 1000), gsd_mm=8, speed_m_s=3)
    shot = simulate_flight(scene, flight)[1][9]
    sharp, blurred = (
        measure_image_quality(
            compress_jpeg(cv2.cvtColor(render_scene(scene, shot.view, motion_blur_px=blur_px), cv2.COLOR_RGB2GRAY))
        )
        for blur_px in (0, 11)
    )
    assert sharp.fault is None
    assert (blurred.fault, blurred.motion_blur_px) == ("motion_blur", pytest.approx(11, abs=1))
