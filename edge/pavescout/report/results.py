"""A survey's findings and scores as Python values, with the properties of its GeoJSON files."""

from dataclasses import dataclass, fields
from typing import Any

import shapely

from pavescout.pci.assessment import assess_survey
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.geojson import to_geographic
from pavescout.report.layers import FeatureLayer, FindingIdRegistry, build_layers, build_rows_with_coordinates
from pavescout.report.properties import PropertyRow
from pavescout.storage.survey import Survey


@dataclass(frozen=True)
class ResultFeature:
    geometry: shapely.Geometry | None  # In longitude and latitude. None in an unlocated image.
    properties: PropertyRow

    def __getitem__(self, name: str) -> Any:
        return self.properties[name]

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        geometry = self.geometry.__geo_interface__ if self.geometry else None
        return {"type": "Feature", "geometry": geometry, "properties": self.properties}


@dataclass(frozen=True)
class SurveyResults:
    cracks: list[ResultFeature]
    areas: list[ResultFeature]
    markings: list[ResultFeature]
    units: list[ResultFeature]
    sections: list[ResultFeature]


def load_survey_results(survey: Survey) -> SurveyResults:
    assessments, finding_ids = assess_survey(survey, load_image_layout(survey)), FindingIdRegistry()
    layer_sets = [build_layers(assessment, finding_ids) for assessment in assessments]
    features_by_layer = {
        field.name: [feature for layers in layer_sets for feature in _build_result_features(layers[field.name])]
        for field in fields(SurveyResults)
    }
    return SurveyResults(**features_by_layer)


def _build_result_features(layer: FeatureLayer) -> list[ResultFeature]:
    shapes = to_geographic(layer.shapes, layer.projection) if layer.projection else [None] * len(layer.rows)
    return list(map(ResultFeature, shapes, build_rows_with_coordinates(layer)))
