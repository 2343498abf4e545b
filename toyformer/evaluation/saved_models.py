"""Saving and loading the model in a run folder: its recipe, glyphs, weights and users' layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch

from toyformer.config import Appearance, GlyphSource, Recipe, validate_settings
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.table import read_table
from toyformer.errors import InputError, one_line_message
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.evaluation.variants import group_by_variant
from toyformer.model import Transformer
from toyformer.model.slots import users_class
from toyformer.runs import folder as run_folder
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
    with run_folder.report_as_damaged(path / layout.MODEL):
        weights = safetensors.torch.load(run_folder.read_run_file(path, layout.MODEL))
        transformer.load_state_dict(migration.upgrade_weights(weights))
    return TrainedModel(transformer, task).eval()


def require_model(folder: Path) -> None:
    """Raise an InputError that says why, if the folder holds no trained model."""
    summary = run_folder.load_summary(folder)
    if (folder / layout.MODEL).exists():
        return
    if members := run_folder.member_names(summary):
        raise InputError(
            f"{folder} is a comparison: name one of its models, as {folder / members[0]}"
        )
    if summary["status"] in ("running", "stopped"):
        raise InputError(f"{folder} has not finished: {run_folder.resume_command('train', folder)}")
    raise InputError(
        f"{folder} has no {layout.MODEL} (its status is {summary['status']}): "
        "give a folder in which toyformer train or compare left a trained model"
    )


def load_task(folder: Path, device: str = "cpu") -> Task:
    """Rebuild a run's task from its saved recipe and glyphs."""
    settings = run_folder.load_settings(folder)
    settings = {k: v for k, v in settings.items() if k not in ("wandb", *Appearance.model_fields)}
    with run_folder.report_as_damaged(folder / layout.CONFIG):
        recipe = validate_settings(Recipe, settings | {"device": device})
    for spec, saved in run_folder.load_model_summary(folder).get("layers", {}).items():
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
                f"the source of {spec} has changed since {folder} was trained; the original is "
                f"saved in {folder / layout.LAYERS / name}"
            )
    return make_task(recipe, GlyphSet(read_table(folder / layout.GLYPHS)[0]))


def save_model(folder: Path, model: TrainedModel) -> None:
    """Write the model's weights to the run folder."""
    weights = {k: v.cpu().contiguous().clone() for k, v in model.transformer.state_dict().items()}
    manifest.write_files(folder, {layout.MODEL: safetensors.torch.save(weights)})


def load_initial_weights(model: Transformer, task: Task) -> None:
    """Load into a new model the weights of the trained one that its recipe starts from."""
    folder = str(task.recipe.start_from)
    source = load_model(folder)
    try:
        model.load_state_dict(source.transformer.state_dict())
    except RuntimeError as error:
        saved, current = _architecture(source.task), _architecture(task)
        differences = [
            f"{name} is {saved[name]} there and {value} here"
            for name, value in current.items()
            if saved[name] != value
        ]
        cause = "; ".join(differences) or one_line_message(error)
        raise InputError(
            f"cannot start from {folder}, which has a different architecture: {cause}"
        ) from error


def _architecture(task: Task) -> dict[str, Any]:
    """Return the settings that decide which parameters a model has."""
    shape = {f"model.{name}": value for name, value in task.recipe.model}
    return {"task": task.recipe.task, "size": task.glyphs.size} | shape


def seen_fingerprints(folder: Path) -> set[str]:
    """Return the fingerprints of the glyphs that a model, or any it started from, trained on."""
    task = load_task(folder)
    seen = set(task.glyphs.fingerprints(task.train_rows))
    if task.recipe.start_from is None:
        return seen
    if (folder / layout.SEEN).exists():
        return seen.union(run_folder.read_run_file(folder, layout.SEEN).decode().split())
    start = Path(task.recipe.start_from).expanduser()
    return seen | migration.derive_seen_glyphs(folder, start, seen_fingerprints)


def find_trained_runs(*folders: str) -> tuple[list[Results[ModelSummary]], list[str]]:
    """Return the runs in these folders that have a model, and a note on each missing model."""
    trained: list[Results[ModelSummary]] = []
    missing = []
    for folder in (Path(name).expanduser() for name in folders):
        runs, count_before = run_folder.find_runs(folder), len(trained)
        missing += [
            note
            for top_level_run in run_folder.top_level_runs(folder)
            for note in run_folder.describe_missing(top_level_run)
        ]
        for run in runs:
            summary = run_folder.load_summary(run)
            if (run / layout.MODEL).exists() and summary["status"] == "finished":
                trained.append(run_folder.load_model_results(run))
            elif is_model_summary(summary):
                missing.append(f"{run} holds no trained model (its status is {summary['status']}).")
        if len(trained) == count_before:
            require_model(runs[0])
            raise InputError(" ".join(missing))
    return trained, missing


def load_for_evaluation(run: Results, device: str, **settings: Any) -> TrainedModel:
    """Load a run's model with these evaluation settings, and the others as in training."""
    model = load_model(run.folder).to(device)
    has_other_glyphs = settings.keys() & GlyphSource.model_fields
    seen = seen_fingerprints(run.folder) if has_other_glyphs else set()
    model.task = model.task.with_settings(seen, **settings)
    return model


def load_models(
    runs: Sequence[Results[ModelSummary]], device: str, **settings: Any
) -> dict[str, list[TrainedModel]]:
    """Load each variant's first seed, with a model for each set of memories."""
    models = {}
    for label, variant_runs in group_by_variant(runs).items():
        first_seed = {tuple(run.summary["memories"]): run for run in reversed(variant_runs)}
        models[label] = [
            load_for_evaluation(first_seed[counts], device, **settings)
            for counts in sorted(first_seed)
        ]
    return models
