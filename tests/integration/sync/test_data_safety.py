"""`free` never deletes a last copy or a user's file, and one bad photo does not block `sync`."""

import hashlib
import shutil

import pytest

from pavescout import api
from pavescout.errors import PavescoutError
from pavescout.pipeline.batch import ingest_images
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.sync.agent import read_padded_blocks
from pavescout.sync.commands import free_remote_storage
from pavescout.sync.remote import SshOptions

PHOTO_DATA = b"photo data"
PHOTO_ID = hashlib.sha256(PHOTO_DATA).hexdigest()
PHOTO_PATH = f"photos/{PHOTO_ID}.jpg"


@pytest.fixture
def source(tmp_path):
    """A survey directory with one photo, stored as the daemon stores it."""
    with open_writer(tmp_path / "aircraft") as survey:
        (survey.directory / "photos").mkdir()
        (survey.directory / PHOTO_PATH).write_bytes(PHOTO_DATA)
        survey.save_image(Image(id=PHOTO_ID, name="a.jpg", path=PHOTO_PATH, status=ImageStatus.DONE))
    return survey.directory


@pytest.fixture
def destination(source, tmp_path):
    api.sync(source, tmp_path / "laptop")
    return tmp_path / "laptop"


def free_storage(source, destination):
    return free_remote_storage(str(source), destination, SshOptions(), lambda *_: True)


def test_free_keeps_files_that_were_given_to_process(source, destination, tmp_path):
    original_paths = [destination / PHOTO_PATH, shutil.copy(source / PHOTO_PATH, tmp_path / "original.jpg")]
    with open_writer(source) as survey:
        for path in original_paths:
            survey.save_file_record(path, "", PHOTO_ID)
    assert free_storage(source, destination) == len(PHOTO_DATA)
    assert not (source / PHOTO_PATH).exists()
    assert [path.read_bytes() for path in original_paths] == [PHOTO_DATA] * 2


def test_free_keeps_a_process_input_in_the_photos_directory(source, destination):
    with open_writer(source) as survey:
        survey.save_image(survey.load_image(PHOTO_ID).replace_fields(path=str(source / PHOTO_PATH)))
    assert free_storage(source, destination) == 0
    assert (source / PHOTO_PATH).exists()


@pytest.mark.parametrize(
    ("link_name", "target_name"),
    [
        ("laptop/photos", "aircraft/photos"),
        ("aircraft/photos", "laptop/photos"),
        (f"laptop/{PHOTO_PATH}", f"aircraft/{PHOTO_PATH}"),
    ],
)
def test_free_rejects_paths_that_resolve_to_one_file(source, destination, tmp_path, link_name, target_name):
    (tmp_path / link_name).rename(tmp_path / "unused")
    (tmp_path / link_name).symlink_to(tmp_path / target_name)
    with pytest.raises(PavescoutError, match="no second copy"):
        free_storage(source, destination)
    assert [path.read_bytes() for path in (destination / "photos").iterdir()] == [PHOTO_DATA]


def test_unreadable_process_input_does_not_fail_sync(source, tmp_path):
    (path := tmp_path / "truncated.jpg").write_bytes(b"junk")
    with open_writer(source) as survey:
        ingest_images(survey, tmp_path, [path], Settings())
    assert api.sync(source, tmp_path / "laptop").files == 1


def test_damaged_source_photo_fails_one_sync_and_is_fetched_once_repaired(source, tmp_path):
    (source / PHOTO_PATH).write_bytes(b"damaged")
    with pytest.raises(PavescoutError, match="damaged at the source"):
        api.sync(source, tmp_path / "laptop")
    assert api.sync(source, tmp_path / "laptop").files == 0
    (source / PHOTO_PATH).write_bytes(PHOTO_DATA)
    assert api.sync(source, tmp_path / "laptop").files == 1


def test_agent_pads_short_and_unreadable_files(source):
    assert b"".join(read_padded_blocks(source / PHOTO_PATH, 6, 12)) == b"data\0\0"
    assert b"".join(read_padded_blocks(source / "photos", 6, 12)) == bytes(6)
