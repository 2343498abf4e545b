"""Logging the files that `load_model` needs: online as an artifact, and offline as run files."""

import json
import shutil
from pathlib import Path
from typing import Any

import wandb
import yaml

from toyformer.runs import folder as run_folder
from toyformer.runs import layout
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary
from toyformer.support.files import safe_file_name
from toyformer.support.paths import shorten_paths, shorten_paths_in_data

STANDARD_FILES = (layout.MODEL, layout.CONFIG, layout.GLYPHS, layout.SUMMARY, layout.SEEN)
ARTIFACT_SETTINGS = (
    "store",
    "label",
    "task",
    "scenario",
    "charset",
    "memories",
    "dim",
    "seed",
    "lr",
)
"""A model's artifact carries these settings as metadata, beside its final metrics."""


def log_model_files(
    run: wandb.Run, results: Results[ModelSummary], metrics: dict[str, Any]
) -> None:
    """Log a copy of the model's folder, in which every absolute path is shortened."""
    summary = results.summary
    copies = {
        name: Path(run.dir, "model", name)
        for name in (*STANDARD_FILES, *run_folder.source_file_names(summary))
        if (results.folder / name).exists()
    }
    for name, copy in copies.items():
        _copy_with_short_paths(results.folder / name, copy)
    if run.offline:  # `wandb sync` would lose an artifact once the run's folder has been moved.
        for copy in copies.values():
            run.save(copy, base_path=run.dir, policy="end", glob=False)
        return
    artifact = wandb.Artifact(
        f"model-{safe_file_name(shorten_paths(summary['store']))}-{run.id}",
        "model",
        metadata=metrics | {name: run.config[name] for name in ARTIFACT_SETTINGS},
    )
    for name, copy in copies.items():
        # W&B stages a mutable file, so the server is not told this copy's path.
        artifact.add_file(str(copy), name, policy="mutable", skip_cache=True)
    run.log_artifact(artifact)


def _copy_with_short_paths(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.name == layout.CONFIG:
        config = shorten_paths_in_data(yaml.safe_load(source.read_bytes()))
        copy.write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), "utf-8")
    elif source.name == layout.SUMMARY:
        copy.write_text(
            json.dumps(shorten_paths_in_data(json.loads(source.read_bytes())), indent=2)
        )
    else:
        shutil.copyfile(source, copy)
