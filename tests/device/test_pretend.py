"""Runs the checks beside this file in processes of their own, which the pretend device needs."""

import sys

import pytest

from tests.helpers import ROOT, run

pytestmark = pytest.mark.slow

PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]


def check(*arguments):
    run(*PYTEST, *arguments, cwd=ROOT / "tests/device", env={"TEST_GPU": None}, timeout=1800)


def test_every_store_and_every_command():
    check("check_layers.py", "check_commands.py", "-m", "not long")


@pytest.mark.long
@pytest.mark.parametrize("rules", ["cuda-rules", "mps-rules"])
@pytest.mark.parametrize("file", ["check_layers.py", "check_commands.py"])
def test_the_other_paths_through_them(file, rules):
    check(file, "-m", "long", "-k", rules)
