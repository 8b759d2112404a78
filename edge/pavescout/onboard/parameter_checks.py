"""The autopilot parameters that the camera and the link need. docs/setup.md describes each of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from pavescout.errors import PavescoutError
from pavescout.onboard.check_result import SkippedCheckError

_PX4_SURVEY_TRIGGER_MODE = 4


@dataclass(frozen=True)
class ParameterRules:
    autopilot_name: str
    trigger_name: str
    gimbal_name: str
    no_gimbal_value: int
    other_names: tuple[str, ...]
    metres_per_unit_by_return_height_name: Mapping[str, float]
    find_faults: Callable[[Mapping[str, float], bool], Iterator[str]]

    @property
    def summary_names(self) -> tuple[str, ...]:
        return self.trigger_name, *self.other_names, self.gimbal_name

    @property
    def names(self) -> tuple[str, ...]:
        return *self.summary_names, *self.metres_per_unit_by_return_height_name


def evaluate_parameters(rules: ParameterRules, values: Mapping[str, float], requires_trigger: bool) -> str:
    """Return a summary of `values`, or raise `PavescoutError` with the remedy for each wrong one."""
    if faults := list(rules.find_faults(values, requires_trigger)):
        raise PavescoutError(f"{' '.join(faults)} Then reboot the autopilot.")
    if rules.trigger_name not in values:
        raise SkippedCheckError(
            f"{rules.autopilot_name} did not report {rules.trigger_name}; check it in the ground station, and check "
            "the wire to the autopilot's RX pin"
        )
    parts = [f"{name} {values[name]:g}" for name in rules.summary_names if name in values]
    parts += [
        f"return height {values[name] * metres_per_unit:g} m ({name})"
        for name, metres_per_unit in rules.metres_per_unit_by_return_height_name.items()
        if name in values
    ]
    return f"{rules.autopilot_name}: {', '.join(parts)}"


def _find_ardupilot_faults(values: Mapping[str, float], requires_trigger: bool) -> Iterator[str]:
    if requires_trigger and values.get("CAM1_TYPE") == 0 and not values.get("CAM2_TYPE"):
        yield "CAM1_TYPE is 0, so a mission triggers no photo. Set it to the camera's connection: 1 servo, 2 relay."


def _find_px4_faults(values: Mapping[str, float], requires_trigger: bool) -> Iterator[str]:
    trigger_mode = values.get("TRIG_MODE", _PX4_SURVEY_TRIGGER_MODE)
    if requires_trigger and trigger_mode != _PX4_SURVEY_TRIGGER_MODE:
        yield f"TRIG_MODE is {trigger_mode:g}, so a mission does not control the camera. Set it to 4."
    # Without a second instance, the link shares the ground station's port and needs no forwarding.
    for name in ("MAV_0_FORWARD", "MAV_1_FORWARD") if values.get("MAV_1_CONFIG") else ():
        if values.get(name) == 0:
            yield f"{name} is 0, so status for the pilot and a gimbal's attitude are not forwarded. Set it to 1."


ARDUPILOT_RULES = ParameterRules(
    autopilot_name="ArduPilot",
    trigger_name="CAM1_TYPE",
    gimbal_name="MNT1_TYPE",
    no_gimbal_value=0,
    other_names=("CAM2_TYPE", "CAM1_FEEDBAK_PIN"),
    metres_per_unit_by_return_height_name={"RTL_ALT_M": 1.0, "RTL_ALT": 0.01},
    find_faults=_find_ardupilot_faults,
)
PX4_RULES = ParameterRules(
    autopilot_name="PX4",
    trigger_name="TRIG_MODE",
    gimbal_name="MNT_MODE_IN",
    no_gimbal_value=-1,
    other_names=("TRIG_INTERFACE", "CAM_CAP_FBACK", "MAV_0_FORWARD", "MAV_1_CONFIG", "MAV_1_FORWARD"),
    metres_per_unit_by_return_height_name={"RTL_RETURN_ALT": 1.0},
    find_faults=_find_px4_faults,
)
