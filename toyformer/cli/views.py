"""Finding how some results are shown, from the command that made them."""

import inspect

from toyformer import cli
from toyformer.reporting.view import TRAINED_MODELS, View
from toyformer.runs.results import Results


def view_of(results: Results) -> View:
    """The command's `VIEW`, with its docstring as the account of what it does."""
    if results.kind == "models":
        return TRAINED_MODELS
    script = cli.load(cli.full_name(results.kind))
    view: View = script.VIEW
    return view._replace(about=inspect.getdoc(script.run) or "")
