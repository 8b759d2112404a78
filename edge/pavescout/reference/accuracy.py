"""Build a reference's provenance: its datums, accuracy estimate and warnings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pavescout.pose.alignment.priors import CameraPrior
from pavescout.reference.bundle_adjustment import BundleSolution
from pavescout.reference.ground_control import GroundControl, compute_horizontal_errors, compute_point_residual
from pavescout.reference.surface import TerrainModel
from pavescout.reference.validation import validate_point_residuals
from pavescout.storage.records.reference import Provenance


@dataclass(frozen=True)
class ReferenceAccuracyParameters:
    min_check_point_count: int = 3
    accuracy_warning_m: float = 0.2
    datum_shift_warning_m: float = 0.3
    min_cross_track_spread_ratio: float = 0.05  # the cameras' cross-track standard deviation over their height


_PARAMETERS = ReferenceAccuracyParameters()


def build_provenance(
    bundle: BundleSolution,
    cameras: list[CameraPrior],
    ground_control: GroundControl,
    surface: TerrainModel,
    feature_gsd_m: float,
) -> Provenance:
    residuals, unobserved_names = [], []
    for surveyed_point in ground_control.points:
        ground_height_m = surface.interpolate_height(surveyed_point.position)
        if residual := compute_point_residual(surveyed_point, bundle.posed_cameras, ground_height_m):
            residuals.append(residual)
        else:
            unobserved_names.append(surveyed_point.name)
    validate_point_residuals(bundle, residuals, feature_gsd_m)
    control = [point for point in residuals if point.role == "control"]
    accuracy_m = bundle.accuracy_m
    source: Literal["check points", "ground control", "GNSS"] = "ground control" if control else "GNSS"
    if checks := [point for point in residuals if point.role == "check"]:
        measured_m = float(np.sqrt(np.mean(compute_horizontal_errors(checks) ** 2)))
        # One or two check points can show that the error is larger than predicted, but not that it is smaller.
        if len(checks) >= _PARAMETERS.min_check_point_count or measured_m > accuracy_m:
            accuracy_m, source = measured_m, "check points"

    warnings = list(_generate_accuracy_warnings(bundle, cameras, accuracy_m, bool(control)))
    if ground_control.missing_photos:
        warnings.append(f"Marks in absent photos are not used: {', '.join(sorted(ground_control.missing_photos))}.")
    if unobserved_names:
        warnings.append(f"Points in no photo of the model are not used: {', '.join(sorted(unobserved_names))}.")

    horizontal_datum, vertical_datum = "WGS 84, or the datum of the RTK base", "above the take-off point"
    if control:
        horizontal_datum = f"{ground_control.crs_name}, from the ground control"
    if any(point.up is not None for point in control):
        vertical_datum = "the ground control's heights"
    elif any(camera.pose.altitude_m is not None for camera in cameras):
        vertical_datum = "altitude as the aircraft recorded it"
    return Provenance(
        horizontal_datum=horizontal_datum,
        vertical_datum=vertical_datum,
        accuracy_m=round(accuracy_m, 4),
        accuracy_from=source,
        reprojection_px=round(bundle.reprojection_error_px, 3),
        gnss_residual_m=round(float(np.median(bundle.gnss_residuals_m)), 4),
        residuals=residuals,
        surface="sparse",
        cautions=warnings,
    )


def _generate_accuracy_warnings(
    bundle: BundleSolution, cameras: list[CameraPrior], accuracy_m: float, has_ground_control: bool
) -> Iterator[str]:
    positions = np.array([camera.position[:2] for camera in bundle.posed_cameras.values()])
    cross_track_spread_m = np.sqrt(max(0, np.linalg.eigvalsh(np.cov(positions.T))[0]))
    height_m = np.median([camera.pose.height_m for camera in cameras])
    if not has_ground_control and cross_track_spread_m < _PARAMETERS.min_cross_track_spread_ratio * height_m:
        yield (
            "The photos lie along one line, so only the recorded attitude fixes the model's roll. "
            "A second strip or ground control would do better."
        )
    if bundle.component_count > 1:
        yield f"The photos form {bundle.component_count} groups that share no ground, each placed alone."
    if accuracy_m > _PARAMETERS.accuracy_warning_m:
        yield (
            f"The model as a whole may lie {accuracy_m:.1f} m off. Surveys refined against it will "
            "agree with each other, but centimetres on the map need RTK or ground control."
        )
    if has_ground_control and bundle.max_gnss_offset_m > _PARAMETERS.datum_shift_warning_m:
        yield f"GNSS lay {bundle.max_gnss_offset_m:.1f} m from the control. The model follows the control."
