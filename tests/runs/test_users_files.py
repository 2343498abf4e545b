"""No command replaces or deletes a file of the user's, whatever its name and whatever the flags."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import TINY
from toyformer import GatedStore, InputError, cli
from toyformer.commands import report
from toyformer.demos import weights
from toyformer.train import compare, train


class Cube(GatedStore):
    def gate(self, similarity):
        return similarity**3


FEW = {"stores": ["outer", "relu", "mamba2", "window", "softmax", "exp2"], "trials": 1}
KEYS = {"keys": "keys.npy", "memories": [4]}
CALLS = {
    "demo capacity": {"stores": ["outer"], "dims": [4, 8], "trials": 1},
    "demo edit": {"run": "weights", "char": "あ", "into": "い"},
    "demo forgetting": KEYS | {"stores": ["window"], "trials": 1, "text": "abcd"},
    "demo gradient": {"steps": 2, "charset": "kana"},
    "demo interference": KEYS | FEW,
    "demo long-context": {"memories": [4], "trials": 1},
    "demo recall": KEYS | {"stores": ["outer"], "charset": "kana"},
    "demo weights": KEYS | {"stores": ["outer"]},
    "train": TINY | {"start_from": "one", "model.context_store": Cube()},
    "compare": TINY | {"stores": ["outer", "relu"], "steps": 1, "lrs": [0.1, 0.2], "jobs": 1},
    "evaluate": {"folders": "one", "memories": [4, 8192]},
    "glyphs": {"text": "ab", "export": True},
    "report": {"folders": ["one", "demo"]},
}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Make the inputs of the calls, and a comparison's member for the user to copy."""
    folder = tmp_path_factory.mktemp("inputs")
    np.save(folder / "keys.npy", np.random.default_rng(0).normal(size=(40, 8)))
    train.run(**TINY | {"model.context_store": Cube()}, out=folder / "one")
    train.run(task="weights", text="あいう", steps=1, char="あ", out=folder / "weights")
    weights.run(stores="outer", memories=[4], out=folder / "demo")
    compare.run(**TINY, stores="outer", out=folder / "cmp")
    return folder


def test_every_command_that_writes_is_tried():
    assert {*CALLS, "app"} == set(cli.command_modules())


@pytest.mark.long
@pytest.mark.parametrize("command", CALLS)
def test_a_users_file_under_each_name_and_a_copied_model_stay(command, inputs):
    shutil.copytree(inputs, ".", dirs_exist_ok=True)

    def run(**flags):
        return cli.load_command(command).run(**CALLS[command], **flags)

    written = [path.relative_to("first") for path in contents(run(out="first").folder)]
    assert len(written) > 6
    for name in written:
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("cmp/outer", "out/best-so-far")
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_text("mine")
        before = contents("out")
        for overwrite in (False, True):
            with pytest.raises(InputError) as refusal:
                run(out="out", overwrite=overwrite)
            assert str(Path("out", name)) in str(refusal.value)
            assert contents("out") == before

    shutil.copytree("cmp/outer", "first/best-so-far")
    Path("first/notes.txt").write_text("mine")
    before = contents("first/best-so-far") | {Path("first/notes.txt"): b"mine"}
    run(out="first", overwrite=True)
    assert before.items() <= contents("first").items()


def test_a_report_spares_a_papers_own_ranking(inputs):
    Path("paper").mkdir()
    Path("paper/ranking.tex").write_text("mine")
    with pytest.raises(InputError, match=r"ranking\.tex is yours"):
        report.run(folders=inputs / "one", out="paper", overwrite=True)
    assert contents("paper") == {Path("paper/ranking.tex"): b"mine"}
    weights.run(stores="outer", memories=[4], out="paper")  # This demo writes no ranking.
    assert Path("paper/ranking.tex").read_text() == "mine"


def test_an_export_that_the_user_has_edited_is_theirs(inputs):
    report.run(folders=inputs / "one", out="paper")
    Path("paper/ranking.tex").write_text("edited")
    before = contents("paper")
    with pytest.raises(InputError, match=r"ranking\.tex has been changed"):
        report.run(folders=inputs / "one", out="paper", overwrite=True)
    assert contents("paper") == before


@pytest.mark.usefixtures("undrawn")
def test_a_copied_member_stays_even_under_a_members_name(inputs):
    shutil.copytree(inputs / "cmp", "cmp")
    shutil.copytree("cmp/outer", "cmp/relu")
    before = contents("cmp/relu")
    compare.run(**TINY, stores="outer", out="cmp", overwrite=True)
    for flag in ("overwrite", "resume"):
        with pytest.raises(InputError, match="holds results of another command"):
            compare.run(**TINY, stores=["outer", "relu"], out="cmp", **{flag: True})
    assert contents("cmp/relu") == before


@pytest.mark.usefixtures("undrawn")
def test_a_manifest_reaches_nothing_outside_its_folder():
    Path("precious").write_text("mine")
    folder = weights.run(stores="outer", memories=[4], out="x").folder
    manifest = folder / "toyformer-files.json"
    manifest.write_text(manifest.read_text().replace("{", '{"../precious": [], "../": [],'))
    weights.run(stores="outer", memories=[4], out="x", overwrite=True)
    assert Path("precious").read_text() == "mine"
