"""Renders the HTML and KML templates, escaping every value."""

from functools import cache

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pavescout.pci.section import round_pci
from pavescout.report.palette import PALETTE
from pavescout.text import replace_unprintable


def render_template(template_path: str, /, **context: object) -> bytes:
    """Render the template at `template_path`, which is relative to the pavescout package."""
    return _get_jinja_environment().get_template(template_path).render(context).encode(errors="replace")


@cache
def _get_jinja_environment() -> Environment:
    loader = PackageLoader("pavescout", "")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: replace_unprintable(value) if type(value) is str else value,
    )
    environment.globals["asset"] = lambda name: Markup(loader.get_source(environment, name)[0])
    environment.globals["palette"] = PALETTE
    environment.filters["number"] = lambda value, decimals=1: f"{value:,.{decimals}f}"
    environment.filters["whole"] = round_pci
    environment.filters["script_json"] = _encode_script_json
    return environment


def _encode_script_json(value: object) -> Markup:
    """Encode `value` as JSON for a script element. Jinja's `tojson` is ten times slower and rejects bytes."""
    return Markup(msgspec.json.encode(value).replace(b"<", rb"\u003c").decode())
