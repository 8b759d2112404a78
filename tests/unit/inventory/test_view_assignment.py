"""Assignment of the imaged area to views, and merging of cracks at the seams between views."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pavescout.cracks.linking import link_centrelines
from pavescout.cracks.merging import clip_cracks_to_regions
from pavescout.geometry import polyline
from pavescout.geometry.polygons import extract_polylines, union_polygons
from pavescout.inventory.view_assignment import ViewCandidate, assign_regions_to_views
from pavescout.storage.records.findings import Centreline


def make_candidate(x, y, gsd_m=0.005, priority_rank=0):
    half_size_m = gsd_m * 1000
    return ViewCandidate(
        shapely.box(x - half_size_m, y - half_size_m, x + half_size_m, y + half_size_m),
        gsd_m,
        np.array([x, y]),
        priority_rank,
    )


@given(st.lists(st.tuples(st.integers(-6, 6), st.integers(-6, 6)), min_size=1, max_size=15))
def test_regions_cover_footprints_without_overlap(positions):
    candidates = [make_candidate(2.0 * x, 2.0 * y) for x, y in positions]
    regions = assign_regions_to_views(candidates)
    assert sum(shapely.area(regions)) == pytest.approx(union_polygons(regions).area, abs=0.01)
    assert sum(shapely.area(regions)) > 0.97 * shapely.union_all([candidate.footprint for candidate in candidates]).area
    assert all(
        region.difference(candidate.footprint).area < 1e-3
        for region, candidate in zip(regions, candidates, strict=True)
    )


def test_finer_or_higher_priority_view_outranks_nearer_view():
    assert assign_regions_to_views([make_candidate(0, 0, gsd_m=0.02), make_candidate(3, 0)])[1].area == pytest.approx(
        100
    )
    assert assign_regions_to_views([make_candidate(0, 0, priority_rank=2), make_candidate(3, 0)])[
        1
    ].area == pytest.approx(100)
    assert assign_regions_to_views([make_candidate(0, 0, gsd_m=0.04), make_candidate(3, 0, priority_rank=2)])[
        1
    ].area == pytest.approx(100)


def measure_lengths_at_seam(line, misalignment_m):
    regions = [shapely.box(-5, -5, 0, 5), shapely.box(0, -5, 5, 5)]
    observations = [[Centreline("open", line + sign * np.array(misalignment_m) / 2)] for sign in (1, -1)]
    fragments = [
        Centreline("open", points)
        for points in extract_polylines(clip_cracks_to_regions(observations, regions)["open"])
    ]
    return [polyline.compute_length(crack.points) for crack in link_centrelines(fragments)]


@given(st.floats(-0.1, 0.1), st.floats(-0.1, 0.1), st.floats(0, 0.15))
def test_crack_along_seam_is_counted_once(misalignment_m, offset_m, amplitude_m):
    y = np.linspace(-4, 4, 200)
    line = np.column_stack([offset_m + amplitude_m * np.sin(y), y])
    assert sum(measure_lengths_at_seam(line, (misalignment_m, 0))) == pytest.approx(8, rel=0.05)


@given(st.floats(-0.06, 0.06))
def test_crack_across_seam_is_merged(misalignment_m):
    line = np.array([[-3.0, 0], [3, 0]])
    assert measure_lengths_at_seam(line, (0, misalignment_m)) == [pytest.approx(6, abs=0.07)]


def test_view_within_pci_gsd_limit_outranks_slightly_coarser_view():
    footprint = shapely.box(0, 0, 8, 6)
    candidates = [ViewCandidate(footprint, 0.0105, (4, 3)), ViewCandidate(footprint, 0.0102, (6, 3))]
    assert [region.area for region in assign_regions_to_views(candidates)] == [0, 48]
