"""Images that are narrower than the narrowest strip of detected pavement that is kept."""

import cv2
import pytest

from pavescout import api
from tests.support.crack_images import PIXEL_M, generate_crack, project_to_pixels, render_image


def test_image_under_half_a_metre_wide_is_assessed(tmp_path):
    image = render_image(project_to_pixels(generate_crack((-0.6, 0), (0.6, 0)), 90))[402:498, 306:594]
    cv2.imwrite(str(tmp_path / "strip.png"), image)
    api.process(tmp_path / "strip.png", tmp_path / "survey", gsd=PIXEL_M * 1000)
    result = api.read(tmp_path / "survey")
    assert sum(unit.properties["assessed_m2"] for unit in result.units) == pytest.approx(0.48 * 1.44, abs=0.06)
    assert sum(crack.properties["length_m"] for crack in result.cracks) == pytest.approx(1.25, rel=0.15)
