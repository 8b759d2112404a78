"""LabelMe, CVAT XML and NAME_mask.png labels, and exports with no annotations."""

import base64
import json

import cv2
import numpy as np
import pytest
import shapely

from pavescout.errors import PavescoutError
from pavescout_models.datasets.crack_labels import OPEN, SEALED, map_label_classes, read_ground_truth
from pavescout_models.datasets.discovery import read_labelled_images

EXPECTED_MASK = np.zeros((100, 200), np.uint8)
EXPECTED_MASK[10:14, 20:26], EXPECTED_MASK[60:80, 30:50] = OPEN, SEALED
SEALED_CORNERS = [[30.5, 60.5], [49.5, 60.5], [49.5, 79.5], [30.5, 79.5]]
POLYLINE = [[10, 20], [90, 80], [190, 80]]


def encode_png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def format_labelme(*shapes):
    return json.dumps({"shapes": shapes, "imagePath": "..\\old.png", "imageWidth": 200, "imageHeight": 100})


def format_cvat(content):
    return f'<annotations><image name="day/a.png" width="200" height="100">{content}</image></annotations>'


def format_cvat_points(element, label, points):
    return f'<{element} label="{label}" points="{";".join(f"{x},{y}" for x, y in points)}"/>'


def read_truth(directory, files):
    for name, content in ({"a.png": encode_png(np.full((100, 200, 3), 128, np.uint8))} | files).items():
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (image,) = read_labelled_images(directory)
    return read_ground_truth(image, image.read_pixels(), map_label_classes([image], {}))


LABELME_MASK = base64.b64encode(encode_png(np.ones((4, 6), np.uint8))).decode()
AREA_EXPORTS = {
    "LabelMe": {
        "a.json": format_labelme(
            {"label": "sealed", "points": SEALED_CORNERS, "shape_type": "polygon"},
            {"label": "crack", "points": [[20, 10], [25, 13]], "shape_type": "mask", "mask": LABELME_MASK},
            {"label": "crack", "points": [[5, 5]], "shape_type": "point"},
        )
    },
    "CVAT": {
        "annotations.xml": format_cvat(
            format_cvat_points("polygon", "sealed", SEALED_CORNERS)
            + '<mask label="crack" rle="8, 6, 1, 6, 1, 6, 1, 6" left="19" top="9" width="7" height="5"/>'
            + '<tag label="sunny"/>'
        )
    },
    "mask suffix": {"a_MASK.png": encode_png(EXPECTED_MASK)},
    "Roboflow masks": {
        "a_mask.png": encode_png(np.uint8([0, 3, 1])[EXPECTED_MASK]),
        "_classes.csv": "Pixel Value, Class\n3, crack\n0, background\n1, sealed crack",
    },
}


@pytest.mark.parametrize("export", AREA_EXPORTS)
def test_each_format_gives_the_same_mask(tmp_path, export):
    np.testing.assert_array_equal(read_truth(tmp_path, AREA_EXPORTS[export]).mask, EXPECTED_MASK)


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": format_labelme({"label": "crack", "points": POLYLINE, "shape_type": "linestrip"})},
        {"annotations.xml": format_cvat(format_cvat_points("polyline", "crack", POLYLINE))},
    ],
    ids=["LabelMe", "CVAT"],
)
def test_polyline_keeps_its_length(tmp_path, files):
    (centreline,) = read_truth(tmp_path, files).extract_centrelines(OPEN)
    assert shapely.LineString(centreline).length == pytest.approx(200, rel=0.02)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": ""}, "no labelled object"),
        ({"a.json": format_labelme()}, "no labelled object"),
        ({"annotations.xml": format_cvat("")}, "no labelled object"),
        ({"annotations.xml": "<annotations><track/></annotations>"}, "CVAT for video"),
        ({"annotations.xml": format_cvat('<polyline label="crack"/>')}, "lacks 'points'"),
        ({"a.json": format_labelme({"label": "crack", "points": [[1, 1]], "shape_type": "line"})}, "fewer than two"),
    ],
)
def test_invalid_export_error_names_cause(tmp_path, files, message):
    with pytest.raises(PavescoutError, match=message):
        read_truth(tmp_path, files)
