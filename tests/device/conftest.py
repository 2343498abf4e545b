"""The device that the checks run on: a pretend one, or the GPU that `TEST_GPU` names."""

import os

import pytest

GPU = os.environ.get("TEST_GPU")


@pytest.fixture(params=[GPU] if GPU else ["cuda-rules", "mps-rules"])
def device(request):
    if GPU:
        yield GPU
        return
    from tests.device import pretend

    pretend.install()
    pretend.current = pretend.Record(mps=request.param == "mps-rules")
    yield pretend.NAME
    assert pretend.current.faults == []
