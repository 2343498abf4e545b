"""Which files are withheld from W&B. The user's own glyphs and code are sent only on request."""

from pathlib import Path
from typing import Any

from toyformer.data.glyphs.characters import CHARSETS
from toyformer.errors import InputError
from toyformer.runs import folder as run_folder
from toyformer.runs.results import Results
from toyformer.runs.summary import Summary, is_model_summary


def withholding_notice(results: Results) -> str:
    """Return a line that says which files W&B does not get and why, or "" if it gets them all."""
    if results.kind == "glyphs":
        what = "the sheet and list of glyphs"
    elif is_model_summary(results.summary):
        what = "the model's files"
    else:  # a demo, a test or a ranking sends only its numbers and figures
        return ""
    log_model = results.settings["wandb"].get("log_model")
    if log_model is False:
        return f"W&B did not get {what}, as --no-wandb.log_model asks."
    if log_model or _uses_only_built_in_inputs(results.settings, results.summary):
        return ""
    return (
        f"W&B did not get {what}, which may hold your own glyphs or code. "
        "To send them, pass --wandb.log_model."
    )


def _uses_only_built_in_inputs(settings: dict[str, Any], summary: Summary) -> bool:
    """Return whether a run and its starting model are known to hold none of the user's data.

    The starting model counts because weights can reproduce the glyphs that they were trained on. If
    that model started from yet another, the answer is no, since the other's folder may hold a
    different model by now.
    """
    if _uses_custom_inputs(settings, summary):
        return False
    if not settings.get("start_from"):
        return True
    start = Path(settings["start_from"]).expanduser()
    try:
        start_settings = run_folder.load_settings(start)
        return not (
            start_settings["start_from"]
            or _uses_custom_inputs(start_settings, run_folder.load_summary(start))
        )
    except InputError:  # a resumed run no longer needs its start
        return False


def _uses_custom_inputs(settings: dict[str, Any], summary: Summary) -> bool:
    if "font" not in settings:  # the settings of `report` do not say where the glyphs came from
        return True
    custom_charset = settings["charset"] not in (None, *CHARSETS)
    return bool(settings["font"] or settings["text"] or custom_charset or summary.get("layers"))
