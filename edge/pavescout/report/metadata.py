"""Report metadata: the flight date, resolution, position accuracy and unassessed distresses."""

from datetime import UTC, date, datetime
from statistics import median

from pavescout.inventory.build import Inventory
from pavescout.pci.assessment import ScoringRules
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import DETECTED_DISTRESS_NAMES
from pavescout.pose.image_layout import ImageLayout
from pavescout.storage.records.dates import get_timestamp
from pavescout.storage.records.images import Image
from pavescout.storage.records.reference import Refinement


def get_flight_date(images: list[Image]) -> date | None:
    """Return the UTC date of the last image, or None if no image has a valid timestamp."""
    timestamp = max(filter(None, map(get_timestamp, images)), default=None)
    return datetime.fromtimestamp(timestamp, UTC).date() if timestamp else None


def compute_median_gsd_mm(inventories: list[Inventory]) -> float | None:
    gsds_m = [region.view.gsd_m for inventory in inventories for region in inventory.regions]
    return 1000 * median(gsds_m) if gsds_m else None


def list_unassessed_distresses(inventories: list[Inventory]) -> dict[str, list[str]]:
    """Return the distresses that are not detected in imagery, by labels such as "D5340" and "D5340 (concrete)"."""
    pavements = [pavement for inventory in inventories for pavement in inventory.sections]
    return {
        standard if surface == "asphalt" else f"{standard} ({surface})": [
            name.replace("_", " ")
            for name in get_chart_set(standard, surface).distresses
            if name not in DETECTED_DISTRESS_NAMES
        ]
        for standard, surface in sorted({(pavement.standard, pavement.surface) for pavement in pavements})
    }


def describe_method(inventories: list[Inventory], rules: ScoringRules) -> list[str]:
    """Return sentences that state what a PCI from imagery counts."""
    pavements = [pavement for inventory in inventories for pavement in inventory.sections]
    surfaces, statements = {pavement.surface for pavement in pavements}, []
    if "asphalt" in surfaces:
        statements.append(
            "On asphalt, imagery shows longitudinal, transverse, alligator and block cracking, patches and potholes. "
            "Joint reflection and edge cracks count as longitudinal and transverse ones."
        )
    if "concrete" in surfaces:
        statements.append("On concrete, each slab is rated from its cracks and patches.")
    if pavements:
        sealed_rule = "count as Low, since failed sealant does not show" if rules.count_sealed else "are left out"
        statements.append(f"Sealed cracks {sealed_rule}.")
    if any(pavement.standard == "D5340" for pavement in pavements):
        statements.append("Spalling, which makes an airfield's crack High, does not show.")
    custom_text = ", and from the user's own curves" if rules.custom_charts else ""
    return [*statements, f"Deducts are read from a digitisation of the standards' charts{custom_text}."]


def describe_position_accuracy(layout: ImageLayout, refinement: Refinement | None) -> list[str]:
    statements = []
    if refinement:
        reference = refinement.provenance
        statements += [
            f"{refinement.registered_count} photos are registered to the reference {refinement.reference}"
            f", to about {refinement.misfit_m * 100:.1f} cm.",
            f"The reference is good to {reference.accuracy_m * 100:.1f} cm, going by its "
            f"{reference.accuracy_from}. Its datum is {reference.horizontal_datum}.",
            *reference.cautions,
        ]
    refined_ids = {image_id for image_id, pose in layout.adjusted_poses.items() if pose.quality == "refined"}
    unrefined_images = [item.image for item in layout.georeferenced_images if item.image.id not in refined_ids]
    if accuracies_m := [image.pose.accuracy_m for image in unrefined_images if image.pose]:
        statements.append(
            f"{len(accuracies_m)} photos are placed by GNSS, which puts a camera to about "
            f"{median(accuracies_m):.2f} m. Errors of height and attitude add to that on the ground."
        )
    aligned_poses = [pose for pose in layout.adjusted_poses.values() if pose.quality == "aligned"]
    residuals_m = [pose.residual_m for pose in aligned_poses if pose.residual_m is not None]
    if residuals_m:
        statements.append(
            f"{len(residuals_m)} of them are aligned with their neighbours, to about "
            f"{median(residuals_m) * 100:.1f} cm."
        )
    if any(image.georeference for image in unrefined_images):
        statements.append("Findings in an orthophoto are as well placed as the orthophoto is.")
    if any(image.gsd_m for image in layout.images):
        statements.append("Images that were given only a scale have no place on Earth.")
    return statements


def group_unregistered_photos(layout: ImageLayout, refinement: Refinement | None) -> dict[str, list[str]]:
    """Return the names of the photos that `refinement` did not register, grouped by reason."""
    names_by_reason: dict[str, list[str]] = {}
    for photo in layout.georeferenced_images if refinement else []:
        if refinement and photo.image.pose and photo.pose_quality != "refined":
            reason = refinement.unregistered.get(photo.image.id, "added after `pavescout refine`")
            names_by_reason.setdefault(reason, []).append(photo.image.name)
    return {reason: sorted(names) for reason, names in names_by_reason.items()}
