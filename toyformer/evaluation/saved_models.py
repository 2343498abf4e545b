"""The part of a run folder that is a model: its recipe, glyphs, weights and users' layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch

from toyformer.config import Appearance, GlyphSource, Recipe, validated
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.table import read_table
from toyformer.errors import InputError, one_line
from toyformer.evaluation.ranking import by_label
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import Transformer
from toyformer.model.slots import users_class
from toyformer.runs import folder as files
from toyformer.runs import layout, manifest, migration
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary, is_model_summary
from toyformer.runs.users_code import changed_files, source_files
from toyformer.support import console, plugins
from toyformer.tasks import Task, make_task


def load_model(folder: str | Path) -> TrainedModel:
    """Open a trained model on the CPU. The folder is all that it needs, besides users' layers."""
    path = Path(folder).expanduser()
    require_model(path)
    task = load_task(path)
    transformer = task.new_model()
    with files.report_as_damaged(path / layout.MODEL):
        weights = safetensors.torch.load(files.read_part(path, layout.MODEL))
        transformer.load_state_dict(migration.upgrade_weights(weights))
    return TrainedModel(transformer, task).eval()


def require_model(folder: Path) -> None:
    """Say why a folder holds no trained model, if it holds none."""
    summary = files.load_summary(folder)
    if (folder / layout.MODEL).exists():
        return
    if members := files.member_names(summary):
        raise InputError(
            f"{folder} is a comparison: name one of its models, as {folder / members[0]}"
        )
    if summary["status"] in ("running", "stopped"):
        raise InputError(f"{folder} has not finished: {files.resume_command('train', folder)}")
    raise InputError(
        f"{folder} has no {layout.MODEL} (its status is {summary['status']}): "
        "give a folder in which toyformer train or compare left a trained model"
    )


def load_task(folder: Path, device: str = "cpu") -> Task:
    """A run's recipe, with the glyphs that it saved."""
    settings = files.load_settings(folder)
    settings = {k: v for k, v in settings.items() if k not in ("wandb", *Appearance.model_fields)}
    with files.report_as_damaged(folder / layout.CONFIG):
        recipe = validated(Recipe, settings | {"device": device})
    for spec, saved in files.load_model_summary(folder).get("layers", {}).items():
        source = folder / layout.LAYERS / next(iter(saved))
        try:
            if users_class(spec) is None:
                raise InputError("it was defined in a notebook or a script")
        except InputError as error:
            module, _, name = plugins.parse_spec(spec)[0].rpartition(".")
            # The saved source is never run from here: a folder may come from anyone.
            remedy = f"copy it to the working folder as {module}.py" if module else f"define {name}"
            if len(saved) > 1:
                remedy += ", and what it imports, which is saved beside it"
            raise InputError(
                f"{folder} needs {spec}, which is missing ({error}). Its source is "
                f"saved in {source}: read it, then {remedy}"
            ) from error
        for name in changed_files(saved, source_files(spec)):
            console.warn(
                f"the source of {spec} has changed since {folder} was trained; "
                f"what it was is in {folder / layout.LAYERS / name}"
            )
    return make_task(recipe, GlyphSet(read_table(folder / layout.GLYPHS)[0]))


def save_model(folder: Path, model: TrainedModel) -> None:
    """Write the weights."""
    weights = {k: v.cpu().contiguous().clone() for k, v in model.transformer.state_dict().items()}
    manifest.write_files(folder, {layout.MODEL: safetensors.torch.save(weights)})


def start_from(model: Transformer, task: Task) -> None:
    """Give a new model the weights of the trained one that its recipe's `start_from` names."""
    folder = str(task.recipe.start_from)
    start = load_model(folder)
    try:
        model.load_state_dict(start.transformer.state_dict())
    except RuntimeError as error:
        there, here = _architecture(start.task), _architecture(task)
        differences = [
            f"{name} is {there[name]} there and {value} here"
            for name, value in here.items()
            if there[name] != value
        ]
        cause = "; ".join(differences) or one_line(error)
        raise InputError(f"cannot start from {folder}, which has another shape: {cause}") from error


def _architecture(task: Task) -> dict[str, Any]:
    """The settings that decide which parameters a model has."""
    shape = {f"model.{name}": value for name, value in task.recipe.model}
    return {"task": task.recipe.task, "size": task.glyphs.size} | shape


def glyphs_seen(folder: Path) -> set[str]:
    """Fingerprints of the glyphs that a model, or any that it started from, was trained on."""
    task = load_task(folder)
    seen = set(task.glyphs.fingerprints(task.trained_on))
    if task.recipe.start_from is None:
        return seen
    if (folder / layout.SEEN).exists():
        return seen.union(files.read_part(folder, layout.SEEN).decode().split())
    start = Path(task.recipe.start_from).expanduser()
    return seen | migration.derive_seen(folder, start, glyphs_seen)


def trained_runs(*folders: str) -> tuple[list[Results[ModelSummary]], list[str]]:
    """The runs in these folders that have a model, and a sentence on each model that is missing."""
    trained: list[Results[ModelSummary]] = []
    missing = []
    for folder in (Path(name).expanduser() for name in folders):
        runs, before = files.find_runs(folder), len(trained)
        missing += [
            lack for whole in files.whole_runs(folder) for lack in files.missing_from(whole)
        ]
        for run in runs:
            summary = files.load_summary(run)
            if (run / layout.MODEL).exists() and summary["status"] == "finished":
                trained.append(files.load_model_results(run))
            elif is_model_summary(summary):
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


def load_models(
    runs: Sequence[Results[ModelSummary]], device: str, **settings: Any
) -> dict[str, list[TrainedModel]]:
    """`load_for_test` for each label's first seed."""
    models = {}
    for label, same in by_label(runs).items():
        first = {tuple(run.summary["memories"]): run for run in reversed(same)}
        models[label] = [load_for_test(first[size], device, **settings) for size in sorted(first)]
    return models
