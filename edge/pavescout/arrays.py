"""Type aliases for the arrays that pass between stages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

type Points = NDArray[Any]
"""Rows of (x, y). In an image, (0, 0) is the centre of the top left pixel."""

type Pixels = NDArray[Any]
"""An RGB image, rows x columns x 3, from 0 to 255."""


def make_solid_image(width: int, height: int, colour: Sequence[float]) -> Pixels:
    """Return an image filled with `colour`. Tiling one row is ten times faster than broadcasting three bytes."""
    return np.tile(np.full((width, 3), colour, np.uint8), (height, 1, 1))
