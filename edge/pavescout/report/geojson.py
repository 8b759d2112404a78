"""Writes GeoJSON files in WGS 84."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.atomic_write import write_file_atomically
from pavescout.cracks.types import Crack
from pavescout.geometry.antimeridian import split_at_antimeridian
from pavescout.geometry.projection import LocalProjection
from pavescout.pci.assessment import Assessment
from pavescout.pose.image_layout import ImageLayout
from pavescout.pose.placement import get_image_position
from pavescout.report.layers import FeatureLayer, LayersByName, build_rows_with_coordinates, find_containing_areas
from pavescout.report.properties import build_finding_properties
from pavescout.settings import Standard
from pavescout.storage.records.alignment import AdjustedPose
from pavescout.storage.records.images import Image

GeoJsonFeature = dict[str, Any]

_COORDINATE_DECIMALS = 9  # 1e-9 degrees is about 0.1 mm


def write_geojson(
    survey_directory: Path, layout: ImageLayout, assessment_layers: list[tuple[Assessment, LayersByName]]
) -> None:
    for name in ("cracks", "areas", "markings", "units", "sections", "slabs"):
        features = [feature for pair in assessment_layers for feature in _generate_assessment_features(*pair, name)]
        write_features(survey_directory / f"{name}.geojson", features)
    images = sorted(layout.images, key=lambda image: image.name)
    photos = [_build_photo_feature(image, layout.adjusted_poses.get(image.id)) for image in images]
    write_features(survey_directory / "photos.geojson", photos)


def write_features(path: Path, features: list[GeoJsonFeature], **members: object) -> None:
    collection = {"type": "FeatureCollection", **members, "features": features}
    write_file_atomically(path, msgspec.json.encode(collection))


def to_geographic(shapes: Array, projection: LocalProjection) -> Array:
    degrees = shapely.transform(shapes, lambda xy: projection.to_degrees(xy).round(_COORDINATE_DECIMALS))
    return np.asarray(shapely.orient_polygons(split_at_antimeridian(degrees)))


def build_layer_features(layer: FeatureLayer) -> list[GeoJsonFeature]:
    """Return a feature for each row of `layer`. Its geometry is null if the shape is empty or has no projection."""
    geometries: list[msgspec.Raw | None] = [None] * len(layer.rows)
    if layer.projection:
        texts = shapely.to_geojson(to_geographic(layer.shapes, layer.projection))
        for index in np.flatnonzero(~shapely.is_empty(layer.shapes)):
            geometries[index] = msgspec.Raw(texts[index])
    return [
        {"type": "Feature", "geometry": geometry, "properties": row}
        for geometry, row in zip(geometries, layer.rows, strict=True)
    ]


def build_feature(shape: shapely.Geometry, projection: LocalProjection | None, **properties: object) -> GeoJsonFeature:
    return build_layer_features(FeatureLayer(projection, np.array([shape]), [properties]))[0]


def build_crack_feature(
    crack: Crack, projection: LocalProjection | None, standard: Standard = "D5340", **extra_properties: object
) -> GeoJsonFeature:
    properties = build_finding_properties(crack, standard) | extra_properties
    return build_feature(shapely.LineString(crack.points), projection, **properties)


def _generate_assessment_features(
    assessment: Assessment, layers: LayersByName, layer_name: str
) -> Iterator[GeoJsonFeature]:
    """Yield the features of `layer_name`. A finding in an unlocated image gets `image` and `pixels` properties."""
    layer, regions = layers[layer_name], assessment.inventory.regions
    if layer_name == "markings":
        layer = replace(layer, rows=build_rows_with_coordinates(layer))
    if layer.projection or layer_name in ("units", "sections"):
        yield from build_layer_features(layer)
        return
    region_indices = find_containing_areas(layer.shapes, [region.polygon for region in regions])
    for feature, shape, region_index in zip(build_layer_features(layer), layer.shapes, region_indices, strict=True):
        view = regions[region_index].view
        pixels = shapely.transform(shape, view.to_pixels)
        rings = shapely.get_rings(shapely.get_parts(pixels))
        outline = [shapely.get_coordinates(part).round(1).tolist() for part in (*rings, pixels)]
        image_properties = {"image": regions[region_index].image.name, "pixels": outline[:-1] or outline[-1]}
        yield feature | {"properties": feature["properties"] | image_properties}


def _build_photo_feature(image: Image, adjusted_pose: AdjustedPose | None) -> GeoJsonFeature:
    image = image.replace_fields(pose=adjusted_pose.pose) if adjusted_pose else image
    position, pose = get_image_position(image), image.pose
    position = position and (math.remainder(position[0], 360), position[1])  # wrap longitude to ±180
    point = position and {"type": "Point", "coordinates": np.round(position, _COORDINATE_DECIMALS).tolist()}
    properties = {
        "name": image.name,
        "status": image.status.value,
        "reason": image.reason,
        "sha256": image.id,
        "flight": image.flight,
        "height_m": pose and round(pose.height_m, 3),
        "accuracy_m": pose and round(pose.accuracy_m, 3),
        "placed_by": pose and pose.source,
        "quality": pose and (adjusted_pose.quality if adjusted_pose else "prior"),
        "misfit_m": adjusted_pose and adjusted_pose.residual_m and round(adjusted_pose.residual_m, 4),
    }
    return {"type": "Feature", "geometry": point, "properties": properties}
