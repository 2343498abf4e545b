"""One HTML page that needs no other file, no script and no account."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from toyformer.reporting.view import pictures_among, view_of
from toyformer.results import Results


def report_page(sections: Sequence[Results]) -> str:
    """A section for each of these results, whose figures have been written."""
    template = (Path(__file__).parent / "report.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template)
    return page.render(
        sections=[
            {
                "title": view_of(results).title,
                "sources": results.summary.get("sources", []),
                "table": view_of(results).table(results),
                "ranked": "ranking" in results.summary,
                "notes": results.notes,
                "pictures": _embedded(results),
            }
            for results in sections
        ]
    )


def _embedded(results: Results) -> dict[str, str]:
    assert results.folder is not None
    paths = [results.folder / name for name in pictures_among(results.summary["files"])]
    return {path.stem: data_address(path.read_bytes(), path.suffix[1:]) for path in paths}


def data_address(picture: bytes, kind: str) -> str:
    """A `png` or `gif` as an address that holds the picture itself."""
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
