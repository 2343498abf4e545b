"""Real keys: the rows of a matrix, such as a language model's embeddings."""

import functools
from dataclasses import dataclass
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor
from torch.linalg import vector_norm

from toyformer.config.groups import Preparation
from toyformer.data.matrix_files import HUB, read_matrix
from toyformer.errors import InputError
from toyformer.support.files import digest
from toyformer.support.limits import MAX_DIM
from toyformer.support.randomness import generator, noisy_queries

PAIRS = 2**19
"""About so many cosines are sampled. A sharp gate is ruled by the few closest, and needs many."""
ROWS_IN_PAIRS = 2**14
TINY = 1e-10
"""A row with no larger entry is enlarged before it is measured, or its squares could underflow."""


@dataclass(frozen=True, eq=False)
class RealKeys:
    """Unit keys, and the record of where they came from that a run keeps."""

    vectors: Float[Tensor, "rows dim"]
    record: dict[str, str]
    notes: list[str]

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
    tensor, matrix = read_matrix(source, tensor, download=True)
    name = f"{tensor} of {source}" if tensor else source
    if source.startswith(HUB):
        origin = source.split("/")[3]  # the model's name
    else:
        path = Path(source).expanduser().absolute()
        origin = path.name
        source = str(path)
    record = {
        "name": f"{origin} {tensor}".strip() + f", {prepare}",
        "source": source,
        "tensor": tensor,
        "fingerprint": _fingerprint(matrix),
    }
    row = "row"
    notes = []
    if transpose:
        row = "column"
        matrix = matrix.T
    _require_finite(matrix, name, row)
    is_key = matrix.any(1)
    if zeros := int((~is_key).sum()):
        notes.append(f"Left out, since they are all zero: {zeros:,} of the {row}s of {name}.")
    matrix = matrix[is_key].contiguous()
    _require_shape(matrix, name, row, prepare)
    count, dim = matrix.shape
    if prepare == "whitened" and count < 10 * dim:
        notes.append(
            f"Whitening only {count:,} keys of dimension {dim:,} pushes them further "
            "apart than random keys are, and flatters them."
        )
    return RealKeys(_prepared(matrix, name, prepare), record, notes)


def what_changed(record: dict[str, str]) -> list[str]:
    """A note if the keys that a run used have changed or gone since. It downloads nothing."""
    source = record["source"]
    try:
        _, matrix = read_matrix(source, record["tensor"] or None, download=False)
    except InputError as error:
        return [f"The keys that this run used are gone: {error}."]
    if _fingerprint(matrix) != record["fingerprint"]:
        return [f"The keys in {source} have changed since this run was made."]
    return []


def _prepared(matrix: Tensor, name: str, prepare: Preparation) -> Tensor:
    """Unit rows. The matrix may be most of the machine's memory, so it is changed in place."""
    matrix /= max(matrix.max(), -matrix.min())  # so that no square overflows
    if prepare != "raw":
        matrix -= matrix.mean(0)
    if prepare == "whitened":
        matrix = _whitened(matrix)
    largest = vector_norm(matrix, torch.inf, dim=1, keepdim=True)
    if not largest.all():
        raise InputError(f"once {prepare}, some keys in {name} are zero, and have no direction")
    matrix /= largest.where(largest < TINY, 1)
    return matrix.div_(vector_norm(matrix, dim=1, keepdim=True))


def _whitened(centred: Tensor) -> Tensor:
    """Stretched so that the rows vary equally in every direction in which they vary at all."""
    covariance = sum(part.double().T @ part.double() for part in centred.split(4096))
    variances, directions = torch.linalg.eigh(covariance)
    kept = variances > 1e-10 * variances[-1]  # stretching rounding errors would invent directions
    whitening: Tensor = (directions[:, kept] * variances[kept].rsqrt()) @ directions[:, kept].T
    return centred @ whitening.float()


def _require_finite(matrix: Tensor, name: str, row: str) -> None:
    wrong = ~matrix.isfinite().all(1)
    if wrong.any():
        raise InputError(
            f"{name} has {row}s that are NaN or infinite ({int(wrong.sum()):,} of {len(matrix):,}, "
            f"first {row} {int(wrong.nonzero()[0])}): a key needs a direction, so leave them out"
        )


def _require_shape(matrix: Tensor, name: str, row: str, prepare: Preparation) -> None:
    count, dim = matrix.shape
    if not 2 <= dim <= MAX_DIM:
        raise InputError(
            f"the keys in {name} have dimension {dim:,}, and it must be from 2 to {MAX_DIM:,}: "
            "--transpose swaps rows and columns"
        )
    fewest = dim + 2 if prepare == "whitened" else 2  # any fewer would come out equally far apart
    if count < fewest:
        raise InputError(
            f"{name} has too few {row}s, besides any of zeros, for {prepare} keys of dimension "
            f"{dim:,}: it has {count:,}, and needs {fewest:,}"
        )


def _fingerprint(matrix: Tensor) -> str:
    return digest(str(tuple(matrix.shape)) + digest(matrix.numpy().tobytes()))
