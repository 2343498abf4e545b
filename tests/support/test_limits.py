"""Machines that give a process less than they have."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from tests.helpers import TINY, as_flags, run
from toyformer import InputError
from toyformer.support import limits
from toyformer.tasks import Task
from toyformer.train import compare, train

GB = 2**30
DOCKER = {"own": "0::/", "cpu.max": "200000 100000", "memory.max": 2 * GB}
DOCKER_V1 = {
    "own": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc",
    "memory/memory.limit_in_bytes": 2 * GB,
    "cpu,cpuacct/cpu.cfs_quota_us": 200000,
    "cpu,cpuacct/cpu.cfs_period_us": 100000,
}
SLURM = {
    "own": "0::/slurm/job_7/step_0",
    "slurm/memory.max": 100 * GB,
    "slurm/job_7/memory.max": 2 * GB,
    "slurm/job_7/step_0/memory.max": "max",
    "slurm/job_7/step_0/cpu.max": "max 100000",
}
UNLIMITED_V1 = DOCKER_V1 | {
    "memory/memory.limit_in_bytes": 9223372036854771712,
    "cpu,cpuacct/cpu.cfs_quota_us": -1,
}


@pytest.fixture
def large_host(tmp_path, monkeypatch):
    """Simulate 16 cores and 256 GB, and yield a function that sets the cgroups and affinity."""
    root = tmp_path / "cgroups"
    memory = SimpleNamespace(total=256 * GB, available=200 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(limits, "CGROUPS", root)
    monkeypatch.setattr(limits, "OWN_CGROUPS", root / "own")

    def arrange(files, cores=16):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")
        limits.resource_limits.cache_clear()

    yield arrange
    limits.resource_limits.cache_clear()


class Counted(Exception):
    """Ends a comparison as soon as its number of jobs is known."""


@pytest.mark.parametrize(
    ("files", "cores", "each", "jobs"),
    [
        pytest.param(DOCKER, 16, 0.1, 2, id="a quota"),
        pytest.param(DOCKER_V1, 16, 0.1, 2, id="a quota in version 1"),
        pytest.param(DOCKER | {"cpu.max": "50000 100000"}, 16, 0.1, 1, id="half a core"),
        pytest.param(SLURM, 2, 0.1, 2, id="chosen cores"),
        pytest.param(SLURM, 16, 0.6, 3, id="little memory"),
        pytest.param(UNLIMITED_V1, 16, 0.6, 16, id="no limit"),
        pytest.param({}, 16, 0.6, 16, id="no cgroups"),
    ],
)
def test_the_jobs_keep_to_a_containers_share(files, cores, each, jobs, large_host, monkeypatch):
    def count(jobs, advance):
        raise Counted(jobs)

    large_host(files, cores)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    monkeypatch.setattr(Task, "estimate_peak_floats", lambda _: each * GB / 4)
    monkeypatch.setattr("toyformer.training.comparison.WorkerPool", count)
    with pytest.raises(Counted, match=f"^{jobs}$"):
        compare.run(**TINY, stores="outer", seeds=list(range(17)))


@pytest.mark.parametrize("files", [DOCKER, DOCKER_V1, SLURM], ids=["docker", "v1", "slurm"])
def test_a_model_that_fits_the_host_but_not_the_container_is_refused(files, large_host):
    large_host(files)
    with pytest.raises(InputError, match=r"over 80% of this machine's 2\.0 GB"):
        train.run(**TINY | {"model.width": 4096, "model.weight_memories": 16384})


UNDER_ULIMIT = """
import resource, psutil, toyformer.cli, toyformer.train.train
most = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (most, most))
toyformer.cli.main()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces `ulimit -v`")
def test_a_model_too_large_for_ulimit_is_a_message():
    flags = as_flags(TINY | {"model.width": 2048, "model.weight_memories": 8192})
    one_thread = {"OMP_NUM_THREADS": "1"}
    done = run(sys.executable, "-c", UNDER_ULIMIT, "train", *flags, env=one_thread, status=1)
    assert "toyformer: error: out of memory" in done.stderr
    assert "Traceback" not in done.stderr
