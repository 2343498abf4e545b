"""The manual's code and commands, run as written but for their length, and its notebook."""

import re
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT
from toyformer import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.M | re.S)
SHORT_TRAINING = "--steps 2 --batch 8 --memories 4 --model.width 8 --charset kana"
SHORTER = {
    "demo recall": "--queries 4",
    "demo interference": "--trials 1 --memories 16",
    "demo long-context": "--trials 1 --memories 16",
    "demo capacity": "--trials 1 --limit 16",
    "demo forgetting": "--trials 1",
    "demo gradient": "--steps 2",
    "train": SHORT_TRAINING,
    "compare": SHORT_TRAINING,
    "evaluate": "--memories 4",
}


def shortened(line):
    words = shlex.split(line, comments=True)
    assert words.pop(0) == "toyformer"
    command = " ".join(words[: 2 if words[0] == "demo" else 1])
    if "--run" in words:
        return [*words, "--memories", "4"]
    if "--resume" in words or "--start-from" in words:
        return words
    # Seeds only repeat the work. A later flag wins, and lists are added to, so cut these here.
    words = shlex.split(re.sub(r"--seeds( \d[\d-]*)+", "--seeds 0", shlex.join(words)))
    return words + SHORTER.get(command, "").split()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_page_runs(page, request):
    # Drawing would take most of the time, so it is done only where the page's code uses a figure.
    if not any(".figures" in code for _, code in BLOCK.findall(page.read_text("utf-8"))):
        request.getfixturevalue("undrawn")
    names, commands = {}, 0
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            for line in code.splitlines():
                cli.main(shortened(line))
                commands += "--resume" not in line
        elif file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        else:
            exec(code, names)
    assert len(list(Path().rglob("results.csv"))) >= commands


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_pictures_lead_somewhere(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\(([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", text)):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"
    assert "-->\n<!-- end -->" not in text, "a table is empty: run make figures"


@pytest.mark.slow
@pytest.mark.long
def test_the_notebook_runs_and_shows_its_figures():
    notebook = nbformat.read(ROOT / "demos/your_own_layer.ipynb", 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace('"smoke"', '"smoke", steps=3, memories=[4]')
        cell.source = cell.source.replace("recall.run(", "recall.run(memories=[16], ")
    NotebookClient(notebook, timeout=300).execute()
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", [])]
    assert sum("image/png" in out.get("data", {}) for out in outputs) == 3
    assert "Cube" in outputs[-1]["data"]["text/html"]
    assert "similarity**3" in next(Path("runs").glob("train-*/layers/*.py")).read_text()


@pytest.mark.slow
@pytest.mark.long
def test_the_lesson_runs_and_its_answers_are_right():
    """Each exercise is checked as it is given out, and again with the answer that is under it."""
    saved = nbformat.read(ROOT / "demos/lesson.ipynb", 4)
    assert (
        sum("image/png" in o.get("data", {}) for c in saved.cells for o in c.get("outputs", []))
        == 4
    )
    cells = []
    for cell in saved.cells:
        if answer := re.search(r"The answer</summary>\s*```python\n(.*?)```", cell.source, re.S):
            cells += map(nbformat.v4.new_code_cell, [answer[1], cells[-1].source])
        cell.source = cell.source.replace("steps=300", "steps=3")
        cells.append(cell)
    notebook = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(notebook, timeout=300).execute()
    # The kernel may send one printed line in several pieces.
    said = "".join(
        out.get("text", "") for cell in notebook.cells for out in cell.get("outputs", [])
    )
    assert re.findall(r"Right\.|Not (?:answered|quite|yet)", said) == ["Not answered", "Right."] * 4
