"""The predictions against closed forms, known values and simulation."""

import itertools
import math

import pytest
import torch
from scipy.special import gammaln, ive
from torch.nn.functional import normalize

from tests.stores.definitions import DECAYING
from toyformer import STORES, GatedStore, InputError, make_store
from toyformer.stores import theory
from toyformer.stores.theory.setting import Setting
from toyformer.support.randomness import generator, noisy_queries, unit_vectors

NO_FORMULA = ("kda", "softmax-rope")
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


@pytest.mark.parametrize("name", ["mesanet:ridge=0", *NO_FORMULA])
def test_no_formula_is_never_guessed(name):
    assert math.isnan(make_store(name).predicted_isr(100, 64))
    assert math.isnan(make_store(name).capacity(64))


def simulate_by_age(spec, memories, dim, similarity=1.0, trials=100, keys=None, per_target=False):
    """Return the mean squared interference and signal at each age, newest first."""
    rng = generator("simulation")
    keys = unit_vectors(rng, trials, memories, dim) if keys is None else keys
    weights = make_store(spec).weights(noisy_queries(rng, keys, similarity), keys).double()
    if per_target:  # which cancels a softmax's normaliser, as the law for a gate does
        weights = weights / weights.diagonal(0, 1, 2)[..., None]
    signal = weights.diagonal(0, 1, 2).square()
    return (weights.square().sum(-1) - signal).mean(0).flip(0), signal.mean(0).flip(0)


@pytest.mark.parametrize(
    ("spec", "dim", "similarity"),
    [
        *itertools.product(["mamba2", "delta", "gated-deltanet", "gla"], [16, 64], [1]),
        ("gla", 32, 0.8),
        ("gated-deltanet:rate=0.5:keep=0.95", 32, 0.8),
        ("mesanet", 64, 1),
        ("mesanet:ridge=1", 32, 0.8),
        ("forgetting-attention:beta=3", 32, 0.9),
    ],
)
def test_isr_by_age_is_as_simulated(spec, dim, similarity):
    store, count = make_store(spec), 4 * dim
    trials, attention = 6400 // dim, store.family == "selective"
    noise, signal = simulate_by_age(spec, count, dim, similarity, trials, per_target=attention)
    predicted = [
        store.predicted_isr(count, dim, similarity=similarity, age=a) for a in range(count)
    ]
    ages = [age for age in range(4, count) if predicted[age] <= 3]
    assert len(ages) > 8
    assert (noise / signal).sqrt()[ages].tolist() == pytest.approx(
        [predicted[a] for a in ages], 0.1
    )


@pytest.mark.parametrize(
    ("spec", "memories", "dim", "similarity"),
    [
        ("least-squares:ridge=0.1", 64, 64, 0.8),
        ("least-squares:ridge=0.5", 128, 64, 1),
        ("window:beta=2", 12, 16, 1),
        ("top-k", 200, 16, 1),
        ("top-k:k=8:beta=2", 100, 32, 0.8),
    ],
)
def test_where_all_ages_are_alike_the_isr_is_as_simulated(spec, memories, dim, similarity):
    noise, signal = simulate_by_age(spec, memories, dim, similarity)
    predicted = make_store(spec).predicted_isr(memories, dim, similarity=similarity)
    assert float(noise.sum() / signal.sum()) ** 0.5 == pytest.approx(predicted, 0.07)


@pytest.mark.parametrize("name", [*DECAYING, "delta", "window", "gla"])
def test_with_no_age_the_prediction_is_for_the_oldest_memory(name):
    isr = make_store(name).predicted_isr
    assert isr(40, 64) == isr(40, 64, age=39)
    assert isr(80, 64) > isr(80, 64, age=0)


def test_known_values_by_age():
    delta, gated = make_store("delta"), make_store("gated-deltanet:keep=0.99")
    found = [
        s.predicted_isr(4 * d, d, age=a) for s, d in [(delta, 16), (gated, 64)] for a in (1, 8, 32)
    ]
    assert found == pytest.approx([0.358, 1.27, 6.23, 0.152, 0.472, 1.35], 0.005)
    assert make_store("window:size=100").capacity(64) == 100
    window = make_store("window:size=8").predicted_isr
    assert window(100, 16, age=7) == make_store("softmax").predicted_isr(8, 16)
    assert window(100, 16, age=8) == math.inf
    with pytest.raises(InputError, match="age must lie between 0 and 99"):
        window(100, 16, age=100)


@pytest.mark.parametrize(
    "spec",
    [
        *(n for n in STORES if n not in NO_FORMULA),
        *(f"{n}:keep={k}" for n in DECAYING for k in (0, 1)),
    ],
)
def test_every_store_has_a_prediction_at_the_extremes(spec):
    isr = make_store(spec).predicted_isr
    assert isr(1, 2) == pytest.approx(0, abs=1e-7)
    assert all(
        isr(m, 4, similarity=0.9, mean_share=0.3, age=a) >= 0
        for m in (2.5, 2**60)
        for a in (None, 0, 1)
    )


@pytest.mark.parametrize("spec", ["outer", "relu2", "mamba2", "window", "top-k"])
def test_a_sample_of_cosines_predicts_keys_that_are_not_random(spec):
    keys = normalize(unit_vectors(generator("keys"), 60, 50, 32) + 0.1, dim=-1)
    cosines, store = (keys[:, :25] @ keys[:, 25:].mT).flatten(), make_store(spec)
    noise, signal = simulate_by_age(spec, 50, 32, keys=keys)
    ages = slice(12, 21) if store.forgets else slice(None)
    measured = float((noise / signal)[ages].sqrt().mean())
    predicted = theory.isr(store, Setting(50, 32, age=16, sample=cosines))
    assert predicted == pytest.approx(measured, 0.08)
    assert store.predicted_isr(50, 32, age=16) != pytest.approx(measured, 0.1) or spec == "window"


def test_a_sample_of_cosines_is_used_only_where_the_law_is_about_cosines():
    for name in ("delta", "least-squares", "mesanet"):
        assert math.isnan(theory.isr(make_store(name), Setting(10, 8, sample=torch.zeros(4))))
