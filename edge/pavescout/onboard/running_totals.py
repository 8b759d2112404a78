"""Coverage and crack length, updated incrementally for each photo.

The lengths are approximate: they use unaligned poses, and the first photo that covers each area.
"""

from collections import deque

import numpy as np
import shapely

from pavescout.flight.coverage import Coverage
from pavescout.flight.verdict import is_acceptable_photo
from pavescout.geometry.polygons import EMPTY_POLYGON, clip_lines, intersect_polygons, subtract_polygons, union_polygons
from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.image_quality import load_image_qualities
from pavescout.pose.placement import GeoreferencedImage, georeference_images, project_site
from pavescout.settings import Settings
from pavescout.storage.change_tracking import PhotoChangeTracker
from pavescout.storage.records.findings import CRACK_KINDS
from pavescout.storage.records.images import Image
from pavescout.storage.survey import Survey

_BATCH_SIZE = 40


class RunningTotals:
    def __init__(
        self, survey: Survey, photo_tracker: PhotoChangeTracker, projection: LocalProjection, settings: Settings
    ) -> None:
        self._survey, self.projection, self._settings = survey, projection, settings
        self._site = project_site(projection, survey.load_sections())
        self.coverage = Coverage(self._site)
        self.gaps = self.coverage.compute_gaps()
        self.lengths_m = dict.fromkeys(CRACK_KINDS, 0.0)
        self._counted_area = EMPTY_POLYGON
        self._recent_images: list[Image] = []
        self._photo_tracker = photo_tracker

    def add_new_photos(self) -> None:
        self._photo_tracker.poll_changes()
        located = self._georeference_batch(self._photo_tracker.newly_located_rowids)
        analysed = self._georeference_batch(self._photo_tracker.newly_analysed_rowids)
        if located or analysed:
            self.coverage.add_shots([(photo.view, False, photo.image.flight) for photo in located])
            self.coverage.add_pending([photo.view for photo in located if is_acceptable_photo(photo, self._settings)])
            self.coverage.add_covered_views(
                [photo.view for photo in analysed if is_acceptable_photo(photo, self._settings)]
            )
            self.gaps = self.coverage.compute_gaps()
        for photo in analysed:
            self._accumulate_crack_lengths(photo)

    def is_photo_required(self, longitude: float, latitude: float) -> bool:
        """Return whether the ground at this position may still need a photo."""
        x, y = self.projection.to_metres(np.array([[longitude, latitude]]))[0]
        return self._site is None or bool(shapely.contains_xy(self.gaps, x, y))

    def _georeference_batch(self, pending_row_ids: deque[int]) -> list[GeoreferencedImage]:
        if not (row_ids := [pending_row_ids.popleft() for _ in range(min(len(pending_row_ids), _BATCH_SIZE))]):
            return []
        images = self._survey.load_images_by_rowid(row_ids)
        new_images = [image for image in images if image not in self._recent_images]
        self._recent_images = [*self._recent_images[-_BATCH_SIZE:], *new_images]
        return georeference_images(images, self.projection, {}, load_image_qualities(self._survey, self._recent_images))

    def _accumulate_crack_lengths(self, photo: GeoreferencedImage) -> None:
        view = photo.view
        for _, observation in self._survey.load_observations(photo.image):
            imaged_area = view.project_polygon(observation.imaged_area)
            paved_area = view.project_polygon(observation.pavement) if self._site is None else self._site
            new_area = intersect_polygons(subtract_polygons(imaged_area, self._counted_area), paved_area)
            self._counted_area = union_polygons([self._counted_area, imaged_area]).simplify(0.05)
            for kind in CRACK_KINDS:
                lines = view.project_lines([crack.points for crack in observation.centrelines if crack.kind == kind])
                cracks = np.array([shapely.LineString(line) for line in lines], object)
                self.lengths_m[kind] += float(shapely.length(clip_lines(cracks, new_area)).sum())
