"""Measure the CPU time of report.pdf and the field sheets for a 1,500 m runway with 150 sample units.

python -m benchmarks.pdf [CRACKS [DIR]]

The survey is the synthetic runway of `benchmarks.report`. Give DIR to keep the PDFs.
"""

import sys
import time
from pathlib import Path

from benchmarks.common import make_temporary_directory
from benchmarks.report import write_runway_survey
from pavescout.pci.assessment import assess_survey, load_scoring_rules
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.layers import FindingIdRegistry, build_layers, build_slab_layer
from pavescout.report.outputs import write_pdfs
from pavescout.report.page import build_dynamic_context, build_static_context
from pavescout.report.summary import summarise_survey
from pavescout.storage.database import DATABASE_FILENAME, open_reader


def main(crack_count, survey_directory):
    if not (survey_directory / DATABASE_FILENAME).exists():
        write_runway_survey(survey_directory, crack_count)
    with open_reader(survey_directory) as survey:
        layout, settings, rules = load_image_layout(survey), survey.load_settings(), load_scoring_rules(survey)
        (assessment,) = assessments = assess_survey(survey, layout)
        layers = build_layers(assessment, FindingIdRegistry()) | {"slabs": build_slab_layer(assessment, True)}
        summary = summarise_survey(layout, assessments, settings, rules)
        context = build_static_context(survey, layout, assessments, rules)
        context |= build_dynamic_context(summary, [(assessment, layers)], settings.report)
        start_s = time.process_time()
        write_pdfs(survey, context, [(assessment, layers)])
    print(
        f"{len(assessment.units)} units, {len(assessment.inventory.cracks):,} cracks: "
        f"{time.process_time() - start_s:.1f} s of CPU, {(survey_directory / 'report.pdf').stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    with make_temporary_directory() as temporary_path:
        crack_count, survey_directory = sys.argv[1:] + [10_000, temporary_path][len(sys.argv) - 1 :]
        main(int(crack_count), Path(survey_directory).resolve())
