"""Outlines patches and potholes in their probability maps."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import polygonise_mask

type AreaDistress = Literal["patch", "pothole"]
AREA_DISTRESSES: tuple[AreaDistress, ...] = ("patch", "pothole")


@dataclass(frozen=True)
class OutlineParameters:
    threshold: float  # the probability at the outline
    min_peak_probability: float  # the probability that at least one cell inside must reach
    min_area_m2: float


_PARAMETERS = {
    "patch": OutlineParameters(threshold=0.7, min_peak_probability=0.97, min_area_m2=0.1),
    "pothole": OutlineParameters(threshold=0.5, min_peak_probability=0.8, min_area_m2=0.01),
}


def find_outlines(distress: AreaDistress, probability: Array, cell_m: float) -> list[shapely.Geometry]:
    """Return one polygon for each instance of `distress`, in the cells of `probability`."""
    parameters = _PARAMETERS[distress]
    if not (is_peak := probability > parameters.min_peak_probability).any():
        return []
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((probability > parameters.threshold).view(np.uint8))
    is_accepted = np.isin(np.arange(len(statistics)), labels[is_peak])
    is_accepted &= statistics[:, cv2.CC_STAT_AREA] * cell_m**2 >= parameters.min_area_m2
    return [part for part in shapely.get_parts(polygonise_mask(is_accepted[labels])) if not part.is_empty]
