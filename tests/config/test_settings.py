"""Flags, config files and the errors that a user meets before any work starts."""

import sys
from pathlib import Path

import pytest
import torch

from tests.helpers import ROOT, TINY, as_flags, run
from toyformer import InputError, cli, load_glyphs, load_model
from toyformer.cli.merging import resolve_settings
from toyformer.config import Recipe, validate_settings
from toyformer.config.validation import unflatten
from toyformer.config.yaml_files import read_config, recipes
from toyformer.data.glyphs import load_glyph_set
from toyformer.tasks import make_task
from toyformer.train import compare, train
from toyformer.training.fit import fit

pytestmark = pytest.mark.usefixtures("undrawn")


def exit_of(capsys, line):
    with pytest.raises(SystemExit) as stop:
        cli.main(line.split())
    return stop.value.code, *capsys.readouterr()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tarin", "did you mean train"),
        ("demo recal", "did you mean demo recall"),
        ("demo recall --stores outer sofmax", "unknown store 'sofmax'"),
        ("demo recall --memorys 4", "did you mean --memories"),
        ("demo recall --char 😀", "U+1F600"),
        ("demo recall --char=", "empty"),
        ("demo recall --memories 30000", "there are only 20,991 glyphs"),
        ("demo recall --cue masked --dim 8", "--dim does not apply"),
        ("demo recall --charset hann", "did you mean han"),
        ("demo recall --run nowhere", "no run folder"),
        ("demo recall --size 4096", "size"),
        ("demo recall --device cuda:99", "not available"),
        ("demo interference --dim 0", "dim"),
        ("demo interference --dim 100000", "dim"),
        ("demo interference --memories 16 -4", "memories"),
        ("demo interference --memories 1e12", "memories"),
        ("demo interference --similarity nan", "similarity"),
        ("demo long-context --stores delta --memories 200000000 --dim 4096", "GB of memory"),
        ("demo capacity --criterion best", "criterion"),
        ("train --config smok", "did you mean smoke"),
        ("train --lr nan", "lr"),
        ("train --lr -1", "lr"),
        ("train --steps 0", "steps"),
        ("train --task casual", "did you mean causal"),
        ("train --steps", "--steps"),
        ("train --model.widht 8", "did you mean --model.width"),
        ("train --model.heads 3", "must divide"),
        ("train --model.weight_store gelu", "unknown store 'gelu'"),
        ("train --model.width 4096 --model.weight_memories 100000000", "GB of memory"),
        ("train --char 😀", "not in the font"),
        ("train --text ab", "there are 2"),
        ("train --memories 4096", "there are only 2,099 test glyphs"),
        ("train --resume", "needs --out"),
        ("train --resume --out nowhere", "no run to resume"),
        ("train --trainer.num_nodes 2", "torchrun"),
        ("train --config causal --model.context_store least-squares:ridge=0", "ridge above zero"),
        ("compare --stores outer nope", "unknown store 'nope'"),
        ("compare --model.context_store relu", "--stores"),
        ("compare --lr 0.1 --lrs 0.2 0.3", "no effect"),
        ("train --config weights --flip 0.1", "flip does not apply"),
        ("compare --model.key_dim 8 --dims 4", "no effect"),
        ("train --dim 8 --model.key_dim 4", "only one"),
        ("train --device banana", "device should be"),
        ("glyphs --encoding banana", "not a known text encoding"),
        ("demo recall --memories 1,024", "leave out the comma"),
        ("demo recall --memories 32k", "32,768 memories were asked for"),
        ("train --stores relu2", "did you mean --model.context_store"),
        ("report", "folders"),
        ("report .", "holds no toyformer run"),
        ("app --port 0", "port"),
    ],
)
def test_bad_input_is_one_line_before_any_work(line, cause, capsys):
    status, _, error = exit_of(capsys, line)
    assert (status, len(error.splitlines())) == (2, 1)
    assert cause in error
    assert not list(Path().iterdir())


@pytest.mark.parametrize("command", cli.command_modules())
def test_every_command_has_help_with_an_example(command, capsys):
    status, text, _ = exit_of(capsys, f"{command} --help")
    assert status == 0
    assert f"Example:\n  toyformer {command}" in text
    first = text.partition("most used:\n")[2].partition("\n\n")[0]
    assert 1 <= first.count("\n  --") < 10
    assert "--wandb" not in first


def test_the_list_of_commands_needs_no_torch():
    done = run(sys.executable, "-X", "importtime", "-m", "toyformer", "--help")
    assert "demo recall" in done.stdout
    assert "torch" not in done.stderr


def test_lists_are_typed_as_people_type_them():
    for out, flags in [
        ("a", "--stores outer relu --memories 8 4"),
        ("b", "--stores=outer,relu --memories 4,8"),
    ]:
        cli.main(f"demo weights --out {out} {flags}".split())
    assert Path("a/config.yaml").read_text() == Path("b/config.yaml").read_text()


@pytest.mark.slow
def test_a_demo_runs_as_a_file_on_a_windows_console():
    cp1252 = {"PYTHONIOENCODING": "cp1252"}
    flags = ["--text", "記憶", "--stores", "outer", "--out", "記"]
    assert (
        "\\u8a18/grid.png"
        in run(sys.executable, ROOT / "demos/recall.py", *flags, env=cp1252).stdout
    )


CLEAN = "lr: 0.001\nmemories: [4, 8]\ntext: '010'\nmodel:\n  width: 32\n"


def recipe_from(data):
    Path("mine.yaml").write_bytes(data)
    return validate_settings(Recipe, unflatten(read_config(Path("mine.yaml"))))


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("0.001", "1e-3").replace("'", "").encode(),
        CLEAN.replace("[4, 8]", "8, 4  # either order").encode(),
        CLEAN.replace("model:\n  ", "model.").encode(),
        CLEAN.replace("  ", "\xa0\xa0").encode(),
    ],
)
def test_configs_as_people_save_them(saved):
    assert recipe_from(saved) == recipe_from(CLEAN.encode())
    assert (recipe_from(saved).lr, recipe_from(saved).text) == (0.001, "010")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"model:\n  widht: 8", "'model.widht' .did you mean model.width"),
        (b"lr: 1\nlr: 2", "lr is set twice"),
        (b"model:\n\twidth: 8", "line 2"),
        (b"lr: 0,001", "lr should be a valid number"),
        (b"- 1", "steps: 100"),
        (b"", "steps: 100"),
        (b"format_version: 3", "upgrade"),
        (b"lr: !!python/object/apply:os.getcwd []", "cannot read"),
        ("text: 中文".encode("gbk"), "save it as UTF-8"),
    ],
)
def test_a_bad_config_says_why(saved, cause):
    with pytest.raises(InputError, match=cause):
        recipe_from(saved)


def test_the_context_recipe_is_the_default_and_the_help_says_so(tiny, capsys):
    assert load_model(tiny().folder).task.recipe.model.orthogonal
    steps = read_config(recipes()["context"])["steps"]
    assert f"(default: {steps})" in " ".join(exit_of(capsys, "train --help")[1].split())


@pytest.mark.parametrize("name", recipes())
@pytest.mark.slow
def test_every_recipe_runs_and_its_saved_config_repeats_it(name):
    first = train.run(config=name, steps=2, charset="kana", memories=[8])
    again = train.run(config=first.folder / "config.yaml")
    for file in ("model.safetensors", "results.csv", "config.yaml"):
        assert (first.folder / file).read_bytes() == (again.folder / file).read_bytes(), file


def trained_weights(changes):
    recipe = validate_settings(Recipe, unflatten(TINY | changes))
    model, *_ = fit(make_task(recipe, load_glyph_set(recipe)), Path())
    return torch.cat([parameter.flatten() for parameter in model.parameters()])


SHAPES = [
    {"model.depth": 2},
    {"model.heads": 2},
    {"model.width": 24},
    {"model.key_dim": 5},
]


@pytest.mark.parametrize(
    "change",
    [
        *SHAPES,
        *(
            {name: value}
            for name, value in {
                "seed": 1,
                "lr": 0.01,
                "steps": 7,
                "batch": 32,
                "train_memories": 5,
                "flip": 0,
                "warmup": 0.5,
                "decay": 1,
                "clip": 0.001,
                "optimizer": "muon",
                "weight_decay": 0.1,
                "curriculum": 1,
                "model.head_start": False,
                "similarity": 0.9,
                "charset": "latin",
                "size": 12,
                "task": "causal",
                "model.context_store": "relu",
                "model.weight_store": "swiglu-untied",
                "model.weight_memories": 9,
                "trainer.accumulate_grad_batches": 2,
                "trainer.precision": "bf16-mixed",
            }.items()
        ),
        {"trainer.precision": "64"},
        {"model.weight_store": "none"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_option_changes_the_model(change):
    changed = trained_weights(change)
    assert changed.isfinite().all()
    assert not torch.equal(trained_weights({}), changed)


@pytest.mark.parametrize("change", SHAPES, ids=str)
@pytest.mark.parametrize(
    "task",
    [
        {"task": "causal"},
        {"task": "weights", "model.context_store": "none", "memories": [8], "train_memories": 128},
    ],
    ids=["causal", "weights"],
)
def test_the_shape_counts_in_every_recipe(task, change):
    assert len(trained_weights(task)) != len(trained_weights(task | change))


@pytest.mark.parametrize("task", ["context", "causal", "weights"])
def test_dim_is_short_for_the_key_dimension(task):
    def resolved(**typed):
        return resolve_settings("train", train.run.flags, {"task": task, **typed}).flat()

    assert resolved(dim="5") == resolved(**{"model.key_dim": 5}) != resolved()


def test_deeper_models_with_heads_are_examined(tiny):
    results = tiny(model={"depth": 2, "heads": 2})
    assert results.summary["state_size"] == 2 * 2 * 8 * (16 + 8)
    assert results.table["isr"].notna().all()


def test_flags_override_a_recipe():
    cli.main(["train", "--config", "smoke", "--out", "x", *as_flags(TINY), "--tuning=True"])
    saved = read_config(Path("x/config.yaml"))
    assert (saved["steps"], saved["lr"], saved["tuning"]) == ("6", "0.003", "true")


def test_a_typed_flag_beats_the_setting_that_would_stand_in_for_it(tiny):
    Path("mine.yaml").write_text("dim: 8\ntext: abcdefghijklmnopqrstuvwxyz\n")
    model = load_model(tiny(config="mine.yaml", model={"key_dim": 4}).folder)
    assert model.task.recipe.key_dim == 4
    assert "あ" in model.task.glyphs.chars


@pytest.mark.parametrize("null", ["null", "None"])
def test_a_sweeps_null_unsets_a_number_a_list_or_a_switch(null):
    typed = ["--model.key_dim", "4", "--memories", "4", "--wandb.log_model"]
    names = ["model.key_dim", "memories", "wandb.log_model", "start_from"]
    assert train.run.parse([*typed, *(f"--{name}={null}" for name in names)]) == dict.fromkeys(
        names
    )


def test_none_means_no_characters_only_in_a_sweep(monkeypatch):
    assert train.run.parse(["--char=None"]) == {"char": "None"}
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    assert train.run.parse(["--char=None", "--text=null"]) == {"char": None, "text": "null"}


def test_none_can_be_among_the_values_that_python_varies():
    results = compare.run(**TINY, stores="outer", vary={"model.key_dim": [None, 4]}, jobs=1)
    models = [load_model(results.folder / name) for name in results.summary["members"]]
    assert [model.task.recipe.model.key_dim for model in models] == [None, 4]


def test_null_is_a_word_like_any_other_in_text():
    cli.main(["glyphs", "--text", "null", "--out", "x"])
    assert sorted(load_glyphs(font="x")["char"]) == ["l", "n", "u"]


@pytest.mark.parametrize(
    ("name", "memories"), [("smoke", [4, 9]), ("weights-large", [94]), ("weights-random", [94])]
)
def test_a_recipes_own_memories_shrink_to_fit(name, memories, capsys):
    results = train.run(config=name, charset="ascii", steps=2)
    assert results.table["memories"].tolist() == memories
    assert ("only 9 test glyphs" in capsys.readouterr().out) == (name == "smoke")
