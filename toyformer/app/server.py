"""Serving the page to this machine alone."""

import os
from typing import Any

from toyformer.app.context import AppContext
from toyformer.errors import InputError
from toyformer.support.environment import environment

LOOPBACK_NAMES = ["127.0.0.1", "localhost", "[::1]"]
"""A website can point its own name at 127.0.0.1, and its scripts could then read the app."""


def serve(context: AppContext, port: int | None) -> str:
    """Start serving the app, which fetches nothing from elsewhere, and return its URL."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # read when Gradio is imported
    # As it starts, Gradio calls its own server, which it cannot reach through a proxy. The setting
    # is put back afterwards, since the user's browser inherits it.
    with environment(no_proxy="*"):
        import gradio as gr
        from fastapi.middleware import Middleware
        from fastapi.middleware.trustedhost import TrustedHostMiddleware

        from toyformer.app.page import build_page, head_html
        from toyformer.app.routes import build_routes

        fonts: Any = {
            "font": ["system-ui", "sans-serif"],
            "font_mono": ["ui-monospace", "monospace"],
        }
        try:
            _, url, _ = build_page(context).launch(
                server_name="127.0.0.1",
                server_port=port,
                share=False,
                quiet=True,
                prevent_thread_lock=True,
                ssr_mode=False,
                enable_monitoring=False,
                run_history=False,
                footer_links=[],
                theme=gr.themes.Base(primary_hue="sky", spacing_size="sm", **fonts),
                head=head_html(),  # `css` would rewrite its selectors
                app_kwargs={
                    "routes": build_routes(context),
                    "middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=LOOPBACK_NAMES)],
                },
            )
        except OSError:
            raise InputError(
                f"port {port or 7860} is in use, so choose another with --port"
            ) from None
    return url
