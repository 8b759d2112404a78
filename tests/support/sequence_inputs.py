"""The cards, flights, sites, settings and models of the command sequences, and the fresh runs that they must equal."""

import shutil
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import msgspec
import shapely

from benchmarks.common import read_features
from pavescout import api
from pavescout.inference import backend, model_loading
from pavescout.ingest.image_records import build_image_record
from pavescout.ingest.photos import compute_content_hash
from pavescout.ingest.site import read_site
from pavescout.ingest.telemetry.tlog import read_packets
from pavescout.pipeline import session
from pavescout.progress import console
from pavescout.report import outputs
from pavescout.settings import CameraSettings
from pavescout.simulation.output import LOG_FILE, PHOTO_DIRECTORY
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.review import ReviewRepository
from pavescout.sync import commands
from tests.support.inline_processes import InlineWorkerPool, connect_to_inline_agent
from tests.support.tiny_surveys import YEAR_S, project_geometry, write_tiny_flight, write_tiny_models, write_tiny_site

# Each flight's start in metres east, photo count and time offset. Cards have geotags; the aircraft's flights have logs.
CARDS = {"west": (-2.7, 3, 0), "east": (0.3, 3, 1800), "later": (-1.5, 3, YEAR_S)}
FLIGHTS = {"first": (-3.0, 3, 3600), "second": (-0.6, 4, 7200)}
SITES = {"small": (-3.4, -2.4), "large": (-3.6, 2.2)}
CAMERAS = {
    "default": CameraSettings(),
    "lag": CameraSettings(shutter_lag_s=0.12),
    "lens": CameraSettings(field_of_view_deg=60),
}

_POSITION_TOLERANCE_M, _LENGTH_TOLERANCE_M, _AREA_TOLERANCE_M2 = 0.03, 0.3, 0.2
# These render the same findings in other formats, and take most of a command's time.
_RENDERING_FUNCTIONS = {
    "_write_exports": None,
    "write_refly_plans": None,
    "build_page_maps": [],
    "render_template": b"",
}


@contextmanager
def open_sequence_inputs(directory):
    """Yield the inputs. Meanwhile, workers and the sync agent run in this process, and the default models are tiny."""
    inputs = SequenceInputs(directory)
    with ExitStack() as stack:
        stack.enter_context(patch.object(session, "WorkerPool", InlineWorkerPool))
        stack.enter_context(patch.object(commands, "connect_to_agent", connect_to_inline_agent))
        stack.enter_context(patch.object(model_loading, "list_default_manifests", inputs.list_default_manifests))
        stack.enter_context(patch.object(backend, "count_available_cores", lambda: 1))  # Threads do not survive a fork.
        stack.enter_context(patch.object(console, "quiet", True))
        for name, result in _RENDERING_FUNCTIONS.items():
            stack.enter_context(patch.object(outputs, name, lambda *_, result=result, **__: result, create=True))
        yield inputs


class SequenceInputs:
    def __init__(self, directory):
        self.directory, self.default_model = directory, "red"
        self.initial_states = {}  # of the sequences, which copy them instead of repeating their first command
        self.models = write_tiny_models(directory / "models")
        self._exposure_times, self.image_ids, self.sections, self._fresh_outputs = {}, {}, {None: []}, {}
        for name, flight in (CARDS | FLIGHTS).items():
            times = write_tiny_flight(directory / name, *flight, geotagged=name in CARDS)
            self._exposure_times[name], self.image_ids[name] = times, set(map(compute_content_hash, times))
        for name, bounds_m in SITES.items():
            self.sections[name] = read_site(write_tiny_site(directory / f"{name}.geojson", *bounds_m))
        for name, camera in CAMERAS.items():
            values = {
                key: value for key, value in msgspec.structs.asdict(camera).items() if isinstance(value, int | float)
            }
            lines = [f"{key} = {str(value).lower()}" for key, value in values.items()]
            (directory / f"{name}.toml").write_text("\n".join(["[camera]", *lines]))

    def list_default_manifests(self):
        return [self.models[name] for name in (self.default_model, "detector", "segmenter")]

    def get_photo_directory(self, source):
        return self.directory / source / PHOTO_DIRECTORY

    def build_options(self, model=None, site=None, camera=None):
        return {
            "model": model and self.models[model],
            "site": site and self.directory / f"{site}.geojson",
            "settings": camera and self.directory / f"{camera}.toml",
        }

    def record_flight(self, survey_directory, flight):
        """Store the photos and telemetry of `flight` as the daemon does, before it geotags them."""
        log_path = self.directory / flight / LOG_FILE
        with open_writer(survey_directory) as survey:
            for name in ("photos", "telemetry"):
                (survey_directory / name).mkdir(exist_ok=True)
            start_time = next(iter(read_packets(log_path))).receive_time
            shutil.copy(log_path, survey.get_telemetry_directory() / f"{start_time:014.3f}.tlog")
            for path, exposure_time in self._exposure_times[flight].items():
                image = build_image_record(path, compute_content_hash(path), path.name, survey.load_settings())
                image = image.replace_fields(path=f"photos/{image.id}.jpg", arrival_time=exposure_time + 0.2)
                shutil.copy(path, survey.get_image_path(image))
                survey.save_image(image.replace_fields(recorder=survey.id))

    def copy_aircraft_survey(self, survey_directory, site):
        if not (template := self.directory / f"aircraft-{site}").exists():
            self.record_flight(template, "first")
            api.report(template, reanalyse=True, **self.build_options(site=site))
        shutil.copytree(template, survey_directory)

    @staticmethod
    def read_stored_state(survey_directory):
        with open_reader(survey_directory) as survey:
            values = survey.db.execute("SELECT * FROM survey ORDER BY key").fetchall()
            sections = survey.db.execute("SELECT shape, synced_from FROM sections").fetchall()
            return values, sections, {image.id for image in survey.load_images()}

    def compute_fresh_outputs(self, sources, camera, site, model, corrections):
        """Return the outputs of one `process` of the originals of `sources`, with `corrections` applied."""
        directory = self.directory / "fresh" / "-".join([*sorted(sources), camera, str(site), model])
        if not (directory / "survey").exists():
            for source in sources:
                shutil.copytree(self.get_photo_directory(source), directory / source)
            logs = [self.directory / flight / LOG_FILE for flight in sources & FLIGHTS.keys()]
            options = self.build_options(model, site, camera)
            api.process(directory, directory / "survey", log=logs, same_survey=True, **options)
            self._fresh_outputs[directory] = read_outputs(directory / "survey")
        if not corrections:
            return self._fresh_outputs[directory]
        shutil.rmtree(reviewed_directory := self.directory / "reviewed", ignore_errors=True)
        with open_writer(shutil.copytree(directory / "survey", reviewed_directory)) as survey:
            for correction in corrections:
                ReviewRepository(survey.db).add_correction(correction)
            outputs.write_outputs(survey)
        return read_outputs(reviewed_directory)


def read_outputs(survey_directory):
    """Return the geometry in metres and the properties of each photo, crack and sample unit."""
    return {
        name: [
            (feature["geometry"] and project_geometry(feature["geometry"]), feature["properties"])
            for feature in read_features(survey_directory / f"{name}.geojson")
        ]
        for name in ("photos", "cracks", "units")
    }


def list_differences(actual, expected):
    """Compare two results of `read_outputs`.

    They are not identical, because an analysis is reused when a later change moves its region or scale only a little.
    """
    differences = []
    photos, expected_photos = (
        {p["sha256"]: (point, p["status"]) for point, p in o["photos"]} for o in (actual, expected)
    )
    for image_id, (expected_point, expected_status) in expected_photos.items():
        point, status = photos[image_id]
        if status != expected_status or point.distance(expected_point) > _POSITION_TOLERANCE_M:
            differences.append(
                f"photo {image_id[:8]}: {status} at {point}; expected {expected_status} at {expected_point}"
            )
    for label, is_selected in (("cracks", lambda _: True), ("reviewed cracks", lambda p: p["review"])):
        lines = [shapely.union_all([line for line, p in o["cracks"] if is_selected(p)]) for o in (actual, expected)]
        for kind, (first, second) in (("extra", lines), ("missing", lines[::-1])):
            if (length_m := (first - second.buffer(_POSITION_TOLERANCE_M)).length) > _LENGTH_TOLERANCE_M:
                differences.append(f"{length_m:.2f} m of {kind} {label}")
    for layer, key, tolerance in (
        ("units", "assessed_m2", _AREA_TOLERANCE_M2),
        ("cracks", "length_m", _LENGTH_TOLERANCE_M),
    ):
        total, expected_total = (sum(properties[key] for _, properties in o[layer]) for o in (actual, expected))
        if abs(total - expected_total) > tolerance:
            differences.append(f"{key}={total:.2f}; expected {expected_total:.2f}")
    return differences
