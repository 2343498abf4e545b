"""`make test-gpu`, as far as it can be tested without a GPU."""

import sys

import pytest

from tests import on_gpu
from tests.helpers import ROOT, run

SEES_THE_GPU = "import os; assert os.environ['TEST_GPU'] == 'cuda'"


@pytest.mark.slow
@pytest.mark.skipif(on_gpu.find_gpu() == "mps", reason="MPS cannot be hidden")
def test_without_a_gpu_it_says_so_and_does_not_pass():
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    done = run(sys.executable, "-m", "tests.on_gpu", cwd=ROOT, env=hidden, status=1)
    assert done.stderr.startswith("Nothing was tested")
    assert "finds no GPU" in done.stderr


@pytest.mark.parametrize(
    ("code", "seconds", "outcome", "status"),
    [
        (SEES_THE_GPU, 60, "passed", 0),
        ("raise SystemExit(3)", 60, "failed", 1),
        ("import time; time.sleep(600)", 0.1, "ran out of time", 1),
    ],
)
def test_each_stage_is_run_and_reported(code, seconds, outcome, status, monkeypatch, capsys):
    stages = [("tests", ["-c", code], seconds), ("benchmark", ["-c", SEES_THE_GPU], 60)]
    monkeypatch.setattr(on_gpu, "find_gpu", lambda: "cuda")
    monkeypatch.setattr(on_gpu, "stages", lambda gpu: stages)
    with pytest.raises(SystemExit) as leaving:
        on_gpu.main()
    tests, benchmark = capsys.readouterr().out.splitlines()
    assert leaving.value.code == status
    assert tests.startswith(f"The tests on cuda {outcome}")
    assert benchmark.startswith("The benchmark on cuda passed")


@pytest.mark.long
def test_the_real_stages_start():
    (_, tests, _), (_, benchmark, _) = on_gpu.stages("cpu")
    few = ["-k", "test_a_store_in_the_weights", "--numprocesses", 0]
    done = run(sys.executable, *tests, *few, cwd=ROOT, env={"TEST_GPU": "cpu"})
    assert " passed" in done.stdout
    assert "a decoded token" in run(sys.executable, *benchmark, cwd=ROOT, timeout=1800).stdout
