"""The encoded field names and order of stored and hashed types, as the first release wrote them.

A renamed field silently decodes as its default, and a changed hash invalidates stored analyses or engines.
"""

import dataclasses

import msgspec
import pytest

from pavescout import settings
from pavescout.geometry.box import Box
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import Pose
from pavescout.geometry.views import Georeference
from pavescout.inference.gpu.engines import EngineKey, EngineMetadata
from pavescout.pose.alignment.priors import CameraPrior
from pavescout.reference.files import Landmarks, ReferenceManifest, ReferencePhoto
from pavescout.storage.records import alignment, analysis, corrections, findings, images, models, pci, reference, site
from pavescout_models.markings.recipe import MarkingDataSource, MarkingRecipe
from pavescout_models.training.recipe import CrackDataSource, CrackRecipe

TRAINING_FIELDS = "name licence steps minutes learning_rate seed start from_scratch pretrained fixed_norms real_share"
HASHED_FIELDS = {
    models.AnalysisConfig: "manifests wear",
    models.ModelManifest: "name task file sha256 int8 classes input output resolution_mm threshold licence trained_on",
    models.ImageInput: "layout dtype colour multiple_px context_px size_px fit mean std",
    models.ModelOutput: "kind end_to_end layout activation pavement",
    models.Int8Graph: "file sha256 made_from",
    settings.WearSettings: "method damage bandwidth erosion_px",
    analysis.AnalysisTask: "image part region pixel_m margin_px",
    CameraPrior: "lens pose flight",
    CameraIntrinsics: "width height fx fy cx cy distortion",
    Pose: "longitude latitude height_m quaternion accuracy_m source altitude_m above_home_m",
    EngineKey: "model precision input largest_tile tensorrt device",
    MarkingRecipe: f"{TRAINING_FIELDS} task architecture sources pavements pavement_credits outlines "
    "batch_size replay_count",
    MarkingDataSource: "gsd_mm path credit weight labels classes loose complete",
}
STORED_FIELDS = {
    CrackRecipe: f"{TRAINING_FIELDS} threshold start_share altered_share sealant folders swatches swatch_credits",
    CrackDataSource: "path credit weight gsd_mm classes all_pavement hold_out",
    images.Image: "id name path status reason width height camera_time recorder arrived trigger exposed flight "
    "lens pose georeference gsd_m",
    images.CameraTime: "seconds fine zoned",
    images.ImageQuality: "fault smear_px detail",
    images.Flight: "started ended landed recorder",
    site.Section: "name shape standard surface paver_id",
    Georeference: "crs transform",
    alignment.AdjustedPose: "lens pose slope quality misfit_m shifts",
    alignment.ImageFeatures: "points descriptors",
    alignment.TiePoints: "first second",
    analysis.Observation: "seen assessed pavement centrelines paint_edges markings",
    findings.Centreline: "kind points widths",
    findings.Marking: "category colour confidence outline damage_ratio reason density picture",
    findings.MarkingObservation: "marking is_whole spine tallies",
    findings.WearDensity: "estimate components threshold axis",
    corrections.Correction: "subject edit anchors crack",
    corrections.CrackAttributes: "kind pattern width_m width_range_m estimated_width_m",
    corrections.FindingEdit: "verdict kind orientation severity pattern category damage_ratio",
    corrections.PixelAnchor: "image pixel degrees",
    pci.Inspection: "unit standard surface size distresses section section_size additional ground",
    pci.Distress: "name severity quantity",
    pci.Chart: "code measure curves",
    pci.ChartSet: "distresses corrected threshold",
    reference.Refinement: "reference provenance method registered misfit_m moved_m unregistered",
    reference.Provenance: "horizontal_datum vertical_datum accuracy_m accuracy_from reprojection_px gnss_miss_m "
    "residuals surface cautions",
    reference.ControlPointResidual: "name role east north up",
    ReferenceManifest: "format origin crs provenance feature_m points left_out photos",
    ReferencePhoto: "id name centre",
    Landmarks: "viewpoint features points",
    PosedCamera: "lens position rotation",
    EngineMetadata: "key sha256 drift outputs",
    settings.Settings: "camera link pilot analysis wear pci report",
    settings.CameraSettings: "mount_deg lever_arm_m field_of_view_deg distortion shutter_lag_s delivery_s "
    "longest_delivery_s clock_offset_s frame_spacing_m",
    settings.LinkSettings: "baud system_id use_gimbal use_rangefinder",
    settings.PilotSettings: "coarsest_mm",
    settings.AnalysisSettings: "model marking_detector marking_segmenter backend precision engines workers "
    "timeout_s gsd_mm axis_deg",
    settings.PciSettings: "standard surface count_sealed unit_m2",
    settings.ReportSettings: "crs mosaic repaint_above currency seal_cost_per_m repair_cost_per_m2 repaint_cost_per_m2 "
    "policy units site client inspector",
    settings.WorkRule: "distress severity work cost",
}


def get_encoded_fields(record_type):
    """Return (encoded name, is required) for each field of a struct or dataclass, in order."""
    if dataclasses.is_dataclass(record_type):
        return [
            (field.name, field.default is field.default_factory is dataclasses.MISSING)
            for field in dataclasses.fields(record_type)
        ]
    return [(field.encode_name, field.required) for field in msgspec.structs.fields(record_type)]


@pytest.mark.parametrize("record_type", HASHED_FIELDS)
def test_hashed_type_has_exactly_the_released_fields(record_type):
    assert [name for name, _ in get_encoded_fields(record_type)] == HASHED_FIELDS[record_type].split()


@pytest.mark.parametrize("record_type", STORED_FIELDS)
def test_stored_type_has_the_released_fields_followed_by_optional_fields(record_type):
    expected_names, fields = STORED_FIELDS[record_type].split(), get_encoded_fields(record_type)
    assert [name for name, _ in fields[: len(expected_names)]] == expected_names
    assert not [name for name, is_required in fields[len(expected_names) :] if is_required]


@pytest.mark.parametrize("record_type", [images.Flight, site.Section])
def test_attributes_that_are_used_as_column_names_are_not_renamed(record_type):
    assert record_type.__struct_fields__ == record_type.__struct_encode_fields__


def test_named_tuples_keep_their_field_order():
    assert Box._fields == ("left", "top", "right", "bottom")
    assert findings.WidthEstimate._fields == ("min_m", "estimate_m", "max_m", "pixel_m")


def test_tie_points_keep_their_tag():
    config = alignment.TiePoints.__struct_config__
    assert (config.tag_field, config.tag) == ("type", "Ties")


def test_image_statuses_keep_their_values():
    expected_values = ["unplaced", "waiting", "done", "set_aside", "unreadable", "failed"]
    assert [status.value for status in images.ImageStatus] == expected_values
