"""Site files: formats, coordinate systems, attributes and limits."""

import json
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer

from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.site import read_site
from pavescout.pose.placement import make_site_projection, project_sections

APRON = shapely.box(8.55, 47.46, 8.551, 47.461) - shapely.box(8.5504, 47.4604, 8.5506, 47.4606)


def write_site_file(path, shape, crs):
    shape = shapely.transform(shape, Transformer.from_crs(4326, crs, always_xy=True).transform, interleaved=False)
    names = [np.array(["Vorfeld Süd"], object)]
    pyogrio.raw.write(
        path,
        shapely.to_wkb([shape]),
        names,
        ["Name"],
        geometry_type=shape.geom_type,
        driver="KML" if path.suffix == ".kml" else None,
        crs=crs,
    )
    return path


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.geojson", "EPSG:4326"), ("a.gpkg", "EPSG:2056"), ("a.shp", "EPSG:32632"), ("a.kml", "EPSG:4326")],
)
def test_each_format_gives_the_same_section(tmp_path, name, crs):
    (section,) = read_site(write_site_file(tmp_path / name, APRON, crs))
    assert section.name == "Vorfeld Süd"
    assert (section.shape ^ APRON).area < 1e-3 * APRON.area


def test_projected_coordinates_without_a_crs_are_rejected(tmp_path):
    write_site_file(tmp_path / "a.shp", APRON, "EPSG:32632").with_suffix(".prj").unlink()
    with pytest.raises(PavescoutError, match="names no other CRS"):
        read_site(tmp_path / "a.shp")


def test_site_with_only_an_open_line_is_rejected(tmp_path):
    with pytest.raises(PavescoutError, match="no polygons"):
        read_site(write_site_file(tmp_path / "a.geojson", shapely.LineString(APRON.exterior.coords[:3]), "EPSG:4326"))


def test_section_with_invalid_geometry_is_named_in_the_error(tmp_path):
    text = write_site_file(tmp_path / "a.geojson", APRON, "EPSG:4326").read_text()
    (tmp_path / "b.geojson").write_text(text.replace("8.551,", "null,", 1))
    with pytest.raises(PavescoutError, match="Vorfeld Süd has no shape"):
        read_site(tmp_path / "b.geojson")


PROJECTION = LocalProjection(8.55, 47.46)


def project_to_degrees(shape):
    return shapely.transform(shape, PROJECTION.to_degrees)


def make_box(*bounds):
    return project_to_degrees(shapely.box(*bounds))


def write_geojson_site(directory, *features, crs=None):
    collection = {
        "type": "FeatureCollection",
        **({"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}),
        "features": [
            {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}
            for shape, properties in features
        ],
    }
    (directory / "site.geojson").write_text(json.dumps(collection))
    return directory / "site.geojson"


def summarise_site(path):
    site = read_site(path)
    return [
        (section.name, round(section.shape.area), section.surface)
        for section in project_sections(make_site_projection(site), site)
    ]


@pytest.mark.parametrize(
    ("shape", "expected_area_m2"),
    [
        (shapely.force_3d(make_box(0, 0, 10, 10), 431), 100),
        (project_to_degrees(shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])), 50),
        (project_to_degrees(shapely.Polygon([(0, 0), (8, 0), (8, 8), (4, 0), (0, 8)])), 32),
        (shapely.MultiPolygon([make_box(0, 0, 10, 10), make_box(5, 0, 15, 10), make_box(50, 0, 51, 10)]), 160),
        (shapely.GeometryCollection([make_box(0, 0, 10, 10), make_box(0, 0, 1, 1).centroid]), 100),
        (shapely.box(179.9999, 0, 180.0001, 0.0001), 246),
    ],
)
def test_irregular_geometry_keeps_its_area(tmp_path, shape, expected_area_m2):
    assert summarise_site(write_geojson_site(tmp_path, (shape, {}))) == [("Section 1", expected_area_m2, None)]


def test_kmz_gives_disjoint_sections_and_skips_points_and_overlays(tmp_path, caplog):
    def format_placemark(name, shape, extended_data=""):
        ring = " ".join(f"{x},{y},0" for x, y in shape.exterior.coords)
        ring = f"<LinearRing><coordinates>{ring}</coordinates></LinearRing>"
        polygon = f"<Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>"
        return f"<Placemark><name>{name}</name>{extended_data}{polygon}</Placemark>"

    concrete_data = '<ExtendedData><Data name="Surface"><value>PCC</value></Data></ExtendedData>'
    with zipfile.ZipFile(tmp_path / "site.KMZ", "w") as archive:
        archive.writestr(
            "doc.kml",
            f"""<kml xmlns="http://www.opengis.net/kml/2.2"><Document>
            <Folder><name>A</name>{format_placemark("Apron", make_box(0, 0, 50, 20))}</Folder>
            <Folder><name>A</name>{format_placemark("Stand", make_box(5, 5, 15, 15), concrete_data)}
            <Placemark><Point><coordinates>8.55,47.46</coordinates></Point></Placemark></Folder>
            <GroundOverlay><name>Plan</name><LatLonBox><north>47.47</north><south>47.45</south>
            <east>8.56</east><west>8.54</west></LatLonBox></GroundOverlay></Document></kml>""",
        )
    assert summarise_site(tmp_path / "site.KMZ") == [("Stand", 100, "concrete"), ("Apron", 900, None)]
    assert "Lines and points left out of the site: 1" in caplog.text


def test_attribute_names_and_values_are_normalised(tmp_path):
    path = write_geojson_site(
        tmp_path,
        (make_box(0, 0, 1, 1), {"name": " a\x1b[2J\n b"}),
        (make_box(2, 0, 3, 1), {"NAME": "09:27", "Surface Type": "Concrete"}),
        (make_box(4, 0, 5, 1), {"Section": 7}),
    )
    assert summarise_site(path) == [("a\ufffd[2J b", 1, None), ("09:27", 1, "concrete"), ("7", 1, None)]


@pytest.mark.parametrize(
    ("shapes", "crs", "message"),
    [
        ([APRON, APRON], None, "all of Section 2 is in other sections too, such as Section 1"),
        ([APRON, shapely.box(100, 0, 100.001, 0.001)], None, "Section 2 reaches 10,119 km"),
        ([APRON, shapely.Polygon([(8, 47), (8.1, 47), (8, 47)])], None, "2 of site encloses no"),
        ([APRON], "EPSG:25832", "degrees were taken for metres"),
        ([make_box(0, 0, 5000, 5000)], None, "25 km², and the limit is 20"),
        ([shapely.Point(8, 47)] * 10_001, None, "over 10,000 features"),
    ],
)
def test_invalid_site_is_rejected_with_the_cause(tmp_path, shapes, crs, message):
    with pytest.raises(PavescoutError, match=message):
        read_site(write_geojson_site(tmp_path, *((shape, {}) for shape in shapes), crs=crs))


def test_shapefile_without_its_dbf_is_rejected(tmp_path):
    write_site_file(tmp_path / "a.shp", APRON, "EPSG:32632").with_suffix(".dbf").unlink()
    with pytest.raises(PavescoutError, match=r"needs its \.dbf"):
        read_site(tmp_path / "a.shp")


def test_archive_is_rejected_by_its_uncompressed_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.kmz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("doc.kml", bytes(51 * 10**6))
    with pytest.raises(PavescoutError, match="the limit is 50 MB"):
        read_site(tmp_path / "a.kmz")
