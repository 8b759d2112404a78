"""Property tests of trigger matching. Each example simulates a flight of 40 triggers."""

import numpy as np
import pytest
from hypothesis import Phase, assume, example, given, settings
from hypothesis import strategies as st

from pavescout.pose.geotagging.trigger_timing import match_triggers_from_log
from pavescout.settings import CameraSettings
from tests.support.trigger_sequences import find_mismatches, make_photo, make_track, make_trigger_times, match_in_flight

SEEDS = st.integers(0, 10**6)
CLOCK_RESOLUTIONS = st.sampled_from(["subsecond", "whole_second", None])
CLOCK_ERRORS_S = st.sampled_from([0, 0.7, -2, 37.3, 3600, -5e8])
# Each in-flight example polls the matcher dozens of times, and a seed has no simpler form to shrink to.
WITHOUT_SHRINKING = settings(phases=[Phase.explicit, Phase.generate])


def list_ambiguous_shots(missed_shots):
    """Return the shots that lie between a flight's missed first or last shot and another missed shot of that strip."""
    first_strip, second_strip = missed_shots[missed_shots < 20], missed_shots[missed_shots >= 20]
    leading_shots = range(first_strip.max()) if 0 in missed_shots else []
    trailing_shots = range(second_strip.min(), 40) if 39 in missed_shots else []
    return [*leading_shots, *trailing_shots]


@WITHOUT_SHRINKING
@example(524289, None, 0, 2.0, 0.8)
@example(196, None, 0, 1.0, 0.8)
@given(SEEDS, CLOCK_RESOLUTIONS, CLOCK_ERRORS_S, st.sampled_from([0.3, 1.0, 2.0]), st.sampled_from([0.1, 0.8, 2.6]))
def test_in_flight_matching_never_assigns_a_wrong_trigger(seed, clock_resolution, clock_error_s, interval_s, delay_s):
    """Each flight must match 90 % of its photos, except those that the next test shows to be ambiguous."""
    rng = np.random.default_rng(seed)
    trigger_times = make_trigger_times(rng, interval_s, jitter_s=rng.choice([0, 0.02]))
    photos = [
        make_photo(index, time_s + 0.2, clock_resolution, clock_error_s, delay_s + rng.uniform(0, 0.15 * interval_s))
        for index, time_s in enumerate(trigger_times)
        if rng.random() > 0.05
    ]
    matches = match_in_flight(photos, trigger_times)
    assert not find_mismatches(matches, trigger_times)
    expected_shots = {int(photo.id) for photo in photos}
    if clock_resolution is None:
        expected_shots -= set(list_ambiguous_shots(np.setdiff1d(range(40), list(expected_shots))))
    assert len(expected_shots & set(map(int, matches))) >= 0.9 * len(expected_shots)


@pytest.mark.parametrize(
    ("missed_shots", "twin_missed_shots", "twin_late_shots"),
    [((0, 15), (14, 15), range(14)), ((30, 39), (38, 39), range(30, 38))],
    ids=["first", "last"],
)
def test_clockless_photos_are_held_if_another_flight_has_the_same_arrivals(
    missed_shots, twin_missed_shots, twin_late_shots
):
    """The twin flight misses other shots, and its camera delivers `twin_late_shots` one interval late."""
    trigger_times = make_trigger_times(np.random.default_rng(0), interval_s=1.0)

    def make_photos(missed_shots, late_shots=()):
        return [
            make_photo(index, time_s, None, delay_s=0.5 + (index in late_shots))
            for index, time_s in enumerate(trigger_times)
            if index not in missed_shots
        ]

    photos, twin_photos = make_photos(missed_shots), make_photos(twin_missed_shots, twin_late_shots)
    assert [photo.arrival_time for photo in photos] == pytest.approx([twin.arrival_time for twin in twin_photos])
    common_ids = {photo.id for photo, twin in zip(photos, twin_photos, strict=True) if photo.id == twin.id}
    matches = match_in_flight(photos, trigger_times)
    assert matches == {image_id: trigger_times[int(image_id)] for image_id in common_ids}


@given(SEEDS, CLOCK_ERRORS_S, st.sampled_from([("subsecond", 0.3), ("subsecond", 1.0), ("whole_second", 2.0)]))
def test_log_matches_all_photos_despite_missed_and_extra_shots(seed, clock_error_s, camera):
    rng, (clock_resolution, interval_s) = np.random.default_rng(seed), camera
    trigger_times = make_trigger_times(rng, interval_s, jitter_s=rng.choice([0, 0.02]))
    assume(clock_error_s != -interval_s)  # a clock error of exactly one interval may be ambiguous
    # Keep both ends of one strip: if every strip lacked the same end, a shift by one trigger would fit equally.
    delivered_indices = [index for index in range(len(trigger_times)) if index in (0, 19) or rng.random() > 0.05]
    photos = [
        make_photo(index, trigger_times[index] + 0.2, clock_resolution, clock_error_s) for index in delivered_indices
    ]
    extra_photo = make_photo("extra", 3.3, clock_resolution, clock_error_s)
    matches = match_triggers_from_log([extra_photo, *photos], {}, make_track(trigger_times), CameraSettings())
    assert not find_mismatches(matches, trigger_times)
    assert len(matches) == len(photos)


@given(SEEDS, CLOCK_ERRORS_S, st.sampled_from([0.4, 0.7, 1.0]))
def test_whole_second_times_at_a_high_rate_are_never_mismatched(seed, clock_error_s, interval_s):
    rng = np.random.default_rng(seed)
    trigger_times = make_trigger_times(rng, interval_s, jitter_s=0.02)
    photos = [
        make_photo(index, time_s, "whole_second", clock_error_s)
        for index, time_s in enumerate(trigger_times)
        if rng.random() > 0.05
    ]
    assert not find_mismatches(
        match_triggers_from_log(photos, {}, make_track(trigger_times), CameraSettings()), trigger_times
    )


@WITHOUT_SHRINKING
@given(SEEDS, CLOCK_RESOLUTIONS, st.sampled_from([(1.0, 1.5), (2.0, 2.6)]))
def test_delivery_jitter_causes_no_mismatch(seed, clock_resolution, timing):
    rng, (interval_s, max_delay_s) = np.random.default_rng(seed), timing
    trigger_times = make_trigger_times(rng, interval_s)
    arrival_times = np.maximum.accumulate(trigger_times + rng.uniform(0.3, max_delay_s, 40)) + np.arange(40) * 1e-3
    photos = [
        make_photo(index, time_s, clock_resolution, 37.3, arrival_times[index] - time_s)
        for index, time_s in enumerate(trigger_times)
    ]
    matches = match_in_flight(photos, trigger_times)
    assert (len(matches), find_mismatches(matches, trigger_times)) == (40, set())
