"""Classification of arrows by template matching."""

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity

from pavescout.markings.arrow_templates import generate_arrow
from pavescout.markings.arrows import TEMPLATE_PATH, generate_templates, match_template
from pavescout.storage.records.findings import ARROW_CATEGORIES
from tests.support.marking_scenes import LEFT_ARROW


def test_stored_templates_equal_generated_templates():
    remedy = "update the file with np.savez_compressed(TEMPLATE_PATH, **generate_templates())"
    expected, stored = generate_templates(), np.load(TEMPLATE_PATH)
    assert stored["names"].tolist() == expected["names"].tolist(), remedy
    # Another platform's rounding can move a vertex by a pixel.
    assert np.abs(stored["descriptors"] - expected["descriptors"].astype(int)).mean() < 0.01, remedy


def classify_outline(outline):
    return match_template(outline)[0]


@given(st.floats(0, 360), st.floats(0.6, 1.5), st.floats(0.7, 1.4))
def test_left_and_right_arrows_are_distinguished_at_any_bearing(bearing, length_scale, width_scale):
    for sign, expected in ((1, "arrow_left"), (-1, "arrow_right")):
        shape = affinity.rotate(affinity.scale(LEFT_ARROW, length_scale, sign * width_scale), bearing)
        assert classify_outline(affinity.translate(shape, 5000, -3000)) == expected


def test_random_arrows_are_classified_and_bar_is_a_line():
    rng = np.random.default_rng(404)
    categories = list(ARROW_CATEGORIES) * 30
    predictions = [
        classify_outline(affinity.rotate(generate_arrow(rng, category), rng.uniform(0, 360))) for category in categories
    ]
    assert np.mean(np.array(predictions) == categories) > 0.98
    assert classify_outline(shapely.box(0, 0, 4, 0.4)) == "line"
