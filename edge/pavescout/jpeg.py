"""JPEG encoding of the previews that a survey stores and displays."""

import numpy as np
import simplejpeg

from pavescout.arrays import Pixels


def encode_jpeg(pixels: Pixels, quality: int = 80) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", "420"))
