"""Acceptance checks for a reconstruction."""

import numpy as np

from pavescout.errors import PavescoutError
from pavescout.pose.alignment.priors import CameraPrior
from pavescout.reference.bundle_adjustment import BundleSolution
from pavescout.reference.ground_control import compute_horizontal_errors
from pavescout.storage.records.reference import ControlPointResidual

MIN_REFERENCE_PHOTOS = 3
_MIN_CONNECTED_FRACTION = 0.6
_MAX_REPROJECTION_ERROR_PX = 1.0


def make_reconstruction_error(cause: str, remedy: str) -> PavescoutError:
    return PavescoutError(f"The reconstruction is refused: {cause}. {remedy}.")


def validate_bundle(bundle: BundleSolution | None, cameras: list[CameraPrior]) -> BundleSolution:
    connected_count = len(bundle.posed_cameras) if bundle else 0
    if bundle is None or connected_count < max(MIN_REFERENCE_PHOTOS, _MIN_CONNECTED_FRACTION * len(cameras)):
        raise make_reconstruction_error(
            f"only {connected_count} of {len(cameras)} photos match their neighbours",
            "It needs sharp photos with true positions, which overlap by 60 % or more",
        )
    if not bundle.reprojection_error_px < _MAX_REPROJECTION_ERROR_PX:
        raise make_reconstruction_error(
            f"its median reprojection error is {bundle.reprojection_error_px:.1f} pixels",
            "Check the focal length, and fly slower if the camera has a rolling shutter",
        )
    stated_accuracies_m = np.array([cameras[index].pose.accuracy_m for index in bundle.posed_cameras])
    is_outlier = bundle.gnss_residuals_m > 0.25 + 3 * stated_accuracies_m
    if is_outlier.mean() > 0.25:
        residual_m = np.median(bundle.gnss_residuals_m[is_outlier])
        raise make_reconstruction_error(
            f"{is_outlier.sum()} cameras lie some {residual_m:.1f} m from GNSS positions that "
            f"claim to be good to {np.median(stated_accuracies_m):.2f} m",
            "Check that the log is this flight's, and shutter_lag_s under [camera]",
        )
    return bundle


def validate_point_residuals(
    bundle: BundleSolution, residuals: list[ControlPointResidual], feature_gsd_m: float
) -> None:
    """Raise if the `residuals` of the control or check points exceed their tolerances."""
    tolerance_m = 0.03 + 2 * feature_gsd_m
    control = [point for point in residuals if point.role == "control"]
    # Vertical uncertainty is about three times the horizontal.
    errors_m = np.hypot(compute_horizontal_errors(control), [(point.up or 0) / 3 for point in control])
    if control and errors_m.max() > tolerance_m:
        worst_point = control[int(errors_m.argmax())]
        raise make_reconstruction_error(
            f"it misses the control point {worst_point.name} by "
            f"{np.linalg.norm([worst_point.east, worst_point.north, worst_point.up or 0]):.2f} m",
            "Check that point's coordinates and marks, and then its neighbours'",
        )
    checks = [point for point in residuals if point.role == "check"]
    if not checks:
        return
    errors_m = compute_horizontal_errors(checks)
    rms_m = float(np.sqrt(np.mean(errors_m**2)))
    if rms_m > tolerance_m + 3 * bundle.accuracy_m:
        raise make_reconstruction_error(
            f"it misses the check points by {rms_m:.2f} m RMS ({checks[int(errors_m.argmax())].name} "
            f"by {errors_m.max():.2f} m), where {bundle.accuracy_m:.2f} m was to be expected",
            "Check their marks. If they are on another datum than the GNSS, make some control",
        )
