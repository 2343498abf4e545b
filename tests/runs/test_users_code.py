"""A run keeps all the user's code that its layers depend on, and notices when that changes."""

import importlib
import sys
from pathlib import Path

import pytest

from tests.helpers import TINY, run, weights_of
from toyformer import load_model
from toyformer.commands import report
from toyformer.train import compare

pytestmark = pytest.mark.usefixtures("undrawn")

GATE = """
import json, torch, toyformer
from my_package.powers import POWER

class Gate(toyformer.GatedStore):
    def gate(self, similarity):
        return similarity**POWER
"""


def write_modules(power):
    Path("my_package").mkdir(exist_ok=True)
    Path("my_gate.py").write_text(GATE)
    Path("my_package/powers.py").write_text("from .constants import POWER\n")
    Path("my_package/constants.py").write_text(f"POWER = {power}\n", "utf-8-sig")
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]
    importlib.invalidate_caches()


def test_a_change_to_an_imported_file_trains_the_model_again(capsys):
    write_modules(1)
    compare.run(**TINY, stores="my_gate.Gate", out="x")
    (member,) = Path("x").glob("my_gate*")
    saved = [path.read_text("utf-8-sig") for path in (member / "layers").iterdir()]
    assert sorted(saved) == sorted([GATE, "from .constants import POWER\n", "POWER = 1\n"])
    before = weights_of(member)

    write_modules(3.0 - 1)
    load_model(member)
    assert "the source of my_gate.Gate has changed" in capsys.readouterr().err
    compare.run(**TINY, stores="my_gate.Gate", out="y")
    assert len(report.run(folders=["x", "y"]).summary["ranking"]) == 2
    compare.run(out="x", resume=True)
    assert "has changed (my_package-constants" in capsys.readouterr().err
    assert before != weights_of(member) == weights_of(Path("y", member.name))


SCRIPT = """
import sys, toyformer
from toyformer.train import compare
from tests.helpers import TINY, without_drawing

def activation(x):
    return x**POWER

class Gate(toyformer.GatedStore):
    def gate(self, similarity):
        return activation(similarity)

for UNUSED, POWER in enumerate([1, 1, 2]):
    print("power", POWER, file=sys.stderr)
    with without_drawing():
        compare.run(**TINY, stores=Gate(), out="x", resume=True)
"""


@pytest.mark.slow
def test_a_scripts_layer_follows_the_globals_that_it_uses_and_no_others():
    Path("script.py").write_text(SCRIPT)
    root = str(Path(__file__).parents[2])
    output = run(sys.executable, "script.py", env={"PYTHONPATH": root}).stderr.split("power")
    assert ["again" in part for part in output[1:]] == [False, False, True]
