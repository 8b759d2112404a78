"""Trigger matching never assigns a photo the wrong trigger, whatever the delivery delay."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from benchmarks.common import read_camera_positions
from benchmarks.daemon_harness import wait_until
from benchmarks.triggers import generate_flight, make_motion_function, run_flight
from pavescout.pose.geotagging.geotag import find_exposures
from pavescout.settings import CameraSettings, Settings
from pavescout.simulation.output import get_photo_name

REGULAR_STRIP = {
    "pattern": "one_regular_strip",
    "missing_photos": "first",
    "missing_triggers": "none",
    "event": "none",
    "delay": "constant",
}


def test_seeded_flights_have_no_mismatched_photo():
    counts = sum((run_flight(generate_flight(seed), seed) for seed in range(12)), Counter())
    assert counts["misplaced"] == 0
    assert counts["correct"] >= 0.9 * (counts["correct"] + counts["held"])


@pytest.mark.parametrize("timestamps", ["fine", "whole_seconds", "none"])
def test_regular_strip_without_its_first_photo_is_resolved_only_by_overlap(timestamps):
    traits = REGULAR_STRIP | {"timestamps": timestamps, "camera": "body_mounted"}
    textured_counts = run_flight(generate_flight(0, **traits, surface="textured"))
    assert textured_counts.keys() == {"correct"}
    featureless_counts = run_flight(generate_flight(0, **traits, surface="featureless"))
    assert featureless_counts.keys() == {"held"}


def test_configured_clock_offset_resolves_an_ambiguous_strip():
    flight = generate_flight(0, **REGULAR_STRIP, timestamps="fine", surface="featureless")
    ((track, _),), first_photo = flight.boots, flight.photos[0]
    measure_motion = make_motion_function(flight, np.random.default_rng(0))
    exposures, ambiguous_ids = find_exposures(flight.photos, [track], Settings(), math.inf, measure_motion)
    assert (exposures, ambiguous_ids) == ({}, flight.truth.keys())

    offset_s = flight.truth[first_photo.id][1] + track.get_epoch(0) - first_photo.camera_time.seconds
    settings = Settings(camera=CameraSettings(clock_offset_s=offset_s, delivery_s=1, longest_delivery_s=30))
    exposures, _ = find_exposures(flight.photos, [track], settings, math.inf, measure_motion)
    assert {image_id: (0, exposure.trigger) for image_id, exposure in exposures.items()} == flight.truth


def test_subsecond_timestamps_geotag_photos_whose_trigger_messages_were_lost():
    traits = {"timestamps": "fine", "pattern": "strips", "event": "none"}
    flight = generate_flight(0, **traits, missing_triggers="first", missing_photos="none")
    assert flight.lost_ids
    assert run_flight(flight).keys() == {"correct"}


def test_equal_photo_and_trigger_counts_cause_no_mismatch_after_trigger_loss():
    """Two photos are missing and the last two triggers are lost, so the counts still agree."""
    flight = generate_flight(257)
    assert (flight.traits["timestamps"], flight.traits["surface"]) == ("none", "featureless")
    assert run_flight(flight, 257)["misplaced"] == 0


def test_chance_fit_of_gusts_in_the_first_photos_does_not_shift_a_regular_strip():
    """Within the GNSS noise, the first eight photos fit a later part of the strip better than their own."""
    flight = generate_flight(1101)
    assert (flight.traits["pattern"], flight.traits["camera"]) == ("one_regular_strip", "stabilised")
    counts = run_flight(flight, 1101)
    assert counts["misplaced"] == 0 < counts["correct"]


@pytest.mark.parametrize("seed", [2031, 2040, 2043, 2053])
def test_photo_whose_trigger_was_lost_is_not_confirmed_by_weak_evidence(seed):
    """The evidence is a neighbour whose trigger was also lost, a jittered arrival, or equal counts."""
    assert run_flight(generate_flight(seed), seed)["misplaced"] == 0


def copy_without_timestamp(source, target, is_blank=False):
    with Image.open(source) as photo:
        exif = photo.getexif()
        for tag in (Base.DateTimeOriginal, Base.SubsecTimeOriginal):
            del exif.get_ifd(IFD.Exif)[tag]
        pixels = Image.new("RGB", photo.size, (90, 90, 90)) if is_blank else photo
        pixels.save(target, quality=95, exif=exif, comment=source.name)


def build_backlog_events(simulation, delay_s):
    """Return replay events in which the first photo is missing and the others are delivered from a backlog.

    One photo arrives each second from `delay_s` on, so that the arrival times give only the order.
    """
    events = simulation.events
    photo_paths = [payload for _, payload in events if isinstance(payload, Path)][1:]
    photo_events = [(delay_s + index, path) for index, path in enumerate(photo_paths)]
    telemetry_events = [event for event in events if not isinstance(event[1], Path)]
    return sorted([*telemetry_events, *photo_events], key=lambda event: event[0])


def test_photos_without_timestamps_are_geotagged_by_overlap_after_a_restart(harness, simulation):
    """Timing alone fits two alignments: the missing photo can be the first or the last."""

    def restart_daemon():
        harness.kill_process_group()
        harness.start_daemon().wait_for_link()

    events = build_backlog_events(simulation, 45)
    events.insert(-6, (events[-7][0], restart_daemon))
    harness.start_daemon().wait_for_link()
    harness.replay_events(
        events, deliver_photo=lambda photo: copy_without_timestamp(photo, harness.photo_directory / photo.name)
    )
    wait_until(lambda: harness.count_images() == len(simulation.shots) - 1)
    harness.stop_daemon()
    assert harness.query_database("SELECT DISTINCT camera_time FROM images") == [(None,)]
    positions = read_camera_positions(harness.survey_directory, simulation.scene.projection)
    expected = {get_photo_name(shot): shot.view.position[:2] for shot in simulation.shots[1:]}
    assert positions.keys() == expected.keys()
    assert max(np.abs(positions[name] - expected[name]).max() for name in expected) < 0.2


def test_featureless_photos_without_timestamps_stay_unlocated_with_a_remedy(harness, simulation):
    harness.start_daemon().wait_for_link()
    harness.replay_events(
        build_backlog_events(simulation, 45),
        deliver_photo=lambda photo: copy_without_timestamp(photo, harness.photo_directory / photo.name, is_blank=True),
    )
    wait_until(lambda: harness.count_images() == len(simulation.shots) - 1)
    harness.process.terminate()
    harness.process.wait(120)
    ((status, reason),) = harness.query_database("SELECT DISTINCT status, reason FROM images")
    assert status == "unplaced"
    assert "more than one trigger; make the camera record the time" in reason
