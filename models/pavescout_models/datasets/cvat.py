"""Reader of the "CVAT for images" XML format, the CVAT export that keeps polylines."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely
from shapely import affinity

from pavescout.errors import PavescoutError
from pavescout.text import normalise_text
from pavescout_models.datasets.photo_index import PhotoIndex
from pavescout_models.datasets.types import MAX_SIZE_PX, LabelShape, decode_runs


def read_cvat(path: Path, photos: PhotoIndex) -> dict[Path, list[LabelShape]]:
    """Return the shapes of each photo that `path` lists, or nothing if it is another kind of XML."""
    if b"<annotations" not in (content := path.read_bytes()):
        return {}
    try:
        root = ElementTree.fromstring(content.strip())
        if root.find("track") is not None:
            raise PavescoutError(f'{path} is "CVAT for video". Export it as "CVAT for images".')
        return {photos.resolve_path(path, image.attrib["name"]): _parse_image(image) for image in root.iter("image")}
    except KeyError as error:
        raise PavescoutError(f"{path} is not valid CVAT XML: an element lacks {error}. Export it again.") from error
    except (ElementTree.ParseError, ValueError) as error:
        raise PavescoutError(f"{path} is not valid CVAT XML: {error}. Export it again.") from error


def _parse_image(image: ElementTree.Element) -> list[LabelShape]:
    size = int(image.attrib["width"]), int(image.attrib["height"])
    if not all(0 < side_px <= MAX_SIZE_PX for side_px in size):
        raise ValueError(f"{image.attrib['name']} has the size {size}")
    return [shape for element in image if (shape := _parse_shape(element, size))]


def _parse_shape(element: ElementTree.Element, size: tuple[int, int]) -> LabelShape | None:
    """Return the shape in `element`, or None for one with no extent, such as a tag or a point."""

    def read_numbers(*attributes: str) -> list[float]:
        return [float(element.attrib[attribute]) for attribute in attributes]

    name, kind = normalise_text(element.get("label", "")), element.tag.lower()
    outline: shapely.Geometry
    match kind:
        case "polyline" | "polygon":
            pairs = [pair.split(",") for pair in element.attrib["points"].strip("; ").split(";")]
            points = np.array([(float(x), float(y)) for x, y in pairs])
            return (LabelShape.from_polyline if kind == "polyline" else LabelShape.from_polygon)(name, points, size)
        case "mask":
            left, top, width, height = map(int, read_numbers("left", "top", "width", "height"))
            mask = decode_runs([int(count) for count in element.attrib["rle"].split(",")], (height, width))
            return LabelShape.from_mask(name, mask, np.array([left, top]), size)
        case "box":
            left_px, top_px, right_px, bottom_px = read_numbers("xtl", "ytl", "xbr", "ybr")
            outline = shapely.box(left_px, top_px, right_px, bottom_px)
        case "ellipse":
            x, y, x_radius, y_radius = read_numbers("cx", "cy", "rx", "ry")
            outline = affinity.scale(shapely.Point(x, y).buffer(1), x_radius, y_radius)
        case _:
            return None
    ring = shapely.get_coordinates(affinity.rotate(outline, float(element.get("rotation", 0))))[:-1]
    return LabelShape(name, (ring / size,), is_box=kind == "box")
