"""A MAVLink autopilot that feeds a `TelemetryDecoder` directly, without a socket."""

import math

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.telemetry.decoder import TelemetryDecoder
from pavescout.ingest.telemetry.tlog import Packet
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.settings import Settings


class FakeAutopilot:
    """Flies east at 10 m/s from 8 E 47 N and passes each message to `decoder`."""

    def __init__(self, system_id=10, boot_time_s=100.0):
        self.decoder = TelemetryDecoder()
        self.system_id = system_id
        self.time_s = self.start_time_s = boot_time_s
        self.received_time_s = 5000.0

    @property
    def time_ms(self):
        return round(self.time_s * 1000)

    @property
    def track(self):
        return self.decoder.tracks[-1]

    def send_message(self, name, *fields, system=None, component=1, **named_fields):
        link = mavlink.MAVLink(None, system or self.system_id, component)
        message = getattr(link, f"{name}_encode")(*fields, **named_fields)
        self.decoder.decode_packet(Packet(self.received_time_s, bytes(message.pack(link))))

    def advance_flight(self, duration_s, yaw_deg=90, roll_deg=0, is_silent=False, on_step=lambda: None):
        """Advance both clocks in 0.1 s steps, sending position and attitude at each step unless `is_silent`."""
        for _ in range(round(duration_s * 10)):
            self.time_s, self.received_time_s = round(self.time_s + 0.1, 3), self.received_time_s + 0.1
            if not is_silent:
                east_m = 10 * (self.time_s - self.start_time_s)
                longitude, latitude = LocalProjection(8, 47).to_degrees(np.array([[east_m, 0]]))[0]
                position = (round(latitude * 1e7), round(longitude * 1e7), 414_000, 14_000)
                self.send_message("global_position_int", self.time_ms, *position, 0, 0, 0, 0)
                self.send_message("attitude", self.time_ms, math.radians(roll_deg), 0, math.radians(yaw_deg), 0, 0, 0)
                on_step()
        return self

    def get_pose(self, time_s, **settings):
        return interpolate_pose(self.track, time_s, Settings(**settings), "test")
