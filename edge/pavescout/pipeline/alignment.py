"""The job phases that align a survey's photos: inspection, tie point matching and block adjustment."""

import hashlib
import logging
import math
import os
from collections.abc import Generator, Iterator

import msgspec

from pavescout import serialization
from pavescout.geometry.pose import Pose
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import PhotoView
from pavescout.ingest.image_quality import load_image_qualities
from pavescout.ingest.image_records import check_tilt
from pavescout.ingest.image_verification import find_replaced_ids, record_if_replaced
from pavescout.pipeline.dispatch import JobPhase, WorkerJob
from pavescout.pipeline.messages import (
    AdjustmentReply,
    AdjustmentRequest,
    FailureReply,
    InspectionReply,
    InspectionRequest,
    MatchingRequest,
    WorkerReply,
)
from pavescout.pose.alignment.features import Pair
from pavescout.pose.alignment.pair_selection import select_image_pairs
from pavescout.pose.alignment.priors import CameraPrior, build_camera_priors
from pavescout.storage.records.alignment import NO_FEATURES, NO_TIE_POINTS, AdjustedPose, TiePoints
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey

log = logging.getLogger(__name__)

_ALGORITHM_VERSION = 2
_MIN_CORRECTION_RAD = math.radians(10)


def generate_alignment_phases(survey: Survey, images: list[Image]) -> Iterator[JobPhase]:
    """Yield the phases that align `images`, skipping stored results. Each must finish before the next is made.

    A failed job leaves its photos on their prior poses, and `find_unaligned_photos` lists them.
    Only analysis marks a photo as unreadable.
    """
    photos = sorted((image for image in images if image.pose and image.intrinsics), key=lambda image: image.id)
    yield make_inspection_phase(survey, sorted(photos, key=lambda photo: photo.name))

    projection, cameras, alignment_store = survey.load_projection(), build_camera_priors(photos), survey.alignment
    if projection is None:
        return
    photo_ids = [photo.id for photo in photos]
    hashed_inputs = [photo_ids, sorted(load_image_qualities(survey, photos)), cameras]
    input_digest = _compute_digest([*hashed_inputs, _ALGORITHM_VERSION])
    # A result without a version assumed the recorded headings. It is valid if all photos aligned.
    stored_digest = alignment_store.load_input_digest()
    is_current = input_digest == stored_digest or (
        _compute_digest(hashed_inputs) == stored_digest
        and all(adjusted.quality == "aligned" for adjusted in alignment_store.load_aligned_poses().values())
    )
    if not is_current:
        adjusted_poses = yield from _match_and_adjust(survey, projection, photos, cameras)
        if adjusted_poses:
            alignment_store.save_aligned_poses(dict(zip(photo_ids, adjusted_poses, strict=True)), input_digest)
    _exclude_oblique_photos(survey, photos)


def is_corrected(recorded: Pose, aligned: Pose) -> bool:
    """Return whether alignment replaced the recorded attitude, rather than refining it."""
    return bool((aligned.rotation * recorded.rotation.inv()).magnitude() > _MIN_CORRECTION_RAD)


def _compute_digest(value: object) -> str:
    return hashlib.sha256(serialization.encode_msgpack(value)).hexdigest()


def _match_and_adjust(
    survey: Survey, projection: LocalProjection, photos: list[Image], cameras: list[CameraPrior]
) -> Generator[JobPhase, None, list[AdjustedPose]]:
    """Match and adjust once, and again from the first pass's poses if it corrected a recorded attitude."""

    def load_ties(pair: tuple[int, int]) -> TiePoints:
        return survey.alignment.load_tie_points(photos[pair[0]], photos[pair[1]]) or NO_TIE_POINTS

    def match_pairs(pairs: list[tuple[int, int]], guides: list[CameraPrior], is_adjusted: bool) -> JobPhase:
        jobs = (
            _make_matching_job(survey, projection, (photos[a], photos[b]), [guides[a], guides[b]], is_adjusted)
            for a, b in pairs
        )
        return JobPhase("Matching photos", len(pairs), jobs)

    def adjust_pairs(pairs: list[tuple[int, int]]) -> Generator[JobPhase, None, list[AdjustedPose]]:
        replies: list[WorkerReply] = []
        if pairs:
            request = AdjustmentRequest(projection.origin, cameras, [Pair(*pair, load_ties(pair)) for pair in pairs])
            yield JobPhase("Aligning", 1, iter([WorkerJob(request, replies.append)]))
        match replies:
            case [AdjustmentReply(adjusted_poses)]:
                return adjusted_poses
            case [FailureReply(reason)]:
                log.error("The adjustment of %d photos %s", len(photos), reason)
                survey.alignment.save_adjustment_failure(photos, reason)
        return []

    pairs = select_image_pairs([PhotoView.from_pose(camera.intrinsics, camera.pose, projection) for camera in cameras])
    unmatched_pairs = [pair for pair in pairs if (ties := load_ties(pair)).search == "prior" and not ties.first.size]
    yield match_pairs(unmatched_pairs, cameras, is_adjusted=False)
    adjusted_poses = yield from adjust_pairs(pairs)

    pose_pairs = zip(adjusted_poses, cameras, strict=False)
    guides = [CameraPrior(adjusted.intrinsics, adjusted.pose, camera.flight) for adjusted, camera in pose_pairs]
    corrected_indices = {index for index, guide in enumerate(guides) if is_corrected(cameras[index].pose, guide.pose)}
    if not corrected_indices:
        return adjusted_poses
    nadir_indices = [index for index, guide in enumerate(guides) if not check_tilt(guide.pose, guide.intrinsics)]
    views = [PhotoView.from_pose(guides[i].intrinsics, guides[i].pose, projection) for i in nadir_indices]
    new_pairs = [(nadir_indices[a], nadir_indices[b]) for a, b in select_image_pairs(views)]
    stale_pairs = [p for p in new_pairs if corrected_indices.intersection(p) or load_ties(p) is NO_TIE_POINTS]
    unmatched_pairs = [pair for pair in stale_pairs if load_ties(pair).search != "adjusted"]
    yield match_pairs(unmatched_pairs, guides, is_adjusted=True)
    return (yield from adjust_pairs(sorted({*pairs, *new_pairs}))) or adjusted_poses


def _exclude_oblique_photos(survey: Survey, photos: list[Image]) -> None:
    """Exclude each photo that records no tilt and whose adjusted pose is oblique."""
    photos = [photo for photo in photos if photo.pose and photo.pose.is_tilt_assumed]
    adjusted_poses = survey.alignment.load_aligned_poses() if photos else {}
    with survey.open_transaction():
        for photo in photos:
            adjusted = adjusted_poses.get(photo.id)
            reason = adjusted and check_tilt(adjusted.pose, adjusted.intrinsics)
            if reason and (current := survey.load_image(photo.id)):
                survey.save_image(current.replace_fields(status=ImageStatus.EXCLUDED, reason=reason))


def make_inspection_phase(survey: Survey, photos: list[Image]) -> JobPhase:
    """Return the phase that inspects those `photos` that have a local file and no stored image quality."""
    qualities = load_image_qualities(survey, photos)
    skipped_ids = qualities.keys() | find_replaced_ids(survey, photos)
    pending_photos = [p for p in photos if p.id not in skipped_ids and survey.get_image_path(p).is_file()]
    jobs = (make_inspection_job(survey, photo) for photo in pending_photos)
    return JobPhase("Inspecting photos", len(pending_photos), jobs)


def make_inspection_job(survey: Survey, photo: Image) -> WorkerJob:
    def save_reply(reply: WorkerReply) -> None:
        if isinstance(reply, InspectionReply) and survey.load_image(photo.id):
            with survey.open_transaction():
                survey.save_image_quality(photo, reply.quality)
                survey.alignment.save_features(photo, reply.features)
        elif isinstance(reply, FailureReply) and reply.is_unreadable:
            record_if_replaced(survey, photo)

    return WorkerJob(InspectionRequest(os.fsencode(survey.get_image_path(photo)), photo.id), save_reply)


def _make_matching_job(
    survey: Survey,
    projection: LocalProjection,
    photos: tuple[Image, Image],
    cameras: list[CameraPrior],
    is_adjusted: bool,
) -> WorkerJob:
    features = [survey.alignment.load_features(photo) for photo in photos]

    def save_reply(reply: WorkerReply) -> None:
        if isinstance(reply, TiePoints) and all(features):
            if is_adjusted:
                stored_ties = None if reply.first.size else survey.alignment.load_tie_points(*photos)
                reply = msgspec.structs.replace(stored_ties or reply, search="adjusted")
            survey.alignment.save_tie_points(*photos, reply)

    request = MatchingRequest(projection.origin, cameras, [stored or NO_FEATURES for stored in features])
    return WorkerJob(request, save_reply)
