"""The part of a run folder that is a model: its recipe, glyphs, weights and users' layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch

from toyformer import plugins
from toyformer.errors import InputError, as_input_error
from toyformer.evaluation.ranking import by_label
from toyformer.evaluation.trained import Models, TrainedModel
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.table import read_table
from toyformer.model import Transformer
from toyformer.model.slots import users_class
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.runs.users_code import users_layers
from toyformer.settings import Appearance, GlyphSource, Recipe, validated
from toyformer.support import console
from toyformer.support.files import write_atomically
from toyformer.tasks import Task, make_task


def load_model(folder: str | Path) -> TrainedModel:
    """Open a trained model on the CPU. The folder is all that it needs, besides users' layers."""
    path = Path(folder).expanduser()
    require_model(path)
    task = load_task(path)
    transformer = task.new_model()
    with files.report_as_damaged(path / files.MODEL):
        transformer.load_state_dict(safetensors.torch.load(files.read_part(path, files.MODEL)))
    return TrainedModel(transformer, task).eval()


def require_model(folder: Path) -> None:
    """Say why a folder holds no trained model, if it holds none."""
    summary = files.load_summary(folder)
    if (folder / files.MODEL).exists():
        return
    if members := summary.get("members"):
        raise InputError(
            f"{folder} is a comparison: name one of its models, as {folder / members[0]}"
        )
    if summary["status"] in ("running", "stopped"):
        raise InputError(
            f"{folder} has not finished: toyformer train --resume --out {console.quoted(folder)}"
        )
    raise InputError(
        f"{folder} has no {files.MODEL} (its status is {summary['status']}): "
        "give a folder in which toyformer train or compare left a trained model"
    )


def load_task(folder: Path, device: str = "cpu") -> Task:
    """A run's recipe, with the glyphs that it saved."""
    settings = files.load_settings(folder)
    settings = {k: v for k, v in settings.items() if k not in ("wandb", *Appearance.model_fields)}
    with files.report_as_damaged(folder / files.CONFIG):
        recipe = validated(Recipe, settings | {"device": device})
    for spec, saved in files.load_summary(folder).get("layers", {}).items():
        source = folder / files.LAYERS / saved["file"]
        try:
            if users_class(spec) is None:
                raise InputError("it was defined in a notebook or a script")
        except InputError as error:
            module, _, name = plugins.parse_spec(spec)[0].rpartition(".")
            # The saved source is never run from here: a folder may come from anyone.
            remedy = f"copy it to the working folder as {module}.py" if module else f"define {name}"
            raise InputError(
                f"{folder} needs {spec}, which is missing ({error}). Its source is "
                f"saved in {source}: read it, then {remedy}"
            ) from error
        if users_layers(spec)[spec]["digest"] != saved["digest"]:
            console.warn(
                f"the source of {spec} has changed since {folder} was trained; "
                f"what it was is in {source}"
            )
    return make_task(recipe, GlyphSet(read_table(folder / files.GLYPHS)[0]))


def save_model(folder: Path, model: TrainedModel) -> None:
    """Write the weights."""
    weights = {k: v.cpu().contiguous().clone() for k, v in model.transformer.state_dict().items()}
    write_atomically(folder / files.MODEL, safetensors.torch.save(weights))


def start_from(model: Transformer, folder: str) -> None:
    """Give a new model the weights of the trained one in this folder."""
    saved = load_model(folder).transformer.state_dict()
    with as_input_error(f"cannot start from {folder}, which has another shape", RuntimeError):
        model.load_state_dict(saved)


def glyphs_seen(folder: Path) -> set[str]:
    """Fingerprints of the glyphs that a model, or any that it started from, was trained on."""
    task = load_task(folder)
    seen = set(task.glyphs.fingerprints(task.trained_on))
    if (folder / files.SEEN).exists():
        return seen.union(files.read_part(folder, files.SEEN).decode().split())
    if task.recipe.start_from is None:
        return seen
    start = Path(task.recipe.start_from).expanduser()  # a version 1 run need not have that file
    if files.holds_results(start):
        return seen | glyphs_seen(start)
    console.warn(f"{folder} started from {start}, which is gone: it may have seen other glyphs too")
    return seen


def trained_runs(*folders: str) -> tuple[list[Results], list[str]]:
    """The runs in these folders that have a model, and a sentence on each model that is missing."""
    trained: list[Results] = []
    missing = []
    for folder in (Path(name).expanduser() for name in folders):
        runs, before = files.find_runs(folder), len(trained)
        missing += [
            lack for whole in files.whole_runs(folder) for lack in files.missing_from(whole)
        ]
        for run in runs:
            summary = files.load_summary(run)
            if (run / files.MODEL).exists() and summary["status"] == "finished":
                trained.append(files.load_results(run))
            elif "store" in summary:
                missing.append(f"{run} holds no trained model (its status is {summary['status']}).")
        if len(trained) == before:
            require_model(runs[0])
            raise InputError(" ".join(missing))
    return trained, missing


def load_for_test(run: Results, device: str, **settings: Any) -> TrainedModel:
    """A run's model under a test's settings. The others stay as they were in training."""
    model = load_model(run.folder).to(device)
    has_other_glyphs = settings.keys() & GlyphSource.model_fields
    seen = glyphs_seen(run.folder) if has_other_glyphs else set()
    model.task = model.task.changed(seen, **settings)
    return model


def load_models(runs: Sequence[Results], device: str, **settings: Any) -> Models:
    """`load_for_test` for each label's first seed."""
    models = {}
    for label, same in by_label(runs).items():
        first = {tuple(run.summary["memories"]): run for run in reversed(same)}
        models[label] = [load_for_test(first[size], device, **settings) for size in sorted(first)]
    return models
