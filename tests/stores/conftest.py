import pytest

from toyformer.stores.kernels import blocks


@pytest.fixture(params=["whole", "in blocks"])
def either_path(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(blocks, "BLOCK", 2**11)
        monkeypatch.setattr(blocks, "ROWS", 24)
        monkeypatch.setattr(blocks, "FEWEST_ROWS", 24)
        monkeypatch.setattr("toyformer.stores.kernels.linear.SEGMENT", 70)
