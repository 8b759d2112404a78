"""No photo is matched to a wrong trigger, for any camera clock error and any missing or extra photo."""

import numpy as np
import pytest

from pavescout.pose.geotagging.clock_timing import estimate_times_from_clock, estimate_times_in_flight
from pavescout.pose.geotagging.trigger_timing import match_triggers_from_log
from pavescout.settings import CameraSettings
from tests.support.trigger_sequences import find_mismatches, make_photo, make_track, make_trigger_times, match_in_flight


@pytest.mark.parametrize("clock_resolution", ["subsecond", "whole_second", None])
def test_extra_photo_in_flight_does_not_shift_matches(clock_resolution):
    trigger_times = make_trigger_times(np.random.default_rng(0), 2.0)
    photos = [make_photo(index, time_s, clock_resolution, 12.3) for index, time_s in enumerate(trigger_times)]
    matches = match_in_flight(
        [*photos, make_photo("extra", trigger_times[9] + 1, clock_resolution, 12.3)], trigger_times
    )
    assert matches == {str(index): time_s for index, time_s in enumerate(trigger_times)}


def test_ambiguous_strip_is_unmatched_until_clock_offset_is_set():
    trigger_times = (20.013 + np.arange(20) * 2.0).tolist()
    photos = [make_photo(index, time_s, "subsecond", 55.5) for index, time_s in enumerate(trigger_times)][1:]
    assert match_triggers_from_log(photos, {}, make_track(trigger_times), CameraSettings()) == {}
    matches = match_triggers_from_log(photos, {}, make_track(trigger_times), CameraSettings(clock_offset_s=-55.5))
    assert (len(matches), find_mismatches(matches, trigger_times)) == (19, set())


def test_telemetry_starting_mid_strip_does_not_shift_matches():
    trigger_times = make_trigger_times(np.random.default_rng(0), 1.0)
    start_s = trigger_times[5] + 0.5
    photos = [make_photo(index, time_s, None, delay_s=1.3) for index, time_s in enumerate(trigger_times)][5:]
    matches = match_in_flight(photos, trigger_times, start_s)
    assert (len(matches), find_mismatches(matches, trigger_times)) == (34, set())


@pytest.mark.parametrize("clock_resolution", ["subsecond", "whole_second"])
def test_correct_clock_resolves_a_strip_with_a_missing_end(clock_resolution):
    trigger_times = (20.013 + np.arange(8) * 2.0).tolist()
    photos = [make_photo(index, time_s, clock_resolution) for index, time_s in enumerate(trigger_times)]
    for delivered_photos in (photos[1:], photos[:-1]):
        for matches in (
            match_triggers_from_log(delivered_photos, {}, make_track(trigger_times), CameraSettings()),
            match_in_flight(delivered_photos, trigger_times),
        ):
            assert (len(matches), find_mismatches(matches, trigger_times)) == (7, set())


@pytest.mark.parametrize("clock_resolution", ["subsecond", "whole_second"])
def test_extra_first_and_missed_last_photo_do_not_override_a_correct_clock(clock_resolution):
    trigger_times = (20.013 + np.arange(8) * 2.0).tolist()
    photos = [
        make_photo("extra", 18.013, clock_resolution),
        *(make_photo(index, time_s, clock_resolution) for index, time_s in enumerate(trigger_times[:-1])),
    ]
    assert not find_mismatches(
        match_triggers_from_log(photos, {}, make_track(trigger_times), CameraSettings()), trigger_times
    )
    assert not find_mismatches(match_in_flight(photos, trigger_times), trigger_times)


def test_log_does_not_match_a_backlog_to_every_second_trigger():
    trigger_times = (20.013 + np.arange(19.0)).tolist()
    photos = [make_photo(index, time_s, None) for index, time_s in enumerate(trigger_times[:10])]
    file_times = {str(index): 500 + 2.0 * index for index in range(10)}
    assert match_triggers_from_log(photos, file_times, make_track(trigger_times), CameraSettings()) == {}


def test_single_trigger_matches_no_photo():
    photos = [make_photo(index, 22.0 + index, "subsecond") for index in range(5)]
    assert match_triggers_from_log(photos, {}, make_track([20.5]), CameraSettings()) == {}


@pytest.mark.parametrize(("clock_error_s", "expected_count"), [(0, 7), (41.7, 0)])
def test_photos_from_an_earlier_run_of_the_mission_are_not_matched(clock_error_s, expected_count):
    trigger_times = (20.013 + np.arange(8) * 2.0).tolist()
    current_photos = [
        make_photo(index, time_s, "whole_second", clock_error_s)
        for index, time_s in enumerate(trigger_times)
        if index != 3
    ]
    earlier_photos = [
        make_photo(100 + index, time_s - 1234.4, "whole_second", clock_error_s)
        for index, time_s in enumerate(trigger_times)
    ]
    matches = match_triggers_from_log(earlier_photos + current_photos, {}, make_track(trigger_times), CameraSettings())
    assert matches == ({photo.id: trigger_times[int(photo.id)] for photo in current_photos} if expected_count else {})


def test_photos_from_another_flight_are_not_matched():
    rng = np.random.default_rng(0)
    photos = [
        make_photo(index, time_s, "subsecond")
        for index, time_s in enumerate(make_trigger_times(rng, 1.37, jitter_s=0.1))
    ]
    assert match_triggers_from_log(photos, {}, make_track(make_trigger_times(rng, 2.0)), CameraSettings()) == {}


@pytest.mark.parametrize("zone_h", [0, 2, -9.5])
def test_time_zone_is_inferred_without_triggers(zone_h):
    photos = [make_photo(index, 30.0 + index, "subsecond", zone_h * 3600) for index in range(5)]
    times = estimate_times_from_clock(photos, make_track([], end_s=100), CameraSettings())
    assert times == {str(index): pytest.approx(30 + index) for index in range(5)}


@pytest.mark.parametrize(
    ("clock_resolution", "clock_error_s", "expected_source", "expected_bias_s"),
    [("subsecond", 7200, "clock", 0), ("subsecond", 123.4, "arrival", 0.1), (None, 0, "arrival", 0.1)],
)
def test_clock_is_used_without_triggers_only_if_arrivals_agree(
    clock_resolution, clock_error_s, expected_source, expected_bias_s
):
    photos = [make_photo(index, 30.0 + index, clock_resolution, clock_error_s, delay_s=0.5) for index in range(5)]
    times, source = estimate_times_in_flight(photos, make_track([], end_s=100), CameraSettings(delivery_s=0.4))
    assert source == expected_source
    assert times == {str(index): pytest.approx(30 + index + expected_bias_s) for index in range(5)}
