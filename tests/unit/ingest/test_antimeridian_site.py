"""A site keeps its size and position across the antimeridian."""

import numpy as np
import pytest
import shapely
from shapely.affinity import rotate

from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.site import read_site
from pavescout.report.geojson import build_layer_features, write_features
from pavescout.report.layers import FeatureLayer

PROJECTION = LocalProjection(180, -16.69)
APRON = rotate(shapely.box(-30, -5, 8, 5) - shapely.box(-1, -1, 1, 1), 25, (0, 0))


def project_to_metres(shape):
    return shapely.transform(shape, PROJECTION.to_metres)


@pytest.mark.parametrize("is_split", [False, True])
def test_site_is_read_as_one_polygon_whether_split_or_not(tmp_path, is_split):
    (feature,) = build_layer_features(FeatureLayer(PROJECTION, np.array([APRON]), [{}]))
    if not is_split:
        feature["geometry"] = shapely.transform(APRON, PROJECTION.to_degrees).__geo_interface__
    write_features(tmp_path / "site.geojson", [feature])
    (section,) = read_site(tmp_path / "site.geojson")
    assert section.shape.geom_type == "Polygon"
    assert (project_to_metres(section.shape) ^ APRON).area < 0.01
