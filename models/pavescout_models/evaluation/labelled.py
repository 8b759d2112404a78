"""Evaluates a crack model on labelled images, treating each image as a sample unit."""

from dataclasses import dataclass
from pathlib import Path

from pavescout.errors import PavescoutError
from pavescout.inference.class_names import ClassRole
from pavescout.progress import make_progress_bar
from pavescout.settings import Settings
from pavescout.storage.records.analysis import MAX_CRACK_GSD_M
from pavescout_models.datasets.crack_labels import map_label_classes, read_ground_truth
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import split_by_scene
from pavescout_models.datasets.types import LabelledImage
from pavescout_models.evaluation.comparison import CrackLabelComparison, EvaluationConfig
from pavescout_models.evaluation.error_gallery import render_crack_gallery
from pavescout_models.evaluation.prediction import predict_cracks
from pavescout_models.evaluation.results import CrackEvaluation

_MAX_GALLERY_UNITS = 8


@dataclass(frozen=True)
class LabelledCrackSet:
    root: Path
    images: list[LabelledImage]
    class_roles: dict[str, ClassRole]

    @classmethod
    def from_directory(
        cls, root: Path, role_overrides: dict[str, ClassRole], held_out_only: bool
    ) -> "LabelledCrackSet":
        images = read_labelled_images(root)
        class_roles = map_label_classes(images, role_overrides)
        if held_out_only:
            _, images = split_by_scene(images)
            if not images:
                raise PavescoutError(f"{root} has too few scenes to hold any out. Add more.")
        return cls(root, images, class_roles)

    @property
    def has_only_boxes(self) -> bool:
        """Whether every crack label is a box, which gives no centreline."""
        shapes = [shape for image in self.images if not image.mask for shape in image.shapes]
        cracks = [shape for shape in shapes if self.class_roles[shape.name] in ("open", "sealed")]
        return bool(cracks) and all(shape.is_box for shape in cracks)

    def evaluate_model(self, settings: Settings, config: EvaluationConfig) -> tuple[CrackEvaluation, bytes]:
        """Return the scores, and a JPEG gallery of the worst cases."""
        if self.has_only_boxes:
            raise PavescoutError(f"{self.root} has only boxes, which give no lengths. Label polygons or masks.")
        if config.gsd_m > MAX_CRACK_GSD_M:
            raise PavescoutError(f"Cracks need {MAX_CRACK_GSD_M * 1000:g} mm a pixel or less. Check --gsd.")
        predictions = predict_cracks(self.images, settings.override_analysis(gsd_mm=config.gsd_m * 1000))
        names = [image.path.relative_to(self.root).as_posix() for image in self.images]
        cases = dict(zip(names, zip(self.images, predictions, strict=True), strict=True))

        def compare_image(name: str) -> CrackLabelComparison:
            image, lines = cases[name]
            pixels = image.read_pixels()
            return CrackLabelComparison(pixels, read_ground_truth(image, pixels, self.class_roles), lines, config)

        with make_progress_bar() as bar:
            units = [compare_image(name).compute_unit_result(name) for name in bar.track(cases, description="Scoring")]
        method = f"Metres of centreline, matched within {config.tolerance_px:g} pixels"
        evaluation = CrackEvaluation(f"{method} at {config.gsd_m * 1000:g} mm a pixel.", units)
        worst_cases = [(unit.name, compare_image(unit.name)) for unit in evaluation.get_worst_units(_MAX_GALLERY_UNITS)]
        return evaluation, render_crack_gallery(worst_cases)
