"""The quadrature against closed forms and known values."""

import math

import pytest
from scipy.special import gammaln, ive

from toyformer import GatedStore, make_store

CAPACITIES = {
    "outer": (17, 65, 129),
    "least-squares": (32, 128, 256),
    "relu": (33, 129, 257),
    "relu2": (193, 2817, 11094),
    "swiglu": (194.7, 2957, 11748),
    "relu3": (769, 38299, 292865),
    "exp2": (None, 41.5, None),
    "exp3": (None, 452, None),
    "exp4": (None, 3145, None),
    "softmax": (483, 1_272_264, 9.36e8),
    "softmax-su": (52.1, math.inf, None),
    "softmax-qwen": (483, math.inf, None),
    "softmax-yarn": (483, math.inf, None),
}


@pytest.mark.parametrize("name", CAPACITIES)
def test_capacities(name):
    for dim, expected in zip((16, 64, 128), CAPACITIES[name], strict=True):
        assert expected is None or make_store(name).capacity(dim) == pytest.approx(expected, 0.005)


def softmax_isr(memories, dim, beta, similarity=1):
    """E[e^(κs)] on the sphere is Γ(d/2) (2/κ)^ν I_ν(κ), with ν = d/2 − 1."""
    kappa, order = 2 * beta, dim / 2 - 1
    log_mean = gammaln(dim / 2) + order * math.log(2 / kappa) + math.log(ive(order, kappa))
    return math.sqrt(memories - 1) * math.exp(log_mean / 2 + beta * (1 - similarity))


@pytest.mark.parametrize("dim", [2, 3, 16, 64, 256])
@pytest.mark.parametrize(("beta", "similarity"), [(2, 1), (8, 0.6), (1000, 0.9)])
def test_softmax_equals_the_bessel_form(dim, beta, similarity):
    found = make_store(f"softmax:beta={beta}").predicted_isr(100, dim, similarity=similarity)
    assert found == pytest.approx(softmax_isr(100, dim, beta, similarity), rel=1e-5, abs=0)


def test_scalable_softmax_reaches_one_where_the_bessel_form_does():
    count = make_store("softmax-su").capacity(16)
    assert softmax_isr(count, 16, 4 * math.log(count) / math.log(1024)) == pytest.approx(1)


def test_a_users_gate_is_predicted():
    class Cube(GatedStore):
        def gate(self, similarity):
            return similarity**3

    assert Cube().capacity(64) == pytest.approx(1 + 64 * 66 * 68 / 15)
    assert Cube().predicted_isr(10, 64, similarity=0.5) == pytest.approx(
        8 * Cube().predicted_isr(10, 64)
    )


def test_a_mean_in_the_values_hurts_only_gates_with_a_mean():
    outer, relu = make_store("outer"), make_store("relu")
    assert outer.predicted_isr(512, 64, mean_share=0.38) == pytest.approx(
        outer.predicted_isr(512, 64)
    )
    assert relu.predicted_isr(512, 64, mean_share=0.38) == pytest.approx(15.9, 0.02)


def test_least_squares_peaks_at_the_dimension():
    isr = make_store("least-squares").predicted_isr
    assert (isr(64, 64), isr(64, 64, similarity=0.8)) == (0, math.inf)
    assert isr(60, 64, similarity=0.8) == pytest.approx(2.9, 0.01)
    assert make_store("least-squares").capacity(48, similarity=0.99) < 48


@pytest.mark.parametrize("name", ["delta", "least-squares:ridge=0.5"])
def test_no_formula_is_never_guessed(name):
    assert math.isnan(make_store(name).predicted_isr(100, 64))
    assert math.isnan(make_store(name).capacity(64))
