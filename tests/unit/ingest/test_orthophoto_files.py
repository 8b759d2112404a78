"""Orthophotos with sidecar files or an undeclared border."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from pyproj import CRS

from pavescout.geometry.box import Box
from pavescout.ingest.image_records import build_image_record
from pavescout.ingest.orthophoto import read_window
from pavescout.settings import Settings

PAVEMENT = np.random.default_rng(0).integers(90, 140, (304, 400, 1), np.uint8).repeat(3, axis=2)
FULL_BOX = Box(0, 0, 400, 304)
WORLD_TEXT = "0.01\n0.002\n0.004\n-0.01\n466000.007\n5256000.996\n"
TRANSFORM = (0.01, 0.004, 466000, 0.002, -0.01, 5256001)
PROJECTION_TEXT = CRS(32632).to_wkt("WKT1_ESRI")


def build_record(directory, name, sidecars):
    Image.fromarray(PAVEMENT).save(directory / name)
    for sidecar_name, text in sidecars.items():
        (directory / sidecar_name).write_text(text, "utf-8")
    return build_image_record(directory / name, "id", name, Settings())


def write_geotiff(path, pixels, **profile):
    transform = rasterio.Affine(*TRANSFORM)
    with rasterio.open(path, "w", "GTiff", 400, 304, 3, "EPSG:32632", transform, pixels.dtype, **profile) as dataset:
        dataset.write(pixels.transpose(2, 0, 1))
    return path


@pytest.mark.parametrize(
    ("name", "sidecars"),
    [
        ("a.jpg", {"a.jgw": WORLD_TEXT, "a.prj": PROJECTION_TEXT}),
        ("a.JPEG", {"a.JGW": "\ufeff" + WORLD_TEXT.replace("\n", " \r\n\r\n"), "a.PRJ": "\ufeff" + PROJECTION_TEXT}),
        ("a.png", {"a.pngw": WORLD_TEXT.replace(".", ","), "a.prj": "EPSG:32632\n"}),
        ("a.png", {"a.wld": WORLD_TEXT, "a.png.aux.xml": "<PAMDataset><SRS>EPSG:32632</SRS></PAMDataset>"}),
        ("a.tif", {"a.tfw": WORLD_TEXT, "a.prj": PROJECTION_TEXT}),
    ],
)
def test_sidecars_give_the_georeference_of_the_geotiff(tmp_path, name, sidecars):
    georeference = build_record(tmp_path, name, sidecars).georeference
    expected = build_image_record(write_geotiff(tmp_path / "b.tif", PAVEMENT), "id", "b.tif", Settings()).georeference
    for corner in ((0, 0), (400, 304)):
        assert georeference.to_degrees(*corner) == pytest.approx(expected.to_degrees(*corner), abs=1e-9)
    pixels, valid_mask = read_window(tmp_path / name, FULL_BOX, (400, 304))
    assert valid_mask is None
    assert np.abs(pixels - PAVEMENT.astype(int)).mean() < 8


@pytest.mark.parametrize(
    ("sidecars", "expected_reason"),
    [
        ({"a.jgw": WORLD_TEXT}, "put a.prj beside it"),
        ({"a.jgw": WORLD_TEXT.replace("466000.007", "east"), "a.prj": PROJECTION_TEXT}, "a.jgw, must hold six numbers"),
        ({"a.jgw": "0\n" * 6, "a.prj": PROJECTION_TEXT}, "six numbers"),
        ({"a.jgw": WORLD_TEXT, "a.prj": "UTM"}, "a.prj holds no valid CRS"),
    ],
)
def test_invalid_sidecar_is_named_in_the_reason(tmp_path, sidecars, expected_reason):
    assert expected_reason in build_record(tmp_path, "a.jpg", sidecars).reason


@pytest.mark.parametrize("colour", [(255, 255, 255), (128, 128, 128), (255, 0, 255), (1, 1, 1)])
@pytest.mark.parametrize("profile", [{}, {"compress": "jpeg", "photometric": "ycbcr"}], ids=["lossless", "jpeg"])
def test_flat_border_of_any_colour_is_masked(tmp_path, colour, profile):
    y, x = np.mgrid[:304, :400]
    is_border = y < 100 - 0.3 * x
    path = write_geotiff(tmp_path / "a.tif", np.where(is_border[..., None], np.uint8(colour), PAVEMENT), **profile)
    for box in (FULL_BOX, Box(100, 40, 300, 200)):
        _, valid_mask = read_window(path, box, (box.width, box.height))
        window = np.s_[box.top : box.bottom, box.left : box.right]
        assert valid_mask[is_border[window]].mean() < 0.02
        assert valid_mask[(y > 130 - 0.3 * x)[window]].all()


@pytest.mark.parametrize("border_px", [0, 20])
def test_overexposed_paint_is_not_a_border(tmp_path, border_px):
    pixels = PAVEMENT.astype(np.uint16) * 257
    pixels[:border_px] = pixels[100:180, 100:300] = 65535
    if not border_px:
        pixels[200:, 150:250] = 65535
    _, valid_mask = read_window(write_geotiff(tmp_path / "a.tif", pixels), FULL_BOX, (200, 152))
    assert (0 if valid_mask is None else np.count_nonzero(~valid_mask)) == border_px * 100
