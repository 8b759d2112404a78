"""Alignment and crack length on the real Mirafiori photos, with errors added to their headings.

Every variant is aligned from features that are detected once. Those named by --process also have the
error written into the photos' XMP, and go through `pavescout process`.
"""

import argparse
import re
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.common import make_temporary_directory, read_features, read_total_crack_length, run_pavescout
from benchmarks.real_geometry import PHOTOS
from pavescout.geometry.pose import make_rotation, to_quaternion
from pavescout.pipeline.alignment import generate_alignment_phases
from pavescout.pipeline.batch import ingest_images, list_source_images
from pavescout.pipeline.task_planning import exclude_distant_images
from pavescout.pipeline.worker import handle_request
from pavescout.pose.image_layout import load_image_layout
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.images import ImageStatus

YAW_TAG = re.compile(rb'((?:Gimbal|Flight)YawDegree=")([^"]+)')


def import_photos(survey, directory):
    """Return the photos in the order of their names."""
    images = ingest_images(survey, directory, list_source_images(directory), Settings())
    return sorted(exclude_distant_images(survey, list(images.values())), key=lambda photo: photo.name)


def align_in_process(survey):
    """Run the alignment's jobs without workers. Return each photo's placement, by name."""
    for phase in generate_alignment_phases(survey, survey.load_images(ImageStatus.WAITING, ImageStatus.DONE)):
        for job in phase.jobs:
            job.handle_reply(handle_request(job.request, None, None))
    return sorted(load_image_layout(survey).georeferenced_images, key=lambda placement: placement.image.name)


def align_with_yaw_errors(survey, photos, errors_deg):
    """Align from scratch, keeping only the stored features."""
    with survey.open_transaction():
        for table in ("ties", "geometry", "survey WHERE key = 'aligned_inputs'"):
            survey.db.execute(f"DELETE FROM {table}")
        for photo, error_deg in zip(photos, errors_deg, strict=True):
            quaternion = to_quaternion(make_rotation(error_deg, 0, 0) * photo.pose.rotation)
            pose = msgspec.structs.replace(photo.pose, quaternion=quaternion)
            survey.save_image(photo.replace_fields(pose=pose))
    return align_in_process(survey)


def measure_displacements_m(placements, expected):
    """Return, for each photo, the largest distance between its corners in the two placements."""
    corners = [[photo.view.to_ground(photo.view.box.corners) for photo in photos] for photos in (placements, expected)]
    return np.linalg.norm(np.subtract(*corners), axis=2).max(axis=1)


def create_variants(photos):
    """Map each variant's name to the yaw error of each photo, in degrees."""
    count, rng = len(photos), np.random.default_rng(0)
    rotations = [photo.pose.rotation for photo in photos]
    is_turn = [(previous * current.inv()).magnitude() > 1 for previous, current in pairwise(rotations)]
    strip_indices, indices = np.cumsum([0, *is_turn]), np.arange(count)
    subsets = {f"strip{n + 1}": strip_indices == n for n in np.unique(strip_indices)}
    subsets |= {f"third{n + 1}": indices * 3 // count == n for n in range(3)}
    subsets |= {f"alternate{n + 1}": indices % 3 == n for n in range(3)}
    subsets |= {f"random{n + 1}": rng.permutation(count) < count / 3 for n in range(3)}
    subsets |= {"single": indices == count // 4, "all": indices >= 0}
    variants = {f"{name}-{angle}": angle * subset for name, subset in subsets.items() for angle in (45, 90, 180)}
    variants |= {f"{name}-20": 20 * subsets[name] for name in ("strip1", "all")}
    return variants | {"each-random": rng.uniform(-180, 180, count)}


def process_with_yaw_errors(paths, errors_deg, directory):
    """Return the number of aligned photos and the total crack length."""
    (directory / "photos").mkdir(parents=True)
    for path, error_deg in zip(paths, errors_deg, strict=True):

        def add_error(match, error_deg=error_deg):
            # The same number of bytes, so that the JPEG segment's length stays valid.
            yaw = (float(match[2]) + error_deg + 180) % 360 - 180
            return match[1] + f"{yaw:+09.4f}".replace("+0", "+").encode()[: len(match[2])]

        (directory / "photos" / path.name).write_bytes(YAW_TAG.sub(add_error, path.read_bytes()))
    run_pavescout("process", directory / "photos", "--out", directory)
    qualities = [photo["properties"]["quality"] for photo in read_features(directory / "photos.geojson")]
    return qualities.count("aligned"), read_total_crack_length(directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, default=PHOTOS)
    parser.add_argument("--align", default=".", metavar="REGEX", help="the variants to align")
    parser.add_argument("--process", nargs="*", default=["strip2-180", "random1-90", "third1-45"])
    options = parser.parse_args()
    with make_temporary_directory() as temporary_path, open_writer(temporary_path / "survey") as survey:
        photos = import_photos(survey, options.photos.resolve())
        expected, variants = align_in_process(survey), create_variants(photos)
        print("variant          aligned  corner displacement, cm: median   max")
        for variant in filter(re.compile(options.align).search, variants):
            placements = align_with_yaw_errors(survey, photos, variants[variant])
            aligned_count = sum(placement.pose_quality == "aligned" for placement in placements)
            errors_cm = 100 * measure_displacements_m(placements, expected)
            print(f"{variant:17}{aligned_count:7}{np.median(errors_cm):33.1f}{errors_cm.max():6.1f}", flush=True)
        paths, expected_m = [Path(photo.path) for photo in photos], None
        for variant in ["none", *options.process] if options.process else []:
            errors_deg = variants[variant] if expected_m else np.zeros(len(paths))
            aligned_count, length_m = process_with_yaw_errors(paths, errors_deg, temporary_path / variant)
            expected_m = expected_m or length_m
            relative_error = length_m / expected_m - 1
            print(f"{variant}: {aligned_count} aligned, {length_m:.1f} m ({relative_error:+.1%})", flush=True)


if __name__ == "__main__":
    main()
