"""`--overwrite` removes all that a release wrote in a folder, and nothing of the user's."""

import json
import shutil
from pathlib import Path

import pytest

from tests.helpers import TINY
from tests.releases.saved import COMPARISONS, FINISHED, STOPPED, files_in, for_each
from toyformer.demos import weights
from toyformer.train import compare

pytestmark = pytest.mark.usefixtures("undrawn")


def restore_figures(run):
    """Most runs are kept without their figures, so empty files stand in for those."""
    for path in run.rglob("summary.json"):
        for name in json.loads(path.read_text("utf-8")).get("files", []):
            (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
            (path.parent / name).touch()


@for_each(FINISHED + STOPPED)
def test_only_the_users_notes_are_left_beside_the_new_run(run):
    restore_figures(run)
    (run / "notes.txt").write_text("mine", "utf-8")
    for out in (run, "fresh"):
        weights.run(stores=["outer"], memories=[4], out=out, overwrite=True)
    assert set(files_in(run)) == {*files_in("fresh"), "notes.txt"}
    assert (run / "notes.txt").read_text("utf-8") == "mine"


@for_each(COMPARISONS)
def test_a_users_copy_of_a_model_is_spared(run):
    member = min(run.glob("*/model.safetensors")).parent
    copy = Path(shutil.copytree(member, run / "best-so-far"))
    before = files_in(copy)
    compare.run(**TINY, stores=["relu"], jobs=1, out=run, overwrite=True)
    assert not member.exists()
    assert files_in(copy) == before
