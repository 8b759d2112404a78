"""Normalisation of class names, and their mapping to crack roles and marking categories."""

import pytest

from pavescout.errors import PavescoutError
from pavescout.inference.class_names import infer_crack_role, infer_marking_category, map_classes, normalise_class_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("alligator", "alligator"),
        ("D00", "d00"),
        ("Left Arrow", "left_arrow"),
        ("left-arrow", "left_arrow"),
        ("LeftArrow", "left_arrow"),
    ],
)
def test_class_name_is_normalised_to_snake_case(name, expected):
    assert normalise_class_name(name) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("alligator", "web"), ("D00", "open"), ("D20", "web"), ("Left Arrow", "ignore")]
)
def test_crack_role_is_inferred_from_name(name, expected):
    assert infer_crack_role(name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Left Arrow", "arrow_left"),
        ("Arrow Left", "arrow_left"),
        ("CrossWalk", "crosswalk"),
        ("Arrow", "arrow"),
        ("alligator", "alligator"),
        ("D00", "d00"),
    ],
)
def test_marking_category_is_inferred_in_any_word_order_or_case(name, expected):
    assert infer_marking_category(name) == expected


@pytest.mark.parametrize(
    ("task", "names", "expected"),
    [
        ("crack_segmentation", "Longitudinal Crack,transverse,Sealed-crack", "open,open,sealed"),
        ("crack_segmentation", "background,unsealed_crack", "ignore,open"),
        ("crack_segmentation", "alligator,sealed", "open,sealed"),
        ("marking_detection", "Left Arrow", "arrow_left"),
        ("marking_detection", "LeftArrow,Stop line,hold short", "arrow_left,stop_line,hold_short"),
    ],
)
def test_unambiguous_model_classes_are_mapped(task, names, expected):
    assert map_classes(names.split(","), task, {}) == expected.split(",")


def test_ambiguous_model_classes_require_overrides():
    names = ["crack", "longitudinal joint", "D40"]
    with pytest.raises(PavescoutError, match="longitudinal joint, D40"):
        map_classes(names, "crack_segmentation", {})
    overrides = {"Longitudinal Joint": "ignore", "2": "Ignore"}
    assert map_classes(names, "crack_segmentation", overrides) == ["open", "ignore", "ignore"]


def test_rdd_code_of_a_model_class_requires_an_override():
    with pytest.raises(PavescoutError, match="ambiguous: D00"):
        map_classes(["D00"], "crack_segmentation", {})
    assert map_classes(["D00"], "crack_segmentation", {"d00": "open"}) == ["open"]
