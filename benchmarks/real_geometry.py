"""Alignment and refinement on the real RTK photos of the Mirafiori yard."""

import argparse
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import shapely

from benchmarks.common import make_temporary_directory, read_cracks, run_pavescout
from benchmarks.refinement import load_assessed_area, load_georeferenced_images
from pavescout.geometry.views import PhotoView
from pavescout.geometry.warp import WarpedView
from pavescout.ingest.photos import decode_photo
from pavescout.reference import colmap
from pavescout.reference.files import ReferenceModel
from pavescout.reference.pose_update import compute_refined_pose, interpolate_idw
from pavescout.reference.registration import PhotoLocaliser
from pavescout.reference.sift import extract_sift_features, match_sift_descriptors
from pavescout.storage.database import open_reader

PHOTOS = Path(__file__).resolve().parents[2] / "shared/data/flights/mirafiori-rtk/images"


def copy_photos(paths, output_directory):
    output_directory.mkdir(parents=True)
    for path in paths:
        shutil.copyfile(path, output_directory / path.name)
    return output_directory


def measure_strip_offsets(survey_directory):
    """Return the distances between the positions that opposing strips give to the same ground point.

    The points are SIFT matches on each pair's dominant plane, so they are independent of the alignment, which uses ORB.
    """
    photos = load_georeferenced_images(survey_directory)
    features = [extract_sift_features(decode_photo(Path(photo.image.path), cv2.IMREAD_GRAYSCALE)) for photo in photos]
    offsets_m = []
    for (photo_a, features_a), (photo_b, features_b) in combinations(zip(photos, features, strict=True), 2):
        is_opposed = photo_a.view.rotation[:, 0] @ photo_b.view.rotation[:, 0] < -0.8
        if is_opposed and (photo_a.view.footprint & photo_b.view.footprint).area > 0.3 * photo_a.view.footprint.area:
            matches = match_sift_descriptors(features_a.descriptors, features_b.descriptors)
            pixels_a, pixels_b = features_a.points[matches[:, 0]], features_b.points[matches[:, 1]]
            rays = photo_a.image.intrinsics.to_rays(pixels_a), photo_b.image.intrinsics.to_rays(pixels_b)
            is_inlier = cv2.findHomography(*rays, cv2.RANSAC, 4 / photo_a.image.intrinsics.fx)[1].ravel() > 0
            if is_inlier.sum() >= 30:
                differences = photo_a.view.to_ground(pixels_a) - photo_b.view.to_ground(pixels_b)
                offsets_m += list(np.hypot(*differences[is_inlier].T))
    return np.array(offsets_m)


def measure_common_area_lengths(*survey_directories):
    with open_reader(survey_directories[0]) as survey:
        projection = survey.load_projection()
    assessed_areas = [load_assessed_area(directory, projection) for directory in survey_directories]
    common_area = shapely.intersection_all(assessed_areas)
    crack_sets = [read_cracks(directory, projection) for directory in survey_directories]
    return [sum((shapely.LineString(crack.points) & common_area).length for crack in cracks) for cracks in crack_sets]


def compute_held_out_errors(reference_directory, survey_directory):
    """Return each method's error at every fifth ground match, when located from the other matches."""
    reference = ReferenceModel(reference_directory)
    localiser, errors = PhotoLocaliser(reference), {"pnp": [], "idw": [], "idw, point by point": []}
    for photo in load_georeferenced_images(survey_directory, reference.projection):
        registration = localiser.register_photo(Path(photo.image.path), photo.view)
        if isinstance(registration, str):
            continue
        is_held_out = np.arange(len(registration.pixels)) % 5 == 0
        pixels, points = registration.pixels[~is_held_out], registration.points[~is_held_out]
        max_error_px = 4 * registration.feature_scale
        posed_camera, _ = colmap.estimate_absolute_pose(photo.view.intrinsics, pixels, points, max_error_px)
        training_registration = replace(registration, posed_camera=posed_camera, pixels=pixels, points=points)
        is_held_out &= np.abs(registration.points[:, 2] - np.median(registration.points[:, 2])) < 0.5
        query_pixels, true_positions = registration.pixels[is_held_out], registration.points[is_held_out, :2]
        estimates = {"idw, point by point": interpolate_idw(pixels, points[:, :2], query_pixels)}
        for method in ("pnp", "idw"):
            adjusted = compute_refined_pose(reference, training_registration, method, photo.image.pose)
            planar_view = PhotoView.from_pose(adjusted.intrinsics, adjusted.pose, reference.projection, adjusted.slope)
            estimates[method] = WarpedView(planar_view, adjusted.shifts).to_ground(query_pixels)
        for method, positions in estimates.items():
            errors[method] += list(np.hypot(*(positions - true_positions).T))
    return errors


def format_errors(errors_m):
    median, percentile_90 = 100 * np.percentile(errors_m, (50, 90))
    return f"median {median:.1f} cm, 90th percentile {percentile_90:.1f} cm, of {len(errors_m):,} points"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, default=PHOTOS)
    paths = sorted(parser.parse_args().photos.iterdir())
    with make_temporary_directory() as temporary_path:
        full, odd, even, reference = (temporary_path / name for name in ("all", "odd", "even", "reference"))
        for survey, photo_paths in ((full, paths), (odd, paths[::2]), (even, paths[1::2])):
            run_pavescout("process", copy_photos(photo_paths, survey / "card"), "--out", survey)
        print(f"Gap between strips: {format_errors(measure_strip_offsets(full))}")
        lengths = measure_common_area_lengths(odd, even)
        print(
            f"Cracks on common ground: odd photos {lengths[0]:.1f} m, even {lengths[1]:.1f} m, "
            f"{np.ptp(lengths) / np.mean(lengths):.1%} apart"
        )
        print(run_pavescout("reference", even, "--out", reference).stdout)
        for method, errors in compute_held_out_errors(reference, odd).items():
            print(f"Odd photos against the even, by {method}: {format_errors(errors)}")
        print(run_pavescout("refine", odd, "--reference", reference).stdout)


if __name__ == "__main__":
    main()
