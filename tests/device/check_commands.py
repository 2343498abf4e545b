"""Every command gives on the device the table that it gives on the CPU."""

import signal

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from tests.device import pretend
from tests.helpers import TINY, step_of
from toyformer import STORES, cli, load_model

pytestmark = pytest.mark.usefixtures("undrawn")

COMMANDS = {name: cli.load_command(name).run for name in cli.command_modules() if name != "app"}
"""The app is a server, and gives no table."""
EDIT = "demo edit"
"""It alone needs a model that holds its glyphs in its weights."""
USE_NO_DEVICE = ("glyphs", "report")
RECIPES = ["context", *(pytest.param(r, marks=pytest.mark.long) for r in ("causal", "weights"))]
SMALL = {
    "charset": "kana",
    "stores": ["relu2", "softmax"],
    "memories": [12],
    "dims": [8],
    "limit": 32,
    "steps": 3,
    "trials": 1,
    "queries": 4,
}
"""Each command that does not train is given those of these flags that it has."""
TRAINING = TINY | {"steps": 2, "stores": ["least-squares", "mamba2+softmax"], "jobs": 1}


def commands_with_flag(flag):
    return [name for name, command in COMMANDS.items() if flag in command.flags.model_fields]


def small_flags(name, **changes):
    flags = (TRAINING if name in commands_with_flag("task") else SMALL) | changes
    return {flag: flags[flag] for flag in flags if name in commands_with_flag(flag.split(".")[0])}


def flag_for(device):
    return "auto" if device == pretend.NAME else device


@pytest.fixture(scope="module")
def cpu_tables():
    """Cache the CPU's tables, since both pretend devices are compared with the same ones."""
    return {}


@pytest.fixture
def check(device, cpu_tables):
    def run_on_both(name, flags):
        case = repr((name, flags))

        def table_on(flag):
            return COMMANDS[name](
                **flags | ({} if name in USE_NO_DEVICE else {"device": flag})
            ).table

        if case not in cpu_tables:
            cpu_tables[case] = table_on("cpu")
        found = table_on(flag_for(device))
        assert_same_results(found, cpu_tables[case])
        if device == pretend.NAME:
            assert (pretend.current.operations == 0) == (name in USE_NO_DEVICE)

    return run_on_both


def assert_same_results(found, expected):
    """Loosely: among so few memories, a tie that rounding tips moves a share a long way."""
    assert len(expected) > 0
    assert_frame_equal(found, expected, rtol=0.1, atol=0.1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A comparison for each recipe, made on the CPU when it is first asked for."""
    root = tmp_path_factory.mktemp("trained")

    def folder_of(recipe):
        if not (root / recipe).exists():
            COMMANDS["compare"](**by_recipe("compare", recipe), out=root / recipe)
        return str(root / recipe)

    return folder_of


def by_recipe(name, recipe):
    flags = small_flags(name, config=recipe)
    if recipe == "weights":
        del flags["train_memories"], flags["model.weight_memories"]
        flags["memories"] = [8]
        if "stores" in flags:
            flags["stores"] = ["relu2", "softmax"]
    return flags


@pytest.mark.parametrize(
    "name", [name for name in COMMANDS if name not in (*commands_with_flag("folders"), EDIT)]
)
def test_a_command(name, check):
    check(name, small_flags(name))


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("name", commands_with_flag("folders"))
def test_a_command_that_reads_runs(name, recipe, trained, check):
    check(name, {"folders": [trained(recipe)]})


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("name", [name for name in commands_with_flag("run") if name != EDIT])
def test_a_demo_of_trained_models(name, recipe, trained, check):
    if (name, recipe) == ("demo forgetting", "weights"):
        pytest.skip("glyphs in the weights have no age")
    check(name, {"run": trained(recipe), "memories": [8]})


@pytest.mark.long
def test_editing(trained, check):
    char = load_model(f"{trained('weights')}/relu2-m8").task.showcase()[0]
    check(EDIT, {"run": trained("weights"), "char": char, "into": "ん"})


@pytest.mark.long
@pytest.mark.parametrize("recipe", ["causal", "weights", "recent", "overwrite", "needles"])
def test_training_by_a_recipe(recipe, check):
    check("train", by_recipe("train", recipe))


@pytest.mark.long
@pytest.mark.parametrize("recipe", RECIPES)
def test_comparing_every_store(recipe, check):
    check("compare", by_recipe("compare", recipe) | {"stores": STORES})


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [name for name in commands_with_flag("stores") if name.startswith("demo") and name != EDIT],
)
def test_a_demo_of_every_store(name, check):
    check(name, small_flags(name, stores=STORES))


@pytest.mark.long
@pytest.mark.parametrize("scenario", ["recent", "overwrite", "needles"])
@pytest.mark.parametrize(
    "name", [name for name in commands_with_flag("scenario") if name.startswith("demo")]
)
def test_a_demo_under_a_scenario(name, scenario, check):
    check(name, small_flags(name, scenario=scenario, stores=STORES))


@pytest.mark.long
@pytest.mark.parametrize("name", commands_with_flag("keys"))
def test_a_demo_with_real_keys(name, check):
    np.save("keys.npy", np.random.default_rng(0).normal(size=(64, 8)))
    check(name, small_flags(name, keys="keys.npy", stores=STORES))


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("demo recall", {"cue": "masked"}),
        ("demo recall", {"cue": "noisy"}),
        ("demo capacity", {"criterion": "identified"}),
        ("demo interference", {"similarity": 0.8, "charset": None}),
    ],
    ids=str,
)
def test_a_flag_that_takes_another_path(name, changes, check):
    check(name, small_flags(name) | changes)


@pytest.mark.long
def test_a_stopped_training_goes_on(device, at_step):
    train = COMMANDS["train"]
    flags = small_flags("train", steps=4, device=flag_for(device))
    straight = train(**flags)
    at_step(2, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(**flags, out="stopped")
    assert step_of("stopped") == 2
    assert_same_results(train(out="stopped", resume=True).table, straight.table)
