"""Real keys, which are the rows of a matrix such as a language model's embeddings."""

import functools
from dataclasses import dataclass
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor
from torch.linalg import vector_norm

from toyformer.config.groups import Preparation
from toyformer.data.matrix_files import HUB_PREFIX, read_matrix
from toyformer.errors import InputError
from toyformer.support.files import digest
from toyformer.support.limits import MAX_DIM
from toyformer.support.randomness import generator, noisy_queries

SAMPLED_PAIRS = 2**19
"""About this many cosines are sampled, since the rare closest pairs dominate a sharp activation."""
MAX_SAMPLED_ROWS = 2**14
UNDERFLOW_THRESHOLD = 1e-10
"""A row with no larger entry is scaled up before its norm is taken, to avoid underflow."""


@dataclass(frozen=True, eq=False)
class RealKeys:
    """Unit keys, with the record of their origin that a run saves."""

    vectors: Float[Tensor, "rows dim"]
    record: dict[str, str]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    def draw(self, seed: int, trial: int, start: int, end: int) -> Tensor:
        """Return keys `start` to `end` of this trial's random permutation of the rows."""
        order = torch.randperm(len(self), generator=generator("real keys", seed, trial))
        return self.vectors[order[start:end]]


@functools.lru_cache(maxsize=2)
def sampled_cosines(keys: RealKeys, similarity: float) -> Tensor:
    """Sample the cosines between a query aimed at one key and a different key.

    Many rows are split into small groups, and every pair within a group is used. This covers more
    of the matrix than the same number of pairs among a few rows would.
    """
    rows = min(len(keys), MAX_SAMPLED_ROWS)
    size = min(rows, 2 * SAMPLED_PAIRS // rows)
    rng = generator("cosines")
    sampled_rows = torch.randperm(len(keys), generator=rng)[: rows - rows % size]
    groups = keys.vectors[sampled_rows].view(-1, size, keys.dim)
    first, second = torch.triu_indices(size, size, 1)
    cosines = noisy_queries(rng, groups, similarity) @ groups.mT
    return cosines[:, first, second].flatten().clamp(-1, 1)


def load_keys(
    source: str, tensor: str | None = None, transpose: bool = False, prepare: Preparation = "raw"
) -> RealKeys:
    """Load a matrix's rows, or its columns with `transpose`, as preprocessed unit keys."""
    tensor, matrix = read_matrix(source, tensor, download=True)
    name = f"{tensor} of {source}" if tensor else source
    if source.startswith(HUB_PREFIX):
        origin = source.split("/")[3]  # This is the model's name.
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
    axis_name = "row"
    notes = []
    if transpose:
        axis_name = "column"
        matrix = matrix.T
    _require_finite(matrix, name, axis_name)
    is_key = matrix.any(1)
    if zeros := int((~is_key).sum()):
        notes.append(f"Left out, since they are all zero: {zeros:,} of the {axis_name}s of {name}.")
    matrix = matrix[is_key].contiguous()
    _require_shape(matrix, name, axis_name, prepare)
    count, dim = matrix.shape
    if prepare == "whitened" and count < 10 * dim:
        notes.append(
            f"Whitening only {count:,} keys of dimension {dim:,} pushes them further apart than "
            "random keys are, so the results will be optimistic."
        )
    return RealKeys(_preprocess_keys(matrix, name, prepare), record, notes)


def notes_on_changed_keys(record: dict[str, str]) -> list[str]:
    """Return a note if a run's keys have since changed or disappeared. Nothing is downloaded."""
    source = record["source"]
    try:
        _, matrix = read_matrix(source, record["tensor"] or None, download=False)
    except InputError as error:
        return [f"The keys that this run used are gone: {error}."]
    if _fingerprint(matrix) != record["fingerprint"]:
        return [f"The keys in {source} have changed since this run was made."]
    return []


def _preprocess_keys(matrix: Tensor, name: str, prepare: Preparation) -> Tensor:
    """Centre or whiten the rows as requested, and normalise them.

    The matrix may fill most of the machine's memory, so it is changed in place.
    """
    matrix /= max(matrix.max(), -matrix.min())  # This keeps the squares from overflowing.
    if prepare != "raw":
        matrix -= matrix.mean(0)
    if prepare == "whitened":
        matrix = _whiten(matrix)
    largest = vector_norm(matrix, torch.inf, dim=1, keepdim=True)
    if not largest.all():
        raise InputError(f"once {prepare}, some keys in {name} are zero, and have no direction")
    matrix /= largest.where(largest < UNDERFLOW_THRESHOLD, 1)
    return matrix.div_(vector_norm(matrix, dim=1, keepdim=True))


def _whiten(centred: Tensor) -> Tensor:
    """Rescale centred rows to equal variance in every direction in which they vary at all."""
    covariance = sum(part.double().T @ part.double() for part in centred.split(4096))
    variances, directions = torch.linalg.eigh(covariance)
    # Amplifying rounding errors would invent directions that the keys do not have.
    kept = variances > 1e-10 * variances[-1]
    whitening: Tensor = (directions[:, kept] * variances[kept].rsqrt()) @ directions[:, kept].T
    return centred @ whitening.float()


def _require_finite(matrix: Tensor, name: str, axis_name: str) -> None:
    not_finite = ~matrix.isfinite().all(1)
    if not_finite.any():
        raise InputError(
            f"{name} has {axis_name}s that are NaN or infinite "
            f"({int(not_finite.sum()):,} of {len(matrix):,}, "
            f"first {axis_name} {int(not_finite.nonzero()[0])}): "
            "a key needs a direction, so leave them out"
        )


def _require_shape(matrix: Tensor, name: str, axis_name: str, prepare: Preparation) -> None:
    count, dim = matrix.shape
    if not 2 <= dim <= MAX_DIM:
        raise InputError(
            f"the keys in {name} have dimension {dim:,}, and it must be from 2 to {MAX_DIM:,}: "
            "--transpose swaps rows and columns"
        )
    # Whitening would make any fewer keys equidistant.
    min_count = dim + 2 if prepare == "whitened" else 2
    if count < min_count:
        raise InputError(
            f"{name} has too few {axis_name}s, besides any of zeros, for {prepare} keys of "
            f"dimension {dim:,}: it has {count:,}, and needs {min_count:,}"
        )


def _fingerprint(matrix: Tensor) -> str:
    return digest(str(tuple(matrix.shape)) + digest(matrix.numpy().tobytes()))
