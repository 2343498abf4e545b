"""The runs that each release saved. A run is named `release/folder`, as in `103ae72/hybrid`."""

from pathlib import Path

import pandas as pd
import pytest
import yaml
from torch.testing import assert_close

from tests.helpers import DATA, RELEASED
from toyformer import load_model

RELEASES = {
    "4920a85": RELEASED,
    "103ae72": DATA / "103ae72/runs",
    "3b163e1": DATA / "3b163e1/runs",
}


def runs_with(*patterns):
    return sorted(
        f"{release}/{path.parent.relative_to(folder).as_posix()}"
        for release, folder in RELEASES.items()
        for pattern in patterns
        for path in folder.glob(pattern)
    )


FINISHED = runs_with("*/results.csv", "demos/*/results.csv")
STOPPED = [f"{release}/stopped" for release in RELEASES]
COMPARISONS = [
    "4920a85/comparison",
    "103ae72/varied",
    "103ae72/states",
    "3b163e1/comparison",
    "3b163e1/own-comparison",
]


def for_each(runs):
    """Give a test a copy of each of these runs, as the fixture `run`."""
    return pytest.mark.parametrize("run", runs, indirect=True)


def command_of(run):
    """The words of the command that made a run."""
    command = yaml.safe_load(Path(run, "config.yaml").read_text("utf-8"))["command"]
    is_demo = command not in ("train", "compare", "evaluate", "glyphs", "report")
    return ["demo", command] if is_demo else [command]


def table_of(run):
    return pd.read_csv(Path(run, "results.csv"))


def files_in(folder, pattern="*"):
    """The bytes of each file in a folder, at any depth."""
    paths = filter(Path.is_file, Path(folder).rglob(pattern))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def assert_same_ink(found, expected):
    """Arithmetic may be reordered, so a pixel may differ by a tenth of one of 256 grey levels."""
    assert_close(found, expected, atol=4e-4, rtol=0)


def assert_draw_alike(run, other):
    assert_same_ink(*(load_model(folder).draw("あい") for folder in (run, other)))
