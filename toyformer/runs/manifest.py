"""The list of the files that a run wrote. A run replaces or deletes only those.

The manifest maps each file's name to the digests of what was written there, and each member run's
folder, with a slash at its end, to an empty list. A figure or an export that the user has edited
no longer matches its digest, and so counts as the user's. Data files have no digests, so that a
damaged one can be replaced. A name is listed before its file is written, so a crash leaves no
file unlisted.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from toyformer.errors import InputError, as_input_error
from toyformer.runs import migration
from toyformer.runs.layout import DATA_FILES, MANIFEST, SUMMARY, WANDB, WANDB_MARK
from toyformer.support.files import PARTIAL_SUFFIX, digest, write_atomically

_MANIFEST_SCHEMA = TypeAdapter(dict[str, list[str]])


def read_manifest(folder: Path) -> dict[str, list[str]]:
    """Return the folder's manifest, which is empty if no run has written there."""
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return {name: [] for name in migration.infer_manifest(folder)}
    with as_input_error(f"{path} is damaged, or not toyformer's", OSError, ValueError):
        return _MANIFEST_SCHEMA.validate_json(path.read_bytes())


def _is_owned_file(folder: Path, name: str, manifest: Mapping[str, list[str]]) -> bool:
    path = folder / name
    inside = path.resolve().is_relative_to(folder.resolve())
    if not (name in manifest and inside and path.is_file()) or path.is_symlink():
        return False
    return not manifest[name] or digest(path.read_bytes()) in manifest[name]


def require_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Raise an error if writing these files would replace one of the user's."""
    manifest = read_manifest(folder)
    for name in names:
        if os.path.lexists(folder / name) and not _is_owned_file(folder, name, manifest):
            reason = "has been changed since toyformer wrote it" if name in manifest else "is yours"
            raise InputError(
                f"{folder / name} {reason}, and the results would replace it: "
                "move it, or choose another --out"
            )


def register(folder: Path, *names: str) -> None:
    """Add data files or members' folders to the manifest, before they are written."""
    require_replaceable(folder, [name for name in names if not name.endswith("/")])
    _extend_manifest(folder, {name: [] for name in names})


def write_files(folder: Path, files: Mapping[str, bytes | str], durable: bool = True) -> None:
    """Add files to the manifest and write them, unless one would replace a file of the user's."""
    require_replaceable(folder, files)
    digests = {name: [] if name in DATA_FILES else [digest(data)] for name, data in files.items()}
    _extend_manifest(folder, digests)
    for name, data in files.items():
        write_atomically(folder / name, data, durable)


def _extend_manifest(folder: Path, added: Mapping[str, list[str]]) -> None:
    before = read_manifest(folder)
    after = dict(before)
    for name, digests in added.items():
        # Until the new file is in place, the one that it replaces must still count as the run's.
        if digests and (folder / name).is_file():
            digests = [digest((folder / name).read_bytes()), *digests]
        after[name] = sorted(set(digests))
    if after != before or not (folder / MANIFEST).exists():
        write_atomically(folder / MANIFEST, json.dumps(after, indent=2))


def has_member(folder: Path, name: str) -> bool:
    """Return whether the run in `folder` made the run in its subfolder `name`."""
    return f"{name}/" in read_manifest(folder) and _is_member(folder / name)


def _is_member(folder: Path) -> bool:
    """Return whether a folder holds a member, and not a run that the user put in its place."""
    try:
        return bool(json.loads((folder / SUMMARY).read_bytes()).get("member"))
    except (OSError, ValueError, AttributeError):  # It was stopped as it began, or is damaged.
        return True


def owned_paths(folder: Path) -> list[Path]:
    """Return every path that belongs to a run and to its members, with each manifest last."""
    manifest = read_manifest(folder)
    if not manifest:
        return []
    paths = _wandb_paths(folder / WANDB)
    for name in manifest:
        path = folder / name
        if _is_owned_file(folder, name, manifest):
            paths.append(path)
        elif name.endswith("/") and folder.resolve() in path.resolve().parents and _is_member(path):
            paths += owned_paths(path)
    return [*paths, *folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"), *folder.glob(MANIFEST)]


def _wandb_paths(folder: Path) -> list[Path]:
    runs = [run for run in folder.glob("*run-*") if run.is_dir()]
    marked = [run for run in runs if (run / WANDB_MARK).exists()]
    if not marked or marked != runs:
        return marked
    # The client's links to its latest run belong to no one run.
    links = [folder / name for name in ("latest-run", "debug.log", "debug-internal.log")]
    return [*marked, *filter(Path.is_symlink, links)]


def delete_run(folder: Path) -> None:
    """Remove an earlier run, and the folders inside this one that are then empty."""
    for path in owned_paths(folder):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for parent in path.relative_to(folder).parents[:-1]:
                (folder / parent).rmdir()
