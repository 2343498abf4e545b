"""What the page asks the server for, beside Gradio's own: its picture, and the downloads."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel

from toyformer.app import markup
from toyformer.app.choices import STORE_LISTS, Choices
from toyformer.app.context import AppContext
from toyformer.app.download import MEDIA_TYPES, download
from toyformer.app.tabs import TABS
from toyformer.errors import InputError


class Asked(BaseModel):
    """What page.js sends."""

    choices: dict[str, Any]
    width: int
    dark: bool


def routes(context: AppContext) -> list[APIRoute]:
    """`/picture.png` takes the same query as the page."""

    def view(asked: Asked) -> tuple[str, str]:
        given = asked.choices
        for name in STORE_LISTS:  # only those on offer, in the order of the boxes
            given[name] = tuple(store for store in context.stores if store in given[name])
        return markup.show(context, Choices(**given), asked.width, asked.dark)

    def picture(kind: str, request: Request) -> Response:
        if kind not in MEDIA_TYPES:
            return Response(status_code=404)
        choices, warning = context.defaults.from_address(request.url.query, TABS, context.stores)
        if warning:
            return PlainTextResponse(warning, 400)
        try:
            return Response(download(context, choices, kind), media_type=MEDIA_TYPES[kind])
        except InputError as error:
            return PlainTextResponse(str(error), 400)

    return [APIRoute("/view", view, methods=["POST"]), APIRoute("/picture.{kind}", picture)]
