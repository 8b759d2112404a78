"""`pavescout simulate` and the files that it writes."""

import pytest

from benchmarks.common import read_cracks, read_features, run_pavescout
from pavescout.simulation.scene import Scene, SceneSpec

SMALL_SCENE_OPTIONS = ["--length", 8, "--width", 4, "--gsd", 15, "--photo-size", 480, 320]


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


def test_output_files_are_determined_by_the_seed(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_pavescout("simulate", "--out", tmp_path / name, "--seed", seed, *SMALL_SCENE_OPTIONS)
    first_files, repeated_files, other_seed_files = (read_files(tmp_path / name) for name in "abc")
    assert first_files == repeated_files
    assert all(first_files[name] != other_seed_files[name] for name in first_files)
    assert {"flight.tlog", "orthophoto.tif", "SIM_0001.jpg", "site.geojson"} < {path.name for path in first_files}

    scene = Scene.from_seed(SceneSpec(8, 4), 1)
    written_cracks = read_cracks(tmp_path / "a/truth", scene.projection)
    assert [crack.length_m for crack in written_cracks] == pytest.approx(
        [crack.length_m for crack in scene.true_cracks], rel=1e-3
    )
    damage_ratios = [
        marking["properties"]["damage_ratio"] for marking in read_features(tmp_path / "a/truth/markings.geojson")
    ]
    assert damage_ratios == pytest.approx([marking.wear for marking in scene.markings], abs=0.15)


def test_existing_real_photos_are_never_deleted(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/DJI_0001.JPG").write_text("user data")
    assert run_pavescout("simulate", "--out", tmp_path, *SMALL_SCENE_OPTIONS, check=False).returncode == 1
    assert (tmp_path / "photos/DJI_0001.JPG").exists()
