"""From a template to an answer. Every value is escaped, and the browser is told to run and load nothing else."""

import io
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal
from unicodedata import east_asian_width
from urllib.parse import urlencode

import jinja2
import polars as pl
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from warmfeed.data.writers import write_as
from warmfeed.evaluation import charts

Sheet = Literal["csv", "xlsx"]
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def link(page: str, **query: Any) -> str:
    """Ids go in the query, where no browser or proxy tidies their slashes and dots away."""
    given = {name: value for name, value in query.items() if value}
    return f"/dashboard/{page}{'?' if given else ''}{urlencode(given, doseq=True)}"


def _figure(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    if isinstance(value, list):
        return ", ".join(map(_figure, value))
    if isinstance(value, dict):
        return " ".join(_figure(value[name]) for name in ("text", "type", "id") if value.get(name))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "–" if value is None else str(value)


def _clipped(text: str, cells: int) -> str:
    """For SVG, which wraps no text."""
    for at, character in enumerate(text):
        if (cells := cells - 1 - (east_asian_width(character) in "WF")) < 0:
            return text[:at].rstrip() + "…"
    return text


TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), charts.LOADER]),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals["link"] = link
TEMPLATES.filters |= {
    "figure": _figure,
    "clipped": _clipped,
    "percent": lambda share: "–" if share is None else f"{share:.1%}",
    "moment": lambda text: _figure(text and datetime.fromisoformat(text)),
}


def page(request: Request, name: str, status: int = 200, /, **context: Any) -> Response:
    visitor, here = getattr(request.state, "visitor", None), request.url.path + "?" + request.url.query
    drawn = TEMPLATES.get_template(f"{name}.html").render(context, visitor=visitor, here=here.rstrip("?"))
    return HTMLResponse(drawn, status, HEADERS)


def refusal(request: Request, status: int, cause: str) -> Response:
    if status == 401:
        return page(
            request, "login", status, back=request.url.path + "?" + request.url.query if request.method == "GET" else ""
        )
    return page(request, "refusal", status, cause=cause)


def go(target: str) -> Response:
    return RedirectResponse(target, 303, HEADERS)


def download(rows: pl.DataFrame, name: str, form: Sheet) -> Response:
    write_as(rows, Path(f"{name}.{form}"), file := io.BytesIO())
    saved = {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
    kind = "text/csv" if form == "csv" else "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    return Response(file.getvalue(), headers=HEADERS | saved, media_type=kind)
