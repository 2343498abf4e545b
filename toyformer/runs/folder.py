"""Saving results in a folder and loading them. Nothing in a folder is ever unpickled here."""

import contextlib
import io
import json
import re
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
import yaml
from pydantic import TypeAdapter

from toyformer.errors import DamagedError, InputError, one_line
from toyformer.glyphs import table as glyph_table
from toyformer.results import HISTORY_COLUMNS, Results
from toyformer.settings import Recipe
from toyformer.settings.validation import flatten, nest
from toyformer.settings.yaml_files import FORMAT_VERSION, config_text, read_config
from toyformer.summary import Summary
from toyformer.support import limits
from toyformer.support.containers import Keywords
from toyformer.support.files import PARTIAL, read_bytes, write_atomically

CONFIG = "config.yaml"
SUMMARY = "summary.json"
TABLE = "results.csv"
HISTORY = "history.csv"
PICTURES = "pictures.safetensors"
MODEL = "model.safetensors"
CHECKPOINT = "last.ckpt"
GLYPHS = glyph_table.FILE_NAME
SEEN = "seen.txt"
"""Fingerprints of the glyphs that a model's --start-from had been trained on."""
REPORT = "report.html"
LAYERS = "layers"
WANDB = "wandb"
WANDB_MARK = ".toyformer"
"""Left in each W&B run of ours, since the folder may hold the user's other runs too."""
_OURS = (TABLE, HISTORY, PICTURES, MODEL, CHECKPOINT, GLYPHS, SEEN, REPORT, CONFIG, SUMMARY)
_SUMMARY = TypeAdapter(Summary)
_PACKAGES = ("toyformer", "torch", "lightning", "datasets", "wandb", "pillow")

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


def holds_results(folder: Path) -> bool:
    """Whether writing a run here would replace anything."""
    return any((folder / name).exists() for name in _OURS)


def own_paths(folder: Path) -> list[Path]:
    """All that belongs to the run in a folder, and to its members. The rest is the user's."""
    summary = _summary_if_any(folder)
    paths = []
    if summary:
        for member in [*folder.glob("*/"), *folder.glob("tuning/*/")]:
            if _summary_if_any(member).get("member"):
                paths += own_paths(member)
        paths += _wandb_paths(folder / WANDB)
    listed = [folder / name for name in (*summary.get("files", []), *sources(summary), *_OURS)]
    for path in [*listed, *folder.glob(f".*{PARTIAL}")]:
        if path.resolve().is_relative_to(folder.resolve()) and path.is_file():
            paths.append(path)
    return paths


def sources(summary: Summary) -> set[str]:
    """The files in which a run keeps the user's own code."""
    return {f"{LAYERS}/{layer['file']}" for layer in summary.get("layers", {}).values()}


def _summary_if_any(folder: Path) -> Summary:
    try:
        return load_summary(folder)
    except (InputError, OSError):
        return {}


def _wandb_paths(folder: Path) -> list[Path]:
    runs = [run for run in folder.glob("*run-*") if run.is_dir()]
    ours = [run for run in runs if (run / WANDB_MARK).exists()]
    # What the runs share goes too, unless the user has runs or `wandb init`'s settings here.
    alone = ours and ours == runs and not (folder / "settings").exists()
    return [folder] if alone else ours


def clear(folder: Path) -> None:
    """Remove an earlier run, and the folders inside this one that are then empty."""
    for path in own_paths(folder):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for inner in path.relative_to(folder).parents[:-1]:
                (folder / inner).rmdir()


def save_config(folder: Path, command: str, settings: Keywords) -> None:
    """Write the file that repeats the run."""
    write_atomically(folder / CONFIG, config_text(command, settings))


def save_summary(folder: Path, summary: Summary) -> None:
    """Write the run's status and facts, with the versions of the main libraries."""
    versions = {name: metadata.version(name) for name in _PACKAGES}
    content = {"format_version": FORMAT_VERSION, "versions": versions, **summary}
    # JSON has no NaN or infinity. Pydantic 2.11 could write them, but drops undeclared keys.
    spelt = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
    plain = json.loads(json.dumps(content, default=np.generic.item), parse_constant=spelt.get)
    write_atomically(folder / SUMMARY, json.dumps(plain, indent=2))


def save_results(folder: Path, results: Results) -> None:
    """Write the tables and the pictures. The summary, which says that they are there, goes last."""
    table = results.table
    _write_csv(folder / TABLE, table)
    if not results.history.empty:
        _write_csv(folder / HISTORY, results.history[list(HISTORY_COLUMNS)])
    pictures = {name: np.ascontiguousarray(array) for name, array in results.pictures.items()}
    write_atomically(folder / PICTURES, safetensors.numpy.save(pictures))
    results.summary |= {"kind": results.kind, "rows": len(table), "headings": list(table.columns)}
    save_summary(folder, results.summary)


def _write_csv(path: Path, table: pd.DataFrame) -> None:
    texts = _texts_in(table).replace(_NEEDS_APOSTROPHE, "'", regex=True)
    write_atomically(path, table.assign(**texts).to_csv(index=False, lineterminator="\n"))


def _read_csv(folder: Path, name: str) -> pd.DataFrame:
    data = read_part(folder, name)
    as_text = dict.fromkeys(_TEXT_COLUMNS, lambda cell: cell.removeprefix("'"))
    table = pd.read_csv(io.BytesIO(data), converters=as_text)
    if table.shape[1] < 2:
        raise ValueError("its columns should be separated by commas, with points for decimals")
    if not data.endswith(b"\n"):
        raise ValueError("it should have whole rows")
    return table.assign(**_texts_in(table))


def _texts_in(table: pd.DataFrame) -> Any:
    """The columns of text, in which pandas would have NaN for an empty one."""
    return table.filter(_TEXT_COLUMNS).astype(object).fillna("").astype(str)


def read_part(folder: Path, name: str) -> bytes:
    """One of a run's files."""
    if not folder.is_dir():
        raise InputError(f"there is no run folder {folder}")
    if not (folder / name).exists():
        raise DamagedError(f"{folder} is not a whole toyformer run: it has no {name}")
    return read_bytes(folder / name, "run's file", limits.MAX_RUN_FILE_BYTES)


@contextlib.contextmanager
def report_as_damaged(path: Path) -> Iterator[None]:
    """A damaged or foreign file fails in too many ways to list, so name the file instead."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise DamagedError(f"{path} is damaged, or not toyformer's: {one_line(error)}") from error


def load_summary(folder: Path) -> Summary:
    """A run's status and facts."""
    with report_as_damaged(folder / SUMMARY):
        saved = json.loads(read_part(folder, SUMMARY))
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a later toyformer: upgrade to open it")
        return _SUMMARY.validate_python(saved | {"status": saved["status"]})  # it must have one


def load_settings(folder: Path) -> Keywords:
    """A run's settings, with the old behaviour for any that were added since it was saved."""
    data = read_part(folder, CONFIG)
    if "format_version" not in read_config(folder / CONFIG):
        raise InputError(f"{folder / CONFIG} is not a run's config: it has no format_version")
    with report_as_damaged(folder / CONFIG):
        settings = yaml.safe_load(data)
        if "wandb" not in settings:  # the last to be written; defaults must not fill in the rest
            raise ValueError("it is cut short")
    if "task" in settings:
        settings = nest(Recipe().flat() | flatten(settings))
    return {k: v for k, v in settings.items() if k not in ("format_version", "command")}


def command_of(folder: Path) -> str:
    """The command that made a run."""
    return str(read_config(folder / CONFIG).get("command"))


def load_results(folder: Path) -> Results:
    """Undo `save_results`. A run that did not finish has its summary and an empty table."""
    summary = load_summary(folder)
    results = Results(summary.get("kind", "models"), summary=summary, folder=folder)
    results.settings = load_settings(folder)
    if summary["status"] != "finished":
        return results
    with report_as_damaged(folder / TABLE):
        results.table = _load_table(folder, summary)
    with report_as_damaged(folder / PICTURES):
        results.pictures = safetensors.numpy.load(read_part(folder, PICTURES))
    if (folder / HISTORY).exists():
        with report_as_damaged(folder / HISTORY):
            results.history = _read_csv(folder, HISTORY).astype(HISTORY_COLUMNS)
    return results


def _load_table(folder: Path, summary: Summary) -> pd.DataFrame:
    if not summary["rows"]:
        return pd.DataFrame()
    table = _read_csv(folder, TABLE)
    # A version 1 summary need not list the columns. Those of a model are known.
    usual = ["store", "memories", "identified", "exact"] if summary["kind"] == "models" else []
    if absent := [name for name in summary.get("headings", usual) if name not in table]:
        raise ValueError(f"it has no column {absent[0]}")
    if len(table) != summary["rows"]:
        raise ValueError(f"it should have {summary['rows']} whole rows")
    return table


def whole_runs(folder: Path) -> list[Path]:
    """The run or comparison in this folder, or else those directly inside it."""
    if not folder.is_dir():
        raise InputError(f"there is no run folder {folder}")
    if holds_results(folder):
        return [folder]
    if inside := list(filter(holds_results, sorted(folder.iterdir()))):
        return inside
    raise InputError(f"{folder} holds no toyformer run")


def find_runs(folder: Path) -> list[Path]:
    """`whole_runs`, with a comparison's models in its place if it has them."""
    runs = []
    for whole in whole_runs(folder):
        members = [whole / name for name in load_summary(whole).get("members", [])]
        runs += list(filter(holds_results, members)) or [whole]
    return runs


def missing_from(folder: Path) -> list[str]:
    """A sentence for each thing that a run or a comparison lacks. None, if it is whole."""
    if absent := [name for name in (CONFIG, SUMMARY) if not (folder / name).exists()]:
        return [f"{folder} has no {absent[0]}."] if holds_results(folder) else []
    summary = load_summary(folder)
    sentences = []
    if summary["status"] in ("running", "stopped"):
        sentences.append(f"{folder} has not finished: --resume goes on with it.")
    absent = [name for name in summary.get("members", []) if not (folder / name / SUMMARY).exists()]
    if absent:
        sentences.append(f"{folder} lacks these of its models: {', '.join(absent)}.")
    return sentences
