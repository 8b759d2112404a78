"""The autopilot's parameters and firmware version, as far as a link or a log has reported them."""

import math
import struct
from dataclasses import dataclass, field
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

_SERVO_MOUNT_TYPE = 1


@dataclass
class AutopilotConfiguration:
    parameters: dict[str, float] = field(default_factory=dict)
    firmware_version: tuple[int, int] | None = None  # major, minor

    def add_parameter_message(self, message: Any, is_px4: bool) -> None:
        """Store a PARAM_VALUE. ArduPilot casts an integer to float; PX4 copies its bytes into the float field."""
        value = message.param_value
        if is_px4 and message.param_type == mavlink.MAV_PARAM_TYPE_INT32:
            (value,) = struct.unpack("<i", struct.pack("<f", value))
        if math.isfinite(value):
            self.parameters[message.param_id] = value

    def reports_servo_angles(self, mount_number: int) -> bool:
        """Return whether ArduPilot reports mount `mount_number` (from 1) by its servo angles, from the airframe.

        The message's flags claim that the angles are from the horizon, which holds only in version 4.5.
        """
        is_servo_mount = self.parameters.get(f"MNT{mount_number}_TYPE") == _SERVO_MOUNT_TYPE
        return is_servo_mount and self.firmware_version != (4, 5)
