"""A model's own quantisers, judged by qonnx's functions in float32."""

import numpy as np
import pytest
from qonnx.custom_op.general.bipolar_quant import binary_quant
from qonnx.custom_op.general.intquant import int_quant, max_int, min_int

from twncc.ir.check import check_network
from twncc.ir.graph import Graph
from twncc.ir.model import evaluate, quantize_input
from twncc.ir.ops import Dense, Relu
from twncc.passes.convert import convert
from twncc.passes.real import QONNX_ROUNDINGS, Function, Quantizer, Scale, batch_norm

F = np.float32
MODES = sorted(QONNX_ROUNDINGS)


def quant(name, step, bits, mode="ROUND", *, zero=0.0, signed=True, narrow=False):
    """Our layer, and qonnx's function."""
    step, zero, width = np.asarray(step, F), np.asarray(zero, F), np.asarray(bits, F)
    low, high = (int(end(signed, narrow, bits)) for end in (min_int, max_int))
    ours = Quantizer(
        name, low, high, step.astype(float), zero.astype(float), QONNX_ROUNDINGS[mode], F
    )
    return ours, lambda x: int_quant(x, step, zero, width, signed, narrow, mode)


def scale(name, a, b=0.0):
    """A Mul and an Add, of which each rounds to float32."""
    a, b = np.asarray(a, F), np.asarray(b, F)
    times = Scale(f"{name}_times", a.astype(float)), lambda x: x * a
    return times, (Scale(name, 1.0, b.astype(float)), lambda x: x + b)


def check(pairs, x, *, data=True):
    """The network for `pairs`, after checking that it gives qonnx's level for all of `x`."""
    x = np.asarray(x, F)
    graph = Graph(tuple(ours for ours, _ in pairs), {"input": x.shape[1:]})
    options = {} if data else {"headroom": 4, "input_range": (x.min(), x.max())}
    network = convert(graph, x if data else x[:3], name="net", **options).network
    check_network(network)
    expected = x
    for _, theirs in pairs:
        expected = theirs(expected)
    found = evaluate(network, quantize_input(network.input, x)) * 2.0 ** -network.tensors[-1].frac
    step = graph.layers[-1].gain
    wrong = np.abs(found - expected) > (np.min(step) / 64 if np.any(np.log2(step) % 1) else 0)
    assert not wrong.any(), (x[wrong.any(axis=-1)][:4], found[wrong][:4], expected[wrong][:4])
    return network


def quarters(reach):
    """All quarters near zero and near both ends of `reach`, and some between."""
    near = np.arange(-40, 41) / 4
    between = np.random.default_rng(0).integers(-4 * reach, 4 * reach, 400) / 4
    return np.concatenate([near, near + reach, near - reach, between])[:, None]


def test_the_halves_of_each_mode():
    right = {"HALF_UP": [1, -2, -3], "HALF_DOWN": [0, -1, -2], "ROUND": [0, -2, -2]}
    for mode, levels in right.items():
        network = check([quant("in", 0.5, 8), quant("q", 1, 4, mode)], [[0.5], [-1.5], [-2.5]])
        assert evaluate(network, np.array([[1], [-3], [-5]])).ravel().tolist() == levels


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("bits", [2, 4, 12, 20])
def test_every_rounding_at_any_width(mode, bits):
    x, q = quarters(1 << (bits - 1)), quant("q", 1, bits, mode)
    swap = np.array([[0, 1], [-1, 0]], F)
    dense = Dense("dense", swap.astype(float)), lambda x: x @ swap
    check([q], x)
    check([quant("in", 0.25, 24), q], x)
    if bits < 20:
        for data in (True, False):
            check([dense, q], np.hstack([x, x[::-1]]), data=data)


@pytest.mark.parametrize("mode", MODES)
def test_the_host_rounds_values_that_are_one_bit_from_a_threshold(mode):
    halves = np.array([-3, -2.5, -1, -0.5, 0.5, 1, 1.5, 2.5, 3], F)
    x = np.concatenate([np.nextafter(halves, F(9)), np.nextafter(halves, F(-9))])
    # qonnx's own sum with a half rounds up from just below one.
    check([quant("q", 1, 4, mode)], x[np.abs(x) >= 0.5][:, None])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "form",
    [{"zero": 3}, {"zero": -2, "narrow": True}, {"signed": False, "narrow": True, "zero": 5}],
    ids=["odd zero point", "narrow", "narrow and unsigned"],
)
def test_zero_points_and_narrow_ranges(mode, form):
    relu = Relu("relu"), lambda x: np.maximum(x, 0)
    for before in ([], [quant("in", 0.25, 8)], [quant("in", 0.25, 8), relu]):
        check([*before, quant("q", 1, 4, mode, **form)], quarters(16))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("steps", [(0.1, 0.2), (0.3, 0.1), (1, 6), (0.37, 0.61), (0.1, [0.2, 0.4])])
def test_two_quantisers_in_a_row(mode, steps):
    x = np.arange(-128, 128, dtype=F)[:, None] * F(steps[0]) * np.ones(2, F)
    check([quant("first", steps[0], 8), quant("second", steps[1], 7, mode)], x)


def test_halves_go_to_even_with_a_wide_result_and_a_step_of_six():
    x = np.random.default_rng(0).integers(-(2**21), 2**21, (4000, 1))
    check([quant("first", 1, 23), quant("second", 6, 20)], x)


def test_a_quantiser_that_changes_nothing_costs_nothing():
    layers = [quant("in", 0.25, 8), quant("a", 0.5, 4), quant("b", 0.5, 4), quant("c", 0.125, 8)]
    assert len(check(layers, quarters(16)).layers) == 1


@pytest.mark.parametrize("rounded", [False, True], ids=["by the host", "after a quantiser"])
@pytest.mark.parametrize("small", [1e-6, -1e-6, 1e-20, 1e12])
def test_a_sign_switches_at_the_mean_however_unequal_the_scales(small, rounded):
    x = np.arange(-20, 21)[:, None] * np.ones(2)
    sign = Quantizer.bipolar("sign", 1.0, dtype=F), lambda x: binary_quant(x, F(1))
    for mean in (10.5, 10):
        norm = batch_norm("bn", mean=mean, variance=1, epsilon=0, gamma=[1, small])
        theirs = lambda x, mean=mean: (x - F(mean)) * np.array([1, small], F)  # noqa: E731
        check([quant("in", 1, 8)] * rounded + [(norm, theirs), sign], x)


@pytest.mark.parametrize("seed", range(12))
def test_every_channel_switches_where_the_model_does(seed):
    random = np.random.default_rng(seed)
    a = random.choice([-1, 1], 8) * 10 ** random.uniform(-7, 1, 8)
    middle, level = random.uniform(-1500, 1500, 8), random.choice([-0.5, 0.5, 1], 8)
    q = quant("q", 1, random.choice([2, 4, 8]), MODES[seed % len(MODES)])
    x = np.arange(-2048, 2048)[:, None] * np.ones(8)
    a[np.abs(a) < 1e-5] *= 100  # Or float32 would not resolve the sum with the level.
    check([quant("in", 1, 12), *scale("bn", a, level - a * middle), q], x)


@pytest.mark.parametrize(("bits", "kind"), [(8, "table"), (12, "thresholds"), (20, "thresholds")])
def test_a_function_between_quantisers_is_one_exact_layer(bits, kind):
    tanh, x = (Function("tanh", np.tanh), np.tanh), np.arange(-2048, 2048)[:, None] / 512
    network = check([quant("in", 2.0 ** (3 - bits), bits), tanh, quant("q", 1 / 8, 4)], x)
    assert [layer.kind for layer in network.layers] == [kind]


@pytest.mark.parametrize("function", [np.tanh, np.abs, lambda x: x * (x - 1) * (x + 1)])
@pytest.mark.parametrize("bits", [10, 16])
def test_a_function_switches_where_the_model_does_in_every_channel(function, bits):
    x = np.arange(-(1 << bits - 1), 1 << bits - 1)[:, None] * np.ones(4) / (1 << bits - 3)
    before = scale("bn", [0.37, -1.3, 900, 0], [0.1, -0.7, 3, 0.4])
    ours = Function("f", function)
    curve = ours, lambda x: function(x.astype(float)).astype(F)
    after = scale("gain", [1, 1, -0.5, 2], [0, 0.2, 0, 0])
    check([quant("in", 2.0 ** (3 - bits), bits), *before, curve, *after, quant("q", 0.11, 5)], x)


def test_ties_between_wide_quantisers_with_a_step_per_channel():
    x = np.arange(-4096, 4096, dtype=F)[:, None] * F(0.1) * np.ones(2, F)
    check([quant("first", 0.1, 13), quant("second", [0.2, 0.4], 12)], x)
