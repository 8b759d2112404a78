"""Derive a survey's inventories from its stored observations."""

from pavescout.inventory.build import AssignedRegion, Inventory, build_assigned_regions, build_inventory
from pavescout.inventory.large_markings import complete_markings
from pavescout.pose.image_layout import ImageLayout
from pavescout.pose.placement import GeoreferencedImage, ImageObservation, arrange_unlocated_images, project_sections
from pavescout.storage.records.images import Image, ImageStatus
from pavescout.storage.survey import Survey


def derive_inventories(survey: Survey, layout: ImageLayout) -> list[Inventory]:
    """Return the uncorrected inventories: one for the georeferenced images, and one for the unlocated images."""
    settings, inventories = survey.load_settings(), []
    if projection := survey.load_projection():
        sections = project_sections(projection, layout.site_sections)
        observations = _load_observations(survey, layout.georeferenced_images)
        inventories.append(build_inventory(observations, projection, sections, settings))
    if unlocated_images := arrange_unlocated_images(list(filter(_is_usable_image, layout.images))):
        inventories.append(build_inventory(_load_observations(survey, unlocated_images), None, [], settings))
    return [complete_markings(inventory, survey.load_preview, settings.wear) for inventory in inventories]


def derive_assigned_regions(survey: Survey, layout: ImageLayout) -> list[AssignedRegion]:
    """Return the assigned regions of the georeferenced inventory, without merging its findings."""
    return build_assigned_regions(_load_observations(survey, layout.georeferenced_images))


def _is_usable_image(image: Image) -> bool:
    """Return whether `image` has usable results. A damaged orthophoto keeps the windows that could be read."""
    return image.status in (ImageStatus.DONE, ImageStatus.WAITING) or bool(image.georeference)


def _load_observations(survey: Survey, georeferenced_images: list[GeoreferencedImage]) -> list[ImageObservation]:
    return [
        ImageObservation(georeferenced_image, task, observation)
        for georeferenced_image in georeferenced_images
        if _is_usable_image(georeferenced_image.image)
        for task, observation in survey.load_observations(georeferenced_image.image)
    ]
