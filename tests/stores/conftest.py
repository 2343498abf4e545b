import pytest

from toyformer.stores.kernels import blocks


@pytest.fixture(params=["whole", "in blocks"])
def whole_or_blockwise(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(blocks, "CPU_BLOCK_SIZE", 2**11)
        monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 24)
        monkeypatch.setattr(blocks, "MIN_BLOCK_ROWS", 24)
        monkeypatch.setattr("toyformer.stores.kernels.delta.SEGMENT_LENGTH", 70)
