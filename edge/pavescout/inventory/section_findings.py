"""Merges the observations of all views into the findings of a section, according to its surface."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import shapely

from pavescout.cracks.axis import AxisField
from pavescout.cracks.merging import CrackMerger
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import intersect_polygons, union_polygons
from pavescout.inventory.patches import add_patches, merge_observed_areas
from pavescout.inventory.slabs.fitting import fit_slab_grid
from pavescout.inventory.slabs.grid import SlabGrid
from pavescout.inventory.slabs.joints import separate_grid_lines
from pavescout.pose.placement import AssignedObservation
from pavescout.settings import Standard, Surface
from pavescout.storage.records.site import Section

_MIN_CONCRETE_FRACTION = 0.5


class SectionFindings(NamedTuple):
    surface: Surface
    cracks: list[Crack]
    areas: list[DistressArea]
    axis: AxisField
    slab_grid: SlabGrid | None
    joints: list[Crack]


class FindingMerger:
    """Holds the survey's cracks, straight lines, patches and potholes, and assembles them by section."""

    def __init__(
        self,
        assignments: list[AssignedObservation],
        measured_region: shapely.Geometry,
        axis_deg: float | None,
        has_site_file: bool,
    ) -> None:
        self._assignments, self._measured_region = assignments, measured_region
        self._axis_deg, self._has_site_file = axis_deg, has_site_file
        self._crack_merger = CrackMerger(assignments, measured_region, axis_deg)
        self._patched, self._potholes = (merge_observed_areas(assignments, name) for name in ("patch", "pothole"))

    def assemble_section(
        self, section: Section, measured_part: shapely.Geometry, standard: Standard
    ) -> SectionFindings:
        """Return the findings in `measured_part`.

        An undeclared surface is concrete if the section has a slab size, or looks like concrete and has a slab grid.
        """
        surface = section.surface or ("concrete" if section.slab_size_m else None)
        findings = None
        if surface == "concrete" or (surface is None and self._is_mostly_concrete(measured_part)):
            findings = self._assemble_concrete(section, measured_part, standard)
        if findings is None or not (surface or findings.slab_grid):
            asphalt = self._crack_merger.assemble_section(
                section.shape, measured_part, self._has_site_file, standard, surface
            )
            findings = SectionFindings("asphalt", *asphalt, None, [])
        cracks, areas = add_patches(
            findings.cracks, findings.areas, self._patched, self._potholes, measured_part, standard
        )
        return findings._replace(cracks=cracks, areas=areas)

    def _assemble_concrete(
        self, section: Section, measured_part: shapely.Geometry, standard: Standard
    ) -> SectionFindings:
        arguments = section.shape, measured_part, self._has_site_file, standard
        assembled = self._crack_merger.assemble_section(*arguments, "concrete")
        # The standards have no alligator or block cracking on concrete.
        cracks = [replace(crack, pattern="linear", surface="concrete") for crack in assembled.cracks]
        joints = [
            replace(line, pattern="linear", surface="concrete", is_straight=True)
            for line in self._joint_merger.assemble_section(*arguments, "concrete").cracks
        ]
        if grid := fit_slab_grid([*cracks, *joints], section.shape, measured_part, section.slab_size_m):
            cracks, joints = separate_grid_lines([*cracks, *joints], grid, section.shape)
        return SectionFindings("concrete", cracks, [], assembled.axis, grid, joints)

    def _is_mostly_concrete(self, region: shapely.Geometry) -> bool:
        return bool(intersect_polygons(self._concrete_region, region).area > _MIN_CONCRETE_FRACTION * region.area)

    @cached_property
    def _concrete_region(self) -> shapely.Geometry:
        return union_polygons(
            [
                intersect_polygons(observation.georeferenced.view.project_polygon(concrete), region)
                for observation, region in self._assignments
                if (concrete := observation.observation.concrete)
            ]
        )

    @cached_property
    def _joint_merger(self) -> CrackMerger:
        """A merger whose centrelines are the straight lines of each observation."""
        assignments = [
            AssignedObservation(replace(source, observation=observation), region)
            for source, region in self._assignments
            for observation in [msgspec.structs.replace(source.observation, centrelines=source.observation.joints)]
        ]
        return CrackMerger(assignments, self._measured_region, self._axis_deg)
