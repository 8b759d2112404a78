"""Generate the test survey for the current format: `python -m tests.surveys.make`.

The survey of a released format must never be regenerated.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import shapely

from pavescout import api
from pavescout.report.geojson import build_feature, write_features
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import LOG_FILE, PHOTO_DIRECTORY, write_flight
from pavescout.simulation.scene import Scene, SceneSpec
from pavescout.storage.database import DATABASE_FILENAME, open_reader, open_writer
from pavescout.storage.schema import FORMAT_VERSION
from tests.support.pages import apply_edits, read_properties
from tests.surveys.content import read_survey_content

FLIGHT = FlightSpec(photo_px=(480, 360), gsd_mm=9, height_m=6, speed_m_s=1.5, overlap=0.6)
INPUT_FILES = {
    "settings.toml": "[pci]\ncount_sealed = false\n[report]\ncurrency = '€'\nseal_cost_per_m = 2.5",
    "field.csv": "unit,distress,severity,quantity\nRollweg Süd-01,weathering,L,4",
    "curves.csv": "standard,surface,distress,severity,density_percent,deduct,measure\n"
    "D6433,asphalt,weathering,L,1,0,area\nD6433,asphalt,weathering,L,100,8,area",
}


def build_survey(temporary_directory):
    """Return a survey directory that is geotagged, synced, refined, reviewed and inspected, with no photos."""
    scene = Scene.from_seed(SceneSpec(length_m=6, width_m=4), seed=7)
    write_flight(scene, FLIGHT, temporary_directory)
    photos = sorted((temporary_directory / PHOTO_DIRECTORY).iterdir())
    for photo in photos[:1] + photos[4:]:  # keep only three, so that the survey is small
        photo.unlink()
    for name, text in INPUT_FILES.items():
        (temporary_directory / name).write_text(text, "utf-8")
    section = {"name": "Rollweg Süd", "standard": "D6433", "surface": "asphalt", "pid": "N::B::1"}
    section |= {"branch": "Rollweg", "use": "taxiway"}
    site, aircraft, laptop = (temporary_directory / name for name in ("site.geojson", "aircraft", "laptop"))
    write_features(site, [build_feature(shapely.Polygon(scene.get_outline()), scene.projection, **section)])
    options = {"site": site, "log": temporary_directory / LOG_FILE, "settings": temporary_directory / "settings.toml"}
    api.process(temporary_directory / PHOTO_DIRECTORY, aircraft, **options)
    api.reference(aircraft, temporary_directory / "reference", sparse=True)

    api.sync(aircraft, laptop)
    api.refine(laptop, temporary_directory / "reference")
    apply_edits(laptop, ("C1", {"severity": "high"}), ("C2", {"verdict": "rejected"}))
    apply_edits(laptop, ("M1", {"damage_ratio": 0.75}))
    shutil.rmtree(laptop / "photos")
    api.report(laptop, distresses=temporary_directory / "field.csv", curves=temporary_directory / "curves.csv")
    return laptop


def main():
    output_directory = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir()
    with TemporaryDirectory() as temporary_path:
        survey_directory = build_survey(Path(temporary_path))
        with open_writer(survey_directory) as survey:
            # Features are large and are used only for alignment, so keep those of one photo.
            survey.db.execute("DELETE FROM features WHERE image > (SELECT min(id) FROM images)")
            survey.db.execute("VACUUM")
        shutil.copyfile(survey_directory / DATABASE_FILENAME, output_directory / DATABASE_FILENAME)
        with open_reader(survey_directory) as survey:
            content = read_survey_content(survey)
        report = {name: read_properties(survey_directory, name) for name in ("units", "cracks", "markings")}
    for name, values in (("content", content), ("report", report)):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
        (output_directory / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
