"""Persisted accuracy records of a reference model and of a refinement."""

from typing import Literal

import msgspec

type RefinementMethod = Literal["pnp", "idw"]


class ControlPointResidual(msgspec.Struct, frozen=True):
    """A control point's triangulated position minus its surveyed position, in metres."""

    name: str
    role: Literal["control", "check"]
    east: float
    north: float
    up: float | None  # None where the surveyor gave no height


class Provenance(msgspec.Struct, frozen=True, kw_only=True, rename={"gnss_residual_m": "gnss_miss_m"}):
    """A reference's datums and accuracy."""

    horizontal_datum: str
    vertical_datum: str
    accuracy_m: float  # the expected horizontal RMS error of a ground point
    accuracy_from: Literal["check points", "ground control", "GNSS"]
    """Check points measure `accuracy_m`; with the other sources, it is the adjustment's estimate."""
    reprojection_px: float  # the median reprojection error, at the feature detection resolution
    gnss_residual_m: float  # the median distance from a camera to its GNSS position, after removing its flight's offset
    residuals: list[ControlPointResidual]
    surface: Literal["sparse", "dense stereo", "imported"]
    cautions: list[str]


class Refinement(msgspec.Struct, frozen=True, kw_only=True, rename={"registered_count": "registered"}):
    reference: str  # the name of the reference's directory
    provenance: Provenance
    method: RefinementMethod
    registered_count: int
    misfit_m: float  # the typical residual between a matched point and its position in the reference
    moved_m: float  # the typical ground displacement of a photo
    unregistered: dict[str, str]  # the reason, by image ID, for each photo that keeps its pose
