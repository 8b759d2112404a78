"""The messages between the coordinator and its workers. They carry file paths, never pixels."""

import msgspec

from pavescout.geometry.box import Box
from pavescout.pose.alignment.features import Pair
from pavescout.pose.alignment.priors import CameraPrior
from pavescout.storage.records.alignment import AdjustedPose, ImageFeatures, TiePoints
from pavescout.storage.records.analysis import AnalysisTask, Observation
from pavescout.storage.records.images import ImageQuality


class AnalysisRequest(msgspec.Struct, frozen=True, tag=True):
    task: AnalysisTask
    path: bytes
    image_box: Box
    is_orthophoto: bool


class InspectionRequest(msgspec.Struct, frozen=True, tag=True):
    path: bytes
    expected_hash: str = ""


class MatchingRequest(msgspec.Struct, frozen=True, tag=True):
    origin: tuple[float, float]
    cameras: list[CameraPrior]
    features: list[ImageFeatures]


class AdjustmentRequest(msgspec.Struct, frozen=True, tag=True):
    origin: tuple[float, float]
    cameras: list[CameraPrior]
    pairs: list[Pair]


class ReadyReply(msgspec.Struct, frozen=True, tag=True):
    pass


class AnalysisReply(msgspec.Struct, frozen=True, tag=True):
    observation: Observation
    preview: bytes


class InspectionReply(msgspec.Struct, frozen=True, tag=True):
    quality: ImageQuality
    features: ImageFeatures


class AdjustmentReply(msgspec.Struct, frozen=True, tag=True):
    adjusted_poses: list[AdjustedPose]


class FailureReply(msgspec.Struct, frozen=True, tag=True):
    reason: str
    is_unreadable: bool = False  # whether the file caused the failure, so that a retry would fail too
    exempt_from_retry_limit: bool = False
    """Whether the failure is unrelated to the request, and so does not count as an attempt."""


WorkerRequest = AnalysisRequest | InspectionRequest | MatchingRequest | AdjustmentRequest
WorkerReply = ReadyReply | AnalysisReply | InspectionReply | TiePoints | AdjustmentReply | FailureReply
