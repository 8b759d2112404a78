"""Reader of Pascal VOC box files, the format of RDD2022."""

from pathlib import Path
from xml.etree import ElementTree

from pavescout.errors import PavescoutError
from pavescout.text import normalise_text
from pavescout_models.datasets.types import LabelShape


def read_voc(path: Path) -> list[LabelShape]:
    try:
        root = ElementTree.parse(path).getroot()
        width, height = (float(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
        edges = {"xmin": width, "ymin": height, "xmax": width, "ymax": height}
        shapes = []
        for item in root.iterfind("object"):
            box = [float(item.findtext(f"bndbox/{edge}", "")) / size_px for edge, size_px in edges.items()]
            shapes.append(LabelShape.from_box(normalise_text(item.findtext("name", "")), *box))
        return shapes
    except (ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
        raise PavescoutError(f"{path} is not Pascal VOC: {error}. Export it again.") from error
