import shutil
from pathlib import Path

import pytest

from tests.helpers import DATA
from tests.releases.saved import RELEASES


@pytest.fixture(autouse=True)
def users_modules(own_folder):
    for path in DATA.glob("my_*.py"):
        shutil.copy(path, ".")


@pytest.fixture
def run(request, own_folder):
    """A copy of a saved run, beside the other runs of its release, to which it may refer."""
    release, name = request.param.split("/", 1)
    shutil.copytree(RELEASES[release], ".", dirs_exist_ok=True)
    return Path(name)
