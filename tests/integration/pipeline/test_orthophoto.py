"""GeoTIFF orthophotos: coordinate systems, bit depths, nodata and windows."""

import shutil

import numpy as np
import pytest
import rasterio
import shapely

from benchmarks.common import read_cracks, read_features, read_total_crack_length, run_pavescout, score_by_class
from pavescout.geometry.box import Box
from pavescout.geometry.views import AffineView
from pavescout.ingest.image_records import build_image_record
from pavescout.ingest.orthophoto import read_window
from pavescout.settings import Settings
from pavescout.simulation.output import write_orthophoto
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec, make_bearing_rotation

SCENE = Scene.from_seed(SceneSpec(12, 6, 25, longitude=-122.3, latitude=47.45), seed=21)


def assert_cracks_match_scene(survey_directory, scene=SCENE):
    for score in score_by_class(read_cracks(survey_directory, scene.projection), scene.true_cracks).values():
        assert score.f1 > 0.95
        assert score.predicted_length == pytest.approx(score.true_length, rel=0.04)


def write_geotiff(path, bands, view, **profile):
    """Write `bands`, rendered from `view`, as a GeoTIFF in the CRS of `SCENE`."""
    corner, right_corner, lower_corner = view.to_ground(np.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5]]))
    transform = rasterio.Affine(*np.column_stack([right_corner - corner, lower_corner - corner, corner]).ravel())
    band_count, height, width = bands.shape
    crs = SCENE.projection.crs.to_wkt()
    with rasterio.open(
        path, "w", "GTiff", width, height, band_count, crs, transform, bands.dtype, **profile
    ) as dataset:
        dataset.write(bands)


@pytest.fixture(scope="module")
def rotated_raster():
    """Return the bands and view of a raster whose rows are parallel to the taxiway."""
    along_axis, left_axis = make_bearing_rotation(SCENE.bearing_deg)
    matrix = np.vstack(
        [np.column_stack([along_axis * 0.007, -left_axis * 0.007, -7 * along_axis + 4 * left_axis]), [0, 0, 1]]
    )
    view = AffineView(2000, 1143, matrix)
    return render_scene(SCENE, view).transpose(2, 0, 1), view


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:2285"], ids=["degrees", "web", "feet"])
def test_lengths_are_metres_in_any_crs(tmp_path, crs):
    write_orthophoto(SCENE, 0.007, tmp_path / "ortho.tif", crs)
    run_pavescout("process", tmp_path / "ortho.tif", "--out", tmp_path)
    assert_cracks_match_scene(tmp_path)


@pytest.mark.parametrize("raster_format", ["rotated", "grey", "12-bit", "jpeg"])
def test_raster_formats_give_the_same_cracks(tmp_path, rotated_raster, raster_format):
    bands, view = rotated_raster
    bands = {"grey": bands[1:2], "12-bit": bands.astype(np.uint16) * 16}.get(raster_format, bands)
    write_geotiff(tmp_path / "ortho.TIF", bands, view, **({"compress": "jpeg"} if raster_format == "jpeg" else {}))
    run_pavescout("process", tmp_path / "ortho.TIF", "--out", tmp_path)
    assert_cracks_match_scene(tmp_path)


@pytest.mark.parametrize("nodata", [0, 255, None])
def test_nodata_is_not_assessed_and_its_edge_is_not_a_crack(tmp_path, rotated_raster, nodata):
    bands, view = rotated_raster
    bands = bands.clip(1, 254)
    bands[:, :, 900:1000] = nodata or 0
    write_geotiff(tmp_path / "ortho.tif", bands, view, nodata=nodata)
    run_pavescout("process", tmp_path / "ortho.tif", "--out", tmp_path, "--axis", 25)
    nodata_region = view.project_polygon(shapely.box(900, 0, 1000, 1143))
    visible_length_m = sum((shapely.LineString(crack.points) - nodata_region).length for crack in SCENE.true_cracks)
    assert read_total_crack_length(tmp_path) == pytest.approx(visible_length_m, rel=0.03)
    assessed_m2 = sum(unit["properties"]["assessed_m2"] for unit in read_features(tmp_path / "units.geojson"))
    assert assessed_m2 == pytest.approx((12 - 0.7) * 6, rel=0.04)


def test_cracks_are_continuous_across_the_windows_of_a_long_orthophoto(tmp_path):
    scene = Scene.from_seed(SceneSpec(48, 5, 90), seed=4)
    write_orthophoto(scene, 0.006, tmp_path / "ortho.tif")
    assert "3/3" in run_pavescout("process", tmp_path / "ortho.tif", "--out", tmp_path).stderr
    assert_cracks_match_scene(tmp_path, scene)
    assert len(read_cracks(tmp_path, scene.projection)) <= len(scene.cracks) + 1


def test_markings_give_the_axis_when_no_pavement_edge_is_visible(tmp_path):
    scene = Scene.from_seed(SceneSpec(60, 40, 65, longitude=-122.3, latitude=47.45), seed=8)
    view = AffineView(1800, 1800, np.array([[0.008, 0, -7.2], [0, -0.008, 7.2], [0, 0, 1]]))
    write_geotiff(tmp_path / "ortho.tif", render_scene(scene, view).transpose(2, 0, 1), view)
    run_pavescout("process", tmp_path / "ortho.tif", "--out", tmp_path)
    scores = score_by_class(read_cracks(tmp_path, scene.projection), scene.true_cracks).values()
    assert sum(score.false_length for score in scores) < 0.03 * sum(score.predicted_length for score in scores)


def test_coarse_orthophoto_is_reported_as_not_assessed(real_data_directory, tmp_path):
    result = run_pavescout(
        "process", real_data_directory / "flights/orthophotos/market_street_6cm.tif", "--out", tmp_path
    )
    assert "not assessed: at 59 mm" in result.stderr
    assert read_features(tmp_path / "cracks.geojson") == []


def test_wrong_crs_is_reported_and_does_not_affect_other_files(tmp_path, rotated_raster):
    write_geotiff(tmp_path / "good.tif", *rotated_raster)
    with rasterio.open(shutil.copy(tmp_path / "good.tif", tmp_path / "bad.tif"), "r+") as dataset:
        dataset.crs, dataset.transform = "EPSG:4326", rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 5e6)
    assert "correct the CRS" in run_pavescout("process", tmp_path, "--out", tmp_path / "out").stderr
    assert_cracks_match_scene(tmp_path / "out")


def test_elevation_model_is_rejected(tmp_path, rotated_raster):
    write_geotiff(tmp_path / "dsm.tif", rotated_raster[0][:1].astype(np.float32), rotated_raster[1])
    result = run_pavescout("process", tmp_path / "dsm.tif", "--out", tmp_path, check=False)
    assert result.returncode == 1
    assert "is not imagery" in result.stderr


@pytest.mark.parametrize(
    ("gain", "profile"), [(1, {}), (4, {}), (16, {}), (64, {}), (257, {"bigtiff": "yes"}), (8, {"nbits": 11})]
)
def test_dark_asphalt_keeps_its_brightness_at_any_bit_depth(tmp_path, rotated_raster, gain, profile):
    bands = rotated_raster[0][:, 500:600, :200].clip(1, 120)
    write_geotiff(tmp_path / "a.tif", bands.astype(np.uint16) * gain, rotated_raster[1], **profile)
    pixels, valid_mask = read_window(tmp_path / "a.tif", Box(0, 0, 200, 100), (200, 100))
    assert valid_mask is None
    assert pixels == pytest.approx(bands.transpose(1, 2, 0).astype(int), abs=1)


@pytest.mark.parametrize(
    ("crs", "pixel_size", "side_px", "reason"),
    [
        ('LOCAL_CS["site",UNIT["metre",1]]', 0.005, 100, "only a local CRS"),
        (None, 0.005, 100, "no CRS"),
        ("EPSG:32632", 5e-8, 100, "correct the CRS"),
        ("EPSG:4326", 0.005, 2000, "correct the CRS"),
        ("EPSG:32632", 0.005, 150_000, "limit of 20 gigapixels"),
    ],
)
def test_unusable_orthophoto_has_a_reason(tmp_path, crs, pixel_size, side_px, reason):
    georeference_options = {
        "crs": crs,
        "transform": rasterio.Affine(pixel_size, 0, 9, 0, -pixel_size, 45),
        "dtype": "uint8",
    }
    sparse_options = {"tiled": True, "sparse_ok": True, "blockxsize": 4096, "blockysize": 4096}
    rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", side_px, side_px, 1, **georeference_options, **sparse_options
    ).close()
    assert reason in build_image_record(tmp_path / "a.tif", "id", "a.tif", Settings()).reason


@pytest.mark.parametrize("quality", [40, 75, 95])
def test_border_with_jpeg_artefacts_is_masked(tmp_path, rotated_raster, quality):
    y, x = np.mgrid[:208, :304]
    is_imagery = y > 40 + 0.07 * x
    profile = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": quality}
    write_geotiff(tmp_path / "a.tif", rotated_raster[0][:, 500:708, :304] * is_imagery, rotated_raster[1], **profile)
    _, valid_mask = read_window(tmp_path / "a.tif", Box(0, 0, 304, 208), (304, 208))
    assert not valid_mask[~is_imagery].any()
    assert valid_mask[90:].all()


def test_min_is_white_raster_is_inverted(tmp_path, rotated_raster):
    grey = rotated_raster[0][:1, 500:600, :200]
    write_geotiff(tmp_path / "a.tif", 255 - grey, rotated_raster[1], photometric="miniswhite")
    pixels, _ = read_window(tmp_path / "a.tif", Box(0, 0, 200, 100), (200, 100))
    assert (pixels[..., 0] == grey[0]).all()
