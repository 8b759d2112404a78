"""Refine the poses of a survey's photos by registering them to a reference."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from scipy.spatial import KDTree

from pavescout.arrays import Array, Points
from pavescout.errors import PavescoutError
from pavescout.geometry.views import PhotoView
from pavescout.pose.alignment.priors import build_camera_priors
from pavescout.reference.files import ReferenceModel
from pavescout.reference.pose_update import compute_refined_pose
from pavescout.reference.registration import PhotoLocaliser, PhotoRegistration, refine_intrinsics
from pavescout.reference.thread_pool import map_in_threads
from pavescout.storage.records.alignment import AdjustedPose
from pavescout.storage.records.images import Image
from pavescout.storage.records.reference import Refinement, RefinementMethod

_NEIGHBOUR_COUNT = 6
_MAX_DISPLACEMENT_DEVIATION_M = 1.0
_MIN_TRUSTED_MATCHES = 100


def refine_photos(
    reference: ReferenceModel, photos: list[Image], aligned_poses: dict[str, AdjustedPose], method: RefinementMethod
) -> tuple[dict[str, AdjustedPose], Refinement]:
    """Return the refined poses by image id, and a summary. `photos` need poses, intrinsics and absolute paths."""
    cameras = build_camera_priors(photos)
    for index, (photo, camera) in enumerate(zip(photos, cameras, strict=True)):
        if aligned := aligned_poses.get(photo.id):
            cameras[index] = msgspec.structs.replace(camera, intrinsics=aligned.intrinsics, pose=aligned.pose)
    priors = [PhotoView.from_pose(camera.intrinsics, camera.pose, reference.projection) for camera in cameras]
    localiser = PhotoLocaliser(reference)

    def register_photo(index: int) -> PhotoRegistration | str:
        if not (path := Path(photos[index].path)).is_file():
            return "its file is not here; sync it, and refine again"
        return localiser.register_photo(path, priors[index], photos[index].id)

    results = map_in_threads("Registering photos", register_photo, range(len(photos)))
    registrations = {index: result for index, result in enumerate(results) if isinstance(result, PhotoRegistration)}
    displacements = {index: result.view.centre - priors[index].centre for index, result in registrations.items()}
    aligned_ids = {image_id for image_id, pose in aligned_poses.items() if pose.quality == "aligned"}
    for flight in {camera.flight for camera in cameras}:
        flight_indices = [index for index in registrations if cameras[index].flight == flight]
        indices: Array = np.array([index for index in flight_indices if photos[index].id in aligned_ids])
        if len(indices) > _NEIGHBOUR_COUNT:
            centres = np.array([priors[index].centre for index in indices])
            is_outlier = find_displacement_outliers(centres, np.array([displacements[index] for index in indices]))
            for index in indices[is_outlier].tolist():
                if len(registrations[index].pixels) < _MIN_TRUSTED_MATCHES:
                    results[index] = "its match disagrees with its neighbours'"
                    del registrations[index]
    reasons = {photo.id: result for photo, result in zip(photos, results, strict=True) if isinstance(result, str)}
    if not registrations:
        typical_reason = max(set(reasons.values()), key=list(reasons.values()).count)
        raise PavescoutError(
            f"No photo registers to {reference.directory} (typically, {typical_reason}). Give a reference of "
            "this site, made since it was last resurfaced. The survey is unchanged."
        )

    posed_cameras = dict(zip(registrations, refine_intrinsics(list(registrations.values())), strict=True))

    def refine_pose(index: int) -> AdjustedPose:
        registration = replace(registrations[index], posed_camera=posed_cameras[index])
        return compute_refined_pose(reference, registration, method, cameras[index].pose)

    refined_poses = map_in_threads("Placing photos", refine_pose, list(registrations))
    refinement = Refinement(
        reference=reference.directory.resolve().name,
        provenance=reference.manifest.provenance,
        method=method,
        registered_count=len(registrations),
        misfit_m=float(np.median([pose.residual_m or 0 for pose in refined_poses])),
        moved_m=float(np.median([np.hypot(*displacements[index]) for index in registrations])),
        unregistered=reasons,
    )
    return dict(zip((photos[index].id for index in registrations), refined_poses, strict=True)), refinement


def find_displacement_outliers(centres: Points, displacements: Points) -> Array:
    """Return the mask of `displacements` far from their neighbours' median, as after matching the wrong stripe."""
    neighbour_indices = KDTree(centres).query(centres, _NEIGHBOUR_COUNT + 1)[1]
    deviations = displacements - np.median(displacements[neighbour_indices], axis=1)
    return np.asarray(np.hypot(*deviations.T) > _MAX_DISPLACEMENT_DEVIATION_M)
