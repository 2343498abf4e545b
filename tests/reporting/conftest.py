import numpy as np
import pandas as pd
import pytest

from tests.helpers import RELEASED
from toyformer.runs.folder import load_results


@pytest.fixture
def comparison():
    """The released comparison of delta and least-squares, freshly read."""
    return load_results(RELEASED / "comparison")


@pytest.fixture
def three_seeds(comparison):
    """The same, as if it had three seeds whose `identified` is 0.3, 0.4 and 0.5."""
    seeds = [comparison.table.assign(seed=n, identified=0.3 + n / 10) for n in np.arange(3)]
    comparison.table = pd.concat(seeds, ignore_index=True)
    return comparison
