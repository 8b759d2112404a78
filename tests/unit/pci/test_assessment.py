"""Scoring of the sample units of a section."""

import numpy as np
import pytest
import shapely

from pavescout.cracks.axis import make_constant_axis_field
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry.polygons import EMPTY_POLYGON
from pavescout.inventory.build import SampleUnit, SectionInventory
from pavescout.pci.assessment import ScoringRules, score_section
from pavescout.storage.records.site import Section


def test_density_is_relative_to_scorable_area():
    outlines = [shapely.box(x, 0, x + 30, 15) for x in range(0, 150, 30)]
    half, corner = shapely.box(30, 0, 45, 15), shapely.box(90, 0, 93, 15)
    assessed_regions = [outlines[0], half, outlines[2], corner, EMPTY_POLYGON]
    scorable_regions = [outlines[0], half, EMPTY_POLYGON, corner, EMPTY_POLYGON]
    units = [
        SampleUnit(str(index), *parts)
        for index, parts in enumerate(zip(outlines, assessed_regions, scorable_regions, strict=True))
    ]
    crack = Crack("sealed", "longitudinal", np.array([[0.0, 5], [150, 5]]))
    area = DistressArea("block", shapely.box(0, 8, 150, 10), ("low",))
    section = Section("A", shapely.box(0, 0, 150, 15))
    inventory = SectionInventory(section, "D5340", "asphalt", units, [crack], [area], make_constant_axis_field(90))

    section_score = score_section(inventory, ScoringRules())
    complete, half_covered, coarse, barely_covered, uncovered = section_score.units
    assert half_covered.estimate.pci == pytest.approx(complete.estimate.pci)
    assert [entry.density for entry in half_covered.estimate.calculation.recorded] == pytest.approx(
        [200 / 15, 30.48 / 15]
    )
    assert (coarse.estimate, barely_covered.estimate, uncovered.estimate) == (None, None, None)
    assert "too coarse" in coarse.reason
    assert "only 45 m² of its 450" in barely_covered.reason
    assert section_score.condition.pci == pytest.approx(complete.estimate.pci)
