"""Painted words and symbols, in metres. The direction of travel is x, with y to the left."""

from functools import cache

import numpy as np
import shapely
from PIL import ImageFont
from shapely import affinity

from pavescout.geometry.polygons import polygonise_mask

_WORDS = ("STOP", "SLOW", "BUS", "ONLY", "TAXI", "LANE", "XING", "ZONE", "30", "50", "40", "A4")
_FONT_SIZE_PX = 48


def generate_text(rng: np.random.Generator) -> shapely.Geometry:
    """Return a word or a number across a lane, in Latin or CJK-like glyphs."""
    stroke_width_m = rng.uniform(0.1, 0.18)
    if rng.random() < 0.3:
        count = int(rng.integers(1, 4))
        size = np.array([rng.uniform(1.3, 3), min(rng.uniform(2, 2.6) / count, 1.4)])
        glyphs = [_generate_cjk_glyph(rng, size * (1, 0.85), stroke_width_m) for _ in range(count)]
        return _arrange_glyphs(glyphs, size[1])
    word = _WORDS[rng.integers(len(_WORDS))]
    return build_word(word, rng.uniform(1.3, 3), min(rng.uniform(2.2, 2.8) / len(word), 1), stroke_width_m)


def build_word(word: str, height_m: float, pitch_m: float, stroke_width_m: float) -> shapely.Geometry:
    glyphs = []
    for letter in word:
        glyph = affinity.scale(_build_glyph(letter), height_m, pitch_m * 0.68, origin=(0, 0))
        thickness = 2 * glyph.area / glyph.length
        glyphs.append(glyph.buffer(max(0, stroke_width_m - thickness) / 2, join_style="mitre"))
    return _arrange_glyphs(glyphs, pitch_m)


def generate_symbol(rng: np.random.Generator) -> shapely.Geometry:
    """Return a diamond, a give-way triangle, a cross, a bicycle or a wheelchair."""
    length_m, width_m = rng.uniform(1.6, 5), rng.uniform(0.9, 1.7)
    strokes: list[list[tuple[float, float]]] = [
        [(0, 0), (0.5, 0.5), (1, 0), (0.5, -0.5), (0, 0)],
        [(0, 0), (1, 0.5), (1, -0.5), (0, 0)],
        [(0, -0.5), (1, 0.5), (0.5, 0), (1, -0.5), (0, 0.5)],
    ]
    choice = int(rng.choice(5, p=[0.3, 0.25, 0.1, 0.2, 0.15]))
    if choice < len(strokes):
        path = shapely.LineString(np.array(strokes[choice]) * (length_m, width_m))
        return path.buffer(rng.uniform(0.07, 0.12), join_style="mitre", mitre_limit=2)
    if choice == 3:
        wheels = [(0.3, 0.3, 0.19), (0.3, -0.3, 0.19)]
        frame = [(0.3, 0.3), (0.75, 0.15), (0.7, -0.18), (0.3, 0), (0.7, 0.15), (0.3, -0.3)]
    else:
        wheels = [(0.3, 0.1, 0.3), (0.95, 0.15, 0.04)]
        frame = [(0.9, 0.15), (0.4, 0.12), (0.4, -0.25), (0.08, -0.38), (0.1, -0.5)]
    parts = [shapely.Point(x, y).buffer(radius, 4).boundary for x, y, radius in wheels]
    figure = shapely.union_all([*parts, shapely.LineString(frame)])
    return affinity.scale(figure, min(length_m, 2.4), width_m + 0.4, origin=(0, 0)).buffer(0.055, 2)


def _arrange_glyphs(glyphs: list[shapely.Geometry], pitch_m: float) -> shapely.Geometry:
    offsets = pitch_m * ((len(glyphs) - 1) / 2 - np.arange(len(glyphs)))
    row = [affinity.translate(glyph, 0, y) for glyph, y in zip(glyphs, offsets, strict=True)]
    return shapely.union_all(row)


@cache
def _build_glyph(letter: str) -> shapely.Geometry:
    """Return the outline of `letter`, scaled to 1 m by 1 m."""
    mask = ImageFont.load_default(_FONT_SIZE_PX).getmask(letter)
    shape = polygonise_mask(np.array(mask).reshape(mask.size[::-1]) > 127)
    left, top, right, bottom = shape.bounds
    width = max(right - left, (bottom - top) / 2)  # an I stays narrow
    transform = np.array([[0, -1 / width], [1 / (top - bottom), 0]])
    return shapely.transform(shape, lambda xy: (xy - ((left + right) / 2, bottom)) @ transform)


def _generate_cjk_glyph(rng: np.random.Generator, size_m: np.ndarray, stroke_width_m: float) -> shapely.Geometry:
    """Return random vertical, horizontal and diagonal strokes that resemble a Chinese or Korean character."""
    levels = np.linspace(0, 1, 5)
    strokes: list[list[tuple[float, float]]]
    strokes = [[(0, 0.5), (1, 0.5)]] if rng.random() < 0.5 else [[(0, 0), (1, 0)]]
    for level in rng.choice(levels, 3, replace=False):
        strokes.append([(level, rng.choice([0, 0, 0.5])), (level, 1.0)])
    for _ in range(rng.integers(1, 4)):
        across = rng.choice(levels[::2])
        strokes.append([(rng.choice(levels[:2]), across), (rng.choice(levels[2:]), across)])
    strokes.append([(0, int(rng.choice([0, 1]))), (0.5, 0.5)])
    lines = shapely.multilinestrings((np.array(strokes) - (0, 0.5)) * size_m)
    return lines.buffer(min(stroke_width_m, size_m[1] / 5) / 2, cap_style="square")
