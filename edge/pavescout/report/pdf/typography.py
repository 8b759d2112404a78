"""Fonts, paragraphs and tables. Every function takes plain text, which is never parsed as markup."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from reportlab.lib.enums import TA_RIGHT
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Paragraph, Table

from pavescout.text import normalise_text

REGULAR_FONT, BOLD_FONT = "DejaVuSansCondensed", "DejaVuSansCondensed-Bold"
TEXT_COLOUR, MUTED_COLOUR, RULE_COLOUR, PANEL_COLOUR = "#1b2228", "#56606a", "#c9cfd5", "#eef1f4"
CONTENT_WIDTH_PT: float = 180 * mm  # fits both A4 and Letter

_CELL_SIZE_PT, _CELL_LEADING_PT, _CELL_PADDING_PT = 7.5, 9.5, 3
_MAX_CELL_LENGTH = 300  # a table row cannot be taller than a page


def _create_style(name: str, font: str, size_pt: float, **options: Any) -> ParagraphStyle:
    defaults = {"leading": 1.3 * size_pt, "textColor": TEXT_COLOUR}
    return ParagraphStyle(name, fontName=font, fontSize=size_pt, **(defaults | options))


_STYLES = {
    style.name: style
    for style in (
        _create_style("title", BOLD_FONT, 20, spaceAfter=8),
        _create_style("chapter", BOLD_FONT, 13, spaceBefore=14, spaceAfter=5, keepWithNext=True),
        _create_style("heading", BOLD_FONT, 10, spaceBefore=9, spaceAfter=3, keepWithNext=True),
        _create_style("result", BOLD_FONT, 15, spaceBefore=2, spaceAfter=5),
        _create_style("body", REGULAR_FONT, 8.5, spaceAfter=4),
        _create_style("note", REGULAR_FONT, 7.5, spaceBefore=3, spaceAfter=3, textColor=MUTED_COLOUR),
        _create_style("cell", REGULAR_FONT, _CELL_SIZE_PT, leading=_CELL_LEADING_PT),
        _create_style("number", REGULAR_FONT, _CELL_SIZE_PT, leading=_CELL_LEADING_PT, alignment=TA_RIGHT),
    )
}


class Column(NamedTuple):
    heading: str
    weight: float  # its share of the table's width
    is_numeric: bool = False


@cache
def register_fonts() -> frozenset[str]:
    """Register the bundled fonts. Return the characters that both contain."""
    character_sets = []
    for name in (REGULAR_FONT, BOLD_FONT):
        font = TTFont(name, BytesIO((files("pavescout.report.pdf") / "fonts" / f"{name}.ttf").read_bytes()))
        registerFont(font)
        character_sets.append(frozenset(map(chr, font.face.charToGlyph)))
    return character_sets[0] & character_sets[1]


def to_printable(text: str) -> str:
    """Normalise `text`, and replace each character that the fonts lack with U+FFFD."""
    characters = register_fonts()
    return "".join(character if character in characters else "\ufffd" for character in normalise_text(text))


def measure_text(text: str, size_pt: float, font: str = REGULAR_FONT) -> float:
    register_fonts()
    return float(stringWidth(text, font, size_pt))


def shorten_text(text: str, width_pt: float, size_pt: float, font: str = REGULAR_FONT) -> str:
    """Return printable `text`, with an ellipsis for its middle if it is wider than `width_pt`."""
    shortened = text = to_printable(text)
    kept_count = min(len(text) // 2, int(width_pt / size_pt * 2))
    while kept_count and measure_text(shortened, size_pt, font) > width_pt:
        shortened, kept_count = f"{text[:kept_count]}…{text[-kept_count:]}", kept_count - 1
    return shortened


def create_paragraph(text: str, style_name: str = "body") -> Paragraph:
    return Paragraph(escape(to_printable(text)), _STYLES[style_name])


def create_table(
    columns: Sequence[Column],
    rows: Sequence[Sequence[str]],
    width_pt: float = CONTENT_WIDTH_PT,
    commands: Sequence[tuple[Any, ...]] = (),
) -> Table:
    """Create a table whose headings, if any, repeat on each page. `commands` are additional ReportLab table styles."""
    widths_pt = [width_pt * column.weight / sum(column.weight for column in columns) for column in columns]
    cells = [list(map(_create_cell, row, columns, widths_pt)) for row in rows]
    style: list[tuple[Any, ...]] = [
        ("FONT", (0, 0), (-1, -1), REGULAR_FONT, _CELL_SIZE_PT, _CELL_LEADING_PT),
        ("TEXTCOLOR", (0, 0), (-1, -1), TEXT_COLOUR),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("LINEBELOW", (0, 0), (-1, -1), 0.3, RULE_COLOUR),
        *((f"{side}PADDING", (0, 0), (-1, -1), _CELL_PADDING_PT) for side in ("LEFT", "RIGHT")),
        *((f"{side}PADDING", (0, 0), (-1, -1), 1.5) for side in ("TOP", "BOTTOM")),
        *(("ALIGN", (index, 0), (index, -1), "RIGHT") for index, column in enumerate(columns) if column.is_numeric),
    ]
    if has_headings := any(column.heading for column in columns):
        headings = zip(columns, widths_pt, strict=True)
        cells.insert(0, [shorten_text(column.heading, width, _CELL_SIZE_PT, BOLD_FONT) for column, width in headings])
        style += [("FONTNAME", (0, 0), (-1, 0), BOLD_FONT), ("BACKGROUND", (0, 0), (-1, 0), PANEL_COLOUR)]
    return Table(cells, widths_pt, style=[*style, *commands], repeatRows=int(has_headings), spaceBefore=3, spaceAfter=3)


def create_form(columns: Sequence[Column], rows: Sequence[Sequence[str]], row_height_pt: float) -> Table:
    """Create a ruled table to fill in by hand."""
    padding = ("TOPPADDING", (0, 1), (-1, -1), row_height_pt - _CELL_LEADING_PT - 1.5)
    return create_table(columns, rows, commands=[("GRID", (0, 0), (-1, -1), 0.4, MUTED_COLOUR), padding])


def create_property_table(properties: dict[str, str], width_pt: float = CONTENT_WIDTH_PT, ratio: float = 2) -> Table:
    """Create a table of the non-empty `properties`. The values' column is `ratio` times as wide as the names'."""
    rows = [(name, value) for name, value in properties.items() if value]
    commands = [("TEXTCOLOR", (0, 0), (0, -1), MUTED_COLOUR)]
    return create_table([Column("", 1), Column("", ratio)], rows, width_pt, commands)


def arrange_columns(left: list[Flowable], right: list[Flowable], left_width_pt: float) -> Table:
    """Lay out two lists of flowables side by side, across the page."""
    style = [
        ("FONTNAME", (0, 0), (-1, -1), REGULAR_FONT),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        *((f"{side}PADDING", (0, 0), (-1, -1), 0) for side in ("LEFT", "RIGHT", "TOP")),
    ]
    return Table([[left, right]], [left_width_pt, CONTENT_WIDTH_PT - left_width_pt], style=style)


def _create_cell(text: str, column: Column, width_pt: float) -> str | Paragraph:
    """Return a string if `text` fits on one line, because the layout of a paragraph is ten times slower."""
    text = to_printable(text if len(text) <= _MAX_CELL_LENGTH else f"{text[:_MAX_CELL_LENGTH]}…")
    if measure_text(text, _CELL_SIZE_PT) <= width_pt - 2 * _CELL_PADDING_PT:
        return text
    return create_paragraph(text, "number" if column.is_numeric else "cell")
