"""The worker process, which handles CPU-intensive requests one at a time."""

import gc
import os
import traceback
from functools import cache
from pathlib import Path

import cv2

from pavescout.cracks.detection import compute_read_size
from pavescout.errors import PavescoutError, UnreadableImageError
from pavescout.geometry.projection import LocalProjection
from pavescout.inference.crop import Crop
from pavescout.inference.networks import Networks, load_networks
from pavescout.ingest.image_quality import measure_image_quality
from pavescout.ingest.photos import decode_photo
from pavescout.markings.detection.stage import CONTEXT_M
from pavescout.pipeline.analysis import analyse_region, encode_preview
from pavescout.pipeline.gpu.client import connect_remote_networks
from pavescout.pipeline.gpu.protocol import GpuEndpoint
from pavescout.pipeline.ipc import ParentConnection
from pavescout.pipeline.messages import (
    AdjustmentReply,
    AdjustmentRequest,
    AnalysisReply,
    AnalysisRequest,
    FailureReply,
    InspectionReply,
    InspectionRequest,
    MatchingRequest,
    ReadyReply,
    WorkerReply,
    WorkerRequest,
)
from pavescout.pose.alignment.block_adjustment import adjust_block
from pavescout.pose.alignment.features import detect_features, find_tie_points
from pavescout.settings import Settings, WearSettings


def run_worker(parent_address: str, settings: Settings, gpu_endpoint: GpuEndpoint | None) -> None:
    parent: ParentConnection[WorkerRequest] = ParentConnection(WorkerRequest, parent_address)
    cv2.setNumThreads(1)  # leaves the cores to inference
    try:
        analysis = settings.analysis
        networks = connect_remote_networks(analysis, gpu_endpoint, parent) if gpu_endpoint else load_networks(analysis)
    except PavescoutError as error:
        parent.send_message(FailureReply(str(error)))
    else:
        parent.send_message(ReadyReply())
    gc.freeze()  # keeps the collection after each request short
    while parent.is_alive:
        for request in parent.receive_messages(0.5):
            parent.send_message(handle_request(request, networks, settings.wear))
            gc.collect()  # a reference cycle could keep a decoded photo in memory


def handle_analysis_request(request: AnalysisRequest, networks: Networks, wear_settings: WearSettings) -> AnalysisReply:
    task, path = request.task, Path(os.fsdecode(request.path))
    if request.is_orthophoto:
        from pavescout.ingest.orthophoto import read_window

        margin_px = max(task.margin_px, round(CONTEXT_M / min(task.pixel_m)))
        box = task.region.add_margin(margin_px).clip_to_bounds(request.image_box)
        crop = Crop(box, *read_window(path, box, compute_read_size(task, box)))
    else:
        crop = Crop(request.image_box, decode_photo(path, expected_hash=task.image))
    return AnalysisReply(analyse_region(task, crop, networks, wear_settings), encode_preview(task, crop))


@cache
def _get_projection(origin: tuple[float, float]) -> LocalProjection:
    return LocalProjection(*origin)


def handle_request(request: WorkerRequest, networks: Networks, wear_settings: WearSettings) -> WorkerReply:
    try:
        match request:
            case AnalysisRequest():
                return handle_analysis_request(request, networks, wear_settings)
            case InspectionRequest(path, expected_hash):
                grey = decode_photo(Path(os.fsdecode(path)), cv2.IMREAD_GRAYSCALE, expected_hash)
                return InspectionReply(measure_image_quality(grey), detect_features(grey))
            case MatchingRequest(origin, cameras, features):
                return find_tie_points(_get_projection(origin), [(c.intrinsics, c.pose) for c in cameras], features)
            case AdjustmentRequest(origin, cameras, pairs):
                return AdjustmentReply(adjust_block(_get_projection(origin), cameras, pairs))
    except UnreadableImageError as error:
        return FailureReply(str(error), is_unreadable=True)
    except Exception as error:  # one image must not stop the survey
        traceback.print_exc()
        return FailureReply(f"raised {error!r}")
