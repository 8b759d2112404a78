"""Completes an inventory with the markings that are found on the ground mosaic of its previews."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pavescout.geometry.polygons import union_polygons
from pavescout.inventory.build import Inventory
from pavescout.markings.airfield.imagery import GroundImagery, PreviewRegion
from pavescout.markings.airfield.stage import PavementAreas, add_large_markings
from pavescout.markings.categories import MAX_MARKING_GSD_M
from pavescout.settings import WearSettings
from pavescout.storage.records.analysis import AnalysisTask


def complete_markings(
    inventory: Inventory, load_preview: Callable[[AnalysisTask], bytes], settings: WearSettings
) -> Inventory:
    regions = []
    for region in inventory.regions:
        if region.view.gsd_m <= MAX_MARKING_GSD_M:
            box = region.task.region.add_margin(region.task.margin_px).clip_to_bounds(region.view.box)
            load = partial(load_preview, region.task)
            regions.append(PreviewRegion(region.view, region.polygon, box, load, region.is_degraded))
    sections = [section_inventory.section for section_inventory in inventory.sections]
    pavement = union_polygons([section.shape for section in sections])
    if not regions or pavement.is_empty:
        return inventory
    airfield, road = (
        union_polygons([section.shape for section in sections if section.standard == standard])
        for standard in ("D5340", "D6433")
    )
    areas = PavementAreas(pavement, airfield, road)
    return replace(inventory, markings=add_large_markings(inventory.markings, GroundImagery(regions), areas, settings))
