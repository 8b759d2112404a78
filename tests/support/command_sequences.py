"""A stateful property test: any sequence of commands, file changes and kills gives the outputs of a fresh run.

A command may fall short only if a photo, a log or a model really is unavailable, and it must then say so.
"""

import shutil
import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from pavescout import api
from pavescout.errors import PavescoutError
from pavescout.ingest.photos import compute_content_hash
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.review import ReviewRepository
from pavescout.sync.commands import free_remote_storage
from pavescout.sync.remote import SshOptions
from tests.support.killed_calls import call_until_killed
from tests.support.pages import apply_edits
from tests.support.sequence_inputs import CAMERAS, CARDS, FLIGHTS, SITES, list_differences, read_outputs
from tests.support.tiny_surveys import COLOURS

_SHORTFALL_PREFIXES = ("Still analysed", "Required ground", "The lens settings", "The camera and link", "Left out")


def _make_optional(values):
    return st.sampled_from([None] * len(values) + list(values))


# A kill point is a percentage of the SQL statements and file operations that a command with work to do performs.
_KILL_POINTS = _make_optional(range(1, 101))
_OPERATION_COUNTS = {"process": 350, "report": 250, "sync": 150, "free_remote_storage": 25}


@dataclass(frozen=True)
class Request:
    """What the commands so far have asked of a survey."""

    sources: frozenset = frozenset()  # the names of cards and flights
    camera: str = "default"
    site: str | None = None
    model: str | None = None  # the colour of the model in the settings; None for the default model
    required_model: str | None = None  # None if the survey has only been synced


class CommandSequences(RuleBasedStateMachine):
    def __init__(self, inputs, statistics):
        super().__init__()
        self.inputs, self.statistics = inputs, statistics
        self.directory = inputs.directory / "sequence"
        shutil.rmtree(self.directory, ignore_errors=True)
        self.card_directory, self.card = self.directory / "card", None
        self.card_directory.mkdir(parents=True)
        self.laptop, self.aircraft = self.directory / "laptop", self.directory / "aircraft"
        self.requests = {self.laptop: Request(), self.aircraft: Request()}
        self.synced_camera, self.has_local_site = "default", False
        inputs.default_model = "red"

    @property
    def has_aircraft(self):
        return bool(self.requests[self.aircraft].sources)

    @initialize(start=st.sampled_from(["card", "synced", "results only"]), site=_make_optional(SITES))
    def create_survey(self, start, site):
        if (start, site) in self.inputs.initial_states:
            self.card, self.has_local_site, requests = self.inputs.initial_states[start, site]
            self.requests = dict(requests)
            shutil.copytree(f"{self.directory}-{start}-{site}", self.directory, dirs_exist_ok=True)
            return
        if start == "card":
            self.process("west", None, site, is_same_survey=False, kill_point=None)
        else:
            self.inputs.copy_aircraft_survey(self.aircraft, site)
            self.requests[self.aircraft] = Request(frozenset(["first"]), site=site, required_model="red")
            self.sync(results_only=start == "results only", kill_point=None)
        shutil.copytree(self.directory, f"{self.directory}-{start}-{site}")
        self.inputs.initial_states[start, site] = self.card, self.has_local_site, dict(self.requests)

    @rule(
        card=st.sampled_from(list(CARDS)),
        model=_make_optional(COLOURS),
        site=_make_optional(SITES),
        is_same_survey=st.booleans(),
        kill_point=_KILL_POINTS,
    )
    def process(self, card, model, site, is_same_survey, kill_point):
        self.replace_photos(card)
        old = self.requests[self.laptop]
        new = replace(old, sources=old.sources | {card}, site=site or old.site, model=model or old.model)
        new = replace(new, required_model=new.model or self.inputs.default_model)
        options = self.inputs.build_options(model=model, site=site)
        command = partial(api.process, self.card_directory, self.laptop, same_survey=is_same_survey, **options)
        if card == "later" and card not in old.sources and not is_same_survey:
            self._check_refusal(command)
        elif self._run_command(self.laptop, command, new, kill_point):
            self.has_local_site |= bool(site)

    @rule(
        on_aircraft=st.sampled_from([False, False, True]),
        model=_make_optional(COLOURS),
        camera=_make_optional(CAMERAS),
        site=_make_optional(SITES),
        reanalyse=st.sampled_from([False, False, False, True]),
        kill_point=_KILL_POINTS,
    )
    def report(self, on_aircraft, model, camera, site, reanalyse, kill_point):
        directory = self._select_survey(on_aircraft)
        if directory == self.aircraft and camera == "lens":
            camera = "lag"  # The aircraft's lens would not apply to the laptop's cards, which a fresh run cannot show.
        old = self.requests[directory]
        new = replace(old, camera=camera or old.camera, site=site or old.site)
        new = replace(new, model=model or (None if camera else old.model))  # a settings file replaces the model
        if model or reanalyse or (camera and old.model):
            new = replace(new, required_model=new.model or self.inputs.default_model)
        command = partial(api.report, directory, reanalyse=reanalyse, **self.inputs.build_options(model, site, camera))
        if self._run_command(directory, command, new, kill_point):
            self.has_local_site |= bool(site) and directory == self.laptop

    @rule(on_aircraft=st.booleans())
    def report_without_options(self, on_aircraft):
        self.report(on_aircraft, None, None, None, reanalyse=False, kill_point=None)

    @precondition(lambda self: self.requests[self.aircraft].sources == {"first"})
    @rule(kill_point=_KILL_POINTS)
    def fly(self, kill_point):
        self.inputs.record_flight(self.aircraft, "second")
        old = self.requests[self.aircraft]
        self.requests[self.aircraft] = replace(old, sources=old.sources | {"second"})
        self.report(True, None, None, None, reanalyse=True, kill_point=kill_point)  # as the daemon starts

    @precondition(lambda self: self.has_aircraft)
    @rule(results_only=st.booleans(), kill_point=_KILL_POINTS)
    def sync(self, results_only, kill_point):
        old, source = self.requests[self.laptop], self.requests[self.aircraft]
        new = replace(
            old,
            sources=old.sources | source.sources,
            camera=source.camera if old.camera == self.synced_camera else old.camera,
            site=old.site if self.has_local_site else source.site,
        )
        command = partial(api.sync, self.aircraft, self.laptop, results_only=results_only)
        if self._run_command(self.laptop, command, new, kill_point, writes_outputs=False):
            self.synced_camera = source.camera

    @precondition(lambda self: self.has_aircraft)
    @rule(kill_point=_KILL_POINTS)
    def free(self, kill_point):
        command = partial(free_remote_storage, str(self.aircraft), self.laptop, SshOptions(), lambda *_: True)
        self._run_command(self.laptop, command, self.requests[self.laptop], kill_point, writes_outputs=False)

    @rule(on_aircraft=st.booleans(), edit=st.sampled_from([{"verdict": "rejected"}, {"severity": "high"}, None]))
    def review(self, on_aircraft, edit):
        directory = self._select_survey(on_aircraft)
        if edit is None:
            with open_writer(directory) as survey:
                ReviewRepository(survey.db).undo_last_correction()
        elif cracks := api.read(directory).cracks:
            apply_edits(directory, (cracks[0].properties["id"], edit))
            self.statistics["review edits"] += 1

    @rule(card=st.sampled_from(list(CARDS)))
    def replace_photos(self, card):
        """Overwrite the card with a flight whose file names are the same."""
        if card != self.card:
            shutil.copytree(self.inputs.get_photo_directory(card), self.card_directory, dirs_exist_ok=True)
        self.card = card

    @rule()
    def move_photos(self):
        self.card_directory = self.card_directory.rename(f"{self.card_directory}-moved")

    @precondition(lambda self: self.inputs.default_model == "red")
    @rule()
    def upgrade_default_model(self):
        self.inputs.default_model = "green"

    @invariant()
    def check_no_photo_is_lost(self):
        for flight in self.requests[self.aircraft].sources:
            for image_id in self.inputs.image_ids[flight]:
                paths = [directory / f"photos/{image_id}.jpg" for directory in (self.aircraft, self.laptop)]
                assert any(path.exists() and compute_content_hash(path) == image_id for path in paths)
        assert set(map(compute_content_hash, self.card_directory.iterdir())) == self.inputs.image_ids.get(
            self.card, set()
        )

    def check_recovery(self):
        """Make every photo, log and model available. The outputs must then be those of a fresh run."""
        if self.has_aircraft:
            self.sync(results_only=False, kill_point=None)
        request = self.requests[self.laptop]
        new = replace(request, required_model=request.model or self.inputs.default_model)
        if cards := request.sources & CARDS.keys():
            for card in cards:
                shutil.copytree(self.inputs.get_photo_directory(card), self.directory / "backup" / card)
            command = partial(api.process, self.directory / "backup", self.laptop)
        else:
            command = partial(api.report, self.laptop, reanalyse=True)
        self._run_command(self.laptop, command, new, None)
        assert not self._is_anything_unavailable(self.laptop)

    def teardown(self):
        if self.requests[self.laptop].sources and not sys.exception():
            self.check_recovery()
            self.statistics["sequences"] += 1

    def _select_survey(self, on_aircraft):
        return self.aircraft if on_aircraft and self.has_aircraft else self.laptop

    def _check_refusal(self, command):
        with pytest.raises(PavescoutError, match=r"2026-06-15.*2027-06-15"):
            command()
        assert self._is_stored(self.laptop, self.requests[self.laptop])
        self.statistics["refusals"] += 1

    def _run_command(self, directory, command, new_request, kill_point, writes_outputs=True):
        """Run `command` and check its outputs. Return whether the survey stored `new_request`."""
        self.statistics["commands"] += 1
        if kill_point:
            state_before = self.inputs.read_stored_state(directory)
            was_killed = call_until_killed(command, 1 + kill_point * _OPERATION_COUNTS[command.func.__name__] // 100)
            self.statistics["kills"] += was_killed
            if was_killed and self.inputs.read_stored_state(directory) == state_before:
                return False
        outcome = None if kill_point else command()
        assert self._is_stored(directory, new_request), "a request is stored whole, or not at all"
        self.requests[directory] = new_request
        if outcome and writes_outputs:
            self._check_outputs(directory, api.notes_on(outcome))
        return True

    def _is_stored(self, directory, request):
        with open_reader(directory) as survey:
            stored = {image.id for image in survey.load_images()}, survey.load_settings().camera, survey.load_sections()
        image_ids = set().union(*(self.inputs.image_ids[source] for source in request.sources))
        return stored == (image_ids, CAMERAS[request.camera], self.inputs.sections[request.site])

    def _read_used_models(self, directory):
        with open_reader(directory) as survey:
            return {model.name for model in survey.load_model_manifests() if model.name in COLOURS}

    def _is_anything_unavailable(self, directory):
        request = self.requests[directory]
        required_models = {request.required_model} if request.required_model else self._read_used_models(directory)
        with open_reader(directory) as survey:
            paths = {image.id: survey.get_image_path(image) for image in survey.load_images()}
        return (
            not all(path.is_file() and compute_content_hash(path) == image_id for image_id, path in paths.items())
            or len(list(directory.glob("telemetry/**/*.tlog"))) < len(request.sources & FLIGHTS.keys())
            or (request.model or self.inputs.default_model) not in required_models
        )

    def _check_outputs(self, directory, notes):
        request = self.requests[directory]
        if shortfalls := [note for note in notes if note.startswith(_SHORTFALL_PREFIXES)]:
            assert self._is_anything_unavailable(directory), shortfalls
            self.statistics["shortfalls named"] += 1
            return
        (model,) = self._read_used_models(directory)
        assert request.required_model in (None, model)
        with open_reader(directory) as survey:
            corrections = ReviewRepository(survey.db).load_corrections()
        expected = self.inputs.compute_fresh_outputs(request.sources, request.camera, request.site, model, corrections)
        assert not list_differences(read_outputs(directory), expected)
        self.statistics["outputs compared"] += 1


def run_sequences(inputs, random_seed, sequence_count, step_count=8):
    """Run at least `sequence_count` sequences, and return counts of what they did."""
    statistics = Counter()
    options = settings(
        max_examples=sequence_count,
        stateful_step_count=step_count + 1,
        deadline=None,
        database=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_machine(seed(random_seed)(lambda: CommandSequences(inputs, statistics)), settings=options)
    return statistics
