"""Rectangular crops of real photos, each of a single surface type."""

from pathlib import Path

import cv2

from pavescout.arrays import Pixels
from pavescout.geometry.box import Box
from pavescout.ingest.tables import read_table
from pavescout_models.datasets.types import LabelledImage

Swatches = dict[str, list[Pixels]]
"""Crops by surface: sound asphalt (`pavement`), asphalt with open cracks (`cracked`), sound `concrete`,
jointed concrete (`slabs`), `vegetation`, and `other` non-pavement."""


def read_swatches(root: Path, table_path: str | None) -> Swatches:
    swatches: Swatches = {name: [] for name in ("pavement", "cracked", "concrete", "slabs", "vegetation", "other")}
    for row in read_table(Path(table_path), ("image", "surface", "zoom", *Box._fields)) if table_path else ():
        if row.require_text("surface") not in swatches:
            raise row.make_error(f"the surface must be one of {', '.join(swatches)}")
        box, scale = Box(*(int(row.parse_number(edge)) for edge in Box._fields)), row.parse_number("zoom")
        pixels = LabelledImage(root / row.require_text("image"), group="").read_pixels()[box.slices]
        swatches[row.require_text("surface")].append(cv2.resize(pixels, None, fx=scale, fy=scale))
    return swatches
