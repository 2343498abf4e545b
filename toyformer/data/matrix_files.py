"""Reading one matrix from a .npy or .safetensors file, locally or on the Hugging Face Hub.

Neither format can contain code, and no other format is opened.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from toyformer.errors import InputError, did_you_mean, one_line_message
from toyformer.support.files import read_bytes
from toyformer.support.limits import MAX_RUN_FILE_BYTES, require_memory

HUB_PREFIX = "hf://"
INDEX_SUFFIX = ".safetensors.index.json"
"""A file with this suffix says which shard of a large model holds each tensor."""
UNQUANTISED_DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def read_matrix(source: str, tensor: str | None, download: bool) -> tuple[str, Tensor]:
    """Return a matrix's name and values. The file is memory-mapped, so nothing else is read."""
    try:
        if source.lower().endswith(INDEX_SUFFIX):
            source = _find_shard(tensor, source, download)
        if source.lower().endswith(".npy"):
            return "", _read_npy(source, tensor, download)
        if source.lower().endswith(".safetensors"):
            return _read_safetensors(source, tensor, download)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, SafetensorError) as error:
        raise InputError(f"cannot read {source} as a matrix: {one_line_message(error)}") from error
    raise InputError(
        f"--keys {source} is not a .npy, .safetensors or {INDEX_SUFFIX} file, given as a path or "
        f"as {HUB_PREFIX}owner/model/file; pickles such as .pt and .bin can run code, and are "
        "never read"
    )


def _find_shard(tensor: str | None, index: str, download: bool) -> str:
    """Return the shard that holds the tensor. It lies in the same folder as the index."""
    content = read_bytes(_local_path(index, download), "index of shards", MAX_RUN_FILE_BYTES)
    shards = dict(json.loads(content)["weight_map"])
    if tensor not in shards:
        raise _choose_tensor_error(index, tensor, shards)
    folder = index.removesuffix(Path(index).name)
    return folder + Path(shards[tensor]).name


def _read_npy(source: str, tensor: str | None, download: bool) -> Tensor:
    if tensor is not None:
        raise InputError(f"--tensor does not apply to {source}, which holds one array")
    array = np.lib.format.open_memmap(_local_path(source, download), "r")
    _require_matrix(source, array.shape)
    return torch.from_numpy(np.array(array).astype("f4", "C", "same_kind", copy=False))


def _read_safetensors(source: str, tensor: str | None, download: bool) -> tuple[str, Tensor]:
    with safe_open(_local_path(source, download), "pt") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        tensor = _choose_tensor(shapes, source, tensor)
        _require_matrix(f"{tensor} of {source}", tuple(shapes[tensor]))
        matrix = file.get_tensor(tensor)
    if matrix.dtype not in UNQUANTISED_DTYPES:
        raise InputError(
            f"{tensor} of {source} has the type {matrix.dtype}, as in a quantised model, whose "
            "numbers are not keys until they are unpacked and scaled: use the unquantised model"
        )
    return tensor, matrix.to(torch.float32, copy=True)


def _choose_tensor(shapes: dict[str, list[int]], source: str, tensor: str | None) -> str:
    if tensor in shapes:
        return tensor
    if tensor and re.search(r"\d-of-\d+\.safetensors$", source):
        raise InputError(
            f"{source} has no tensor {tensor}, but it is only one of the model's shards: "
            f"give --keys the model{INDEX_SUFFIX} beside it, which names them all"
        )
    sizes = {name: "{} × {}".format(*shape) for name, shape in shapes.items() if len(shape) == 2}
    if not sizes:
        raise InputError(f"{source} holds no matrix")
    if tensor is None and len(sizes) == 1:
        return next(iter(sizes))
    raise _choose_tensor_error(source, tensor, sizes)


def _choose_tensor_error(source: str, tensor: str | None, details: dict[str, str]) -> InputError:
    """Return an error that lists the tensors to choose from, each with its size or its shard."""
    problem = (
        f"has no tensor {tensor}{did_you_mean(tensor, details)}" if tensor else "holds several"
    )
    listing = "".join(f"\n  {name}  {detail}" for name, detail in details.items())
    return InputError(f"{source} {problem}: choose one of its matrices with --tensor{listing}")


def _require_matrix(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}, and keys must be the rows of a matrix")
    require_memory(3 * shape[0] * shape[1], f"reading {name}", "save some of its rows as .npy")


def _local_path(source: str, download: bool) -> Path:
    if source.startswith(HUB_PREFIX):
        return _fetch_from_hub(source, download)
    if not (path := Path(source).expanduser()).is_file():
        raise InputError(f"the keys file {path} does not exist")
    return path


def _fetch_from_hub(source: str, download: bool) -> Path:
    """Return the file's path in the Hub's cache. The Hub's client shows a download's progress."""
    # This import is slow and seldom needed.
    from huggingface_hub import errors, hf_hub_download, parse_hf_uri

    try:
        uri = parse_hf_uri(source)
        if not uri.path_in_repo:
            raise ValueError(f"write it as {HUB_PREFIX}owner/model/file")
        repo_options: dict[str, Any] = {"repo_type": uri.type, "revision": uri.revision}
        return Path(
            hf_hub_download(uri.id, uri.path_in_repo, local_files_only=not download, **repo_options)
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
    except Exception as error:  # The cause may be a bad address, a lost connection or a full disk.
        problem = one_line_message(error)
    raise InputError(f"cannot fetch {source}: {problem}")
