"""The Makefile's setting up, and the package as pip installs it, run far from the source."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.helpers import ROOT, TINY, need, run

SOURCE = ["toyformer", "train", "demos", "configs", "pyproject.toml", "README.md", "LICENSE"]


@pytest.fixture
def make():
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    program = need(shutil.which("make"), "make")
    return lambda *words, **options: run(program, *words, env={"MAKEFLAGS": None}, **options)


@pytest.mark.slow
def test_make_recovers_after_venv_failed_halfway(make):
    # As on Debian without python3-venv: the folder and its Python are made, and pip is not.
    broken = Path("broken")
    broken.write_text(f'#!/bin/sh\n[ "$1" = -c ] || ! "{sys.executable}" "$@" --without-pip\n')
    broken.chmod(0o755)
    make(".venv/core", "PYTHON=./broken", "INSTALL=true", status=2)
    assert Path(".venv/bin/python").exists()
    install = "INSTALL=.venv/bin/python -m pip --version && echo"
    assert "--editable ." in make(".venv/core", f"PYTHON={sys.executable}", install).stdout

    Path(".venv/ready").unlink()  # a working environment that make did not create is kept
    make(".venv/ready", "PYTHON=./broken")
    assert Path(".venv/core").exists()


@pytest.mark.parametrize("target", ["test", "test-long", "quick", "bench"])
def test_make_installs_the_peer_that_tests_compare_with(make, target):
    assert "--no-deps fla-core" in make("--dry-run", target).stdout


# No guard around it, and the first model waits until another process has taken the second.
THREE_USES = f"""
import pathlib, time, toyformer
from lightning.pytorch.callbacks import LambdaCallback
from toyformer.demos import recall
from toyformer.train import compare, train

def wait(*_):
    while not pathlib.Path("stores/relu/config.yaml").exists():
        time.sleep(0.05)

assert "wheel" in pathlib.Path(toyformer.__file__).parts
train.run(config="smoke", steps=3, out="model")
recall.run(charset="kana", memories=[16], out="demo")
compare.run(
    **{TINY!r}, stores=["outer", "relu"], jobs=2, wandb={{"mode": "offline"}}, out="stores",
    callbacks=[LambdaCallback(on_train_start=wait)],
)
"""


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.slow
def test_a_wheel_and_a_git_url_install_the_same_copy_which_serves_the_three_uses(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in SOURCE:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    author = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "source"]):
        run(need(shutil.which("git"), "git"), "-C", source, *author, *step)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", source)
    alone = ["--no-deps", "--no-index", "--no-build-isolation"]
    for site, target in [("wheel", *Path("dist").glob("*.whl")), ("git", f"git+{source.as_uri()}")]:
        run(sys.executable, "-m", "pip", "install", *alone, "--target", site, target)
    shutil.rmtree(source)
    assert files_in("git/toyformer") == files_in("wheel/toyformer")
    assert files_in(ROOT / "toyformer").items() < files_in("wheel/toyformer").items()

    # As in a clone, the working folder holds a package of the same name that must not be used.
    Path("toyformer").mkdir()
    Path("toyformer/__init__.py").write_text("raise ImportError")
    Path("wheel/bin/uses.py").write_text(THREE_USES)
    # -S leaves out the editable install, so that only the dependencies are borrowed.
    python = [sys.executable, "-S"]
    env = {"PYTHONPATH": f"{tmp_path / 'wheel'}:{sysconfig.get_path('purelib')}"}
    assert "compare" in run(*python, "wheel/bin/toyformer", "--help", env=env).stdout
    run(*python, "wheel/bin/uses.py", env=env)
    for made in ("model/model.safetensors", "demo/animation.gif", "stores/report.html"):
        assert Path(made).exists()
    assert len(list(Path("stores/wandb").glob("offline-run-*"))) == 3
