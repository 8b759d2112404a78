"""Find, identify and decode photo files."""

import hashlib
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import simplejpeg

from pavescout.arrays import Array, Pixels
from pavescout.errors import UnreadableImageError
from pavescout.ingest.video import is_video_frame

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
MAX_PHOTO_PX = 160_000_000
MAX_PHOTO_BYTES = 500_000_000
REPLACED_FILE_REASON = "its file was replaced by different content; restore the original"

_END_MARKERS = _JPEG_END_MARKER, _PNG_END_MARKER = b"\xff\xd9", b"IEND\xaeB`\x82"
_SYSTEM_DIRECTORIES = ("$recycle.bin", "@eadir", "system volume information")
_PHOTO_COPY_NAME_PATTERN = re.compile(r"[0-9a-f]{64}\.\w+")


def walk_photos(directory: Path, is_nested: bool = False, skip_copies: bool = False) -> Iterator[os.DirEntry[str]]:
    """Yield the photos under `directory` recursively, skipping exports and a nested survey's own copies."""
    try:
        entries = list(os.scandir(directory))
    except OSError:  # a card that is not mounted yet, or its lost+found
        return
    is_survey = any(entry.name == "survey.sqlite" for entry in entries)
    for entry in entries:
        # Dot files are macOS's "._" companions and other programs' incomplete temporary files.
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_DIRECTORIES:
            continue
        if is_survey and entry.name == "exports":
            continue
        if entry.is_dir(follow_symlinks=False):
            holds_copies = is_nested and is_survey and entry.name in ("photos", "frames")
            yield from walk_photos(Path(entry.path), is_nested=True, skip_copies=holds_copies)
        elif skip_copies and (_PHOTO_COPY_NAME_PATTERN.fullmatch(entry.name) or is_video_frame(entry.name)):
            continue
        elif entry.name.lower().endswith(PHOTO_SUFFIXES) and entry.is_file():
            yield entry


def find_photos(directory: Path) -> list[Path]:
    return sorted(Path(entry.path) for entry in walk_photos(directory))


def compute_file_signature(stat: os.stat_result) -> str:
    """Return a string that changes whenever the file does, so that an unchanged file is not read again."""
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def compute_content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_trailing_end_marker(path: Path) -> bool:
    """Return whether the file ends with a JPEG or PNG end marker, which a partially written file lacks."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        return file.read().rstrip(b"\0").endswith(_END_MARKERS)


def has_end_marker(file: BinaryIO) -> bool:
    """Return whether an end marker occurs after the position of `file`. Some cameras append data to the marker."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.rfind(_JPEG_END_MARKER if data[:1] == b"\xff" else _PNG_END_MARKER, file.tell()) >= 0


def decode_photo(path: Path, mode: int = cv2.IMREAD_COLOR_RGB, expected_hash: str = "") -> Pixels:
    """Return the pixels in sensor orientation. EXIF rotation is applied only to turn portrait into landscape.

    If `expected_hash` is not empty, the decoded bytes must have that SHA-256.
    """
    try:
        data = np.fromfile(path, np.uint8)
        if expected_hash and hashlib.sha256(data.data).hexdigest() != expected_hash:
            raise UnreadableImageError(REPLACED_FILE_REASON)
        pixels = _decode_without_orientation(data, mode)
        if pixels is None:
            raise UnreadableImageError(f"{path.name!r} is damaged or cut short; copy it again")
        oriented = cv2.imdecode(data, mode) if pixels.shape[0] > pixels.shape[1] else None
    except (OSError, cv2.error) as error:
        raise UnreadableImageError(f"cannot read {path.name!r}: {error}") from error
    return pixels if oriented is None or oriented.shape == pixels.shape else oriented


def _decode_without_orientation(data: Array, mode: int) -> Pixels | None:
    try:
        return _decode_jpeg_strictly(data, is_grey=mode == cv2.IMREAD_GRAYSCALE)
    except ValueError as error:
        if "premature end" in str(error).lower():  # OpenCV would fill the missing rows with grey
            return None
    return cv2.imdecode(data, mode | cv2.IMREAD_IGNORE_ORIENTATION)


def _decode_jpeg_strictly(data: Array, is_grey: bool) -> Pixels:
    """Decode a JPEG or raise ValueError. Nearly twice as fast as OpenCV, partly because NumPy uses huge pages."""
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    pixels = np.empty((height, width) if is_grey else (height, width, 3), np.uint8)
    simplejpeg.decode_jpeg(data, "GRAY" if is_grey else "RGB", buffer=pixels)
    return pixels
