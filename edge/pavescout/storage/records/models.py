"""Model manifests and the analysis configuration. A change to any encoded field invalidates stored analyses."""

import hashlib
from typing import Annotated, Literal

import msgspec

from pavescout.settings import WearSettings
from pavescout.storage.records.findings import CRACK_KINDS

ModelRole = Literal["crack_segmentation", "marking_detection", "marking_segmentation", "pavement"]
OutputKind = Literal["dense", "detect", "segment", "obb"]
TensorLayout = Literal["NHWC", "NCHW"]
SideLengthPx = Annotated[int, msgspec.Meta(ge=16, le=2048)]
PositiveNumber = Annotated[float, msgspec.Meta(gt=0)]

IGNORED_CLASS = "ignore"
"""The class of model outputs that are discarded."""
JOINT_CLASS = "joint"
"""The class of a dense crack model that marks which of its lines are as straight as a slab joint."""
SURFACE_CLASSES = ("pavement", "concrete", "patch", "pothole")
"""The channels of a dense crack model's second output, which may instead have only the first."""


class _ManifestStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ImageInput(_ManifestStruct, frozen=True):
    layout: TensorLayout = "NHWC"
    dtype: Literal["uint8", "float32"] = "uint8"
    colour: Literal["RGB", "BGR"] = "RGB"
    multiple_px: Annotated[int, msgspec.Meta(ge=1, le=256)] = 16  # height and width are multiples of this
    context_px: Annotated[int, msgspec.Meta(ge=0, le=512)] = 64
    """The context that the network needs around a pixel. Tiles overlap by twice this."""
    size_px: tuple[SideLengthPx, SideLengthPx] | None = None  # width and height, for a network that takes only one size
    fit: Literal["tile", "stretch"] = "tile"  # how an image of another size is adapted to `size_px`
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[PositiveNumber, PositiveNumber, PositiveNumber] = (1.0, 1.0, 1.0)
    """A float input is (level / 255 - mean) / std, in the order of `colour`."""

    def __post_init__(self) -> None:
        if self.dtype == "uint8" and (self.layout, self.colour) != ("NHWC", "RGB"):
            raise ValueError("a uint8 input must be NHWC and RGB")
        if self.fit == "stretch" and not self.size_px:
            raise ValueError("`fit` can be stretch only with a `size_px`")
        if not self.size_px and self.context_px % self.multiple_px:
            raise ValueError("`context_px` must be a multiple of `multiple_px`")
        if self.size_px and self.fit == "tile" and 4 * self.context_px > min(self.size_px):
            raise ValueError("`context_px` may be at most a quarter of `size_px`")


class ModelOutput(_ManifestStruct, frozen=True):
    kind: OutputKind = "dense"  # dense probability maps, or one of the three Ultralytics tasks
    end_to_end: bool = False  # True if a YOLO model outputs final detections, False if it needs non-maximum suppression
    layout: TensorLayout = "NCHW"
    activation: Literal["sigmoid", "softmax"] | None = None
    """The function that converts a dense model's first output to probabilities, if the graph omits it."""
    pavement: bool = True  # whether a dense crack model has a second output, for pavement


class Int8Graph(_ManifestStruct, frozen=True):
    """The quantised network, which is nearly three times as fast on a CPU."""

    file: str
    sha256: str
    made_from: str  # The SHA-256 of the source graph. The quantised graph is ignored if the manifest names another.


class ModelManifest(_ManifestStruct, frozen=True, kw_only=True):
    name: str
    task: ModelRole
    file: str
    sha256: str
    int8: Int8Graph | None = None
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    """The pavescout class of each model class, in the model's order."""
    input: ImageInput
    output: ModelOutput = ModelOutput()
    resolution_mm: tuple[PositiveNumber, PositiveNumber]
    """The finest and coarsest ground sample distance in training. Images are resampled into this range."""
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)]
    licence: str
    trained_on: tuple[str, ...]

    def __post_init__(self) -> None:
        kind, is_crack_model = self.output.kind, self.task == "crack_segmentation"
        if is_crack_model and kind not in ("dense", "segment"):
            raise ValueError("boxes give no crack lengths, so cracks need a segmentation model")
        if self.task == "marking_segmentation" and kind != "dense":
            raise ValueError("a marking segmenter gives a map; a YOLO model can be the detector")
        if is_crack_model and (unknown := set(self.classes) - {*CRACK_KINDS, JOINT_CLASS, IGNORED_CLASS}):
            raise ValueError(f"a crack's class is open, sealed, joint or ignore, not {min(unknown)}")
        if is_crack_model and JOINT_CLASS in self.classes and not (self.is_dense and self.output.pavement):
            raise ValueError("the class joint needs a dense model with a `pavement` output")
        if not self.active_classes:
            raise ValueError("every class is ignored")
        if kind != "dense" and not (self.input.size_px and self.input.fit == "tile"):
            raise ValueError("a YOLO model needs the `size_px` of its tiles")
        if self.resolution_mm[0] > self.resolution_mm[1]:
            raise ValueError("`resolution_mm` runs from the finest to the coarsest")

    @property
    def is_dense(self) -> bool:
        return self.output.kind == "dense"

    @property
    def active_classes(self) -> list[str]:
        """The distinct classes that are not ignored, in the order of the probability map channels."""
        return [name for name in dict.fromkeys(self.classes) if name != IGNORED_CLASS]


class AnalysisConfig(msgspec.Struct, frozen=True):
    manifests: list[ModelManifest]
    wear: WearSettings

    @property
    def sha256(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()
