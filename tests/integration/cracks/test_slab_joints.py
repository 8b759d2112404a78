"""The joint filter within `pavescout process`."""

import cv2
import numpy as np
import pytest

from benchmarks.common import read_features, run_pavescout
from pavescout.cracks.metrics import compute_length_metrics
from tests.support.crack_images import generate_crack, project_to_pixels, render_image


@pytest.mark.parametrize("bearing", [0, 33])
def test_process_reports_crack_but_not_slab_joints(tmp_path, bearing):
    joints = [project_to_pixels(line, bearing) for line in ([(-4, 0.4), (4, 0.4)], [(1.2, -4), (1.2, 4)])]
    crossing_crack = project_to_pixels(generate_crack((-0.6, -1.6), (-0.4, 1.6)), bearing)
    cv2.imwrite(str(tmp_path / "slabs.png"), render_image(*joints, crossing_crack))
    run_pavescout("process", tmp_path / "slabs.png", "--gsd", 5, "--out", tmp_path / "out")
    predictions = [
        np.array(feature["properties"]["pixels"]) for feature in read_features(tmp_path / "out/cracks.geojson")
    ]
    metrics = compute_length_metrics(predictions, [crossing_crack], 6)
    assert metrics.hi < 0.05
    assert metrics.mei < 0.05
