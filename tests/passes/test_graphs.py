"""Branches, averages and PReLU, from real-valued graphs to integers."""

from dataclasses import replace

import numpy as np
import pytest

from twncc.ir.check import check_network
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.model import evaluate, quantize_input, value_ranges
from twncc.ir.ops import Add, Concat, Conv, Dense, MaxPool, Pad, Relu, SumPool
from twncc.passes.convert import convert
from twncc.passes.real import AveragePool, Clip, Function, PRelu, Quantizer, Scale

SHAPE = (5, 4, 2)
FRAMES = np.random.default_rng(0).integers(-128, 128, (24, *SHAPE)) / 32
BYTES = Quantizer("bytes", -128, 127, 1 / 32)


def converted(layers, frames=FRAMES, **options):
    """The network, its real outputs for `frames`, and the graph's."""
    graph = Graph(tuple(layers), {"input": frames.shape[1:]})
    network = convert(graph, frames, name="net", **options).network
    check_network(network)
    integers = evaluate(network, quantize_input(network.input, frames))
    return network, integers * 2.0 ** -network.tensors[-1].frac, graph.real(frames)


def kinds(network):
    return [layer.kind for layer in network.layers]


def conv(name, seed=0, *, groups=1, **options):
    weights = np.random.default_rng(seed).integers(-7, 8, (18 // groups, 2))
    return Conv(name, weights * [0.031, 0.017], (3, 3), (1, 1), "same", groups=groups, **options)


def random_layers(random, *, quantised):
    """Layers that keep the frame's shape, each reading any earlier ones."""

    def quantizer(name):
        step, zero = random.uniform(0.1, 0.5, random.choice([1, 2])), random.integers(-3, 4)
        rounding = random.choice(["even", "floor", "down", "up", "away"])
        return Quantizer(
            name, -8, int(random.choice([7, 11])), step + np.zeros(2), zero * 1.0, rounding
        )

    layers, names = [BYTES], ["bytes"]
    for number in range(random.integers(1, 9)):
        name, (other, source) = f"n{number}", random.choice(names, 2)
        scale = Scale(name, random.choice([-1.3, 0, 0.71, 1], 2), random.normal(size=2))
        product = conv(name, random.integers(99), groups=random.choice([1, 2]))
        mix = Conv(name, random.integers(-1, 2, (4, 2)) * 0.43, (1, 1), (1, 1))
        pad = Pad(f"{name}_pad", ((1, 0), (0, 1)))
        choices = [
            [scale],
            [Scale(name, random.choice([-0.61, 1.3]), random.choice([0, 0.41]))],
            [product],
            [Relu(name)],
            [Clip(name, random.choice([-np.inf, -0.71, 0]), 1.21)],
            [PRelu(name, random.normal(0, 0.5, 2))],
            [MaxPool(name, (2, 3), (1, 1), "same")],
            [AveragePool(name, (3, 2), (1, 1), "same", random.random() < 0.5)],
            [pad, random.choice([SumPool, MaxPool])(name, (2, 2), (1, 1))],
            [Add(name)],
            [Add(name)],
            [Concat(f"{name}_both"), mix],
            [quantizer(name) if quantised else Function(name, np.tanh)],
        ]
        first, *rest = choices[random.integers(len(choices))]
        source = names[-1] if random.random() < 0.7 else source
        layers += [replace(first, inputs=(source, other)[: 1 + first.joins]), *rest]
        if quantised and isinstance(layers[-1], Conv):
            # Without a bias, the sum's own rounding error would decide a floor at zero.
            layers += [Scale(f"{name}_bias", b=0.0123), quantizer(f"{name}_q")]
        names.append(layers[-1].name)
    read = {name for layer in layers for name in layer.inputs}
    if loose := [name for name in names[:-1] if name not in read]:
        layers.append(Add("all", inputs=(*loose, names[-1])))
    return layers


@pytest.mark.parametrize("seed", range(60))
def test_any_graph_is_followed_closely_at_high_precision(seed):
    layers = random_layers(np.random.default_rng(seed), quantised=False)
    layers[0] = Scale("bytes")
    _, found, expected = converted(layers, bits=16)
    curved = any(isinstance(layer, Function) for layer in layers)
    assert (
        np.abs(found - expected).max()
        <= (0.03 if curved else 0.001) * np.abs(expected).max() + 1e-4
    )


@pytest.mark.parametrize("seed", range(60))
def test_any_quantised_graph_gives_its_own_levels(seed):
    layers = random_layers(np.random.default_rng(seed), quantised=True)
    layers += [Scale("off_ties", 1.0123, 0.0037), Quantizer("out", -128, 127, 1 / 8)]
    _, found, expected = converted(layers)
    assert np.array_equal(found, expected)


def test_a_kind_with_no_rule_is_never_taken_for_another():
    class Reversed(Layer):
        def real(self, x):
            return x[..., ::-1]

    with pytest.raises(TypeError, match="Reversed has no rule"):
        converted([BYTES, Reversed("reversed")])


def residual(*last):
    branch = [conv("a"), Relu("r"), conv("b", 1), Scale("bn", np.array([0.7, -1.1]), 0.3)]
    return [Relu("skip"), *branch, Add("add", inputs=("skip", "bn")), *last]


def test_a_skip_connection_stays_as_narrow_as_an_activation():
    network, found, expected = converted(residual(Relu("out"), conv("c", 2)))
    assert kinds(network) == ["relu", *["conv", "affine"] * 2, "add", "affine", "conv", "affine"]
    skip, branch = network.sources[kinds(network).index("add")]
    assert max(each.bits for each in value_ranges(network)[skip]) <= 8
    assert network.layers[branch - 1].format.bits == 10
    assert np.abs(found - expected).max() < 0.02 * np.abs(expected).max()


def test_a_calibrated_graph_can_be_printed_and_evaluated():
    graph = Graph(tuple(residual()), {"input": SHAPE})
    rounded = convert(graph, FRAMES, name="net", bits=4).graph
    assert "add = Add(skip, scale3) [5, 4, 2]" in str(rounded)
    assert 0.01 < np.abs(rounded.real(FRAMES) - graph.real(FRAMES)).max() < 1


@pytest.mark.parametrize(
    ("shape", "pool", "first", "last"),
    [
        ((24, 5), AveragePool("mean", (24, 5), (24, 5)), 59.5, 59.5),
        ((25, 5), AveragePool("mean", (24, 5), (24, 5)), 59.5, 59.5),
        ((3, 3), AveragePool("mean", (2, 2), (2, 2), "same"), 2, 8),
        ((3, 3), AveragePool("mean", (2, 2), (2, 2), "same", count_padding=True), 2, 2),
        ((4, 4), AveragePool("mean", (3, 3), (1, 1), "same"), 2.5, 12.5),
        ((7,), AveragePool("mean", (5,), (1,), "same"), 1, 5),
    ],
)
def test_averages_of_a_ramp(shape, pool, first, last):
    ramp = np.arange(np.prod(shape), dtype=float).reshape(1, *shape, 1)
    _, found, _ = converted([Quantizer("in", 0, 255), pool, Quantizer("q", 0, 4095, 1 / 16)], ramp)
    assert (found.flat[0], found.flat[-1]) == (first, last)


def test_an_average_of_120_takes_its_halves_to_even():
    frames = (np.arange(120) < np.arange(121)[:, None]).reshape(121, 24, 5, 1) * 5.0
    mean = AveragePool("mean", (24, 5), (24, 5))
    _, found, _ = converted([Quantizer("in", 0, 255), mean, Quantizer("q", 0, 255)], frames)
    assert found.ravel()[[11, 12, 13, 36, 60, 84]].tolist() == [0, 0, 1, 2, 2, 4]


def test_relu6_is_the_saturation_of_one_affine():
    layers = [conv("a"), Scale("bn", 9.0), Clip("relu6", 0, 6), conv("b")]
    network, found, expected = converted(layers)
    assert kinds(network) == ["conv", "affine", "conv", "affine"]
    assert np.abs(found - expected).max() < 0.01 * np.abs(expected).max()


def test_a_padding_layer_becomes_the_next_convolutions():
    layers = [
        BYTES,
        Pad("pad", ((0, 1), (2, 0))),
        replace(conv("a"), padding="valid", stride=(2, 2)),
    ]
    network, found, expected = converted(layers)
    assert kinds(network) == ["conv", "affine"]
    assert np.abs(found - expected).max() < 0.002 * np.abs(expected).max()


def test_weights_and_a_bias_on_a_grid_give_exact_outputs():
    integers = np.random.default_rng(1).integers(-128, 128, (40, 3))
    layers = [Dense("dense", integers / 128), Scale("bias", b=np.array([3, -77, 10]) / 128)]
    network, found, expected = converted(layers)
    assert np.array_equal(network.layers[0].weights, integers)
    assert network.layers[0].weight_frac == 7
    assert np.array_equal(found, expected)


def test_each_channel_before_a_depthwise_layer_gets_its_own_step():
    gains = np.array([1, 1 / 14])
    layers = [conv("a"), Scale("bn", gains), Relu("r"), conv("b", groups=2), Scale("o", 1 / gains)]
    _, found, expected = converted(layers)
    assert (
        np.std(found - expected, axis=(0, 1, 2)) < 0.01 * np.std(expected, axis=(0, 1, 2))
    ).all()


def test_a_table_behind_a_concat_of_quantisers_with_unequal_levels():
    layers = [
        BYTES,
        Quantizer("a", -3, 12, 0.25, rounding="floor"),
        Quantizer("b", -8, 7, 0.25, inputs=("bytes",)),
        Concat("both", inputs=("a", "b")),
        Function("tanh", np.tanh),
        Quantizer("out", -64, 63, 1 / 64),
    ]
    _, found, expected = converted(layers)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    "between",
    [
        [Scale("gain", 0.77, 0.01)],
        [Scale("gains", np.array([0.77, 0.9]))],
        [Relu("relu"), MaxPool("pool", (2, 2), (1, 1))],
    ],
)
def test_a_table_is_not_rounded_on_its_way_to_the_models_quantiser(between):
    layers = [BYTES, Function("tanh", np.tanh), *between, Quantizer("out", -32, 31, 1 / 32)]
    _, found, expected = converted(layers)
    assert np.array_equal(found, expected)


def test_padding_stays_zero_beside_a_channel_that_is_never_zero():
    raised = [BYTES, Scale("up", b=np.array([0, 9.0])), Quantizer("q", -64, 63, np.r_[0.1, 0.17])]
    _, found, expected = converted([*raised, conv("a"), Quantizer("out", -128, 127, 1 / 16)])
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("dead", [1e-4, 1e-9, 1e-30])
@pytest.mark.parametrize(
    "padded", [conv("a"), conv("a", groups=2), SumPool("a", (3, 3), (1, 1), "same")]
)
def test_a_dead_channel_costs_the_others_no_precision(padded, dead):
    norm = Scale("bn", np.array([0.71, dead]), np.array([0.3131, -1.96]))
    _, found, expected = converted([BYTES, norm, padded, Quantizer("out", -512, 511, 1 / 16)])
    assert np.array_equal(found, expected)


def test_levels_on_one_side_of_zero_leave_room_in_64_bits():
    layers = [BYTES, PRelu("prelu", np.array([0.38826794, 0.20013322])), Scale("s", 1.0123, 0.0037)]
    _, found, expected = converted([*layers, Quantizer("out", -128, 127, 0.25, rounding="down")])
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "up"])
@pytest.mark.parametrize("seed", range(4))
def test_a_sum_of_two_zeros_stays_on_its_threshold(rounding, seed):
    a, b, out = np.random.default_rng(seed).uniform(0.1, 0.5, 3)
    layers = [
        BYTES,
        Quantizer("a", 0, 15, a, dtype=np.float32),
        Quantizer("b", -3, 12, b, dtype=np.float32, inputs=("bytes",)),
        Add("sum", inputs=("a", "b")),
        Quantizer("out", -8, 11, out, -1.0, rounding, np.float32),
    ]
    _, found, _ = converted(layers, np.zeros((2, *SHAPE)))
    assert np.abs(found).max() < out / 2


def test_a_models_levels_with_a_step_per_channel_are_not_rounded_again_for_padding():
    levels = Quantizer("q", -8, 7, np.array([0.13, 0.31]), 3.0)
    _, found, expected = converted([BYTES, levels, SumPool("pool", (2, 2), (1, 1), "same")])
    assert np.abs(found - expected).max() < 1e-3


def test_a_scaled_sum_of_branches_at_the_output_fits_in_64_bits():
    layers = random_layers(np.random.default_rng(90), quantised=True)
    _, found, expected = converted([*layers, Scale("last", 1.01, 0.1)])
    assert np.abs(found - expected).max() < 1e-3 * np.abs(expected).max()
