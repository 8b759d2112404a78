"""The result type of object detectors."""

from dataclasses import dataclass

import shapely


@dataclass(frozen=True, eq=False)
class Detection:
    """A detected object, in the coordinates of the detector's input."""

    category: str
    confidence: float
    outline: shapely.Geometry  # a mask's outline, or a box
