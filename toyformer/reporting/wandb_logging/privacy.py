"""Which files may go to W&B. Those that hold the user's own glyphs or code go only on request."""

from pathlib import Path
from typing import Any

from toyformer.data.glyphs.characters import CHARSETS
from toyformer.errors import InputError
from toyformer.runs import folder as files
from toyformer.runs.results import Results
from toyformer.runs.summary import Summary, is_model_summary


def withholding_notice(results: Results) -> str:
    """The line that says which files W&B does not get, and why. It is empty if none is withheld."""
    if results.kind == "glyphs":
        what = "the sheet and list of glyphs"
    elif is_model_summary(results.summary):
        what = "the model's files"
    else:  # a demo, a test or a ranking sends only its numbers and figures
        return ""
    log_model = results.settings["wandb"].get("log_model")
    if log_model is False:
        return f"W&B did not get {what}, as --no-wandb.log_model asks."
    if log_model or _is_built_in(results.settings, results.summary):
        return ""
    return (
        f"W&B did not get {what}, which may hold your own glyphs or code: "
        "--wandb.log_model sends them."
    )


def _is_built_in(settings: dict[str, Any], summary: Summary) -> bool:
    """Whether a run, and the model that it started from, are known to hold nothing of the user's.

    Weights can draw the glyphs that they were trained on. The start's own start is not followed,
    since its folder may hold another model by now.
    """
    if _names_own_inputs(settings, summary):
        return False
    if not settings.get("start_from"):
        return True
    start = Path(settings["start_from"]).expanduser()
    try:
        earlier = files.load_settings(start)
        return not (earlier["start_from"] or _names_own_inputs(earlier, files.load_summary(start)))
    except InputError:  # a resumed run no longer needs its start
        return False


def _names_own_inputs(settings: dict[str, Any], summary: Summary) -> bool:
    if "font" not in settings:  # the settings of `report` do not say where the glyphs came from
        return True
    own_charset = settings["charset"] not in (None, *CHARSETS)
    return bool(settings["font"] or settings["text"] or own_charset or summary.get("layers"))
