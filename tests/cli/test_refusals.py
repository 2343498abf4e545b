"""A command that is refused leaves its inputs, and what was in --out, as they were."""

import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import TINY
from toyformer import InputError, cli
from toyformer.config.flags import READS_FILE, READS_RUNS
from toyformer.train import compare, evaluate, train

pytestmark = pytest.mark.usefixtures("undrawn", "cmp")

COMMANDS = {name: cli.load_command(name).run for name in cli.command_modules() if name != "app"}
INSIDE_OUT = {
    "charset": "cmp/results.csv",
    "font": "cmp/relu/glyphs.parquet",
    "keys": "cmp/relu/model.safetensors",
    "style": "cmp/relu/config.yaml",
    "start_from": "cmp/relu",
    "run": "cmp",
    "folders": "cmp/relu",
}
"""Each flag that names an input maps to a path that replacing the results in cmp would delete."""
PATH_FLAGS = [
    (command, flag)
    for command, run in COMMANDS.items()
    for flag in run.flags.model_fields
    if flag in (*INSIDE_OUT, "config")
]


def snapshot_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_every_flag_that_names_a_path_is_marked_and_tried_here():
    for run in COMMANDS.values():
        for flag, field in run.flags.model_fields.items():
            is_marked = READS_FILE in field.metadata or READS_RUNS in field.metadata
            assert is_marked == (flag in INSIDE_OUT), flag
            if re.search(r"\b(a|the) (\S+ )?(file|folder)s?\b", field.description or ""):
                only_mentions_one = {"face", "encoding", "tensor", "overwrite", "out", "config"}
                assert is_marked or flag in only_mentions_one, flag


@pytest.mark.parametrize(("command", "flag"), PATH_FLAGS)
def test_a_refused_command_changes_no_byte(command, flag):
    shutil.copytree("cmp/outer", "other")
    Path("damaged").mkdir()
    for name in ("config.yaml", "summary.json", "x.npy"):
        Path("damaged", name).write_bytes(b"\xff\x00{")
    run = COMMANDS[command]
    needed = {"folders": "other"} if "folders" in run.flags.model_fields else {}
    bad_inputs = ["no/such.file", "damaged", "damaged/x.npy"]
    if flag != "config":  # A config is read in full before anything else happens.
        bad_inputs.append(INSIDE_OUT[flag])
    before = snapshot_files()
    for path in bad_inputs:
        with pytest.raises(InputError):
            run(**needed | {flag: path}, out="cmp", overwrite=True)
        assert snapshot_files() == before, path


@pytest.mark.parametrize(
    ("run", "flags", "cause"),
    [
        (compare.run, {"start_from": "cmp/relu", "stores": "relu"}, "would replace cmp/relu"),
        (compare.run, {"vary": "start_from=cmp/relu", "stores": "relu"}, "would replace"),
        (
            compare.run,
            {"start_from": "one", "stores": ["outer", "mamba2"]},
            "different architecture",
        ),
        (train.run, {"start_from": "one", "model.width": 32}, "different architecture"),
        (train.run, {"start_from": "both"}, "is a comparison: .* as both/outer"),
        (train.run, {"config": "both"}, "is a comparison: .* as both/outer"),
        (train.run, TINY | {"char": "😀"}, "not in the font"),
        (evaluate.run, {"folders": "one", "memories": "256M"}, "268,435,456 memories"),
        (
            compare.run,
            {
                "vary": [
                    f"{name}={','.join(map(str, range(1, 101)))}"
                    for name in ("lr", "clip", "batch")
                ]
            },
            "1,000,000 combinations",
        ),
    ],
)
def test_what_is_found_late_is_still_found_before_the_folder_is_touched(run, flags, cause):
    shutil.copytree("cmp/outer", "one")
    shutil.copytree("cmp", "both")
    before = snapshot_files()
    with pytest.raises(InputError, match=cause):
        run(**flags, out="cmp", overwrite=True)
    assert snapshot_files() == before
