"""Match photos to triggers in seeded flights with delivery delays of 0 to 60 s.

The daemon's own `find_exposures` runs on a simulated clock, with default settings, and no decision
is revised. No photo is rendered: the overlap measurement is the true image motion plus noise.
"""

import argparse
import copy
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pavescout.geometry.pose import Pose, make_rotation, to_quaternion
from pavescout.geometry.projection import offset_coordinates
from pavescout.ingest.telemetry.track import GlobalPosition, TelemetryTrack, TriggerKind, make_quaternion
from pavescout.pose.geotagging.geotag import find_exposures
from pavescout.pose.geotagging.image_motion import UNKNOWN_MOTION, predict_motions
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.settings import Settings
from pavescout.storage.records.images import CameraTime, Image, ImageStatus

UTC, RECORDER_START = 1_781_517_600.0, 5000.0
HEIGHT_M, SPACING_M, SAMPLE_INTERVAL_S = 14.0, 2.8, 0.2
MOTION_NOISE = 0.002
POLL_INTERVAL_S = 6.0
TOLERANCE_S = 0.05


@dataclass
class Flight:
    """`boots` holds (track, recorder time at boot); `truth` the trigger's (boot index, time)."""

    traits: dict
    boots: list = field(default_factory=list)
    photos: list = field(default_factory=list)
    truth: dict = field(default_factory=dict)
    lost_ids: set = field(default_factory=set)
    true_poses: dict = field(default_factory=dict)
    smooth_ids: set = field(default_factory=set)


def choose_traits(rng):
    def choose(**weights):
        return str(rng.choice(list(weights), p=np.divide([*weights.values()], sum(weights.values()))))

    return {
        "timestamps": choose(fine=1, whole_seconds=1, none=1),
        "delay": choose(constant=1, jittered=1, backlog=1),
        "pattern": choose(strips=3, one_regular_strip=1),
        "camera": choose(body_mounted=1, stabilised=1),
        "surface": choose(textured=9, featureless=1),
        "missing_photos": choose(scattered=3, first=1, last=1, run=1),
        "missing_triggers": choose(none=5, scattered=1, first=1, last=1),
        "event": choose(none=3, restart=1, second_flight=1),
    }


def generate_drift(rng, times, sigma, correlation_s):
    width = correlation_s / SAMPLE_INTERVAL_S
    smoothed = gaussian_filter1d(rng.standard_normal((len(times), 3)), width, axis=0, mode="wrap")
    return sigma * smoothed * np.sqrt(2 * width * np.sqrt(np.pi))


def generate_route(rng, traits, interval_s):
    """Return sample times, true (north, east, up, yaw, pitch, roll) and trigger times."""
    is_regular = traits["pattern"] == "one_regular_strip"
    shot_count = int(rng.integers(12, 30) if is_regular else rng.integers(8, 16))
    waypoints, triggers, time = [(0, -SPACING_M, 0, 0, 0)], [], 6.0
    for strip in range(1 if is_regular else rng.integers(2, 4)):
        ends = np.array([-SPACING_M, shot_count * SPACING_M])[:: -1 if strip % 2 else 1]
        duration_s = (shot_count + 1) * interval_s
        for elapsed_s, north in zip((0, duration_s), ends, strict=True):
            waypoints.append((time + elapsed_s, north, 7 * strip, HEIGHT_M, np.pi * (strip % 2)))
        jitter = rng.normal(0, 0 if is_regular else 0.015, shot_count)
        triggers += (time + interval_s * np.arange(1, shot_count + 1) + jitter).tolist()
        time += duration_s + rng.uniform(2, 6)
    waypoints.append((time + 2, *waypoints[-1][1:3], 0, waypoints[-1][4]))
    waypoint_times, *columns = np.array(waypoints).T
    times = np.arange(0, waypoint_times[-1] + 3, SAMPLE_INTERVAL_S)
    states = np.column_stack([*(np.interp(times, waypoint_times, column) for column in columns), 0 * times, 0 * times])
    states[:, :3] += generate_drift(rng, times, 0.1, 1.5)
    wobble_deg = 1.2 if traits["camera"] == "body_mounted" else 0.05
    states[:, 3:] += generate_drift(rng, times, np.radians(wobble_deg), 0.6)
    return times, states, np.array(triggers)


def choose_missing(rng, kind, count):
    is_missing = rng.random(count) < (0 if kind == "none" else 0.04)
    start, length = rng.integers(count), rng.integers(1, 4)
    runs = {"first": slice(length), "last": slice(-length, None), "run": slice(start, start + 5)}
    is_missing[runs.get(kind, slice(0))] = True
    return is_missing


def generate_arrivals(rng, kind, exposures, interval_s):
    """Return arrival times. Jitter can reorder them; a backlog grows to a delay of 60 s at most."""
    delay_s = rng.uniform(0, 60) if rng.random() < 0.8 else rng.uniform(0, 2)
    if kind == "backlog":
        service_s, arrivals = interval_s * rng.uniform(1.02, 2.5), [-math.inf]
        for exposure in exposures:
            ready = max(exposure + delay_s / 3, arrivals[-1]) + service_s * rng.uniform(0.95, 1.05)
            arrivals.append(min(ready, exposure + 60))
        return np.array(arrivals[1:])
    jitter_s = rng.uniform(0.1, 3) if kind == "jittered" else 0.03
    return exposures + min(delay_s, 60 - jitter_s) + rng.uniform(0, jitter_s, len(exposures))


def generate_flight(seed, **overrides):
    rng = np.random.default_rng(seed)
    flight = Flight(traits := choose_traits(rng) | overrides)
    interval_s, lag_s = rng.choice([0.5, 0.8, 1.0, 2.0]), rng.choice([0, 0.05, 0.2])
    clock_error_s = rng.choice([0, rng.uniform(-5, 5), rng.uniform(-90, 90), 3600, -5e8])
    ground_m, gnss_sigma_m = rng.uniform(-1.5, 1.5), rng.choice([0.03, 0.15])
    start, shots = 0.0, []
    for boot in range(2 if traits["event"] == "second_flight" else 1):
        times, states, triggers = generate_route(rng, traits, interval_s)
        errors = np.c_[generate_drift(rng, times, gnss_sigma_m, 3), generate_drift(rng, times, 0.0035, 1)]
        outage_start = rng.uniform(0, times[-1]) if traits["event"] == "restart" else math.inf
        outage = (outage_start, outage_start + rng.uniform(1, 4))
        track = TelemetryTrack()
        for time, (north, east, up, *angles) in zip(times.tolist(), (states + errors).tolist(), strict=True):
            if not outage[0] < time < outage[1]:
                track.add_position(time, GlobalPosition(*offset_coordinates(8, 47, north, east), 400 + up, up))
                track.add_attitude(time, make_quaternion(*angles))
                track.add_receive_time(time, RECORDER_START + start + time + 0.01)
        track.add_utc_time(0, UTC + start)
        track.set_flying(1, True)
        track.set_flying(times[-1] - 2, False)
        is_lost = choose_missing(rng, traits["missing_triggers"], len(triggers))
        is_lost |= (triggers > outage[0]) & (triggers < outage[1])
        is_missing = choose_missing(rng, traits["missing_photos"], len(triggers))
        for index, trigger in enumerate(triggers.tolist()):
            if not is_lost[index]:
                track.add_trigger(trigger, TriggerKind.CAPTURE, index + 1)
            if not is_missing[index]:
                time = trigger + lag_s + rng.uniform(0, 0.1 * lag_s)
                north, east, up, *angles = (np.interp(time, times, column) for column in states.T)
                rotation = make_rotation(*np.degrees(angles)) * make_rotation(0, -90, 0)
                position = offset_coordinates(8, 47, north, east)
                pose = Pose(*position, up + ground_m, to_quaternion(rotation), 0, "truth")
                shots.append((start + time, pose, (boot, trigger), is_lost[index]))
        flight.boots.append((track, RECORDER_START + start))
        start += times[-1] + rng.uniform(10, 60)

    exposures = np.array([shot[0] for shot in shots])
    arrivals = RECORDER_START + generate_arrivals(rng, traits["delay"], exposures, interval_s)
    for index, (exposure, pose, trigger, is_trigger_lost) in enumerate(shots):
        key, seconds = f"IMG_{index:04d}.jpg", UTC + exposure + clock_error_s
        camera_time = {
            "fine": CameraTime(round(seconds, 2), True, False),
            "whole_seconds": CameraTime(seconds // 1, False, False),
        }.get(traits["timestamps"])
        photo = Image(id=key, name=key, path="", status=ImageStatus.UNLOCATED, camera_time=camera_time)
        flight.photos.append(photo.replace_fields(arrival_time=float(arrivals[index])))
        flight.truth[key], flight.true_poses[key] = trigger, pose
        if is_trigger_lost:
            flight.lost_ids.add(key)
        if traits["surface"] == "featureless" or rng.random() < 0.03:
            flight.smooth_ids.add(key)
    flight.photos.sort(key=lambda photo: photo.arrival_time)
    return flight


def make_motion_function(flight, rng):
    indices = {key: index for index, key in enumerate(flight.true_poses)}
    motions = predict_motions(list(flight.true_poses.values()))
    motions += rng.normal(0, MOTION_NOISE, motions.shape)
    # One pair in a hundred is a false match, as on repeated markings.
    is_false = rng.random(motions.shape[:2]) < 0.01
    motions[is_false] = rng.uniform(-0.4, 0.4, (is_false.sum(), 3))

    def measure_motion(first, second):
        motion = motions[indices[first.id], indices[second.id]]
        has_overlap = abs(motion[0]) < 0.7 and abs(motion[1]) < 0.5
        is_smooth = {first.id, second.id} & flight.smooth_ids
        return motion if has_overlap and not is_smooth else UNKNOWN_MOTION

    return measure_motion


def truncate_track(track, end):
    """Return a copy of `track` as it was known at boot time `end`."""

    def truncate(series):
        truncated, count = copy.copy(series), int(np.searchsorted(series.times, end))
        truncated.times, truncated.values = series.times[:count], series.values[:count]
        return truncated

    truncated = copy.copy(track)
    for name in ("position", "attitude", "receive_times", "flying"):
        setattr(truncated, name, truncate(getattr(track, name)))
    truncated.triggers = {kind: prefix for kind, series in track.triggers.items() if (prefix := truncate(series))}
    return truncated


def run_flight(flight, seed=0):
    """Return the counts of photos that end up correct, misplaced, held or without a trigger."""
    measure_motion = make_motion_function(flight, np.random.default_rng(seed))
    photos, assigned = {photo.id: photo for photo in flight.photos}, {}
    first, last = flight.photos[0].arrival_time, flight.photos[-1].arrival_time
    poll_times = np.arange(first + 1 + seed % 5, last + POLL_INTERVAL_S, POLL_INTERVAL_S).tolist()
    # The daemon reviews the recordings at each landing, while photos can still be in transit.
    landings = [start + track.flying.times[-1] + 2 for track, start in flight.boots]
    end = max(last, landings[-1]) + 15
    for now in sorted([*poll_times, *landings, end]):
        arrived_photos = [photo for photo in photos.values() if photo.arrival_time <= now]
        if all(photo.id in assigned for photo in arrived_photos):
            continue
        tracks = [truncate_track(track, now - start) for track, start in flight.boots if now > start + 1]
        clock = math.inf if now in (*landings, end) else now
        exposures, _ = find_exposures(arrived_photos, tracks, Settings(), clock, measure_motion)
        for key, exposure in exposures.items():
            boot = next(index for index, track in enumerate(tracks) if track is exposure.track)
            # As in the daemon, a photo with no pose at its exposure stays held.
            if key in assigned or isinstance(interpolate_pose(*exposure[:2], Settings(), ""), str):
                continue
            assigned[key] = (boot, exposure.time)
            capture_time = exposure.time + exposure.track.get_epoch(exposure.time)
            photos[key] = photos[key].replace_fields(trigger_time=exposure.trigger, capture_time=capture_time)
    return Counter(
        ("correct" if math.dist(assigned[key], trigger) < TOLERANCE_S else "misplaced")
        if key in assigned
        else ("no_trigger" if key in flight.lost_ids else "held")
        for key, trigger in flight.truth.items()
    )


def format_counts(counts):
    return (
        f"{counts.total():5d} photos, {counts['misplaced']} misplaced, "
        f"{counts['correct'] / counts.total():6.1%} placed, {counts['held']} held as ambiguous, "
        f"{counts['no_trigger']} held with no trigger"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 200), metavar=("FROM", "TO"))
    parser.add_argument("--verbose", action="store_true", help="list flights with held photos")
    options = parser.parse_args()
    total, by_trait = Counter(), defaultdict(Counter)
    for seed in range(*options.seeds):
        flight = generate_flight(seed)
        total += (counts := run_flight(flight, seed))
        for trait in flight.traits.items():
            by_trait[trait] += counts
        if counts["misplaced"] or (options.verbose and counts["held"] > 2):
            print(f"seed {seed}: {dict(counts)}", *flight.traits.values(), flush=True)
    for (name, value), counts in sorted(by_trait.items()):
        print(f"{name + ' ' + value:32s}{format_counts(counts)}")
    print(f"{'all flights':32s}{format_counts(total)}")
    raise SystemExit(bool(total["misplaced"] or total["correct"] < 0.9 * total.total()))


if __name__ == "__main__":
    main()
