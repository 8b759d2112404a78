"""The legends of the maps."""

from reportlab.platypus import Flowable

from pavescout.report.palette import PALETTE
from pavescout.report.pdf.map_figure import LABEL_SIZE_PT
from pavescout.report.pdf.typography import CONTENT_WIDTH_PT, REGULAR_FONT, TEXT_COLOUR, measure_text


def _list_styles(first: str, last: str) -> list[str]:
    names = list(PALETTE)
    return names[names.index(first) : names.index(last) + 1]


RATING_STYLES = _list_styles("good", "unknown")
DISTRESS_STYLES = _list_styles("open-longitudinal", "other-distress")


class Legend(Flowable):  # type: ignore[misc]
    """One line of swatches, for `styles` of the palette."""

    def __init__(self, styles: list[str]) -> None:
        super().__init__()
        self._styles, self.width, self.height = styles, CONTENT_WIDTH_PT, 12

    def draw(self) -> None:
        canvas, x_pt = self.canv, 0.0
        canvas.setFont(REGULAR_FONT, LABEL_SIZE_PT)
        for style in self._styles:
            label = "No PCI" if style == "unknown" else style.replace("-", " ").capitalize()
            canvas.setFillColor(PALETTE[style])
            canvas.rect(x_pt, 3, 6, 6, stroke=0, fill=1)
            canvas.setFillColor(TEXT_COLOUR)
            canvas.drawString(x_pt + 8, 3.7, label)
            x_pt += measure_text(label, LABEL_SIZE_PT) + 14
