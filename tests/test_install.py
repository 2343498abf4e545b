"""The Makefile's setting up, and the package as pip installs it, run far from the source."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.helpers import ROOT, need, run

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


@pytest.mark.parametrize("target", ["test", "quick", "bench"])
def test_make_installs_the_peer_that_tests_compare_with(make, target):
    assert "--no-deps fla-core" in make("--dry-run", target).stdout


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_in_another_folder(route, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in SOURCE:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    if route == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", source)
        (target,) = Path("dist").glob("*.whl")
    else:
        git = [
            need(shutil.which("git"), "git"),
            "-C",
            source,
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.org",
        ]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "source"]):
            run(*git, *step)
        target = f"git+{source.as_uri()}"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    run(*pip, "--target", "site", target)
    shutil.rmtree(source)

    # -S leaves out the editable install, so that only the dependencies are borrowed.
    python = [sys.executable, "-S"]
    env = {"PYTHONPATH": f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}"}
    run(*python, "site/bin/toyformer", "demo", "recall", "--memories", 16, "--out", "demo", env=env)
    run(*python, "site/bin/toyformer", "train", "--config", "smoke", "--out", "model", env=env)
    assert Path("demo/animation.gif").exists()
    assert Path("model/model.safetensors").exists()
    for file in (ROOT / "toyformer").rglob("*.*"):
        assert "__pycache__" in file.parts or Path("site", file.relative_to(ROOT)).exists(), file
