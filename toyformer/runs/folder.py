"""Saving results in a folder and loading them. Nothing in a folder is ever unpickled here."""

import contextlib
import functools
import io
import json
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import safetensors.numpy
import yaml
from datasets import Dataset

from toyformer.config.validation import flatten, unflatten
from toyformer.config.yaml_files import FORMAT_VERSION, config_text, read_config
from toyformer.data.glyphs.table import save_table
from toyformer.errors import DamagedFileError, InputError, one_line_message
from toyformer.runs import manifest, migration
from toyformer.runs.layout import (
    CONFIG,
    DATA_FILES,
    GLYPHS,
    HISTORY,
    LAYERS,
    PICTURES,
    SUMMARY,
    TABLE,
)
from toyformer.runs.results import HISTORY_COLUMNS, Results
from toyformer.runs.summary import ModelSummary, Summary, is_comparison, validate_summary
from toyformer.support import console, limits, plugins
from toyformer.support.containers import deduplicate
from toyformer.support.files import read_bytes

_RECORDED_PACKAGES = ("toyformer", "torch", "lightning", "datasets", "wandb", "pillow")

# A spreadsheet would run a cell such as `=1+1`; a leading apostrophe keeps it text.
_NEEDS_APOSTROPHE = re.compile(r"^(?=[=+\-@\t\r'])")
_TEXT_COLUMNS = (
    "store",
    "label",
    "char",
    "aliases",
    "split",
    "reason",
    "taken_for",
    "text",
    "font",
    "charset",
)


def is_run(folder: Path) -> bool:
    """Return whether a folder looks like a run, even a damaged one."""
    return any((folder / name).exists() for name in DATA_FILES)


def source_file_names(summary: ModelSummary) -> set[str]:
    """Return the names of the files in which a run keeps the user's own code."""
    return {f"{LAYERS}/{name}" for saved in summary.get("layers", {}).values() for name in saved}


def save_config(folder: Path, command: str, settings: dict[str, Any]) -> None:
    """Write config.yaml, from which the run can be repeated."""
    manifest.write_files(folder, {CONFIG: config_text(command, settings)})


@functools.cache
def _package_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _RECORDED_PACKAGES}


def save_summary(folder: Path, summary: Summary) -> None:
    """Write the run's status and facts, with the versions of the main libraries."""
    content = {"format_version": FORMAT_VERSION, "versions": _package_versions(), **summary}
    # JSON has no NaN or infinity. Pydantic 2.11 could write them, but drops undeclared keys.
    replacements = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
    json_safe = json.loads(
        json.dumps(content, default=np.generic.item), parse_constant=replacements.get
    )
    manifest.write_files(folder, {SUMMARY: json.dumps(json_safe, indent=2)})


def save_glyphs(folder: Path, table: Dataset, left_out: dict[str, list[int]] | None = None) -> None:
    """Write the glyph table."""
    manifest.register(folder, GLYPHS)
    save_table(table, folder / GLYPHS, left_out)


def save_results(folder: Path, results: Results) -> None:
    """Write the tables and the pictures. The summary, which says that they are there, goes last."""
    table = results.table
    _write_csv(folder, TABLE, table)
    if not results.history.empty:
        _write_csv(folder, HISTORY, results.history[list(HISTORY_COLUMNS)])
    pictures = {name: np.ascontiguousarray(array) for name, array in results.pictures.items()}
    manifest.write_files(folder, {PICTURES: safetensors.numpy.save(pictures)})
    results.summary |= {"kind": results.kind, "rows": len(table), "headings": list(table.columns)}
    save_summary(folder, results.summary)


def _write_csv(folder: Path, name: str, table: pd.DataFrame) -> None:
    manifest.write_files(folder, {name: csv_text(table)})


def csv_text(table: pd.DataFrame) -> str:
    """Return the table as CSV in which no text can be taken for a spreadsheet's formula."""
    texts = _text_columns(table).replace(_NEEDS_APOSTROPHE, "'", regex=True)
    return table.assign(**texts).to_csv(index=False, lineterminator="\n")


def _read_csv(folder: Path, name: str) -> pd.DataFrame:
    data = read_run_file(folder, name)
    as_text = dict.fromkeys(_TEXT_COLUMNS, lambda cell: cell.removeprefix("'"))
    table = pd.read_csv(io.BytesIO(data), converters=as_text)
    if table.shape[1] < 2:
        raise ValueError("its columns should be separated by commas, with points for decimals")
    if not data.endswith(b"\n"):
        raise ValueError("it should have whole rows")
    return table.assign(**_text_columns(table))


def _text_columns(table: pd.DataFrame) -> Any:
    """Return the text columns, with an empty string where pandas reads NaN."""
    return table.filter(_TEXT_COLUMNS).astype(object).fillna("").astype(str)


def read_run_file(folder: Path, name: str) -> bytes:
    """Return the bytes of one of a run's files, or raise an error if it is missing or empty."""
    if not folder.is_dir():
        raise InputError(f"there is no run folder {folder}")
    if not (folder / name).exists():
        raise DamagedFileError(f"{folder} is not a complete toyformer run: it has no {name}")
    if not (data := read_bytes(folder / name, "run's file", limits.MAX_RUN_FILE_BYTES)):
        raise DamagedFileError(f"{folder / name} is damaged: the file is empty")
    return data


@contextlib.contextmanager
def report_as_damaged(path: Path) -> Iterator[None]:
    """Report any error inside as damage to `path`, since a bad file can fail in many ways."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise DamagedFileError(
            f"{path} is damaged, or not toyformer's: {one_line_message(error)}"
        ) from error


def load_summary(folder: Path) -> Summary:
    """Load a run's summary, upgraded to the current format and validated."""
    with report_as_damaged(folder / SUMMARY):
        saved = json.loads(read_run_file(folder, SUMMARY))
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} was written by a newer version of toyformer: upgrade to open it"
            )
        saved = migration.upgrade_summary(saved, folder)
        return validate_summary(saved | {"status": saved["status"]})  # A status is required.


def load_model_summary(folder: Path) -> ModelSummary:
    """Return the summary of a folder that is known to be one model's."""
    return cast(ModelSummary, load_summary(folder))


def member_names(summary: Summary) -> list[str]:
    """Return the folders of a comparison's models. Any other run has none."""
    return summary["members"] if is_comparison(summary) else []


def load_config(path: Path) -> dict[str, Any]:
    """Load the dotted settings of a config file of any version, with their values as text."""
    return migration.upgrade_config(read_config(path), path.parent)


def load_settings(folder: Path) -> dict[str, Any]:
    """Load a run's settings, nested and typed as they were saved."""
    data = read_run_file(folder, CONFIG)
    if "format_version" not in read_config(folder / CONFIG):
        raise InputError(f"{folder / CONFIG} is not a run's config: it has no format_version")
    with report_as_damaged(folder / CONFIG):
        saved = yaml.safe_load(data)
        if "wandb" not in saved:  # This key is written last.
            raise ValueError("it is cut short")
        settings = unflatten(migration.upgrade_config(flatten(saved), folder))
    return {k: v for k, v in settings.items() if k not in ("format_version", "command")}


def command_of(folder: Path) -> str:
    """Return the name of the command that made a run."""
    return str(read_config(folder / CONFIG).get("command"))


def load_results(folder: Path) -> Results:
    """Load what `save_results` wrote. An unfinished run has its summary and an empty table."""
    summary = load_summary(folder)
    results = Results(summary.get("kind", "models"), summary=summary, folder=folder)
    results.settings = load_settings(folder)
    if summary["status"] != "finished":
        return results
    with report_as_damaged(folder / TABLE):
        results.table = _load_table(folder, summary)
    with report_as_damaged(folder / PICTURES):
        results.pictures = safetensors.numpy.load(read_run_file(folder, PICTURES))
    if (folder / HISTORY).exists():
        with report_as_damaged(folder / HISTORY):
            results.history = _read_csv(folder, HISTORY).astype(HISTORY_COLUMNS)
    return migration.upgrade_results(results)


def load_model_results(folder: Path) -> Results[ModelSummary]:
    """Return the results in a folder that is known to be one model's."""
    return cast(Results[ModelSummary], load_results(folder))


def _load_table(folder: Path, summary: Summary) -> pd.DataFrame:
    if not summary["rows"]:
        return pd.DataFrame()
    table = _read_csv(folder, TABLE)
    if absent := [name for name in summary["headings"] if name not in table]:
        raise ValueError(f"it has no column {absent[0]}")
    if len(table) != summary["rows"]:
        raise ValueError(f"it should have {summary['rows']} whole rows")
    return table


def top_level_runs(folder: Path) -> list[Path]:
    """Return this folder if it is a run or comparison, or else the runs directly inside it."""
    if not folder.is_dir():
        raise InputError(f"there is no run folder {folder}")
    if is_run(folder):
        return [folder]
    if inside := list(filter(is_run, sorted(folder.iterdir()))):
        return inside
    raise InputError(f"{folder} holds no toyformer run")


def find_runs(folder: Path) -> list[Path]:
    """Return the top-level runs in a folder, with each comparison replaced by its models."""
    runs = []
    for top in top_level_runs(folder):
        members = [top / name for name in member_names(load_summary(top))]
        runs += list(filter(is_run, members)) or [top]
    return runs


def describe_missing(folder: Path) -> list[str]:
    """Return a sentence for each thing that a run or comparison lacks."""
    if absent := [name for name in (CONFIG, SUMMARY) if not (folder / name).exists()]:
        return [f"{folder} has no {absent[0]}."] if is_run(folder) else []
    summary = load_summary(folder)
    sentences = []
    if summary["status"] in ("running", "stopped"):
        sentences.append(f"{folder} has not finished: continue it with --resume.")
    absent = [name for name in member_names(summary) if not (folder / name / SUMMARY).exists()]
    if absent:
        sentences.append(f"{folder} is missing some of its models: {', '.join(absent)}.")
    return sentences


def resume_command(command: str, folder: Path) -> str:
    """Return what a user types to resume a training.

    This is a Python call if the run has callbacks, or classes that cannot be imported, since the
    command line cannot pass those.
    """
    summaries = []
    with contextlib.suppress(InputError):  # The run may have stopped before it wrote anything.
        summaries = [load_model_summary(run) for run in (folder, *find_runs(folder))]
    callbacks = deduplicate(name for summary in summaries for name in summary.get("callbacks", []))
    specs = deduplicate(spec for summary in summaries for spec in summary.get("layers", {}))
    defined_in_python = [spec for spec in specs if not plugins.is_importable(spec)]
    if not (callbacks or defined_in_python):
        return f"toyformer {command} --resume --out {console.shell_quote(folder)}"
    call = f"toyformer.train.{command}.run(out={str(folder)!r}, resume=True"
    if callbacks:
        call += f", callbacks=[{', '.join(f'{name}(...)' for name in callbacks)}]"
    where = f", where {' and '.join(defined_in_python)} is defined" if defined_in_python else ""
    return f"{call}) in Python{where}"
