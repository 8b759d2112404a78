"""Straight lines are stored, and are cracks only where the surface is declared to be asphalt."""

import cv2
import pytest

from pavescout import api
from tests.support.crack_images import generate_crack, project_to_pixels, render_image


def test_straight_line_counts_as_crack_only_on_declared_asphalt(tmp_path):
    straight_line = project_to_pixels([(-2, 0.4), (2, 0.4)], 33)
    crossing_crack = project_to_pixels(generate_crack((-0.6, -1.6), (-0.4, 1.6)), 33)
    cv2.imwrite(str(tmp_path / "lane.png"), render_image(straight_line, crossing_crack))

    def measure_length_m():
        return sum(crack.properties["length_m"] for crack in api.read(tmp_path / "survey").cracks)

    api.process(tmp_path / "lane.png", tmp_path / "survey", gsd=5)
    undeclared_length_m = measure_length_m()
    (tmp_path / "lane.png").unlink()  # so that no analysis can be redone
    api.report(tmp_path / "survey", surface="asphalt")
    assert measure_length_m() - undeclared_length_m == pytest.approx(4, rel=0.1)
    api.report(tmp_path / "survey", surface="concrete")
    assert measure_length_m() == pytest.approx(undeclared_length_m)
