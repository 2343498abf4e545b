"""What is the user's own stays with them: their glyphs, their source and their folders' names."""

import base64
import html
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.helpers import BIN, TINY, as_flags, need, run
from toyformer import InputError, load_model
from toyformer.commands import glyphs, report
from toyformer.demos import recall, weights
from toyformer.reporting.wandb_logging.withheld_files import withholding_notice
from toyformer.runs.folder import load_settings
from toyformer.support.paths import shorten_paths, shorten_paths_in_command, shorten_paths_in_data
from toyformer.train import compare, evaluate

SECRET = "a gate that nobody else has thought of"
STORE = f"""
import toyformer

class Mine(toyformer.GatedStore):
    def gate(self, similarity):  # {SECRET}
        return similarity.relu() ** 2
"""
SCRIPT = f"""
import sys
from toyformer import cli

for command in sys.argv[1:]:  # {SECRET}
    cli.main(command.split("|"))
"""
OWN = {name: value for name, value in TINY.items() if name != "charset"}
OFFLINE = {"mode": "offline"}
HAN = "".join(map(chr, range(0x4E00, 0x4E60)))
NOTICE = "W&B did not get"


def pictures_in(folder, seed=0):
    folder.mkdir(parents=True)
    for number, pixels in enumerate(np.random.default_rng(seed).random((80, 16, 16)) < 0.3):
        Image.fromarray(~pixels).save(folder / f"{number}.png")
    return folder


@pytest.fixture
def home(tmp_path):
    """The user's folder, whose name must not leave the machine."""
    pictures_in(tmp_path / "my hideaway/scans")
    return tmp_path / "my hideaway"


def offline_files(folder):
    """All that W&B keeps of a run, but for its debug logs, which are never uploaded."""
    paths = [p for p in Path(folder, "wandb").rglob("*") if p.is_file() and p.suffix != ".log"]
    assert any(path.suffix == ".wandb" for path in paths)
    return [path.read_bytes() for path in paths]


def found_in(handed, table):
    sought = {"table": table.read_bytes(), "source": SECRET.encode(), "path": b"hideaway"}
    return {name for name, data in sought.items() if any(data in each for each in handed)}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["online", pytest.param("offline", marks=pytest.mark.long)])
@pytest.mark.parametrize("log_model", [False, True])
def test_own_glyphs_and_source_reach_wandb_only_on_request(server, home, mode, log_model):
    """The user works from a script in a git repository, and their account has code saving on."""
    git = [need(shutil.which("git"), "git"), "-c", "user.name=me", "-c", "user.email=me@invalid"]
    (home / "my_store.py").touch()
    for words in (["init"], ["add", "my_store.py"], ["commit", "-m", "Start"]):
        run(*git, *words, cwd=home)
    (home / "my_store.py").write_text(STORE)
    (home / "script.py").write_text(SCRIPT)
    other = pictures_in(home / "older/scans", seed=1)
    flags = [*as_flags(OWN), "--validate-every=3", f"--wandb.mode={mode}"]
    flags += ["--wandb.log_model"] * log_model
    commands = {
        "one": ["train", f"--font={home}/scans", "--model.context_store=my_store.Mine"],
        "cmp": ["compare", f"--vary=font={home}/scans,{other}", "--stores=my_store.Mine"],
    }
    commands["cmp"].append("--jobs=1")
    typed = ["|".join([*words, *flags, f"--out={home / out}"]) for out, words in commands.items()]
    env = server.environment() | {"WANDB_SAVE_CODE": "true", "WANDB_CODE_DIR": str(home)}
    printed = run(sys.executable, home / "script.py", *typed, cwd=home, env=env).stdout

    expected = {"table", "source"} if log_model else set()
    table = home / "one/glyphs.parquet"
    if mode == "offline":
        assert not server.received
        for out in commands:
            assert found_in(offline_files(home / out), table) == expected
            run(BIN / "wandb", "sync", home / out / "wandb", env=env)
    assert found_in(server.received, table) == expected
    assert len(server.models()) == 3 * log_model
    assert len(server.committed("model")) == 3 * (log_model and mode == "online")
    assert printed.count(NOTICE) == (0 if log_model else len(commands))
    models = [each for each in server.runs.values() if "test/score" in each.summary]
    assert [model.config["font"] for model in models] == ["scans"] * 3
    assert len({model.config["label"] for model in models}) == 3
    for out in commands:
        assert "hideaway" not in page_of(home / out)


@pytest.mark.usefixtures("undrawn")
def test_whose_files_are_withheld(tiny, home):
    Path("list.txt").write_text(HAN, "utf-8")
    Path("my_store.py").write_text(STORE)
    tiny(out="own", charset=None, font=home / "scans")
    assert not withholding_notice(tiny(out="plain", char="あ"))
    assert not withholding_notice(tiny(start_from="plain"))
    assert "--no-wandb.log_model" in withholding_notice(tiny(wandb={"log_model": False}))
    for changes in (
        {"charset": "list.txt"},
        {"charset": None, "text": HAN},
        {"charset": None, "font": "own/glyphs.parquet"},
        {"model.weight_store": "my_store.Mine"},
        {"start_from": "own", "font": None, "out": "child"},
        {"start_from": "child"},
    ):
        assert "your own glyphs or code" in withholding_notice(tiny(**changes)), changes


@pytest.mark.slow
def test_testing_a_model_sends_none_of_its_files(tiny, home):
    Path("my_store.py").write_text(STORE)
    custom_inputs = {
        "charset": None,
        "font": home / "scans",
        "model.context_store": "my_store.Mine",
    }
    model = tiny(out=home / "one", **custom_inputs).folder
    for results in (
        evaluate.run(folders=model, wandb=OFFLINE),
        recall.run(run=model, memories=[4], wandb=OFFLINE),
    ):
        assert not found_in(offline_files(results.folder), model / "glyphs.parquet")
        assert "hideaway" not in page_of(results.folder)


@pytest.mark.slow
def test_the_sheet_of_own_glyphs_is_sent_only_on_request(home, capsys):
    def sends_the_sheet(command, log_model=None, **flags):
        folder = command.run(wandb=OFFLINE | {"log_model": log_model}, **flags).folder
        is_sent = (folder / "sheet.png").read_bytes() in offline_files(folder)
        assert (NOTICE not in capsys.readouterr().out) == is_sent
        return is_sent

    assert not sends_the_sheet(glyphs, font=home / "scans", out="own")
    assert not sends_the_sheet(report, folders="own")
    assert sends_the_sheet(glyphs, log_model=True, font=home / "scans")
    assert sends_the_sheet(glyphs, charset="greek")


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_model_that_is_sent_by_default_has_its_paths_cut_and_opens(tiny, home):
    tiny(out=home / "first")
    folder = tiny(start_from=home / "first", wandb=OFFLINE).folder
    assert found_in(offline_files(folder), folder / "glyphs.parquet") == {"table"}
    (sent,) = folder.glob("wandb/offline-run-*/files/model")
    assert load_model(sent).draw("あ").equal(load_model(folder).draw("あ"))
    assert load_settings(folder)["start_from"] == str(home / "first")


def page_of(folder):
    """A report's text, with that of its figures."""
    page = Path(folder, "report.html").read_text("utf-8")
    figures = re.findall(r"svg\+xml;base64,([\w+/=]+)", page)
    assert figures
    return html.unescape(page) + "".join(base64.b64decode(svg).decode() for svg in figures)


@pytest.mark.slow
def test_a_report_gives_only_the_last_part_of_a_path(home):
    keys = np.random.default_rng(0).normal(size=(64, 8))
    keys[0] = 0
    np.save(home / "keys.npy", keys)
    (home / "list.txt").write_text(HAN, "utf-8")
    (home / "mine.mplstyle").write_text("lines.linewidth: 3")
    paths = {"keys": "keys.npy", "charset": "list.txt", "style": "mine.mplstyle"}
    whole = {flag: str(home / name) for flag, name in paths.items()}
    folder = weights.run(stores="outer", memories=8, out=home / "run", **whole).folder
    (home / "keys.npy").unlink()
    for page in (page_of(folder), page_of(report.run(folders=folder).folder)):
        assert "hideaway" not in page
        assert "of the rows of keys.npy" in page
        words = shlex.split(re.search("<code>(toyformer demo.*)</code>", page)[1])
        assert weights.run.parse(words[3:]).items() >= paths.items()
    assert "are gone" in page
    assert yaml.safe_load((folder / "config.yaml").read_text()).items() >= whole.items()


@pytest.mark.long
def test_a_line_is_chosen_by_its_short_label(home):
    fonts = [home / "scans", pictures_in(home / "prints", seed=1)]
    compare.run(**OWN, stores="outer", vary={"font": fonts}, jobs=1, out="cmp")
    label = "outer (font prints)"
    page = page_of(report.run(folders="cmp", stores=[label], labels={label: "Prints"}).folder)
    assert "1. Prints" in page
    assert "hideaway" not in page


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("/home/me/runs/a has not finished: go on.", "a has not finished: go on."),
        ("in /home/Me, Myself/my (old) keys/k.npy: gone", "in k.npy: gone"),
        (r"in C:\Users\My Name\k.npy or \\server\me\k.npy", "in k.npy or k.npy"),
        ("a (font ~/x/b, start_from runs/c)", "a (font b, start_from runs/c)"),
        ("a (font /x/b/) and c (font /y/d)", "a (font b/) and c (font d)"),
        ("font=/x/a,/y/b", "font=a,b"),
        ("hf://owner/model/file, steps/s, width / heads, ../runs/a", None),
    ],
)
def test_paths_are_found_in_sentences(text, cut):
    assert shorten_paths(text) == (cut or text)


@pytest.mark.parametrize("folder", ["/home/me", "/home/it's me", "/a, b: c", "~", "C:\\My Files"])
def test_a_command_keeps_its_words_and_characters_are_no_paths(folder):
    def words(path):
        return ["toyformer", "evaluate", path, "--text", "/a/b c", "--font", path, "--char=/a/b"]

    whole = f"{folder}/my scans"
    assert shlex.split(shorten_paths_in_command(shlex.join(words(whole)))) == words("my scans")
    assert shorten_paths_in_data({"text": whole, "run": whole}) == {
        "text": whole,
        "run": "my scans",
    }


def test_off_is_no_mode(tiny):
    with pytest.raises(InputError, match="disabled"):
        tiny(wandb={"mode": "off"})
