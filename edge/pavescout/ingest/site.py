"""Build the pavement sections from a site file's polygons, outlines and centrelines."""

import logging
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import shapely

from pavescout.errors import PavescoutError
from pavescout.geometry.antimeridian import unwrap_longitudes
from pavescout.geometry.polygons import extract_polygons, repair_polygon, subtract_polygons, union_polygons
from pavescout.geometry.projection import MAX_PROJECTION_RADIUS_M, LocalProjection
from pavescout.ingest.site_attributes import parse_branch, parse_slab_size_m, parse_use
from pavescout.ingest.site_features import SIZE_LIMIT_REMEDY, SiteFeature, read_site_features
from pavescout.ingest.site_lines import PARAMETERS, buffer_centrelines, fill_outlines, parse_length_m
from pavescout.ingest.vocabulary import is_surface_unpaved, is_surface_unspecified, parse_standard, parse_surface
from pavescout.storage.records.site import Section

log = logging.getLogger(__name__)

_MAX_AREA_KM2 = 20
_MIN_AREA_M2 = 0.01
_MIN_CONTAINED_FRACTION, _MIN_UNCOVERED_FRACTION = 0.9, 0.001
_SECTION_ATTRIBUTES = ("name", "standard", "surface", "pid", "branch", "slab_size")


def read_site(path: Path) -> list[Section]:
    """Return the sections in `path`, in priority order: an overlap belongs to the earlier section."""
    features = _exclude_unpaved_features(read_site_features(path))
    lines = [feature for feature in features if shapely.get_dimensions(feature.shape) == 1 and feature.shape.length]
    widths_m = [_parse_width_m(path, line) for line in lines]
    centrelines = [(line, width_m) for line, width_m in zip(lines, widths_m, strict=True) if width_m]
    outlines = [line for line, width_m in zip(lines, widths_m, strict=True) if not (width_m or _is_route(line))]
    polygons = [feature for feature in features if shapely.get_dimensions(feature.shape) == 2]

    areas = [_build_section(path, polygon, polygon.shape) for polygon in polygons]
    strips = _build_centreline_sections(path, centrelines)
    areas += _build_outline_sections(path, outlines, [*areas, *strips])
    if skipped_count := len(features) - len(areas) - len(centrelines):
        if not areas and not strips and outlines and (area := fill_outlines([line.shape for line in outlines])):
            # CAD drawings have a separate line for each side of an outline.
            areas = [Section("", polygon) for polygon in shapely.get_parts(area)]
        elif areas or strips:
            message = "A line needs a width, or must be a closed outline. Lines and points left out of the site: %d"
            log.warning(message, skipped_count)
    if not areas and not strips:
        raise PavescoutError(
            f"{path} holds no polygons, closed outlines or centrelines with a width. Draw each section of pavement "
            "as a polygon, or give each centreline a width attribute in metres."
        )
    sections = [
        msgspec.structs.replace(section, name=section.name or f"Section {number}")
        for number, section in enumerate(_unify_branch_names([*areas, *strips]), 1)
    ]
    shapes, area_count = _project_sections(path, sections), len(areas)
    sorted_areas = _sort_by_nesting_depth(path, sections[:area_count], shapes[:area_count]) if areas else []
    return sorted_areas + _exclude_covered_strips(sections, shapes, area_count)


def _unify_branch_names(sections: list[Section]) -> list[Section]:
    """Give branch names that differ only in letter case or spaces the spelling of the first."""
    names: dict[str, str] = {}
    return [
        msgspec.structs.replace(section, branch=name and names.setdefault("".join(name.casefold().split()), name))
        for section in sections
        for name in [section.branch]
    ]


def _exclude_unpaved_features(features: list[SiteFeature]) -> list[SiteFeature]:
    if labels := [feature.label for feature in features if is_surface_unpaved(feature.attributes["surface"])]:
        log.warning("Unpaved features left out of the site: %d, such as %s", len(labels), labels[0])
    return [feature for feature in features if not is_surface_unpaved(feature.attributes["surface"])]


def _parse_width_m(path: Path, line: SiteFeature) -> float | None:
    """Return the width of a centreline, or None if `line` has none that is wide enough for pavement."""
    default_units = {"width_m": "m", "width_ft": "ft", "width": "" if line.is_crs_in_feet else "m"}
    for field, default_unit in default_units.items():
        if (text := line.attributes[field]) in ("", "0"):
            continue
        width_m = parse_length_m(text, default_unit)
        if width_m is None or width_m > PARAMETERS.max_width_m:
            raise PavescoutError(
                f"In {path}, the width of {line.label} is {text}{'' if default_unit else ', and the CRS is in feet'}. "
                f"Give a number with its unit, such as 30 m or 100 ft, of at most {PARAMETERS.max_width_m:g} m."
            )
        return width_m if width_m >= PARAMETERS.min_width_m else None
    return None


def _is_route(line: SiteFeature) -> bool:
    """Return whether OpenStreetMap's tags mark `line` as a centreline, which may be a loop around grass."""
    tags = {key: line.attributes[key].lower() for key in ("aeroway", "highway", "area")}
    return tags["area"] != "yes" and bool(tags["highway"] or tags["aeroway"] in ("runway", "taxiway", "taxilane"))


def _build_centreline_sections(path: Path, centrelines: list[tuple[SiteFeature, float]]) -> list[Section]:
    """Return the sections widest first, so that a runway keeps its junctions. Parts of a named line are joined."""
    groups: dict[tuple[float, tuple[str, ...] | int], list[SiteFeature]] = defaultdict(list)
    for index, (line, width_m) in enumerate(sorted(centrelines, key=lambda entry: -entry[1])):
        attributes = tuple(line.attributes[key] for key in _SECTION_ATTRIBUTES)
        groups[width_m, attributes if line.attributes["name"] else index].append(line)
    return [
        _build_section(path, lines[0], buffer_centrelines([line.shape for line in lines], width_m))
        for (width_m, _), lines in groups.items()
    ]


def _build_outline_sections(path: Path, lines: list[SiteFeature], sections: list[Section]) -> list[Section]:
    """Return a section for each closed line, unless it surrounds one of `sections`, as a boundary fence does."""
    tree = shapely.STRtree([section.shape.point_on_surface() for section in sections])
    outlines = [(line, fill_outlines([line.shape])) for line in lines]
    return [
        _build_section(path, line, area)
        for line, area in outlines
        if area
        and not any(
            area.area > _MIN_CONTAINED_FRACTION * sections[index].shape.area for index in tree.query(area, "contains")
        )
    ]


def _build_section(path: Path, feature: SiteFeature, shape: shapely.Geometry) -> Section:
    label, attributes = feature.label, feature.attributes

    def make_attribute_error(field: str, choices: str) -> PavescoutError:
        return PavescoutError(
            f"In {path}, the {field} of {label} is {attributes[field]}. Give {choices}, or leave it empty."
        )

    area = extract_polygons(repair_polygon(shapely.transform(shape, unwrap_longitudes)))
    if area.is_empty:
        raise PavescoutError(f"In {path}, {label} encloses no area. Draw it again, or delete it.")
    standard, surface = parse_standard(attributes["standard"]), parse_surface(attributes["surface"])
    if attributes["standard"] and not standard:
        raise make_attribute_error("standard", "D5340 or D6433")
    if not (surface or is_surface_unspecified(attributes["surface"])):
        raise make_attribute_error("surface", "asphalt or concrete")
    slab_size_m = None if surface == "asphalt" else parse_slab_size_m(path, feature)
    paver_id, branch, use = attributes["pid"] or None, parse_branch(feature), parse_use(feature)
    return Section(attributes["name"], area, standard, surface, paver_id, branch, use, slab_size_m)


def _exclude_covered_strips(sections: list[Section], shapes: list[shapely.Geometry], first_index: int) -> list[Section]:
    """Return the centreline sections, from `first_index` on, except those that earlier sections cover.

    Maps continue a taxiway's centreline across the apron or runway that it joins.
    """
    tree, covered_indices = shapely.STRtree(shapes), []
    for index in range(first_index, len(sections)):
        earlier = [
            shapes[other] for other in tree.query(shapes[index]) if other < index and other not in covered_indices
        ]
        if (
            earlier
            and subtract_polygons(shapes[index], union_polygons(earlier)).area
            < _MIN_UNCOVERED_FRACTION * shapes[index].area
        ):
            covered_indices.append(index)
    if covered_indices:
        message = "Centrelines left out of the site because other sections cover them: %d, such as %s"
        log.warning(message, len(covered_indices), sections[covered_indices[0]].name)
    return [sections[index] for index in range(first_index, len(sections)) if index not in covered_indices]


def _project_sections(path: Path, sections: list[Section]) -> list[shapely.Geometry]:
    """Return the shapes of `sections` in metres. Raise if they are too small, too large or too far apart."""
    projection, shapes = LocalProjection(*shapely.get_coordinates(sections[0].shape)[0]), []
    for section in sections:
        corners = shapely.get_coordinates(section.shape.envelope)
        distance_m = max(projection.compute_distance_m(*corner) for corner in corners)
        if distance_m > 2 * MAX_PROJECTION_RADIUS_M:
            raise PavescoutError(
                f"In {path}, {section.name} reaches {distance_m / 1000:,.0f} km from the start of "
                f"{sections[0].name}, which is too far for one survey. {SIZE_LIMIT_REMEDY}."
            )
        shapes.append(repair_polygon(shapely.transform(section.shape, projection.to_metres)))
    areas = shapely.area(shapes)
    if areas.max() < _MIN_AREA_M2:
        raise PavescoutError(f"The polygons in {path} are tiny, as if degrees were taken for metres. Set its CRS.")
    if areas.sum() > _MAX_AREA_KM2 * 1e6:
        raise PavescoutError(
            f"{path} covers {areas.sum() / 1e6:,.0f} km², and the limit is {_MAX_AREA_KM2} km². {SIZE_LIMIT_REMEDY}."
        )
    return shapes


def _sort_by_nesting_depth(path: Path, sections: list[Section], shapes: list[shapely.Geometry]) -> list[Section]:
    """Sort the most deeply nested `sections` first. Raise if earlier sections cover one entirely.

    Google Earth cannot draw holes, so users draw a concrete stand on top of its apron.
    """
    tree, areas = shapely.STRtree(shapes), shapely.area(shapes)
    neighbours = [tree.query(shape, "intersects") for shape in shapes]

    def compute_nesting_depth(index: int) -> int:
        larger = neighbours[index][areas[neighbours[index]] > areas[index]]
        overlap_areas = shapely.area(shapely.intersection(tree.geometries[larger], shapes[index]))
        return int(np.sum(overlap_areas > _MIN_CONTAINED_FRACTION * areas[index]))

    order = sorted(range(len(sections)), key=compute_nesting_depth, reverse=True)
    rank = np.argsort(order)
    for index in order:
        earlier = neighbours[index][rank[neighbours[index]] < rank[index]]
        remainder = subtract_polygons(shapes[index], union_polygons(tree.geometries[earlier]))
        if earlier.size and remainder.area < _MIN_UNCOVERED_FRACTION * areas[index]:
            other_index = max(earlier, key=lambda neighbour: (shapes[neighbour] & shapes[index]).area)
            raise PavescoutError(
                f"In {path}, all of {sections[index].name} is in other sections too, such as "
                f"{sections[other_index].name}. Delete one or the other."
            )
    return [sections[index] for index in order]
