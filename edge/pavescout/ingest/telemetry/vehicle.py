"""Identify the autopilot among a link's senders, and track its boot clock."""

from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

_BOOT_TIME_MESSAGE_TYPES = ("ATTITUDE", "ATTITUDE_QUATERNION", "GLOBAL_POSITION_INT", "SYSTEM_TIME")
_MAX_REORDER_S = 2.0
_MAX_RECEIVE_GAP_S = 5.0


class VehicleTracker:
    def __init__(self, system_id: int | None) -> None:
        self._expected_system_id = system_id
        self.address: tuple[int, int] | None = None
        self.boot_count = 0
        self.is_ardupilot = self.is_px4 = False  # known from the first heartbeat
        self._last_clock_sample: tuple[float, float] | None = None

    def handle_message(self, message: Any, receive_time: float) -> float | None:
        """Update the state from `message`. Return its boot time if that is from the autopilot's clock."""
        sender = (message.get_srcSystem(), message.get_srcComponent())
        is_expected_system = self._expected_system_id in (None, sender[0])
        # A heartbeat gives a provisional address for stream requests. The first timestamped message fixes it.
        if self._last_clock_sample is None and is_expected_system and _is_autopilot(message):
            self.address = sender
        if sender == self.address and message.get_type() == "HEARTBEAT":
            self.is_ardupilot = message.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
            self.is_px4 = message.autopilot == mavlink.MAV_AUTOPILOT_PX4
        if sender != self.address or message.get_type() not in _BOOT_TIME_MESSAGE_TYPES:
            return None
        boot_time: float = message.time_boot_ms / 1000
        if self._last_clock_sample is None or self._has_rebooted(boot_time, receive_time, *self._last_clock_sample):
            self.boot_count += 1
        self._last_clock_sample = (boot_time, receive_time)
        return boot_time

    def estimate_boot_time(self, receive_time: float) -> float | None:
        """Extrapolate the boot clock to `receive_time`, for messages without a timestamp from that clock."""
        sample = self._last_clock_sample
        return sample[0] + receive_time - sample[1] if sample else None

    @staticmethod
    def _has_rebooted(boot_time: float, receive_time: float, last_boot_time: float, last_receive_time: float) -> bool:
        boot_elapsed_s, receive_elapsed_s = boot_time - last_boot_time, receive_time - last_receive_time
        has_clock_mismatch = abs(receive_elapsed_s - boot_elapsed_s) > _MAX_RECEIVE_GAP_S
        # After a long gap in reception, the new boot time may already exceed the last one received.
        return boot_elapsed_s < -_MAX_REORDER_S or (abs(receive_elapsed_s) > _MAX_RECEIVE_GAP_S and has_clock_mismatch)


def _is_autopilot(message: Any) -> bool:
    message_type = message.get_type()
    if message_type == "GLOBAL_POSITION_INT":
        return True
    if message.get_srcComponent() > mavlink.MAV_COMP_ID_AUTOPILOT1:
        return False
    if message_type == "HEARTBEAT":
        is_ground_station = message.type == mavlink.MAV_TYPE_GCS
        return not is_ground_station and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
    return message_type in ("ATTITUDE", "ATTITUDE_QUATERNION")
