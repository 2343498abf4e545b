import math

import numpy as np
import pytest

from toyformer.evaluation.scaling import fit_power_law


@pytest.mark.parametrize("exponent", [-0.5, 0, 1, 1.87, 3])
def test_an_exact_power_law_gives_its_exponent(exponent):
    x = [3, 8, 16, 100]
    assert fit_power_law(x, [0.7 * d**exponent for d in x]) == pytest.approx((exponent, 0))


@pytest.mark.parametrize(
    ("x", "y", "exponent"),
    [
        ([], [], math.nan),
        ([8], [9], math.nan),
        ([8, 8], [9, 10], math.nan),
        ([8, 16], [10, 40], 2),
        ([8, 16, 16], [10, 40, 40], 2),
    ],
)
def test_fewer_than_three_sizes_give_no_error(x, y, exponent):
    fit = fit_power_law(x, y, [1] * len(x))
    assert fit == pytest.approx((exponent, math.nan), nan_ok=True)


def test_scattered_points_give_the_error_of_least_squares():
    x, y = [8, 16, 32, 64, 100], [65, 215, 568, 2000, 3000]
    (slope, _), covariance = np.polyfit(np.log(x), np.log(y), 1, cov=True)
    assert fit_power_law(x, y) == pytest.approx((slope, math.sqrt(covariance[0, 0])))


def test_uncertain_points_that_happen_to_line_up_still_give_an_error():
    x = np.array([8, 16, 32])
    noise = np.random.default_rng(0).normal(0, 0.05, (3, 4000))
    slopes = np.polyfit(np.log(x), np.log(x)[:, None] + noise, 1)[0]
    assert fit_power_law(x, x, 0.05 * x).error == pytest.approx(slopes.std(), rel=0.05)
