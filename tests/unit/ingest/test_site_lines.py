"""Site files with centrelines, outlines, surface codes and non-standard letter case."""

import json

import pytest
import shapely

from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.site import read_site

PROJECTION = LocalProjection(8.55, 47.46)
RUNWAY = shapely.LineString([(0, 0), (300, 0)])
CORNERS = [(0, 50), (40, 50), (40, 70), (0, 70)]
APRON = shapely.Polygon(CORNERS)


def make_feature(shape, **properties):
    geometry = shapely.transform(shape, PROJECTION.to_degrees).__geo_interface__
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def read_sections(directory, *features, **members):
    (path := directory / "site.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features} | members)
    )
    return read_site(path)


def read_areas(directory, *features):
    sections = read_sections(directory, *features)
    return [(section.name, round(shapely.transform(section.shape, PROJECTION.to_metres).area)) for section in sections]


@pytest.mark.parametrize(
    ("properties", "expected_area_m2"),
    [({"width": 30}, 9000), ({"WIDTH": "7,5 m"}, 2250), ({"width": "100'"}, 9144), ({"Width (ft)": 100}, 9144)],
)
def test_centreline_is_buffered_by_its_width(tmp_path, properties, expected_area_m2):
    assert read_areas(tmp_path, make_feature(RUNWAY, ref="09/27", **properties)) == [("09/27", expected_area_m2)]


@pytest.mark.parametrize("width", ["wide", "30 yd", "-3", "1,200 mm", 3000])
def test_invalid_width_is_named_in_the_error(tmp_path, width):
    with pytest.raises(PavescoutError, match=f"the width of A is {width}"):
        read_sections(tmp_path, make_feature(RUNWAY, name="A", width=width))


def test_width_without_a_unit_is_ambiguous_in_a_crs_in_feet(tmp_path):
    geometry = {"type": "LineString", "coordinates": [[1_270_000, 170_000], [1_271_000, 170_000]]}
    feature = {"type": "Feature", "geometry": geometry, "properties": {"width": 100}}
    with pytest.raises(PavescoutError, match="the CRS is in feet"):
        read_sections(tmp_path, feature, crs={"type": "name", "properties": {"name": "EPSG:2285"}})


def test_openstreetmap_export_gives_one_section_for_each_paved_route(tmp_path):
    features = [
        make_feature(shapely.LineString([(100, 0), (100, 10)]), ref="stub", width=10),
        make_feature(shapely.LineString([(200, 0), (200, 60)]), ref="A", width=10),
        make_feature(shapely.LineString([(200, 60), (240, 60)]), ref="A", width=10),
        make_feature(RUNWAY, ref="09/27", width=30, surface="paved"),
        make_feature(shapely.LineString([(0, -90), (300, -90)]), ref="glider", width=30, surface="grass"),
        make_feature(shapely.box(0, 100, 50, 150).boundary, ref="roundabout", highway="service"),
        make_feature(shapely.box(-500, -500, 500, 500).boundary, ref="fence"),
        make_feature(APRON, ref="apron"),
    ]
    assert read_areas(tmp_path, *features) == [("apron", 800), ("09/27", 9000), ("A", 995)]


@pytest.mark.parametrize(
    ("lines", "expected_area_m2"),
    [
        ([[[*CORNERS, CORNERS[0]]]], 800),
        ([[[*CORNERS, (0, 52)]]], 800),
        ([[[*CORNERS, CORNERS[0]], [(5, 55), (15, 55), (15, 65), (5, 65), (5, 55)]]], 700),
        ([[[CORNERS[index - 1], CORNERS[index]]] for index in range(4)], 800),
    ],
    ids=["closed", "nearly closed", "hole", "separate sides"],
)
def test_outline_is_filled(tmp_path, lines, expected_area_m2):
    features = [make_feature(shapely.MultiLineString(parts)) for parts in lines]
    assert read_areas(tmp_path, *features) == [("Section 1", expected_area_m2)]


def test_google_earth_path_is_filled(tmp_path):
    ring = shapely.transform(APRON, PROJECTION.to_degrees).exterior
    coordinates = " ".join(f"{x},{y},0" for x, y in ring.coords)
    (tmp_path / "a.kml").write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Placemark><name>Apron</name>'
        f"<LineString><coordinates>{coordinates}</coordinates></LineString></Placemark></Document></kml>"
    )
    (section,) = read_site(tmp_path / "a.kml")
    assert shapely.transform(section.shape, PROJECTION.to_metres).area == pytest.approx(800)


@pytest.mark.parametrize(
    ("texts", "expected_surface"),
    [
        (("ASP", "asph-g", "BIT", "Bituminous", "asphalt concrete"), "asphalt"),
        (("CON", "Conc.", "concrete:plates"), "concrete"),
        (("paved", "PEM", "UNK", "n/a", "-"), None),
    ],
)
def test_surface_codes_are_parsed(tmp_path, texts, expected_surface):
    for text in texts:
        assert read_sections(tmp_path, make_feature(APRON, surface=text))[0].surface == expected_surface


@pytest.mark.parametrize("type_name", ["feature", "FEATURE", "Feature.", None])
def test_feature_type_is_case_insensitive_and_optional(tmp_path, type_name):
    feature = make_feature(shapely.box(0, 0, 10, 10), name="feature") | {"type": type_name}
    feature["geometry"]["type"] = "POLYGON"
    feature = {key: value for key, value in feature.items() if value}
    assert read_areas(tmp_path, make_feature(APRON, name="A"), feature) == [("A", 800), ("feature", 100)]


def test_bare_geometry_in_a_feature_collection_is_a_section(tmp_path):
    assert read_areas(tmp_path, make_feature(APRON)["geometry"]) == [("Section 1", 800)]
