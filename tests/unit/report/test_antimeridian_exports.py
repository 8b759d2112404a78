"""Exported geometry keeps its size and position across the antimeridian."""

from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
import shapely
from shapely.affinity import rotate

from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import Georeference
from pavescout.report.exports import write_kml
from pavescout.report.geojson import build_layer_features, write_features, write_geojson
from pavescout.report.layers import FeatureLayer
from pavescout.storage.records.images import Image, ImageStatus

PROJECTION = LocalProjection(180, -16.69)
APRON = rotate(shapely.box(-30, -5, 8, 5) - shapely.box(-1, -1, 1, 1), 25, (0, 0))
CRACK = shapely.LineString([(-2, 0), (1, 1), (-1, 2), (3, 3)])


def project_to_metres(shape):
    return shapely.transform(shape, PROJECTION.to_metres)


@pytest.mark.parametrize("file_format", ["geojson", "kml"])
@pytest.mark.parametrize(("layer_name", "shape"), [("units", APRON), ("cracks", CRACK)])
def test_exported_shape_is_split_at_the_antimeridian(tmp_path, file_format, layer_name, shape):
    row = {"id": "1", "pci": 50, "rating": "Poor", "kind": "open", "orientation": "transverse"}
    layer, path = FeatureLayer(PROJECTION, np.array([shape]), [row]), tmp_path / f"a.{file_format}"
    if file_format == "kml":
        write_kml(path, "Taveuni", {layer_name: layer}, PROJECTION)
    else:
        write_features(path, build_layer_features(layer))
    (written_shape,) = shapely.from_wkb(pyogrio.raw.read(path, force_2d=True)[2])
    west, _, east, _ = shapely.bounds(shapely.get_parts(written_shape)).T
    assert (min(west), max(east), max(east - west) < 0.001) == (-180, 180, True)
    assert shapely.hausdorff_distance(project_to_metres(written_shape).buffer(0.01), shape.buffer(0.01)) < 0.02
    assert project_to_metres(written_shape).area == pytest.approx(shape.area, abs=0.01)


def test_orthophoto_longitude_beyond_180_is_wrapped(tmp_path):
    georeference = Georeference("EPSG:4326", (1e-7, 0, 180, 0, -1e-7, -17))
    image = Image(id="a", name="a.tif", path="", status=ImageStatus.DONE, georeference=georeference)
    layout = SimpleNamespace(images=[image.replace_fields(width=200, height=200)], adjusted_poses={})
    write_geojson(tmp_path, layout, [])
    (point,) = shapely.from_wkb(pyogrio.raw.read(tmp_path / "photos.geojson")[2])
    assert point.x == pytest.approx(-179.99999, abs=1e-6)
