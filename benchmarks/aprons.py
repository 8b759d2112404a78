"""Slab recovery and unit PCI on simulated concrete aprons.

python -m benchmarks.aprons [--seeds FROM TO] [--source orthophoto|flight|traced] [--cache DIRECTORY]

The source `traced` skips rendering and the network: it degrades the true lines, and so tests the geometry alone.
"""

from collections import Counter
from pathlib import Path

import numpy as np
import shapely

from benchmarks.common import make_seed_parser, make_temporary_directory, read_features, run_pavescout
from pavescout.geometry import polyline
from pavescout.geometry.views import AffineView
from pavescout.inventory.build import build_inventory
from pavescout.pci.assessment import ScoringRules, score_section
from pavescout.pci.calculation import calculate_pci
from pavescout.pci.charts import get_chart_set
from pavescout.pose.placement import GeoreferencedImage, ImageObservation
from pavescout.report.geojson import build_feature, write_features
from pavescout.settings import Settings
from pavescout.simulation.apron import ApronSpec, generate_apron
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import ORTHOPHOTO_FILE, PHOTO_DIRECTORY, write_flight, write_orthophoto
from pavescout.storage.records.analysis import AnalysisTask, Observation
from pavescout.storage.records.findings import AreaObservation, Centreline, WidthEstimate
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.records.pci import Distress
from pavescout.storage.records.site import Section

STANDARDS = ("D5340", "D6433")
GSD_M = 0.006
MIN_SLAB_IOU = 0.9
MAX_PCI_ERROR = 3


def make_observation(region, centrelines=(), joints=(), areas=(), concrete=None, name="image"):
    """Return an observation of the polygon `region`. All the geometry is given in metres."""
    west, south, east, north = region.bounds
    matrix = np.array([[GSD_M, 0, west], [0, -GSD_M, north], [0, 0, 1]])
    view = AffineView(round((east - west) / GSD_M), round((north - south) / GSD_M), matrix)
    image = Image(id=name, name=name, path=name, status=ImageStatus.DONE)
    region_px = shapely.transform(region, view.to_pixels)
    centrelines, joints = (
        [Centreline(line.kind, view.to_pixels(line.points), line.widths) for line in lines]
        for lines in (centrelines, joints)
    )
    observation = Observation(
        *(region_px, True, region_px, centrelines, []),
        joints=joints,
        areas=[AreaObservation(distress, shapely.transform(shape, view.to_pixels)) for distress, shape in areas],
        concrete=concrete and shapely.transform(concrete, view.to_pixels),
    )
    return ImageObservation(GeoreferencedImage(image, view), AnalysisTask(name, 0, view.box, view.pixel_m), observation)


def make_centreline(points, width_m, kind="open"):
    widths = (WidthEstimate(0.85 * width_m, width_m, 1.15 * width_m, GSD_M),) if kind == "open" else ()
    return Centreline(kind, np.asarray(points, float), widths)


def trace_apron(apron, seed):
    """Return an observation with gaps in all lines, some joints traced as cracks, and false straight fragments."""
    rng, outline = np.random.default_rng(seed), shapely.Polygon(apron.scene.get_outline())
    joint_recall, centrelines, joints = rng.uniform(0.3, 1), [], []
    for line, _ in apron.scene.cracks:
        is_joint = any(line is joint for joint in apron.joints)
        length_m = polyline.compute_length(line.points)
        gap_start_m, gap_m = rng.uniform(0.3, 0.6) * length_m, rng.uniform(0, 0.3)
        for start_m, end_m in (
            (rng.uniform(0, 0.2), gap_start_m),
            (gap_start_m + gap_m, length_m - rng.uniform(0, 0.2)),
        ):
            if end_m > start_m and (not is_joint or rng.random() < joint_recall):
                points = polyline.slice_polyline(line.points, start_m, end_m) + rng.normal(0, 0.015, 2)
                is_straight = len(shapely.LineString(points).simplify(0.002).coords) == 2 and rng.random() < 0.8
                (joints if is_straight else centrelines).append(make_centreline(points, line.widths.mean(), line.kind))
    for slab in apron.slabs[::7]:
        centre, direction = np.array(slab.outline.centroid.coords), polyline.normalise_vectors(rng.normal(size=(1, 2)))
        joints.append(make_centreline(centre + rng.uniform(-1, 1, 2) + [[-0.25], [0.25]] * direction, 0.01))
    patches = [("patch", shapely.Polygon(area.outline)) for area in apron.scene.surface_areas[len(apron.slabs) :]]
    return make_observation(outline.buffer(2, join_style="mitre"), centrelines, joints, patches, outline)


def assess_traced_apron(apron, seed, standard):
    """Return the slab outlines, and the outline and PCI of each unit."""
    section = Section("Apron", shapely.Polygon(apron.scene.get_outline()), standard)
    (pavement,) = build_inventory([trace_apron(apron, seed)], apron.scene.projection, [section], Settings()).sections
    scores = score_section(pavement, ScoringRules()).units
    slabs = [slab.outline for unit in pavement.units for slab in unit.slabs]
    return slabs, [(score.unit.outline, score.estimate and score.estimate.pci) for score in scores]


def assess_rendered_apron(apron, source, directory, standard):
    """Return the same as `assess_traced_apron`, from the outputs of `pavescout process`."""
    scene, survey_directory = apron.scene, directory / "survey"
    image_path = directory / (PHOTO_DIRECTORY if source == "flight" else ORTHOPHOTO_FILE)
    if not image_path.exists():
        if source == "flight":
            write_flight(scene, FlightSpec(overlap=0.6), directory, geotagged=True)
        else:
            write_orthophoto(scene, GSD_M, image_path)
    site = build_feature(shapely.Polygon(scene.get_outline()), scene.projection, surface="concrete", standard=standard)
    write_features(directory / "site.geojson", [site])
    run_pavescout("process", image_path, "--out", survey_directory, "--site", directory / "site.geojson")
    slabs, units = (
        [
            (shapely.transform(shapely.geometry.shape(feature["geometry"]), scene.projection.to_metres), feature)
            for feature in read_features(survey_directory / f"{layer}.geojson")
        ]
        for layer in ("slabs", "units")
    )
    return [outline for outline, _ in slabs], [(outline, unit["properties"]["pci"]) for outline, unit in units]


def count_recovered_slabs(apron, outlines):
    return sum(
        any((slab.outline & other).area > MIN_SLAB_IOU * (slab.outline | other).area for other in outlines)
        for slab in apron.slabs
    )


def compute_true_pci(apron, unit_outline, standard, include_patches=True):
    slabs = [slab for slab in apron.slabs if unit_outline.contains(slab.outline.centroid)]
    distresses = [
        Distress(name, severity, 1)
        for slab in slabs
        for name, severity in slab.distresses[standard].items()
        if include_patches or not name.startswith("patching")
    ]
    return calculate_pci(distresses, len(slabs), get_chart_set(standard, "concrete")).pci


def measure_aprons(seeds, source, slab_counts, cache_directory):
    totals = Counter()
    for seed in seeds:
        apron = generate_apron(ApronSpec(slab_counts), seed)
        summary = "seed {}: {:.1f} x {:.1f} m at {:.0f}°".format(seed, *apron.slab_size_m, apron.scene.bearing_deg)
        for standard in STANDARDS:
            if source == "traced":
                slabs, units = assess_traced_apron(apron, seed, standard)
            else:
                slabs, units = assess_rendered_apron(apron, source, cache_directory / f"{source}-{seed}", standard)
            for label, include_patches in (("", True), (" ignoring true patches", False)):
                errors = [
                    np.inf if pci is None else pci - compute_true_pci(apron, outline, standard, include_patches)
                    for outline, pci in units
                ]
                totals[f"unit PCIs within {MAX_PCI_ERROR}{label}"] += sum(
                    abs(error) <= MAX_PCI_ERROR for error in errors
                )
                summary += f"; {standard if include_patches else label.strip()} {np.round(errors, 1)}"
            totals["unit PCIs"] += len(units)
        recovered_count = count_recovered_slabs(apron, slabs)
        totals.update({"slabs": len(apron.slabs), "slabs recovered": recovered_count})
        print(f"{summary}; {recovered_count} of {len(apron.slabs)} slabs", flush=True)
    print(dict(totals))


if __name__ == "__main__":
    parser = make_seed_parser(__doc__, (100, 106))
    parser.add_argument("--source", choices=("orthophoto", "flight", "traced"), default="orthophoto")
    parser.add_argument("--slabs", type=int, nargs=2, default=(5, 4), metavar=("ALONG", "ACROSS"))
    parser.add_argument("--cache", type=Path, help="keeps the images and surveys between runs")
    arguments = parser.parse_args()
    with make_temporary_directory() as temporary_path:
        measure_aprons(
            range(*arguments.seeds), arguments.source, tuple(arguments.slabs), arguments.cache or temporary_path
        )
