"""The branch, use and slab size of a site file's sections."""

import json

import pytest
import shapely

from pavescout.errors import PavescoutError
from pavescout.ingest.site import read_site


def read_sections(tmp_path, *properties):
    features = [
        {"type": "Feature", "properties": values, "geometry": shapely.geometry.mapping(shape)}
        for index, values in enumerate(properties)
        for shape in [shapely.box(8 + index / 100, 47, 8.001 + index / 100, 47.001)]
    ]
    (path := tmp_path / "site.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return read_site(path)


@pytest.mark.parametrize(
    ("values", "expected_m"),
    [
        ([5], (5, 5)),
        (["4,5", "4.5m", " 4.5 M ", "4.5 metres"], (4.5, 4.5)),
        (["5x4.5", "5 X 4,5 m", "5m \u00d7 4.5m", "5*4.5", "5 by 4.5", "5, 4.5", "5;4,5", "5 4.5"], (5, 4.5)),
        ([[5, 4.5]], (5, 4.5)),
        (["12.5 x 15 ft", "12.5'x15'", "12'6\" x 15'", "12.5 ft. by 15 feet"], (3.81, 4.572)),
        (["", "0", "N/A", "-", None], None),
    ],
)
def test_slab_size_is_read_as_typed(tmp_path, values, expected_m):
    for section in read_sections(tmp_path, *({"Slab Size": value} for value in values)):
        assert section.slab_size_m == (expected_m and pytest.approx(expected_m))


@pytest.mark.parametrize("properties", [{"slab_size_ft": "20x25"}, {"SlabLength": "20 ft", "SlabWidth": "25 ft"}])
def test_slab_size_is_read_from_other_fields(tmp_path, properties):
    assert read_sections(tmp_path, properties)[0].slab_size_m == pytest.approx((6.096, 7.62))


@pytest.mark.parametrize("value", ["20x25", "5x5x0.3", "large", "-5", "500 m"])
def test_ambiguous_slab_size_is_rejected(tmp_path, value):
    with pytest.raises(PavescoutError, match=f"the slab_size of Stand is {value}. Give .* with their unit"):
        read_sections(tmp_path, {"name": "Stand", "slab_size": value})


def test_branch_and_use_are_normalised(tmp_path):
    sections = read_sections(
        tmp_path,
        {"Branch": "RW 09", "Use": "RWY"},
        {"BranchID": "rw09 ", "BRANCH_USE": "Runway"},
        {"aeroway": "taxilane"},
        {"Branch": "N/A", "Use": "Blast pad"},
    )
    expected = [("RW 09", "runway"), ("RW 09", "runway"), (None, "taxiway"), (None, "blast pad")]
    assert [(section.branch, section.use) for section in sections] == expected
