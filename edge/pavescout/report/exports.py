"""Exports the layers as GeoPackage, KML and CSV."""

import csv
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import shapely
from pyproj import CRS, Transformer

from pavescout.arrays import Array
from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.report.geojson import to_geographic
from pavescout.report.layers import LayersByName
from pavescout.report.palette import PALETTE, get_palette_key
from pavescout.report.properties import PropertyRow
from pavescout.report.templates import render_template
from pavescout.text import escape_csv_formula

# Column types come from the names, because a column may hold only nulls.
_NUMERIC_SUFFIXES = (
    "_m",
    "_mm",
    "_m2",
    "_ratio",
    "_fraction",
    "pci",
    "pci_low",
    "pci_high",
    "confidence",
    "units",
    "slabs",
)
_BOOLEAN_FIELDS = ("pci_is_upper_bound", "is_rated")


def select_export_crs(projection: LocalProjection, crs_name: str | None) -> CRS:
    """Return the CRS `crs_name`, or the survey's UTM zone if it is None."""
    longitude, latitude = projection.origin
    zone = int((longitude + 180) // 6) % 60 + 1
    crs = CRS(crs_name or f"EPSG:{(32600 if latitude >= 0 else 32700) + zone}").to_2d()
    if not np.isfinite(Transformer.from_crs(projection.crs, crs).transform(0, 0)).all():
        raise PavescoutError(f"{crs_name} does not reach this survey. Give another --crs.")
    return crs


def write_geopackage(path: Path, layers: LayersByName, projection: LocalProjection, crs: CRS) -> None:
    import pyogrio.raw  # deferred because GDAL is slow to import

    to_crs = Transformer.from_crs(projection.crs, crs, always_xy=True)
    with TemporaryDirectory() as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        for name, layer in layers.items():
            fields = list(layer.rows[0]) if layer.rows else ["id"]
            pyogrio.raw.write(
                temporary_path,
                shapely.to_wkb(shapely.transform(layer.shapes, to_crs.transform, interleaved=False)),
                [_build_column_array(layer.rows, field) for field in fields],
                fields,
                layer=name,
                geometry_type="LineString" if name == "cracks" else "MultiPolygon",
                promote_to_multi=name != "cracks",
                crs=crs.to_wkt(),
            )
        write_file_atomically(path, temporary_path.read_bytes())


def write_kml(path: Path, title: str, layers: LayersByName, projection: LocalProjection) -> None:
    placemarks_by_layer = {
        name: [
            (row, get_palette_key(name, row), _format_kml_coordinates(shape))
            for shape, row in zip(to_geographic(layer.shapes, projection), layer.rows, strict=True)
        ]
        for name, layer in layers.items()
    }
    bgr_colours = {name: rgb[5:7] + rgb[3:5] + rgb[1:3] for name, rgb in PALETTE.items()}
    kml = render_template("report/assets/survey.kml", title=title, folders=placemarks_by_layer, colours=bgr_colours)
    write_file_atomically(path, kml)


def write_csv(path: Path, rows: list[PropertyRow]) -> None:
    text = io.StringIO()
    if rows:
        writer = csv.writer(text)
        writer.writerow(rows[0])
        writer.writerows(map(_escape_csv_cell, row.values()) for row in rows)
    write_file_atomically(path, text.getvalue().encode("utf-8-sig"))


def _escape_csv_cell(cell: object) -> object:
    return escape_csv_formula(text) if isinstance(text := _join_list(cell), str) else cell


def _join_list(cell: object) -> object:
    return "; ".join(cell) if isinstance(cell, list) else cell


def _build_column_array(rows: list[PropertyRow], field: str) -> Array:
    dtype = bool if field in _BOOLEAN_FIELDS else float if field.endswith(_NUMERIC_SUFFIXES) else object
    return np.array([_join_list(row[field]) for row in rows], dtype)


def _format_kml_coordinates(shape: shapely.Geometry) -> list[list[str]]:
    """Return a KML coordinate string for each line, or for each ring of each polygon."""
    is_line = shapely.get_dimensions(shape) == 1
    parts = [shape] if isinstance(shape, shapely.LineString) else shapely.get_parts(shape)
    return [list(map(_format_kml_path, [part] if is_line else shapely.get_rings(part))) for part in parts]


def _format_kml_path(path: shapely.Geometry) -> str:
    # JSON encoding formats floats faster than `str`.
    return msgspec.json.encode(shapely.get_coordinates(path).tolist())[2:-2].replace(b"],[", b" ").decode()
