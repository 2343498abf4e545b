import shutil
from unittest.mock import patch

import pytest

from tests.helpers import TINY


@pytest.fixture(scope="package")
def trained_once(tmp_path_factory):
    from toyformer.train import compare

    folder = tmp_path_factory.mktemp("trained")
    with patch("toyformer.workflow.job.write_figures", lambda *_: []):
        compare.run(**TINY, stores=["outer", "relu"], similarity=0.7, jobs=1, out=folder)
    return folder


@pytest.fixture
def cmp(trained_once):
    """The folder cmp, with tiny models of outer and relu that were trained on noisy queries."""
    shutil.copytree(trained_once, "cmp")
