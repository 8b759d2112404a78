"""The survey's results, grouped by branch as the PDFs present them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry.projection import LocalProjection
from pavescout.pci.assessment import Assessment
from pavescout.pci.network import group_into_branches
from pavescout.pci.scores import SectionScore, UnitScore
from pavescout.report.layers import LayersByName
from pavescout.report.palette import get_palette_key
from pavescout.report.pdf.baseline import NORTH_UP, Baseline, fit_baseline
from pavescout.report.pdf.imagery import MapImagery
from pavescout.report.pdf.unit_system import UnitSystem
from pavescout.report.properties import PropertyRow


@dataclass(frozen=True)
class MapSource:
    """The imagery and the features of one assessment."""

    assessment: Assessment
    layers: LayersByName  # including "slabs"
    imagery: MapImagery
    unit_system: UnitSystem

    @property
    def projection(self) -> LocalProjection | None:
        return self.assessment.inventory.projection

    @cached_property
    def branches(self) -> list["Branch"]:
        sections = [section for section in self.assessment.sections if section.area_m2]
        return [Branch(group.name, list(group.sections), self) for group in group_into_branches(sections)]

    @cached_property
    def _spatial_indices(self) -> dict[str, shapely.STRtree]:
        return {name: shapely.STRtree(layer.shapes) for name, layer in self.layers.items()}

    def query_features(self, layer_name: str, window: shapely.Geometry) -> list[tuple[shapely.Geometry, PropertyRow]]:
        """Return the features of a layer that intersect `window`, except those rejected in review."""
        layer, indices = self.layers[layer_name], self._spatial_indices[layer_name].query(window, "intersects")
        features = ((layer.shapes[index], layer.rows[index]) for index in np.sort(indices).tolist())
        return [(shape, row) for shape, row in features if row.get("review") != "rejected"]

    def group_shapes_by_style(self, layer_name: str, window: shapely.Geometry) -> dict[str, list[shapely.Geometry]]:
        """Return the shapes of `query_features` by their key in the palette."""
        groups: dict[str, list[shapely.Geometry]] = {}
        for shape, row in self.query_features(layer_name, window):
            groups.setdefault(get_palette_key(layer_name, row), []).append(shape)
        return groups

    def format_coordinates(self, point: Points) -> str:
        """Return the WGS 84 latitude and longitude of a ground `point`, or "" if the imagery has no position."""
        if self.projection is None:
            return ""
        longitude, latitude = self.projection.to_degrees(point[None])[0]
        return f"{latitude:.6f}, {longitude:.6f}"


@dataclass(frozen=True)
class Branch:
    """The sections that share a baseline and strip maps."""

    name: str
    sections: list[SectionScore]
    source: MapSource

    @cached_property
    def units(self) -> list["BranchUnit"]:
        return [
            BranchUnit(score, section, self)
            for section in self.sections
            for score in section.units
            if score.unit.outline.area
        ]

    @cached_property
    def outlines(self) -> Array:
        return np.array([unit.outline for unit in self.units], object)

    @cached_property
    def baseline(self) -> Baseline:
        return fit_baseline(self.outlines) if self.source.projection else NORTH_UP

    @cached_property
    def bounds(self) -> Array:
        return self.baseline.compute_bounds(self.outlines)


@dataclass(frozen=True)
class BranchUnit:
    """A sample unit and its position on its branch."""

    score: UnitScore
    section: SectionScore
    branch: Branch

    @property
    def name(self) -> str:
        return self.score.unit.name

    @property
    def number(self) -> str:
        return self.name.rpartition("-")[2]

    @property
    def outline(self) -> shapely.Geometry:
        return self.score.unit.outline

    @property
    def is_pending(self) -> bool:
        return any(score is self.score for score in self.section.units_to_walk)

    @cached_property
    def bounds(self) -> Array:
        return self.branch.baseline.compute_bounds(self.outline)

    @cached_property
    def centre(self) -> Points:
        centroid = self.outline.centroid
        point = centroid if self.outline.contains(centroid) else self.outline.point_on_surface()
        return np.array([point.x, point.y])

    @cached_property
    def corners(self) -> dict[str, Points]:
        """The vertices nearest to the corners of `bounds`, lettered clockwise from the map's top left."""
        vertices = shapely.get_coordinates(self.outline)
        coordinates, ((left, bottom), (right, top)) = self.branch.baseline.to_frame(vertices), self.bounds
        targets = ((left, top), (right, top), (right, bottom), (left, bottom))
        indices = dict.fromkeys(int(np.hypot(*(coordinates - target).T).argmin()) for target in targets)
        return {letter: vertices[index] for letter, index in zip("ABCD", indices, strict=False)}

    def format_stations(self) -> str:
        stations = map(self.branch.source.unit_system.format_station, self.bounds[:, 0])
        return " to ".join(stations) if self.branch.baseline.has_stations else ""

    def format_offsets(self) -> str:
        offsets = map(self.branch.source.unit_system.format_offset, self.bounds[::-1, 1])
        return " to ".join(offsets) if self.branch.baseline.has_stations else ""
