"""Detects image files whose content is no longer the content that the survey recorded."""

from functools import lru_cache
from pathlib import Path

from pavescout.ingest.photos import compute_content_hash, compute_file_signature
from pavescout.storage.records.images import Image
from pavescout.storage.survey import Survey
from pavescout.text import format_names


def has_original_file(survey: Survey, image: Image) -> bool:
    """Return whether the file of `image` exists and has its hash. A file unchanged since ingestion is not read."""
    path = survey.get_image_path(image)
    if (signature := _read_signature(path)) is None:
        return False
    return survey.load_file_record(path) == (signature, image.id) or _hash_file(path, signature) == image.id


def record_if_replaced(survey: Survey, image: Image) -> bool:
    """Return whether the file of `image` is readable and has other content. If so, record that in `survey`."""
    path = survey.get_image_path(image)
    if (signature := _read_signature(path)) is None or has_original_file(survey, image):
        return False
    if is_replaced := _hash_file(path, signature) is not None:
        survey.save_replaced_signatures(survey.load_replaced_signatures() | {image.id: signature})
    return is_replaced


def find_replaced_ids(survey: Survey, images: list[Image]) -> set[str]:
    """Return the IDs of the `images` recorded as replaced. A file that has changed again may be the original."""
    signatures = survey.load_replaced_signatures()
    recorded_images = [image for image in images if image.id in signatures]
    return {i.id for i in recorded_images if _read_signature(survey.get_image_path(i)) == signatures[i.id]}


def describe_replaced_images(survey: Survey, images: list[Image]) -> list[str]:
    """Return a warning that names the replaced `images`, or an empty list."""
    replaced_ids = find_replaced_ids(survey, images)
    if not (names := [image.name for image in images if image.id in replaced_ids]):
        return []
    return [
        f"Replaced by different content, and therefore not analysed again: {format_names(names)}. Stored results "
        "are kept. Restore the originals, or run `pavescout process` on their new directory."
    ]


def _read_signature(path: Path) -> str | None:
    try:
        return compute_file_signature(path.stat()) if path.is_file() else None
    except OSError:
        return None


@lru_cache
def _hash_file(path: Path, signature: str) -> str | None:
    """Return the hash of `path`, or None if it is unreadable. `signature` invalidates the cache."""
    try:
        return compute_content_hash(path)
    except OSError:
        return None
