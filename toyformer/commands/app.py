"""Explore the stores in a browser."""

import functools
import importlib.util
import threading
import webbrowser
from typing import Annotated, Any

from pydantic import Field

from toyformer.app.context import AppContext, load_comparison
from toyformer.app.server import serve
from toyformer.cli.parser import parse_flags
from toyformer.config import Appearance, GlyphSource, flags, validate_settings
from toyformer.data.glyphs import load_glyph_set
from toyformer.errors import InputError
from toyformer.reporting.figures.styles import check_style
from toyformer.support import console
from toyformer.support.devices import choose_device


class AppFlags(Appearance, GlyphSource):
    """The flags of `toyformer app`."""

    port: Annotated[flags.Integer, Field(gt=0, lt=65536)] | None = None
    """the port to serve on (default: the first free one from 7860)"""
    run: flags.Text | None = None
    """a folder of trained models to show in the Trained tab"""
    stores: flags.Stores = ("outer", "least-squares", "relu", "relu2", "softmax")
    browser: bool = True
    """whether to open the page in a browser"""
    device: flags.Device = "auto"


def run(**keywords: Any) -> None:
    """Explore the stores in a browser. The app accepts connections only from this machine.

    --style and --figure-width apply only to the pictures that you download.

    Example:
      toyformer app --run runs/mine
    """
    settings = validate_settings(AppFlags, keywords)
    if importlib.util.find_spec("gradio") is None:
        raise InputError(
            'the app needs Gradio. To install it, run `make app` or `pip install ".[app]"` in a '
            "clone of toyformer"
        )
    address = serve(load_app_context(settings), settings.port)
    console.say(f"The app is running at {address} (press Ctrl-C to stop it).")
    if settings.browser:
        webbrowser.open(address)
    while not threading.Event().wait(1):  # On Windows, Ctrl-C cannot interrupt an endless wait.
        pass


def load_app_context(settings: AppFlags) -> AppContext:
    """Load the glyphs and trained models that the settings name."""
    source, appearance = GlyphSource.from_settings(settings), Appearance.from_settings(settings)
    check_style(appearance)  # Refuse a bad style now, and not at the first download.
    device, comparison = choose_device(settings.device), None
    if settings.run is not None:
        comparison = load_comparison(settings.run, device)
        for sentence in comparison.missing:
            console.warn(sentence)
    return AppContext(
        load_glyph_set(source), source, settings.stores, comparison, appearance, device
    )


# The app saves no results, so it is not a `@command`, but `cli.main` calls it the same way.
vars(run)["parse"] = functools.partial(parse_flags, "app", run, AppFlags)
