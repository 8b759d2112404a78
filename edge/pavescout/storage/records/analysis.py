"""Persisted analysis tasks and their observations."""

import msgspec
import shapely

from pavescout.arrays import Points
from pavescout.geometry.box import Box
from pavescout.storage.records.findings import AreaObservation, Centreline, MarkingObservation

MAX_CRACK_GSD_M = 0.026
"""Coarser imagery is not assessed. The documented limit is 25 mm; the margin allows for height error."""

MAX_PCI_GSD_M = 0.0104
"""Coarser imagery misses fine cracks, so it has no PCI. The documented limit is 10 mm, with the same margin."""


class AnalysisTask(msgspec.Struct, frozen=True):
    image: str
    part: int  # A photo has one part. An orthophoto has one for each window.
    region: Box
    pixel_m: tuple[float, float]
    margin_px: int = 0  # context that is read around `region`; findings in it belong to the neighbouring window


class Observation(msgspec.Struct, frozen=True, rename={"is_assessed": "assessed", "imaged_area": "seen"}):
    """The result of one analysis task, in the pixels of the whole image."""

    imaged_area: shapely.Geometry  # the part of the region that holds imagery
    is_assessed: bool  # False where the image is too coarse to show cracks
    pavement: shapely.Geometry
    centrelines: list[Centreline]
    paint_edges: list[Points]
    markings: list[MarkingObservation] = []
    joints: list[Centreline] = []  # straight lines, which are not in `centrelines`; on asphalt they are cracks
    areas: list[AreaObservation] = []
    concrete: shapely.Geometry | None = None  # the concrete part of `pavement`; None if the model has no such output
