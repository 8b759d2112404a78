"""A simulated survey flight: the true trajectory, and the autopilot's noisy estimate of it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from pavescout.arrays import Array
from pavescout.flight.mission import Mission
from pavescout.geometry.intrinsics import NO_DISTORTION, CameraIntrinsics, Distortion
from pavescout.geometry.polyline import compute_arc_lengths, normalise_vectors
from pavescout.geometry.pose import Pose, make_rotation, to_quaternion
from pavescout.geometry.views import PhotoView
from pavescout.ingest.telemetry.track import GlobalPosition, GnssFix, TelemetryTrack, TriggerKind
from pavescout.simulation.scene import Scene, make_bearing_rotation

BOOT_UTC = 1_781_517_600.0  # a June morning in 2026
_TAKE_OFF_S = 45.0
_STEP_S = 0.01
_CLIMB_RATE_M_S = 5.0
_TURN_S, _RUN_IN_S = 2.5, 0.6
_HOME_ALTITUDE_M = 430.0
_SIDE_OVERLAP = 0.3


@dataclass(frozen=True)
class FlightSpec:
    photo_px: tuple[int, int] = (2000, 1336)
    gsd_mm: float = 6.0
    height_m: float = 14.0
    overlap: float = 0.7
    speed_m_s: float = 5.0
    gnss_noise_m: float = 0.05
    gnss_bias_m: tuple[float, float] = (0.0, 0.0)
    """East and north. Not included in the accuracy that the receiver reports."""
    attitude_noise_deg: float = 0.2
    shutter_lag_s: float = 0.0
    missing_fraction: float = 0.0  # the fraction of triggers for which the camera saves no photo
    camera_clock_error_s: float = 0.0
    distortion: Distortion = NO_DISTORTION
    slope: float = 0.0  # the pavement's gradient along its length
    takeoff_above_m: float = 0.0
    blurred_shots: range = range(0)  # the numbers of the shots that have motion blur
    boot_utc: float = BOOT_UTC

    @property
    def intrinsics(self) -> CameraIntrinsics:
        return CameraIntrinsics.from_focal_length(*self.photo_px, self.height_m / self.gsd_mm * 1000, self.distortion)


@dataclass(frozen=True)
class SimulatedShot:
    number: int
    time: float  # seconds since boot at the exposure
    true_pose: Pose
    view: PhotoView


def simulate_flight(
    scene: Scene, spec: FlightSpec, mission: Mission | None = None
) -> tuple[TelemetryTrack, list[SimulatedShot]]:
    """Return the noisy telemetry, and the ground truth of each photo."""
    rng = np.random.default_rng([scene.seed, 3])
    times, path, heading, triggers = _generate_trajectory(mission or plan_grid_mission(scene, spec), rng)
    # Gusts perturb the position while airborne, and the attitude.
    path += _generate_correlated_noise(rng, times, 3, correlation_time_s=1.5) * (0.12, 0.12, 0.08) * (path[:, 2:] > 1)
    angles = np.column_stack([heading, 0 * heading, 0 * heading]) + 1.2 * _generate_correlated_noise(rng, times, 3, 0.6)
    track = _simulate_telemetry(scene, spec, rng, times, path, angles)
    for trigger in triggers:
        track.add_trigger(trigger, TriggerKind.CAPTURE)

    slope = spec.slope * make_bearing_rotation(scene.bearing_deg)[0]
    projection, shots = scene.projection, []
    for number, trigger in enumerate(triggers, 1):
        if rng.random() < spec.missing_fraction:
            continue
        time = trigger + spec.shutter_lag_s
        x, y, z, *attitude = (np.interp(time, times, column) for column in np.c_[path, angles].T)
        camera = to_quaternion(make_rotation(*attitude) * make_rotation(0, -90, 0))
        longitude, latitude = projection.to_degrees(np.array([[x, y]]))[0].tolist()
        height = float(z + spec.takeoff_above_m - slope @ (x, y))
        pose = Pose(longitude, latitude, height, camera, 0, "truth", _HOME_ALTITUDE_M + z)
        view = PhotoView.from_pose(spec.intrinsics, pose, projection, tuple(slope))
        shots.append(SimulatedShot(number, time, pose, view))
    return track, shots


def plan_grid_mission(scene: Scene, spec: FlightSpec) -> Mission:
    across_m, along_m = np.array(spec.photo_px) * spec.gsd_mm / 1000
    span_m = max(0.0, scene.spec.width_m + 2 - across_m)
    strip_count = int(np.ceil(span_m / (across_m * (1 - _SIDE_OVERLAP)))) + 1
    spacing_m = along_m * (1 - spec.overlap)
    end = np.ceil(scene.spec.length_m / spacing_m) * spacing_m / 2
    legs = [
        np.array([[-end, offset], [end, offset]])[:: -1 if strip % 2 else 1] @ make_bearing_rotation(scene.bearing_deg)
        for strip, offset in enumerate(np.linspace(-span_m / 2, span_m / 2, strip_count))
    ]
    return Mission(legs, spec.height_m - spec.takeoff_above_m, spec.speed_m_s, spacing_m)


def _generate_trajectory(mission: Mission, rng: np.random.Generator) -> tuple[Array, Array, Array, list[float]]:
    """Return the times, positions relative to take-off, headings and trigger times of `mission`."""
    height, speed = mission.height_m, mission.speed_m_s
    waypoints: list[tuple[float, ...]] = []
    triggers: list[float] = []
    for leg in mission.legs:
        steps, arc_lengths = np.diff(leg, axis=0), compute_arc_lengths(leg)
        length, bearings = float(arc_lengths[-1]), np.degrees(np.unwrap(np.arctan2(*steps.T)))
        heading = float(bearings[0])
        run_ins = normalise_vectors(steps) * _RUN_IN_S * speed
        start, end = leg[0] - run_ins[0], leg[-1] + run_ins[-1]
        if waypoints:
            time, x, y, _, previous_heading = waypoints[-1]
            time += max(_TURN_S, float(np.hypot(*(start - (x, y)))) / max(speed, 5))
            heading = previous_heading + (heading - previous_heading + 1) % 360 - 1
        else:
            time = _TAKE_OFF_S + height / _CLIMB_RATE_M_S
            waypoints += [(time_s, *start, 0, heading) for time_s in (_TAKE_OFF_S - 2, _TAKE_OFF_S)]
        waypoints.append((time, *start, height, heading))
        trigger_times = time + _RUN_IN_S + np.arange(0, length + 1e-6, mission.trigger_distance_m) / speed
        # The autopilot checks the distance flown at 50 Hz.
        triggers += (np.round((trigger_times + rng.normal(0, 0.015, len(trigger_times))) * 50) / 50).tolist()
        leg_headings = heading + bearings - bearings[0]
        for index in range(1, len(leg) - 1):
            vertex_time = time + _RUN_IN_S + arc_lengths[index] / speed
            # Two key frames at the same time, so that the aircraft turns at the vertex.
            waypoints += [(vertex_time, *leg[index], height, yaw) for yaw in leg_headings[index - 1 : index + 1]]
        waypoints.append((time + length / speed + 2 * _RUN_IN_S, *end, height, leg_headings[-1]))
    landing_time = waypoints[-1][0] + height / _CLIMB_RATE_M_S
    waypoints += [(time_s, *waypoints[-1][1:3], 0, waypoints[-1][4]) for time_s in (landing_time, landing_time + 2.5)]

    key_times, *columns = np.array(waypoints).T
    times = np.round(np.arange(key_times[0], key_times[-1], _STEP_S), 2)
    *position, headings = (gaussian_filter1d(np.interp(times, key_times, column), 0.2 / _STEP_S) for column in columns)
    return times, np.column_stack(position), headings, triggers


def _simulate_telemetry(
    scene: Scene, spec: FlightSpec, rng: np.random.Generator, times: Array, positions: Array, attitudes_deg: Array
) -> TelemetryTrack:
    """Return telemetry with a navigation filter's errors: a drift over seconds, plus a small jitter."""

    def generate_error(sigma: float, correlation_time_s: float) -> Array:
        drift = _generate_correlated_noise(rng, times, 3, correlation_time_s)
        jitter = _generate_correlated_noise(rng, times, 3, 0.05)
        return np.asarray(sigma * (drift + 0.1 * jitter))

    estimated_positions = positions + generate_error(spec.gnss_noise_m, 3.0) + (*spec.gnss_bias_m, 0)
    degrees = scene.projection.to_degrees(estimated_positions[:, :2])
    yaw_pitch_roll = attitudes_deg + generate_error(spec.attitude_noise_deg, 1.0)
    attitudes = Rotation.from_euler("ZYX", yaw_pitch_roll, degrees=True).as_quat().tolist()
    fix = GnssFix(6 if spec.gnss_noise_m < 0.1 else 3, max(spec.gnss_noise_m, 0.02))

    track = TelemetryTrack()
    for step, time in enumerate(times.tolist()):
        if step % 4 == 0:
            track.add_attitude(time, tuple(attitudes[step]))
        if step % 10 == 0:
            up = float(estimated_positions[step, 2])
            longitude, latitude = degrees[step].tolist()
            track.add_position(time, GlobalPosition(longitude, latitude, _HOME_ALTITUDE_M + up, up))
        if step % 50 == 0:
            track.fixes[0].add_sample(time, fix)
    track.utc_offsets.add_sample(times[0], spec.boot_utc)
    for time, is_flying in ((times[0], False), (_TAKE_OFF_S - 1, True), (times[-1] - 2, False)):
        track.set_flying(time, is_flying)
    return track


def _generate_correlated_noise(
    rng: np.random.Generator, times: Array, column_count: int, correlation_time_s: float
) -> Array:
    """Return Gaussian-filtered noise of unit variance."""
    sigma = correlation_time_s / _STEP_S
    white = rng.standard_normal((len(times), column_count))
    smooth = gaussian_filter1d(white, sigma, axis=0, mode="wrap")
    return np.asarray(smooth * np.sqrt(2 * sigma * np.sqrt(np.pi)))
