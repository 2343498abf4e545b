"""Explore the stores in a browser."""

import importlib.util
import inspect
import os
import threading
from typing import Annotated, Any

from pydantic import Field

from toyformer import console
from toyformer.app.views import Views
from toyformer.devices import choose_device
from toyformer.errors import InputError
from toyformer.glyphs import load_glyph_set
from toyformer.runs.models import load_models
from toyformer.settings import GlyphSource, flags, validated
from toyformer.workflow.parser import parse_flags


class AppFlags(GlyphSource):
    """The flags of `toyformer app`."""

    port: Annotated[flags.Whole, Field(gt=0, lt=65536)] | None = None
    """the port on localhost (default: the first free one from 7860)"""
    run: flags.Text | None = None
    """a folder of trained models, for the last tab"""
    stores: flags.Stores = ("outer", "least-squares", "relu", "relu2", "softmax")
    browser: bool = True
    """open the page in a browser"""
    device: flags.Device = "auto"


def run(**given: Any) -> None:
    """Explore the stores in a browser. The page is served to this machine alone.

    Example:
      toyformer app --run runs/mine
    """
    chosen = validated(AppFlags, given)
    if importlib.util.find_spec("gradio") is None:
        raise InputError('the app needs Gradio: run `make app`, or pip install ".[app]" in a clone')
    device = choose_device(chosen.device)
    models = load_models(chosen.run, device) if chosen.run is not None else {}
    views = Views(load_glyph_set(chosen), chosen, models, device)

    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # read when Gradio is imported
    from toyformer.app.page import build_page, serve

    try:
        address = serve(build_page(views, chosen.stores), chosen.port, chosen.browser)
    except OSError:
        raise InputError(
            f"port {chosen.port or 7860} is in use: choose another with --port"
        ) from None
    console.say(f"The app is at {address} (Ctrl-C stops it)")
    while not threading.Event().wait(1):  # in short waits, which Ctrl-C interrupts on Windows too
        pass


def parse(arguments: list[str]) -> dict[str, Any]:
    """The flags on a command line, as keywords."""
    return parse_flags("app", inspect.getdoc(run) or "", AppFlags, arguments)
