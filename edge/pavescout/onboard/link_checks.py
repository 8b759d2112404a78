"""The preflight checks of the autopilot: its link, fix, parameters, triggers and the camera's attitude source."""

import time
from collections.abc import Callable

import numpy as np

from pavescout.errors import PavescoutError
from pavescout.ingest.telemetry.decoder import TelemetryDecoder
from pavescout.ingest.telemetry.link import MavlinkConnection, validate_mavlink_url
from pavescout.ingest.telemetry.tlog import Packet
from pavescout.onboard.check_result import SkippedCheckError
from pavescout.onboard.parameter_checks import ARDUPILOT_RULES, PX4_RULES, evaluate_parameters
from pavescout.pose.geotagging.interpolation import AttitudeSource, find_best_fix, select_attitude_source
from pavescout.settings import Settings

_LINK_SAMPLE_DURATION_S = 4.0
_REPLY_TIMEOUT_S = 0.5
_PARAMETER_TIMEOUT_S = 8.0
_PARAMETER_ATTEMPT_COUNT = 3
_MIN_ATTITUDE_RATE_HZ = 3.5
_FIX_TYPE_NAMES = {3: "3D", 4: "differential", 5: "RTK float", 6: "RTK fixed"}


class LinkChecks:
    """Each check returns a summary, or raises `PavescoutError` with the remedy. `check_link` must run first."""

    def __init__(self, url: str, settings: Settings, sample_duration_s: float = _LINK_SAMPLE_DURATION_S) -> None:
        self._url, self._settings, self._sample_duration_s = url, settings, sample_duration_s
        self._link = MavlinkConnection(url, settings.link)
        self._decoder = TelemetryDecoder(settings.link.system_id)

    @property
    def is_connected(self) -> bool:
        return bool(self._decoder.tracks)

    def check_link(self) -> str:
        validate_mavlink_url(self._url)
        self._receive_until(lambda: False, self._sample_duration_s)
        if not (self.is_connected and self._decoder.vehicle.address):
            raise PavescoutError(
                f"No autopilot on {self._url}: {self._link.failure_reason}. Check the cable, the baud rate and that "
                "the port is set to MAVLink 2 (SERIALn_PROTOCOL = 2 on ArduPilot, MAV_1_CONFIG on PX4), and stop any "
                "daemon that is using it."
            )
        times = self._decoder.tracks[-1].attitude.times
        rate_hz = 1 / np.median(np.diff(times)) if len(times) > 1 else 0
        if rate_hz < _MIN_ATTITUDE_RATE_HZ:
            raise PavescoutError(f"Attitude comes at only {rate_hz:.1f} Hz. Raise the baud rate or the stream rates.")
        return f"system {self._decoder.vehicle.address[0]}, attitude at {rate_hz:.0f} Hz"

    def check_gnss_fix(self) -> str:
        track = self._decoder.tracks[-1]
        fix = find_best_fix(track, track.position.times[-1]) if track.position else None
        if fix is None or fix.fix_type < 3:
            raise PavescoutError("No 3D fix. Give the GNSS antenna a clear sky, and wait.")
        accuracy_text = f", good to {fix.accuracy_m:.2f} m" if fix.accuracy_m else ""
        return _FIX_TYPE_NAMES.get(fix.fix_type, "3D") + accuracy_text

    def check_parameters(self, requires_trigger: bool) -> str:
        vehicle, values = self._decoder.vehicle, self._decoder.configuration.parameters
        if not (vehicle.is_px4 or vehicle.is_ardupilot):
            raise SkippedCheckError("no heartbeat from ArduPilot or PX4")
        rules = PX4_RULES if vehicle.is_px4 else ARDUPILOT_RULES
        deadline = time.monotonic() + _PARAMETER_TIMEOUT_S
        for _ in range(_PARAMETER_ATTEMPT_COUNT):
            for name in rules.names:
                if name not in values:
                    self._link.request_parameter(name)
            self._receive_until(lambda: not self._link.has_pending_messages, deadline - time.monotonic())
            self._receive_until(lambda: values.keys() >= set(rules.names), _REPLY_TIMEOUT_S)
        return evaluate_parameters(rules, values, requires_trigger)

    def check_trigger(self, timeout_s: float | None) -> str:
        """Wait up to `timeout_s` for a trigger. With None, report only those already received."""
        tracks = self._decoder.tracks
        self._receive_until(lambda: any(track.triggers for track in tracks), timeout_s or 0)
        track = next((track for track in reversed(tracks) if track.triggers), None)
        if track is None and timeout_s is None:
            raise SkippedCheckError("none heard; give --trigger-timeout 30, and trigger the camera from the autopilot")
        if track is None:
            raise PavescoutError(
                f"No trigger heard in {timeout_s:g} s. Trigger the camera from the ground station or the "
                "transmitter, not with its own button, and correct any parameter that the autopilot row names."
            )
        self._receive_until(lambda: track.has_exposure_times, _REPLY_TIMEOUT_S)  # feedback follows the command
        if track.has_exposure_times:
            return f"{len(track.trigger_times)} heard, timed by the feedback pin; shutter_lag_s is not added"
        lag_s = self._settings.camera.shutter_lag_s
        return f"{len(track.trigger_times)} heard, timed by the shutter command plus shutter_lag_s = {lag_s:g}"

    def check_attitude_source(self) -> str:
        configuration, mount_deg = self._decoder.configuration, list(self._settings.camera.mount_deg)
        source = select_attitude_source(self._decoder.tracks[-1], self._settings)
        if source is AttitudeSource.GIMBAL and configuration.reports_servo_angles(1):
            return "from the gimbal's servo angles and the airframe's attitude"
        rules = PX4_RULES if self._decoder.vehicle.is_px4 else ARDUPILOT_RULES
        gimbal_mode = configuration.parameters.get(rules.gimbal_name, rules.no_gimbal_value)
        if (
            source is AttitudeSource.AIRFRAME
            and self._settings.link.use_gimbal
            and gimbal_mode != rules.no_gimbal_value
        ):
            raise PavescoutError(
                f"{rules.gimbal_name} is {gimbal_mode:g}, but no gimbal reports its attitude on this link. Power the "
                "gimbal and enable MAVLink forwarding. If it cannot report, set stabilised = true under [camera]; "
                "if it does not carry this camera, set use_gimbal = false under [link]."
            )
        return {
            AttitudeSource.GIMBAL: "from the gimbal's attitude messages",
            AttitudeSource.CAPTURE: "from the gimbal, in each capture message",
            AttitudeSource.STABILISED: f"stabilised, at mount_deg = {mount_deg} from the heading and the horizon",
            AttitudeSource.AIRFRAME: f"fixed to the airframe, at mount_deg = {mount_deg}",
        }[source]

    def close(self) -> None:
        self._link.close()

    def _receive_until(self, is_complete: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not is_complete() and time.monotonic() < deadline:
            for frame in self._link.read_frames(0.1):
                self._decoder.decode_packet(Packet(time.monotonic(), frame))
