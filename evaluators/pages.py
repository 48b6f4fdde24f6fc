"""Rendering a report: one HTML page that needs no other file."""

from base64 import b64encode
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rubricate.evaluators"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["styled"] = format
    return environment


def render_page(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.html").render(values)
