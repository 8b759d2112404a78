"""Photo discovery in a directory that contains surveys."""

from pavescout.ingest.photos import find_photos
from pavescout.ingest.video import format_frame_name


def test_nested_survey_contributes_only_user_photos(tmp_path):
    user_names = ["day1/a.jpg", "day1/photos/b.jpg", "day2/c.jpg"]
    generated_names = [
        "survey.sqlite",
        "exports/mosaic.tif",
        f"photos/{'0' * 64}.jpg",
        f"frames/{format_frame_name(1)}",
    ]
    for name in [*user_names, *(f"day1/{name}" for name in generated_names)]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_photos(tmp_path) == [tmp_path / name for name in user_names]
