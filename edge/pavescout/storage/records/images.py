"""Persisted images, image quality and flights."""

from enum import StrEnum
from typing import Literal

import msgspec

from pavescout.geometry.box import Box
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import Pose
from pavescout.geometry.views import Georeference


class ImageStatus(StrEnum):
    UNLOCATED = "unplaced"  # The position or scale is unknown. More telemetry or a setting may supply it.
    WAITING = "waiting"
    DONE = "done"
    EXCLUDED = "set_aside"  # unsuitable for measurement: for example oblique, or taken on the ground
    UNREADABLE = "unreadable"
    FAILED = "failed"  # The analysis crashed repeatedly. The next run retries it.


class CameraTime(msgspec.Struct, frozen=True, rename={"has_subseconds": "fine", "has_time_zone": "zoned"}):
    """A reading of the camera's clock, which may have any offset."""

    seconds: float  # since 1970: in UTC if `has_time_zone`, otherwise in the camera's unknown time zone
    has_subseconds: bool
    has_time_zone: bool


class Image(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    rename={"arrival_time": "arrived", "capture_time": "exposed", "intrinsics": "lens", "trigger_time": "trigger"},
):
    """A photo or an orthophoto, identified by the SHA-256 of its content."""

    id: str
    name: str
    path: str  # absolute, or relative to the survey directory if the file is inside it
    status: ImageStatus
    reason: str | None = None
    width: int = 0
    height: int = 0
    camera_time: CameraTime | None = None
    recorder: str | None = None  # the ID of the survey whose daemon ingested the image; one for each aircraft
    arrival_time: float | None = None  # when that daemon detected the file, on the recorder's clock
    trigger_time: float | None = None  # the autopilot's boot time at the trigger that was matched in flight
    capture_time: float | None = None
    """The time at which the pose was interpolated from telemetry; UTC if the autopilot reported it."""
    flight: int | None = None
    intrinsics: CameraIntrinsics | None = None
    pose: Pose | None = None
    georeference: Georeference | None = None
    gsd_m: float | None = None  # the scale of an image with no position

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)

    @property
    def has_lens(self) -> bool:
        """Whether the lens settings apply: the image is readable, and is neither an orthophoto nor only scaled."""
        return bool(self.width) and not (self.georeference or self.gsd_m)

    @property
    def sort_time(self) -> float:
        """A key that orders the photos of one camera. It is not comparable between cameras."""
        return self.camera_time.seconds if self.camera_time else self.arrival_time or 0.0

    def replace_fields(self, **fields: object) -> "Image":
        return msgspec.structs.replace(self, **fields)


class ImageQuality(msgspec.Struct, frozen=True, rename={"texture_contrast": "detail", "motion_blur_px": "smear_px"}):
    """A photo's blur or exposure fault, if any, and its texture measurements."""

    fault: Literal["motion_blur", "out_of_focus", "overexposed", "underexposed"] | None
    motion_blur_px: float = 0.0
    texture_contrast: tuple[float, float] = (0.0, 0.0)
    """The fine-scale contrast of the smooth parts and of the rough parts."""
    is_verified_sharp: bool = False
    """The texture is sharp in all directions, so low `texture_contrast` means smooth pavement."""


class Flight(msgspec.Struct, frozen=True):
    """The interval from arming to landing, in UTC seconds if the autopilot reported UTC."""

    started: float
    ended: float
    landed: bool
    recorder: str
