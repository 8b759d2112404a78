"""Reads a survey's content as JSON values, under the field names of format 1.

When a record type changes, adapt this reader. Never edit a stored survey or its content.json and report.json.
"""

import hashlib
import json

import msgspec
import numpy as np
import shapely

from pavescout.ingest.image_quality import load_image_qualities
from pavescout.storage.review import ReviewRepository


def read_survey_content(survey):
    images, review = sorted(survey.load_images(), key=lambda image: image.name), ReviewRepository(survey.db)
    content = {
        "id": survey.id,
        "origin": survey.load_projection().origin,
        "settings": survey.load_settings(),
        "site": survey.load_sections(),
        "flights": survey.load_flights(),
        "methods": survey.load_analysis_configs(),
        "photos": images,
        "conditions": load_image_qualities(survey, images),
        "missed": survey.load_missed_triggers(),
        "aligned": survey.alignment.load_aligned_poses(),
        "best": survey.alignment.load_best_poses(),
        "refinement": survey.alignment.load_refinement(),
        "features": [survey.alignment.load_features(image) for image in images],
        "ties": [survey.alignment.load_tie_points(first, second) for first in images for second in images],
        "analyses": [
            {"task": task, "observation": observation, "preview": survey.load_preview(task)}
            for image in images
            for task, observation in survey.load_observations(image)
        ],
        "corrections": review.load_corrections(),
        "inspections": review.load_inspections(),
        "curves": review.load_custom_charts(),
    }
    builtin_values = msgspec.to_builtins(content, builtin_types=(bytes,), enc_hook=_summarise_array)
    return json.loads(json.dumps(builtin_values, default=lambda data: hashlib.sha256(data).hexdigest()[:16]))


def _summarise_array(value):
    if isinstance(value, shapely.Geometry):
        value = shapely.get_coordinates(value)
    array = np.asarray(value, float)
    return {"shape": array.shape, "start": array.ravel()[:2].tolist(), "sum": float(array.sum())}
