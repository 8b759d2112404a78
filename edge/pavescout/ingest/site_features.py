"""Read the features of a site file, in any vector format and CRS, as shapes in longitude and latitude."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from pavescout.errors import PavescoutError
from pavescout.geometry.antimeridian import unwrap_longitudes
from pavescout.ingest.tables import to_snake_case
from pavescout.text import normalise_text
from pavescout.user_files import check_file_size, read_text

SIZE_LIMIT_REMEDY = "Save only the pavement to be surveyed"

_MAX_FILE_MB, _MAX_FEATURE_COUNT = 50, 10_000
_GEOJSON_TYPES = {
    name.lower(): name
    for name in (
        *("Feature", "FeatureCollection", "GeometryCollection"),
        *("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"),
    )
}
_GDAL_OPTIONS = {
    "LIBKML_READ_GROUND_OVERLAY": False,  # otherwise an image overlay is read as a section
    "OGR_GEOJSON_DATE_AS_STRING": True,  # otherwise the runway name 09:27 is parsed as a time
}
# Each attribute's field names, in order of preference. Shapefiles truncate field names to ten characters.
_FIELD_ALIASES = {
    "name": ("name", "section", "section_name", "section_na", "section_id", "sectionid", "ref"),
    "standard": ("standard",),
    "surface": ("surface", "surface_type", "surface_ty", "surfacetype", "surf_type"),
    "pid": ("pid",),
    "branch": ("branch", "branch_id", "branchid", "branch_name", "branchname", "branch_nam"),
    "use": ("use", "branch_use", "branchuse", "usage"),
    "slab_size": ("slab_size", "slabsize", "joint_spacing", "joint_spac"),
    "slab_size_m": ("slab_size_m",),
    "slab_size_ft": ("slab_size_ft",),
    "slab_length": ("slab_length", "slablength", "slab_lengt"),
    "slab_width": ("slab_width", "slabwidth"),
    "width": ("width", "est_width"),
    "width_m": ("width_m", "width_metres", "width_meters", "width_metr", "width_mete"),
    "width_ft": ("width_ft", "width_feet"),
    # OpenStreetMap's tags.
    "aeroway": ("aeroway",),
    "highway": ("highway",),
    "area": ("area",),
}


class SiteFeature(NamedTuple):
    label: str  # identifies the feature in error messages
    attributes: dict[str, str]  # by the keys of `_FIELD_ALIASES`; empty if absent
    shape: shapely.Geometry
    is_crs_in_feet: bool


def read_site_features(path: Path) -> list[SiteFeature]:
    check_file_size(path, _MAX_FILE_MB, SIZE_LIMIT_REMEDY)
    if "!" in str(path.absolute()):
        raise PavescoutError(f"GDAL cannot open a path with a ! in it. Rename or move {path}.")
    if path.suffix.lower() == ".shp" and not (path.with_suffix(".dbf").exists() or path.with_suffix(".DBF").exists()):
        raise PavescoutError(f"{path} needs its .dbf, .shx and .prj files beside it. Copy them.")
    pyogrio.set_gdal_config_options(_GDAL_OPTIONS)
    features: list[SiteFeature] = []
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Non closed ring|Measured|invalid value")
            source = _normalise_geojson(path) or path.absolute()
            for layer, has_shapes in pyogrio.list_layers(source):
                features += _read_layer(path, source, layer) if has_shapes else ()
                if len(features) > _MAX_FEATURE_COUNT:
                    raise PavescoutError(f"{path} has over {_MAX_FEATURE_COUNT:,} features. {SIZE_LIMIT_REMEDY}.")
    except (DataSourceError, DataLayerError) as error:
        formats = "GeoJSON, GeoPackage, Shapefile, KML or KMZ"
        remedy = "Unzip it" if path.suffix.lower() == ".zip" else f"Give {formats}"
        cause = str(error).partition(".; It might help")[0]
        raise PavescoutError(f"Cannot read the site file {path} ({cause}). {remedy}.") from error
    except UnicodeError as error:
        raise PavescoutError(f"The text in {path} is not UTF-8. Save it as UTF-8.") from error
    except ProjError as error:
        message = f"The CRS of {path} is not georeferenced. Save it in one that is, such as EPSG:4326."
        raise PavescoutError(message) from error
    return features


def _normalise_geojson(path: Path) -> bytes | None:
    """Return a GeoJSON file in the standard's letter case, or None for any other file.

    GDAL skips a feature, with no error, unless its type is exactly "Feature".
    """
    if path.suffix.lower() not in (".geojson", ".json"):
        return None
    try:
        document = _normalise_geojson_object(json.loads(read_text(path)))
    except (ValueError, RecursionError):  # GDAL reads newline-delimited GeoJSON, and reports syntax errors.
        return None
    if not isinstance(document, dict) or document.get("type") not in _GEOJSON_TYPES.values():
        return None
    return json.dumps(document | {"name": "features"}).encode()


def _normalise_geojson_object(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_normalise_geojson_object, value))
    if not isinstance(value, dict):
        return value
    members = {key.strip().lower(): member for key, member in value.items()}
    type_name = "Feature" if "geometry" in members else str(members.get("type", ""))
    members["type"] = _GEOJSON_TYPES.get(type_name.strip().lower(), type_name)
    if isinstance(features := members.get("features"), list):
        # A bare geometry is read as a feature. Any other invalid item becomes a feature with no shape, an error.
        members["features"] = [item if _has_geometry_member(item) else {"geometry": item} for item in features if item]
    children = members.keys() & {"features", "geometry", "geometries"}
    return members | {key: _normalise_geojson_object(members[key]) for key in children}


def _has_geometry_member(value: object) -> bool:
    return isinstance(value, dict) and any(key.strip().lower() == "geometry" for key in value)


def _read_layer(path: Path, source: Path | bytes, layer: str) -> Iterator[SiteFeature]:
    metadata, _, shapes, columns = pyogrio.raw.read(
        source, layer=layer, force_2d=True, max_features=_MAX_FEATURE_COUNT + 1
    )
    crs = CRS(metadata["crs"] or 4326)
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True)
    is_crs_in_feet = any("foot" in axis.unit_name.lower() for axis in crs.axis_info[:2])
    layer_name = path.stem if isinstance(source, bytes) else layer
    fields = list(zip(map(to_snake_case, metadata["fields"]), columns, strict=True))
    columns_by_attribute = {
        key: [values for alias in aliases for field, values in fields if field == alias]
        for key, aliases in _FIELD_ALIASES.items()
    }
    for index, shape in enumerate(shapely.from_wkb(shapes, on_invalid="fix")):
        attributes = {
            key: next(filter(None, (_format_attribute(values[index]) for values in candidates)), "")
            for key, candidates in columns_by_attribute.items()
        }
        label = attributes["name"] or f"feature {index + 1} of {layer_name}"
        yield SiteFeature(label, attributes, _transform_to_degrees(path, label, shape, to_degrees), is_crs_in_feet)


def _format_attribute(value: object) -> str:
    """Return `value` as text. GDAL reads a null number as NaN, and the integers in such a column as floats."""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else normalise_text(str(value))


def _transform_to_degrees(
    path: Path, label: str, shape: shapely.Geometry | None, to_degrees: Transformer
) -> shapely.Geometry:
    # GDAL returns None for a shape that it cannot parse.
    if shape is None or not np.isfinite(shapely.get_coordinates(shape)).all():
        raise PavescoutError(
            f"In {path}, {label} has no shape, or a coordinate that is not a number. Correct or delete it."
        )
    if shapely.get_dimensions(shape) == 0:
        return shape
    shape = shapely.transform(shape, to_degrees.transform, interleaved=False)
    # Longitudes may extend slightly past the antimeridian.
    if not np.all(np.abs(shapely.get_coordinates(shape)) <= (181, 90)):
        raise PavescoutError(
            f"The coordinates in {path} are not longitude and latitude, and it names no other "
            "CRS that fits them. Save it again with its CRS."
        )
    return shapely.transform(shape, unwrap_longitudes)
