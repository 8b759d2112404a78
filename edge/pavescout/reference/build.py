"""Build a reference model from geotagged photos."""

import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import numpy as np

from pavescout.arrays import Array
from pavescout.errors import PavescoutError, UnreadableImageError
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import PhotoView
from pavescout.ingest.image_records import format_display_name
from pavescout.ingest.photos import decode_photo
from pavescout.pose.alignment.priors import build_camera_priors
from pavescout.progress import console
from pavescout.reference import cloud, colmap, files, validation
from pavescout.reference.accuracy import build_provenance
from pavescout.reference.bundle_adjustment import BundleSolution, adjust_bundle
from pavescout.reference.files import Landmarks, ReferenceManifest, ReferencePhoto
from pavescout.reference.gcp_list import read_gcp_list
from pavescout.reference.ground_control import GroundControl
from pavescout.reference.plan_view import draw_plan_view
from pavescout.reference.sift import compute_feature_scale, extract_sift_features
from pavescout.reference.surface import TerrainModel
from pavescout.reference.thread_pool import map_in_threads
from pavescout.reference.tracks import match_neighbouring_photos, select_longest_tracks
from pavescout.storage.records.alignment import NO_FEATURES, ImageFeatures
from pavescout.storage.records.images import Image


@dataclass(frozen=True)
class ReferenceOptions:
    control_path: Path | None = None
    check_path: Path | None = None
    cloud_path: Path | None = None
    use_dense_stereo: bool = True


def build_reference(
    projection: LocalProjection,
    photos: list[Image],
    excluded_photos: dict[str, str],
    options: ReferenceOptions,
    output_directory: Path,
) -> ReferenceManifest:
    """Write a reference to `output_directory`. `photos` need poses, intrinsics, absolute paths and capture order."""
    cameras = build_camera_priors(photos)
    views = [PhotoView.from_pose(camera.intrinsics, camera.pose, projection) for camera in cameras]
    ground_control = GroundControl()
    for path, is_check in ((options.control_path, False), (options.check_path, True)):
        if path:
            ground_control = ground_control.merge_points(read_gcp_list(path, projection, photos, views, is_check))
    dense = cloud.read_dense_cloud(options.cloud_path, projection) if options.cloud_path else None

    features = map_in_threads("Finding features", _extract_photo_features, photos)
    matches = match_neighbouring_photos(cameras, views, features)
    with console.status("Adjusting the cameras"):
        tracks = select_longest_tracks(features, matches)
        solution = adjust_bundle(projection, cameras, tracks, ground_control.control_points)
    bundle = validation.validate_bundle(solution, cameras)
    photo_directory = Path(os.path.commonpath([Path(photo.path).parent for photo in photos]))
    with console.status("Triangulating"):
        names = [format_display_name(Path(photo.path), photo_directory) for photo in photos]
        model = colmap.SparseModel(names, bundle.posed_cameras, features, matches)
        sparse = _remove_outlier_points(model)
        model.write_files(output_directory / files.COLMAP_DIRECTORY)
        landmarks = [_build_landmarks(model, bundle, index, features[index]) for index in bundle.posed_cameras]

    surface = TerrainModel(sparse)
    posed_cameras = bundle.posed_cameras.values()
    adjusted_views = [camera.to_view(surface.interpolate_height(camera.position)) for camera in posed_cameras]
    feature_gsd_m = float(np.median([view.gsd_m * compute_feature_scale(view.intrinsics) for view in adjusted_views]))
    provenance = build_provenance(bundle, cameras, ground_control, surface, feature_gsd_m)

    if dense is not None:
        provenance = msgspec.structs.replace(provenance, surface="imported")
    elif options.use_dense_stereo and colmap.HAS_CUDA:
        dense = _build_dense_cloud(projection, photo_directory, output_directory)
        provenance = msgspec.structs.replace(provenance, surface="dense stereo")
    points = sparse if dense is None else cloud.merge_clouds(dense, sparse)
    cloud.write_ply(output_directory / files.CLOUD_FILENAME, points)

    unconnected_names = [photo.name for index, photo in enumerate(photos) if index not in bundle.posed_cameras]
    manifest = ReferenceManifest(
        origin=projection.origin,
        crs=projection.crs.srs,
        provenance=provenance,
        feature_gsd_m=feature_gsd_m,
        point_count=len(points),
        left_out=excluded_photos | dict.fromkeys(unconnected_names, "it matches too few other photos"),
        photos=[
            ReferencePhoto(photos[index].id, photos[index].name, tuple(view.centre.round(3).tolist()))
            for index, view in zip(bundle.posed_cameras, adjusted_views, strict=True)
        ],
    )
    files.write_reference(output_directory, manifest, landmarks)
    camera_positions = [view.position for view in adjusted_views]
    draw_plan_view(output_directory / files.PLAN_FILENAME, points, camera_positions, ground_control.points)
    return manifest


def _extract_photo_features(photo: Image) -> ImageFeatures:
    try:
        return extract_sift_features(decode_photo(Path(photo.path), cv2.IMREAD_GRAYSCALE, photo.id))
    except UnreadableImageError:
        return NO_FEATURES


def _remove_outlier_points(model: colmap.SparseModel) -> Array:
    point_ids, points = model.get_points()
    is_inlier = cloud.compute_inlier_mask(points)
    if is_inlier.sum() < cloud.MIN_CLOUD_POINTS:
        cause = f"it has only {is_inlier.sum()} points"
        raise validation.make_reconstruction_error(cause, "It needs more overlap or texture")
    model.remove_points(point_ids[~is_inlier])
    return np.asarray(points[is_inlier])


def _build_landmarks(
    model: colmap.SparseModel, bundle: BundleSolution, photo_index: int, features: ImageFeatures
) -> Landmarks:
    feature_indices, points = model.get_observed_points(photo_index)
    triangulated_features = ImageFeatures(features.points[feature_indices], features.descriptors[feature_indices])
    return Landmarks(bundle.posed_cameras[photo_index], triangulated_features, points)


def _build_dense_cloud(projection: LocalProjection, photo_directory: Path, output_directory: Path) -> Array:
    cloud_path = output_directory / files.CLOUD_FILENAME
    try:
        with console.status("Dense stereo"):
            colmap.run_dense_stereo(output_directory / files.COLMAP_DIRECTORY, photo_directory, cloud_path)
    except (RuntimeError, ValueError) as error:
        raise PavescoutError(f"Dense stereo failed ({error}). Build with --sparse.") from error
    return cloud.read_dense_cloud(cloud_path, projection)
