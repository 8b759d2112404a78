"""Lays out flowables on pages with a running header, page numbers and bookmarks."""

from io import BytesIO

from reportlab import rl_config
from reportlab.lib.pagesizes import A4, LETTER
from reportlab.lib.units import mm
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import BaseDocTemplate, Flowable, Frame, PageTemplate, Paragraph

from pavescout.report.pdf.typography import (
    CONTENT_WIDTH_PT,
    MUTED_COLOUR,
    REGULAR_FONT,
    RULE_COLOUR,
    shorten_text,
    to_printable,
)

_MARGIN_PT, _MARGIN_TEXT_PT = 18 * mm, 7.5
_PAGE_COUNT_FORM = "pavescout_page_count"  # `storage.output_files` identifies the file by this name


def encode_document(flowables: list[Flowable], header: str, footer: str, author: str, is_letter: bool) -> bytes:
    """Return a PDF of `flowables`. The same input gives the same bytes."""
    rl_config.useA85 = 0  # ASCII85 adds a quarter to each image, and its encoder is pure Python
    width_pt, height_pt = page_size = LETTER if is_letter else A4
    left_pt, right_pt = (width_pt - CONTENT_WIDTH_PT) / 2, (width_pt + CONTENT_WIDTH_PT) / 2

    def draw_margins(canvas: Canvas, _: BaseDocTemplate) -> None:
        canvas.saveState()
        canvas.setFont(REGULAR_FONT, _MARGIN_TEXT_PT)
        canvas.setFillColor(MUTED_COLOUR)
        canvas.setStrokeColor(RULE_COLOUR)
        canvas.setLineWidth(0.5)
        canvas.drawString(left_pt, height_pt - 12 * mm, shorten_text(header, CONTENT_WIDTH_PT, _MARGIN_TEXT_PT))
        canvas.line(left_pt, height_pt - 14 * mm, right_pt, height_pt - 14 * mm)
        canvas.drawString(left_pt, 11 * mm, footer)
        canvas.translate(right_pt - 5 * mm, 11 * mm)
        canvas.drawRightString(0, 0, f"Page {canvas.getPageNumber()} of ")
        canvas.doForm(_PAGE_COUNT_FORM)
        canvas.restoreState()

    frame = Frame(left_pt, _MARGIN_PT, CONTENT_WIDTH_PT, height_pt - 2 * _MARGIN_PT, 0, 0, 0, 0)
    buffer = BytesIO()
    document = _BookmarkedDocument(
        buffer,
        pagesize=page_size,
        pageTemplates=[PageTemplate(frames=[frame], onPage=draw_margins)],
        title=to_printable(header),
        author=to_printable(author),
        subject="",
        creator="pavescout",
        lang="en",
        initialFontName=REGULAR_FONT,
        invariant=True,
    )
    document.build(flowables, canvasmaker=_PageCountCanvas)
    return buffer.getvalue()


class _BookmarkedDocument(BaseDocTemplate):  # type: ignore[misc]
    _bookmark_count = 0

    def afterFlowable(self, flowable: Flowable) -> None:  # noqa: N802
        if isinstance(flowable, Paragraph) and flowable.style.name in ("title", "chapter", "heading"):
            level = int(flowable.style.name == "heading" and self._bookmark_count > 0)
            self._bookmark_count += 1
            self.canv.bookmarkPage(key := str(self._bookmark_count))
            self.canv.addOutlineEntry(flowable.getPlainText(), key, level, closed=True)


class _PageCountCanvas(Canvas):  # type: ignore[misc]
    def save(self) -> None:
        """Define the form that every footer references, now that the page count is known."""
        page_count = self.getPageNumber() - 1
        self.beginForm(_PAGE_COUNT_FORM, lowery=-_MARGIN_TEXT_PT)
        self.setFont(REGULAR_FONT, _MARGIN_TEXT_PT)
        self.setFillColor(MUTED_COLOUR)
        self.drawString(0, 0, str(page_count))
        self.endForm()
        super().save()
