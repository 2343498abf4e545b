"""`demo edit`: one glyph changes, and the run does not."""

from pathlib import Path

import pytest

from toyformer import InputError
from toyformer.demos import edit
from toyformer.train import compare, train

TEXT = "記憶" + "".join(map(chr, range(0x6C34, 0x6C34 + 62)))
SMALL = {"config": "weights", "text": TEXT, "memories": [64], "steps": 200}


def test_an_edit_takes_and_least_squares_spares_the_rest(undrawn):
    folder = train.run(**SMALL).folder
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    table = edit.run(run=folder).table.set_index("method")
    assert table["edited"].tolist() == [1, 1]
    assert table["exact"]["rome"] == 1 > table["exact"]["delta"]
    assert {path: path.read_bytes() for path in files} == files


def test_glyphs_that_were_wrong_before_are_not_counted_as_harm(undrawn, capsys):
    trained = train.run(**SMALL | {"steps": 40})
    table = edit.run(run=trained.folder).table
    (before,) = set(table["exact_before"])
    assert before == pytest.approx(trained.table["exact"].item(), abs=1 / 63)
    assert before < 1
    assert f"{before:.1%} → " in capsys.readouterr().out


def test_an_edit_that_the_output_layer_cannot_draw_says_so(undrawn, capsys):
    results = edit.run(run=train.run(**SMALL | {"model.width": 16}).folder, into="愛")
    assert not results.table["edited"].any()
    assert results.table["edited_pixels"].between(129, 255).all()
    assert f"{results.table['edited_pixels'][0]} pixels right" in capsys.readouterr().out
    assert "cannot draw 愛 exactly at a width of 16" in " ".join(results.notes)


def test_a_new_glyph_from_outside_the_set_does_not_confuse_the_others(undrawn):
    """あ sorts before all that are stored, and so moves their rows."""
    table = edit.run(run=train.run(**SMALL).folder, into="あ").table.set_index("method")
    assert table["exact"]["rome"] == 1


@pytest.mark.slow
def test_it_draws_with_several_heads_and_a_new_glyph_that_was_never_stored():
    folder = train.run(**SMALL | {"steps": 20, "model.heads": 2}).folder
    results = edit.run(run=folder, into="あ")
    assert len(results.table) == 2
    assert all(
        (results.folder / name).exists() for name in ("grid.png", "damage.png", "report.html")
    )


@pytest.mark.usefixtures("undrawn")
def test_what_cannot_be_edited_says_why(tiny):
    stored = train.run(**SMALL | {"steps": 2}).folder
    no_mlp = train.run(**SMALL | {"steps": 2, "model.weight_store": "relu2+none"}).folder
    for cause, flags in {
        "give --run": {},
        "holds its glyphs in its context": {"run": tiny().folder},
        "its last block has no MLP": {"run": no_mlp},
        "あ was never stored in relu2, which holds 記": {"run": stored, "char": "あ"},
        "must each be one character": {"run": stored, "into": "山川"},
        "not in the font": {"run": stored, "into": "😀"},
    }.items():
        with pytest.raises(InputError, match=cause):
            edit.run(**flags, out="edited")
        assert not Path("edited/config.yaml").exists()


@pytest.mark.long
@pytest.mark.usefixtures("undrawn")
def test_an_edit_does_harm_once_the_glyphs_outnumber_the_units():
    models = compare.run(config="weights", stores=["relu2"], memories=[256, 1024], jobs=1)
    table = edit.run(run=models.folder).table
    exact = table.set_index(["memories", "method"])["exact"]
    assert table["edited"].all()
    assert exact[256, "rome"] >= 0.99 > 0.9 > exact[256, "delta"]
    assert 0.9 > exact[1024, "rome"] > exact[1024, "delta"]
