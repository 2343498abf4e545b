"""The app's own HTTP routes beside Gradio's, which serve the picture and its downloads."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel

from toyformer.app import rendering
from toyformer.app.choices import STORE_LISTS, Choices
from toyformer.app.context import AppContext
from toyformer.app.download import MEDIA_TYPES, download
from toyformer.app.tabs import TABS
from toyformer.errors import InputError


class ViewRequest(BaseModel):
    """The request body that page.js sends."""

    choices: dict[str, Any]
    width: int
    dark: bool


def build_routes(context: AppContext) -> list[APIRoute]:
    """Return the routes. `/picture.png` takes the same query string as the page."""

    def view(body: ViewRequest) -> tuple[str, str]:
        values = body.choices
        for name in STORE_LISTS:  # only those on offer, in the order of the boxes
            values[name] = tuple(store for store in context.stores if store in values[name])
        return rendering.render_view(context, Choices(**values), body.width, body.dark)

    def picture(kind: str, request: Request) -> Response:
        if kind not in MEDIA_TYPES:
            return Response(status_code=404)
        choices, warning = context.defaults.from_query(request.url.query, TABS, context.stores)
        if warning:
            return PlainTextResponse(warning, 400)
        try:
            return Response(download(context, choices, kind), media_type=MEDIA_TYPES[kind])
        except InputError as error:
            return PlainTextResponse(str(error), 400)

    return [APIRoute("/view", view, methods=["POST"]), APIRoute("/picture.{kind}", picture)]
