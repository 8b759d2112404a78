"""Persisted sections of the site file."""

import msgspec
import shapely

from pavescout.settings import Standard, Surface


class Section(msgspec.Struct, frozen=True):
    """One polygon of the site file, in longitude and latitude."""

    name: str
    shape: shapely.Geometry
    standard: Standard | None = None
    surface: Surface | None = None
    paver_id: str | None = None  # NETWORK::BRANCH::SECTION
    branch: str | None = None
    use: str | None = None  # the branch use, such as runway, taxiway or apron
    slab_size_m: tuple[float, float] | None = None
