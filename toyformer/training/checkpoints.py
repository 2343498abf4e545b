"""Checkpoints that are written atomically, and that unpickle nothing but weights."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from toyformer.config import Recipe
from toyformer.config.yaml_files import FORMAT_VERSION
from toyformer.runs import migration
from toyformer.runs.folder import read_run_file, report_as_damaged
from toyformer.support.files import write_atomically


class AtomicCheckpointIO(TorchCheckpointIO):
    """Checkpoint IO that never leaves a partial file.

    Lightning's own writes to the temporary folder first, and a move from there need not be atomic.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        data = io.BytesIO()
        torch.save(checkpoint | {"format_version": FORMAT_VERSION}, data)
        write_atomically(Path(path), data.getvalue())

    def load_checkpoint(
        self, path: str | Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        path = Path(path)
        with report_as_damaged(path):
            data = io.BytesIO(read_run_file(path.parent, path.name))
            if zipfile.ZipFile(data).testzip():  # torch.load does not verify the checksums.
                raise ValueError("a checksum is wrong")
            data.seek(0)
            try:
                checkpoint: dict[str, Any] = torch.load(data, "cpu", weights_only=True)
            except pickle.UnpicklingError:
                raise ValueError("it holds more than weights") from None
            return migration.upgrade_checkpoint(checkpoint, self.recipe.flat())
