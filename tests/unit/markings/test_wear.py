"""Wear and colour estimation of markings."""

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pavescout.markings.wear import thresholding
from pavescout.markings.wear.estimation import (
    REASON_OVEREXPOSED,
    REASON_TOO_FEW_PIXELS,
    REASON_UNEVEN_LIGHT,
    MarkingSample,
    estimate_wear,
)
from pavescout.markings.wear.method_comparison import compare_estimators
from pavescout.settings import WearSettings

WHITE, YELLOW = (215, 215, 212), (222, 186, 60)
ASPHALT, CONCRETE = ((90, 90, 92), 12), ((192, 188, 180), 6)
Y, X = np.mgrid[:100, :340]


def render_bar(wear, paint=WHITE, pavement=ASPHALT, shadow=None, width_px=40, seed=0, pixel_m=0.01):
    """Return a sample of a painted bar with its true footprint, and its true damage ratio."""
    rng = np.random.default_rng(seed)
    footprint = (np.abs(Y - 49.5) < width_px / 2) & (np.abs(X - 170) < 140)
    wear_noise = cv2.GaussianBlur(rng.standard_normal(X.shape), (0, 0), 2.5)
    worn_mask = wear_noise <= np.quantile(wear_noise[footprint], wear) if wear else np.zeros(X.shape, bool)
    paint_mask = (footprint & ~worn_mask)[..., None]
    texture = rng.standard_normal((*X.shape, 1))
    image = np.where(paint_mask, paint + 8 * texture, pavement[0] + pavement[1] * texture)
    if shadow is not None:
        image[shadow] *= 0.42
    pixels = cv2.GaussianBlur(image, (3, 3), 0.5).clip(0, 255).astype(np.uint8)
    return MarkingSample(pixels, footprint, ~footprint, pixel_m, pixel_m), worn_mask[footprint].mean()


@pytest.mark.parametrize("shadow", [None, X < 140, X + Y < 200, np.abs(X - Y / 2 - 150) < 15, X >= 0])
@pytest.mark.parametrize(("paint", "pavement"), [(WHITE, ASPHALT), (YELLOW, ASPHALT), (YELLOW, CONCRETE)])
def test_new_paint_and_bare_pavement_give_extreme_ratios(paint, pavement, shadow):
    assert estimate_wear(render_bar(0, paint, pavement, shadow)[0], WearSettings()).damage_ratio < 0.02
    assert estimate_wear(render_bar(1, paint, pavement, shadow)[0], WearSettings()).damage_ratio > 0.95


@example(wear=0.5, angle=0.5, appearance=(WHITE, ASPHALT), width_px=12, seed=6)
@given(
    wear=st.floats(0, 0.8),
    angle=st.floats(0.5, np.pi - 0.5),
    appearance=st.sampled_from([(WHITE, ASPHALT), (YELLOW, ASPHALT), (YELLOW, CONCRETE)]),
    width_px=st.integers(12, 50),
    seed=st.integers(0, 99),
)
def test_a_hard_shadow_across_a_marking_is_not_wear(wear, angle, appearance, width_px, seed):
    shadow = (X - 150) * np.sin(angle) + (Y - 50) * np.cos(angle) < 0
    sample, true_ratio = render_bar(wear, *appearance, shadow, width_px, seed)
    assert estimate_wear(sample, WearSettings()).damage_ratio == pytest.approx(true_ratio, abs=0.06)


def test_white_paint_on_concrete_is_rated():
    sample, true_ratio = render_bar(0.3, (238, 238, 235), CONCRETE)
    assert estimate_wear(sample, WearSettings()).damage_ratio == pytest.approx(true_ratio, abs=0.04)


@pytest.mark.parametrize("method", ["published", "otsu", "two_means", "mixture"])
def test_grey_level_methods_need_even_light_and_two_classes(method):
    sample, true_ratio = render_bar(0.3)
    assert estimate_wear(sample, WearSettings(method)).damage_ratio == pytest.approx(true_ratio, abs=0.08)
    assert estimate_wear(sample, WearSettings(method, "lighter")).damage_ratio == pytest.approx(
        1 - true_ratio, abs=0.08
    )
    assert estimate_wear(render_bar(0)[0], WearSettings(method)).damage_ratio > 0.2
    assert estimate_wear(render_bar(0, shadow=X < 142)[0], WearSettings(method)).damage_ratio == pytest.approx(
        0.4, abs=0.03
    )


@pytest.mark.parametrize(("paint", "expected"), [(WHITE, "white"), (YELLOW, "yellow"), ((60, 130, 230), "blue")])
def test_colour_is_classified_despite_wear_and_blue_shade(paint, expected):
    sample, _ = render_bar(0.6, paint)
    shaded = (sample.pixels * (0.4, 0.5, 0.65)).astype(np.uint8)
    assert estimate_wear(sample, WearSettings()).colour == expected
    assert estimate_wear(sample._replace(pixels=shaded), WearSettings()).colour == expected


def test_unratable_sample_has_reason_and_no_ratio():
    thin = estimate_wear(render_bar(0.2, width_px=2, pixel_m=0.05)[0], WearSettings())
    assert (thin.damage_ratio, thin.reason) == (None, REASON_TOO_FEW_PIXELS)
    half_lit, _ = render_bar(0.2, shadow=Y < 50, width_px=14)
    unevenly_lit = estimate_wear(half_lit, WearSettings())
    assert (unevenly_lit.damage_ratio, unevenly_lit.reason) == (None, REASON_UNEVEN_LIGHT)
    without_pavement = estimate_wear(half_lit._replace(pavement_mask=np.zeros(X.shape, bool)), WearSettings())
    assert without_pavement.damage_ratio is None


def test_em_recovers_two_gaussians_and_their_intersection():
    true_mixture = thresholding.TwoClassMixture(np.array([0.3, 0.7]), np.array([90.0, 170]), np.array([12.0, 12]), 0)
    density = true_mixture.compute_densities().sum(axis=0)
    mixture = thresholding.fit_mixture(density)
    assert np.array(mixture[:3]) == pytest.approx(np.array(true_mixture[:3]), rel=0.01)
    assert mixture.threshold == pytest.approx(130 + 144 * np.log(3 / 7) / 80, abs=0.6)
    assert thresholding.compute_fit_errors(mixture, density)[0] < 0.001


@given(st.integers(0, 999))
def test_otsu_agrees_with_opencv(seed):
    rng = np.random.default_rng(seed)
    levels = rng.normal(rng.choice([90, 140], 3000), 18).clip(0, 255).astype(np.uint8)
    opencv_threshold, _ = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)
    mixture = thresholding.threshold_by_otsu(thresholding.compute_histogram(levels))
    assert mixture.threshold == pytest.approx(opencv_threshold + 0.5, abs=1)


def test_estimators_are_compared_on_fit_and_stability():
    scores = compare_estimators([render_bar(0.3)[0]])
    assert set(scores) == {"referenced", "published", "otsu", "two_means", "mixture"}
    assert scores["published"].iae < 0.5
    assert scores["otsu"].bandwidth_spread == 0 < scores["otsu"].erosion_spread < 0.03


def test_paint_on_overexposed_pavement_is_not_rated():
    sample, _ = render_bar(0, (262, 262, 262), ((240, 232, 225), 3))
    assert estimate_wear(sample, WearSettings()).reason == REASON_OVEREXPOSED


@pytest.mark.parametrize("paint", [(215, 195, 150), (130, 180, 230)], ids=["pale yellow", "pale blue"])
def test_sound_coloured_paint_of_low_brightness_contrast_is_not_worn(paint):
    assert estimate_wear(render_bar(0, paint, ((180, 185, 188), 4))[0], WearSettings()).damage_ratio < 0.05
