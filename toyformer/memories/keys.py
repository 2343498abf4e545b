"""Real keys: the rows of a matrix in a .npy or .safetensors file, here or on the Hugging Face Hub.

Neither format can hold code, and no other is opened.
"""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from jaxtyping import Float
from safetensors import SafetensorError, safe_open
from torch import Tensor

from toyformer.errors import InputError, one_line, suggestion
from toyformer.files import digest
from toyformer.limits import MAX_DIM, require_memory
from toyformer.randomness import generator, noisy_queries

Preparation = Literal["raw", "centred", "whitened"]
HUB = "hf://"
PAIRS = 2**19
"""About so many cosines are sampled. A sharp gate is ruled by the few closest, and needs many."""
ROWS_IN_PAIRS = 2**14


@dataclass(frozen=True, eq=False)
class RealKeys:
    """Unit keys, and the record of where they came from that a run keeps."""

    vectors: Float[Tensor, "rows dim"]
    record: dict[str, str]
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    def draw(self, seed: int, trial: int, start: int, end: int) -> Tensor:
        """Keys number `start` to `end`, in this trial's random order. No row comes twice."""
        order = torch.randperm(len(self), generator=generator("real keys", seed, trial))
        return self.vectors[order[start:end]]


@functools.lru_cache(maxsize=2)
def sampled_cosines(keys: RealKeys, similarity: float) -> Tensor:
    """Cosines between a query aimed at one key, and another key.

    Many rows are dealt into small groups, and every pair within a group is taken. That sees more
    of the matrix than as many pairs among a few rows would.
    """
    rows = min(len(keys), ROWS_IN_PAIRS)
    size = min(rows, 2 * PAIRS // rows)
    random = generator("cosines")
    chosen = torch.randperm(len(keys), generator=random)[: rows - rows % size]
    groups = keys.vectors[chosen].view(-1, size, keys.dim)
    first, second = torch.triu_indices(size, size, 1)
    cosines = noisy_queries(random, groups, similarity) @ groups.mT
    return cosines[:, first, second].flatten().clamp(-1, 1)


def load_keys(
    source: str, tensor: str | None = None, transpose: bool = False, prepare: Preparation = "raw"
) -> RealKeys:
    """The rows of a matrix or, with `transpose`, its columns, prepared and made unit length."""
    path = _locate(source, download=True)
    tensor, matrix = _read(path, source, tensor)
    name = f"{tensor} of {source}" if tensor else source
    origin = source.split("/")[3] if source.startswith(HUB) else path.name  # a model, or a file
    record = {
        "name": f"{origin} {tensor}".strip() + f", {prepare}",
        "source": source if source.startswith(HUB) else str(path.absolute()),
        "tensor": tensor,
        "fingerprint": _fingerprint(matrix),
    }
    matrix = matrix.T.contiguous() if transpose else matrix
    _require_usable(matrix, name, "column" if transpose else "row", prepare)
    matrix /= max(matrix.max(), -matrix.min())  # so that no square overflows
    if prepare != "raw":
        matrix -= matrix.mean(0)
    if prepare == "whitened":
        matrix = _whitened(matrix)
    lengths = torch.linalg.vector_norm(matrix, dim=1, keepdim=True)
    if not lengths.all():
        raise InputError(f"once {prepare}, some keys in {name} are zero, and have no direction")
    keys = RealKeys(matrix.div_(lengths), record)
    if prepare == "whitened" and len(keys) < 10 * keys.dim:
        keys.notes.append(
            f"Whitening only {len(keys):,} keys of dimension {keys.dim:,} pushes them further "
            "apart than random keys are, and flatters them."
        )
    return keys


def what_changed(record: dict[str, str]) -> list[str]:
    """A note if the keys that a run used have changed or gone since. It downloads nothing."""
    source = record["source"]
    try:
        _, matrix = _read(_locate(source, download=False), source, record["tensor"] or None)
    except InputError as error:
        return [f"The keys that this run used are gone: {error}."]
    if _fingerprint(matrix) != record["fingerprint"]:
        return [f"The keys in {source} have changed since this run was made."]
    return []


def _whitened(centred: Tensor) -> Tensor:
    """Stretched so that the rows vary equally in every direction in which they vary at all."""
    covariance = sum(part.double().T @ part.double() for part in centred.split(4096))
    variances, directions = torch.linalg.eigh(covariance)
    kept = variances > 1e-10 * variances[-1]  # stretching rounding errors would invent directions
    whitening: Tensor = (directions[:, kept] * variances[kept].rsqrt()) @ directions[:, kept].T
    return centred @ whitening.float()


def _require_usable(matrix: Tensor, name: str, row: str, prepare: Preparation) -> None:
    count, dim = matrix.shape
    if not 2 <= dim <= MAX_DIM:
        raise InputError(
            f"the keys in {name} have dimension {dim:,}, and it must be from 2 to {MAX_DIM:,}: "
            "--transpose swaps rows and columns"
        )
    fewest = dim + 2 if prepare == "whitened" else 2  # any fewer would come out equally far apart
    if count < fewest:
        raise InputError(
            f"{name} has too few {row}s for {prepare} keys of dimension {dim:,}: "
            f"it has {count:,}, and needs {fewest:,}"
        )
    largest = torch.linalg.vector_norm(matrix, torch.inf, dim=1)
    for wrong, fault in [(~largest.isfinite(), "NaN or infinite"), (largest == 0, "all zero")]:
        if wrong.any():
            raise InputError(
                f"{name} has {row}s that are {fault} ({int(wrong.sum()):,} of {count:,}, first "
                f"{row} {int(wrong.nonzero()[0])}): a key needs a direction, so leave them out"
            )


def _fingerprint(matrix: Tensor) -> str:
    return digest(str(tuple(matrix.shape)) + digest(matrix.numpy().tobytes()))


def _locate(source: str, download: bool) -> Path:
    if not source.lower().endswith((".npy", ".safetensors")):
        raise InputError(
            f"--keys {source} is not a .npy or .safetensors file, given as a path or as "
            f"{HUB}owner/model/file; pickles such as .pt and .bin can run code, and are never read"
        )
    if source.startswith(HUB):
        return _from_hub(source, download)
    if not (path := Path(source).expanduser()).is_file():
        raise InputError(f"the keys file {path} does not exist")
    return path


def _from_hub(source: str, download: bool) -> Path:
    """The file in the Hub's own cache. Its client shows the progress of a download."""
    from huggingface_hub import errors, hf_hub_download, parse_hf_uri  # slow, and seldom needed

    try:
        uri = parse_hf_uri(source)
        if not uri.path_in_repo:
            raise ValueError(f"write it as {HUB}owner/model/file")
        where: dict[str, Any] = {"repo_type": uri.type, "revision": uri.revision}
        return Path(
            hf_hub_download(uri.id, uri.path_in_repo, local_files_only=not download, **where)
        )
    except errors.RepositoryNotFoundError:
        problem = f"the Hub has no {uri.id}, or it is private or gated and needs `hf auth login`"
    except errors.RemoteEntryNotFoundError:
        problem = f"{uri.id} has no file {uri.path_in_repo}"
    except errors.LocalEntryNotFoundError as error:
        problem = "it is not in this machine's cache"
        if isinstance(error.__cause__, errors.HfHubHTTPError):
            status = error.__cause__.response.status_code
            problem = f"the Hub answered {status}: check the names of the model and the file"
        elif download:
            problem += ", and the Hub cannot be reached"
    except Exception as error:  # a bad address, a broken connection, a full disk
        problem = one_line(error)
    raise InputError(f"cannot fetch {source}: {problem}")


def _read(path: Path, source: str, tensor: str | None) -> tuple[str, Tensor]:
    """A matrix's name and its numbers. Both formats are mapped, so nothing else is read."""
    try:
        if source.lower().endswith(".npy"):
            if tensor is not None:
                raise InputError(f"--tensor does not apply to {source}, which holds one array")
            array = np.lib.format.open_memmap(path, "r")
            _require_matrix(source, array.shape)
            return "", torch.from_numpy(np.array(array).astype("f4", "C", "same_kind", copy=False))
        with safe_open(path, "pt") as file:
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
            tensor = _chosen(shapes, source, tensor)
            _require_matrix(f"{tensor} of {source}", tuple(shapes[tensor]))
            return tensor, file.get_tensor(tensor).to(torch.float32, copy=True)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, SafetensorError) as error:
        raise InputError(f"cannot read {source} as a matrix: {one_line(error)}") from error


def _chosen(shapes: dict[str, list[int]], source: str, tensor: str | None) -> str:
    matrices = {name: shape for name, shape in shapes.items() if len(shape) == 2}
    if tensor is not None and tensor in shapes:
        return tensor
    if not matrices:
        raise InputError(f"{source} holds no matrix")
    if tensor is None and len(matrices) == 1:
        return next(iter(matrices))
    problem = f"has no tensor {tensor}{suggestion(tensor, matrices)}" if tensor else "holds several"
    listed = "".join(f"\n  {name}  {rows} × {dim}" for name, (rows, dim) in matrices.items())
    raise InputError(f"{source} {problem}: choose one of its matrices with --tensor{listed}")


def _require_matrix(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}, and keys must be the rows of a matrix")
    require_memory(3 * shape[0] * shape[1], f"reading {name}", "save some of its rows as .npy")
