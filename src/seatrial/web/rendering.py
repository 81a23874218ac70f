"""The dashboard's templates, on top of the report's."""

from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from aiohttp import web
from jinja2 import Environment

from seatrial.curate.drafting import yaml_text
from seatrial.reports import comparison, sides, templating, trends
from seatrial.web import charts

_ASSETS = {"dashboard.css": "text/css", "dashboard.js": "text/javascript", "icon.svg": "image/svg+xml"}


def page(template: str, status: int = 200, /, **values: Any) -> web.Response:
    compiled = environment().get_template(f"{template}.html")
    context = compiled.new_context(values)
    html = "".join(compiled.root_render_func(context))
    context.parent.clear()  # Macros tie the context in a cycle, which would keep a whole run until a slow collection.
    return web.Response(text=html, status=status, content_type="text/html")


def url(path: str, base: dict[str, str] | None = None, /, **query: object) -> str:
    """Names go in the query, never the path, in which a browser would rewrite a suite called `..`."""
    merged = {**(base or {}), **query}
    encoded = urlencode({key: value for key, value in merged.items() if value not in (None, "")}, errors="replace")
    return f"{path}?{encoded}" if encoded else path


def redirect(path: str, **query: object) -> web.Response:
    return web.Response(status=303, headers={"Location": url(path, **query)})


@cache
def environment() -> Environment:
    made = templating.environment(__package__, most_characters=200_000, most_steps=2000)
    made.globals.update(url=url, as_yaml=yaml_text.block, charts=charts, sides=sides, trends=trends, words=comparison)
    made.filters.update(points=comparison.points)
    return made


@cache
def assets() -> dict[str, tuple[str, str]]:
    """The text and the type of each, by its path."""
    texts = {name: (files(__package__) / "static" / name).read_text("utf-8") for name in _ASSETS}
    texts["dashboard.css"] = templating.stylesheet() + texts["dashboard.css"]
    return {f"/static/{name}": (text, _ASSETS[name]) for name, text in texts.items()}
