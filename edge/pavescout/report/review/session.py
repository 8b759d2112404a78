"""A review session: renders the page, stores corrections and reports what each one changes."""

from dataclasses import asdict
from pathlib import Path

import msgspec
import shapely

from pavescout.errors import PavescoutError
from pavescout.inventory.anchors import locate_correction
from pavescout.inventory.derive import derive_inventories
from pavescout.inventory.findings import Finding
from pavescout.pci.assessment import Assessment, assess_inventory, load_scoring_rules
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.layers import FindingIdRegistry, build_finding_layers, build_layers, build_score_layers
from pavescout.report.mosaic import Mosaic
from pavescout.report.page import build_dynamic_context, build_static_context
from pavescout.report.page_data import JsonObject, build_layer_data, build_map_data
from pavescout.report.review.distress_options import format_chart_set_name, list_distress_options
from pavescout.report.review.layout_layers import build_layout_layers
from pavescout.report.review.requests import CorrectionBuilder, ReviewRequest
from pavescout.report.review.step_description import describe_step
from pavescout.report.summary import summarise_survey
from pavescout.report.templates import render_template
from pavescout.report.tiles import DETAIL_TILE_PX, GridCell, render_overview_level, render_tile_jpeg
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.records.analysis import AnalysisTask
from pavescout.storage.records.corrections import Correction
from pavescout.storage.records.findings import AIRFIELD_CATEGORIES, GENERIC_ARROW, MARKING_CATEGORIES
from pavescout.storage.review import ReviewRepository


class ReviewSession:
    """Derives the inventories once, and reapplies only the corrections after each request."""

    def __init__(self, survey_directory: Path) -> None:
        self.survey_directory, self.revision, self._finding_ids = survey_directory, 0, FindingIdRegistry()
        with open_reader(survey_directory) as survey:
            self._layout = load_image_layout(survey)
            self._settings, self._rules = survey.load_settings(), load_scoring_rules(survey)
            inventories = derive_inventories(survey, self._layout)
            self._inventories = [inventory for inventory in inventories if inventory.regions]
            if not self._inventories:
                raise PavescoutError(f"{survey_directory} has no analysed images yet, so nothing to review.")
            self._load_corrections(ReviewRepository(survey.db))
            self._assessments = self._assess_inventories()
            self._static_context = build_static_context(survey, self._layout, self._assessments, self._rules)
            detectors = [model for model in survey.load_model_manifests() if model.task == "marking_detection"]
            model_classes = [name for model in detectors for name in model.classes if name != GENERIC_ARROW]
            self._categories = list(dict.fromkeys([*MARKING_CATEGORIES, *AIRFIELD_CATEGORIES, *model_classes]))
        self._mosaics = [Mosaic(inventory.regions, self._load_preview) for inventory in self._inventories]
        self._overviews = [asdict(render_overview_level(mosaic)) for mosaic in self._mosaics]

    def render_page(self) -> bytes:
        dynamic_context, maps = self._build_dynamic_context(), []
        for map_index, (assessment, mosaic) in enumerate(zip(self._assessments, self._mosaics, strict=True)):
            imagery = [self._overviews[map_index]]
            if imagery[0]["pixel_m"] > mosaic.min_gsd_m:
                imagery.append({"size_m": mosaic.min_gsd_m * DETAIL_TILE_PX, "url": f"tiles/{map_index}/"})
            maps.append(self._build_map_data(assessment, _list_displayed_findings(assessment), imagery))
        distresses = {
            format_chart_set_name(pavement): list_distress_options(pavement, self._rules.custom_charts)
            for inventory in self._inventories
            for pavement in inventory.sections
        }
        options = self._get_revision_state() | {"categories": self._categories}
        options["distresses"] = msgspec.to_builtins(distresses)
        context = self._static_context | dynamic_context | {"review_options": options}
        return render_template("report/review/assets/review.html", **context, maps=maps)

    def render_tile(self, map_index: int, cell: GridCell) -> bytes | None:
        if map_index >= len(self._mosaics):
            return None
        return render_tile_jpeg(self._mosaics[map_index], cell, self._mosaics[map_index].min_gsd_m, DETAIL_TILE_PX)

    def apply_request(self, request: ReviewRequest) -> JsonObject:
        """Store the change, then return the updated HTML fragments and the differences in each map."""
        if request.revision != self.revision:
            raise PavescoutError("The survey was changed in another tab. Reload this page.")
        if request.map >= len(self._inventories):
            raise PavescoutError("There is no such map. Reload this page.")
        builder = CorrectionBuilder(self._assessments[request.map], self._finding_ids, self._rules.custom_charts)
        corrections = builder.build_corrections(request, request.edit) if request.edit else None
        undone = []
        with open_writer(self.survey_directory) as survey:
            repository = ReviewRepository(survey.db)
            if corrections is None:
                undone = repository.load_last_step()
                repository.undo_last_correction()
            else:
                repository.add_correction(*corrections)
            self._load_corrections(repository)
        previous, self._assessments = self._assessments, self._assess_inventories()
        self.revision += 1
        context = self._static_context | self._build_dynamic_context()
        html = {name: render_template(f"report/assets/{name}.html", **context).decode() for name in ("figures", "work")}
        maps = [self._compute_map_diff(*pair, undone) for pair in zip(previous, self._assessments, strict=True)]
        return self._get_revision_state() | {"html": html, "maps": maps, "undone": describe_step(undone)}

    def _build_map_data(self, assessment: Assessment, findings: list[Finding], imagery: list[JsonObject]) -> JsonObject:
        layers = build_score_layers(assessment) | build_finding_layers(assessment, findings, self._finding_ids)
        map_data = build_map_data(assessment, layers, self._finding_ids, imagery)
        map_data["layers"] |= build_layout_layers(assessment)
        return map_data

    def _compute_map_diff(self, previous: Assessment, current: Assessment, undone: list[Correction]) -> JsonObject:
        previous_findings, current_findings = set(_list_displayed_findings(previous)), _list_displayed_findings(current)
        removed = [self._finding_ids.assign_id(finding) for finding in previous_findings.difference(current_findings)]
        added = [finding for finding in current_findings if finding not in previous_findings]
        if previous.excluded_region == current.excluded_region:  # the coverage layers are unchanged, and slow to build
            layers = build_score_layers(current) | build_finding_layers(current, added, self._finding_ids)
            packed_layers = build_layer_data(current, layers, self._finding_ids) | build_layout_layers(current)
        else:
            packed_layers = self._build_map_data(current, added, [])["layers"]
        shapes = [shape for correction in undone if (shape := locate_correction(correction, current.inventory))]
        undone_bounds = shapely.total_bounds(shapes).tolist() if shapes else None
        return {"removed": removed, "layers": packed_layers, "undoneBounds": undone_bounds}

    def _load_corrections(self, repository: ReviewRepository) -> None:
        self._corrections, self._last_step = repository.load_corrections(), describe_step(repository.load_last_step())

    def _assess_inventories(self) -> list[Assessment]:
        return [assess_inventory(inventory, self._corrections, self._rules) for inventory in self._inventories]

    def _build_dynamic_context(self) -> JsonObject:
        summary = summarise_survey(self._layout, self._assessments, self._settings, self._rules)
        pairs = [(assessment, build_layers(assessment, self._finding_ids)) for assessment in self._assessments]
        return build_dynamic_context(summary, pairs, self._settings.report)

    def _get_revision_state(self) -> JsonObject:
        return {"revision": self.revision, "corrections": len(self._corrections), "lastStep": self._last_step}

    def _load_preview(self, task: AnalysisTask) -> bytes:
        with open_reader(self.survey_directory) as survey:
            return survey.load_preview(task)


def _list_displayed_findings(assessment: Assessment) -> list[Finding]:
    return assessment.findings + assessment.rejected
