"""The Makefile's setting up, and the package as pip installs it, run far from the source."""

import ast
import functools
import os
import re
import shutil
import sys
import sysconfig
import threading
import venv
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import ROOT, TINY, need, run

SOURCE = ["toyformer", "train", "demos", "configs", "pyproject.toml", "README.md", "LICENSE"]
TORCH = re.search(r"^torch==(.*)", (ROOT / "constraints.txt").read_text(), re.M)[1]
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="only Linux's default has CUDA")


def add_wheel(index, name, version, *requirements):
    """Put an empty package in a folder that is laid out as a package index."""
    folder = Path("indexes", index, name)
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {each}\n" for each in requirements),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for file, text in files.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", text)


@pytest.fixture
def indexes(tmp_path):
    """Serves `usual`, which is like PyPI, and `cpu`, and lists the paths that were asked for."""
    add_wheel("usual", "torch", TORCH, "cuda", "maths")
    add_wheel("usual", "cuda", "1")
    add_wheel("usual", "maths", "1")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            server.asked.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "indexes")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def add_program(name, script):
    path = Path("programs", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def make(indexes, tmp_path):
    """Runs make on a machine that has no GPU, and whose pip knows only the loopback indexes."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    shutil.copytree(ROOT / "scripts", "scripts")
    add_program("nvidia-smi", "exit 9")  # as it does where the driver finds no GPU
    env = {name: None for name in os.environ if name.startswith("PIP_")} | {
        "MAKEFLAGS": None,
        "PATH": f"{tmp_path / 'programs'}{os.pathsep}{os.environ['PATH']}",
        "PYTHON": sys.executable,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_INDEX_URL": f"{indexes.url}/usual",
        "TORCH_CPU_INDEX": f"{indexes.url}/cpu",
        "no_proxy": "*",
    }
    program = need(shutil.which("make"), "make")
    return lambda *words, **options: run(program, *words, env=env, **options)


def make_venv(folder, version=None, with_pip=True):
    """An environment that borrows our pip, which is quick. Its Python may claim another version."""
    venv.create(folder, symlinks=True)
    (site,) = Path(folder).glob("lib/*/site-packages")
    if with_pip:
        (site / "pip").symlink_to(Path(find_spec("pip").origin).parent)
    if version:
        claim = f"import sys; sys.version_info = {version}; sys.version = '{version}'\n"
        (site / "version.pth").write_text(claim)
    return f"{folder}/bin/python"


# The made-up torch is installed in toyformer's place, as toyformer's dependency would be.
ONLY_TORCH = "INSTALL=.venv/bin/python -m pip install --constraint constraints.txt torch && echo"


def installed():
    return {path.stem for path in Path(".venv").glob("lib/*/site-packages/*.dist-info")}


@ON_LINUX
@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu_build_in", "expected", "asks_cpu_index"),
    [
        (["usual", "cpu"], {f"torch-{TORCH}+cpu"}, False),
        (["cpu"], {f"torch-{TORCH}+cpu"}, True),
        ([], {f"torch-{TORCH}", "cuda-1"}, True),
    ],
    ids=["pips-sources", "cpu-index", "default"],
)
def test_without_a_gpu_torch_comes_from_the_first_source_with_a_cpu_build(
    cpu_build_in, expected, asks_cpu_index, make, indexes
):
    for index in cpu_build_in:
        add_wheel(index, "torch", f"{TORCH}+cpu", "maths")
    add_wheel("cpu", "torch", "99+cpu")
    add_wheel("cpu", "maths", "2")
    make_venv(".venv")
    said = make(".venv/core", ONLY_TORCH).stdout
    assert installed() == expected | {"maths-1"}
    assert any(path.startswith("/cpu") for path in indexes.asked) == asks_cpu_index
    assert ("3 GB" in said) == ("cuda-1" in expected)


@ON_LINUX
@pytest.mark.slow
def test_a_gpu_gets_the_default_build_and_keeps_it_while_the_gpu_is_out_of_sight(make, indexes):
    add_wheel("cpu", "torch", f"{TORCH}+cpu", "maths")
    make_venv(".venv")
    for status in (0, 9):
        add_program("nvidia-smi", f"exit {status}")
        make("--always-make", ".venv/core", ONLY_TORCH)
        assert installed() == {f"torch-{TORCH}", "cuda-1", "maths-1"}
    assert not any(path.startswith("/cpu") for path in indexes.asked)


@pytest.mark.parametrize("version", [(3, 10, 9), (3, 15, 0)], ids=str)
def test_an_unsupported_python_is_told_which_work_before_anything_is_made(version, make):
    said = make("run", f"PYTHON={make_venv('other', version)}", status=2).stderr
    assert f"Python 3.11 to 3.14, and this is 3.{version[1]}" in said
    assert not Path(".venv").exists()


def test_a_very_old_python_can_read_the_script_that_turns_it_away():
    tree = ast.parse((ROOT / "scripts/install.py").read_text(), feature_version=(3, 6))
    modules = {node.module for node in tree.body if isinstance(node, ast.ImportFrom)}
    assert not modules & {"__future__", "importlib.metadata"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "left", [{"version": (3, 15, 0)}, {"with_pip": False}], ids=["too-new", "without-pip"]
)
def test_a_venv_that_cannot_work_is_made_again_and_installed_into(left, make):
    make_venv(".venv", **left)
    Path(".venv/ready").touch()
    Path(".venv/core").touch()
    add_wheel("usual", "torch", f"{TORCH}+cpu")
    make(".venv/core", ONLY_TORCH)
    assert f"torch-{TORCH}+cpu" in installed()
    assert not list(Path(".venv").rglob("version.pth"))


@pytest.mark.slow
@pytest.mark.long
def test_a_failed_install_goes_on_with_the_same_python_and_starts_anew_with_another(make):
    other = f"PYTHON={make_venv('other', (3, 13, 99))}"
    make(".venv/ready", other)
    Path(".venv/half-installed").touch()
    make(".venv/ready", other)
    assert Path(".venv/half-installed").exists()
    make(".venv/ready")
    assert not Path(".venv/half-installed").exists()


@pytest.mark.slow
def test_a_working_venv_is_kept_and_installed_into_once_whichever_python_runs_make(make):
    make_venv(".venv")
    Path(".venv/mine").touch()
    add_program("nvidia-smi", "exit 0")
    assert "Installing" in make(".venv/core", "INSTALL=true").stdout
    for minor in (13, 15):
        make(".venv/core", "INSTALL=false", f"PYTHON={make_venv(f'other{minor}', (3, minor, 99))}")
    assert Path(".venv/mine").exists()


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
