"""Training recipes: the data sources, the start model and the schedule."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from pavescout.errors import PavescoutError
from pavescout.inference.class_names import ClassRole

CRACK_RESOLUTION_MM = (3.5, 12.0)

SealantMode = Literal["labelled", "unlabelled", "absent"]
_PositiveFloat = Annotated[float, msgspec.Meta(gt=0)]
_Fraction = Annotated[float, msgspec.Meta(gt=0, lt=1)]


class CrackDataSource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A directory of labelled images."""

    path: str = "."
    credit: str = "the user's own images"
    weight: _PositiveFloat = 1.0  # relative sampling weight among the real sources
    gsd_mm: _PositiveFloat | None = None
    """Ground sample distance. Required only if it may lie outside `CRACK_RESOLUTION_MM`."""
    classes: dict[str, ClassRole] = {}
    all_pavement: bool = False
    hold_out: bool = True  # whether some scenes are held out for evaluation
    surface: Literal["asphalt", "concrete", "other"] | None = None  # `other` means that the images show no pavement
    cracks_labelled: bool = True  # False if the images may show cracks that have no label
    exclude_duplicates: bool = False
    """Whether the sources with the same `credit` are subsets of this one, whose held-out scenes it must not show."""

    @property
    def scale_factor(self) -> float:
        """The resize factor that brings the images into `CRACK_RESOLUTION_MM`, as `process` does."""
        min_gsd_mm, max_gsd_mm = CRACK_RESOLUTION_MM
        return self.gsd_mm / min(max(self.gsd_mm, min_gsd_mm), max_gsd_mm) if self.gsd_mm else 1.0

    @property
    def scale_range(self) -> tuple[float, float]:
        """The limits of random scaling. Fine images can shrink further before their cracks vanish."""
        gsd_mm = self.gsd_mm / self.scale_factor if self.gsd_mm else 5.0
        return min(max(gsd_mm / 8, 0.35), 0.7), min(max(0.8 * gsd_mm, 1.6), 2.0)


class TrainingConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The recipe keys common to all models."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+$")] = "cracks"
    licence: str = "unspecified"
    steps: Annotated[int, msgspec.Meta(ge=1)] = 1500
    minutes: _PositiveFloat | None = None  # Training time limit. Overrides `steps`.
    learning_rate: _PositiveFloat = 2e-3
    seed: int = 0
    start: str | None = None  # Manifest path of the model to fine-tune. None selects the shipped model.
    from_scratch: bool = False
    pretrained: bool = True  # with `from_scratch`, whether the encoder is initialised with ImageNet weights
    fixed_norms: bool = False  # whether to freeze the batch normalisation statistics, which small batches make noisy
    real_share: _Fraction = 0.92  # Fraction of samples cropped from real images. The others are synthetic.


class CrackRecipe(TrainingConfig, frozen=True):
    threshold: _Fraction | None = None  # None selects the threshold that balances false and missed length
    start_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    """Fraction of the start weights blended back in after training, to reduce forgetting."""
    altered_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.35
    """Fraction of real samples augmented by rotation, scaling and camera effects."""
    sealant: SealantMode = "labelled"
    folders: tuple[CrackDataSource, ...] = (CrackDataSource(),)
    swatches: str | None = None
    """Path, relative to the recipe, of a table of rectangles that are all pavement or all non-pavement."""
    swatch_credits: tuple[str, ...] = ()
    batch_size: Annotated[int, msgspec.Meta(ge=4, multiple_of=4)] = 8
    """Number of new crops in each step."""
    replay_count: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Number of earlier batches that each step reuses, flipped and recoloured."""
    teacher_steps: Annotated[int, msgspec.Meta(ge=0)] = 0
    """If positive, a larger network is trained first, and labels what the sources leave unlabelled."""
    surface_steps: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Training steps of the coarse branch, which finds concrete, patches and potholes. With 0 it is unchanged."""


def read_recipe[AnyRecipe: TrainingConfig](path: Path, recipe_type: type[AnyRecipe]) -> AnyRecipe:
    try:
        recipe = msgspec.toml.decode(path.read_text("utf-8-sig"), type=recipe_type)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise PavescoutError(f"Cannot read the recipe {path}: {error}. Check it, and --task.") from error
    relative_paths = {field: getattr(recipe, field, None) for field in ("start", "swatches", "outlines")}
    resolved_paths = {field: str(path.parent / name) for field, name in relative_paths.items() if name}
    return msgspec.structs.replace(recipe, **resolved_paths)
