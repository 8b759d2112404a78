"""Incremental tracking of newly located and analysed photos."""

from pavescout.geometry.pose import Pose, make_rotation, to_quaternion
from pavescout.storage.change_tracking import PhotoChangeTracker
from pavescout.storage.database import open_writer
from pavescout.storage.records.images import Image, ImageQuality, ImageStatus


def test_tracker_reports_each_usable_photo_once_at_constant_cost(tmp_path):
    pose = Pose(8, 47, 10, to_quaternion(make_rotation(0, -90, 0)), 1, "trigger")

    def add_photo(index):
        photo = Image(id=str(index), name="", path="", status=ImageStatus.WAITING, pose=pose)
        survey.save_image(photo)
        survey.save_image_quality(photo, ImageQuality(None))
        return photo

    def count_poll_instructions():
        progress_calls = []
        survey.db.conn.set_progress_handler(lambda: progress_calls.append(1), 1)
        tracker.poll_changes()
        survey.db.conn.set_progress_handler(None, 1)
        return len(progress_calls)

    with open_writer(tmp_path) as survey, survey.open_transaction():
        first_photo = add_photo(1)
        tracker = PhotoChangeTracker(survey)
        survey.save_image(first_photo.replace_fields(id="not inspected"))
        assert (tracker.poll_changes(), list(tracker.newly_analysed_rowids)) == (1, [])
        survey.enqueue_tasks(first_photo, [])
        survey.save_image(add_photo(3).replace_fields(status=ImageStatus.EXCLUDED))
        assert tracker.poll_changes() == 1
        assert (list(tracker.newly_located_rowids), list(tracker.newly_analysed_rowids)) == ([1], [1])

        add_photo(4)
        initial_instruction_count = count_poll_instructions()
        for index in range(5, 300):
            add_photo(index)
        assert tracker.poll_changes() == len(tracker.newly_located_rowids) == 297
        add_photo(300)
        assert count_poll_instructions() < 1.5 * initial_instruction_count
