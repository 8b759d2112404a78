"""Crack widths in the outputs of a processed survey."""

import numpy as np
import pytest

from benchmarks.width_cracks import measure_crack_widths, set_crack_widths
from pavescout.simulation.scene import Scene, SceneSpec


def test_survey_outputs_contain_measured_widths(tmp_path):
    scene = set_crack_widths(Scene.from_seed(SceneSpec(8, 6, 0), 71), np.linspace(0.011, 0.04, 16))
    cracks = list(measure_crack_widths(scene, 0.005, tmp_path))
    assert len(cracks) >= 2
    for true_m, crack in cracks:
        assert crack["width_mm"] == pytest.approx(1000 * true_m, rel=0.2)
        assert crack["severity"] == "medium"
