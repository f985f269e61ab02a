import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twncc.errors import TwnccError
from twncc.fixed import Format, Interval
from twncc.ir.check import check_network
from twncc.ir.graph import Graph
from twncc.ir.model import evaluate, quantize_input, trace, value_ranges
from twncc.ir.ops import Affine, Conv, Dense, MaxPool, Relu
from twncc.passes.convert import convert
from twncc.passes.real import Function, Quantizer, Scale, batch_norm

SHAPE = (6, 5, 2)
FRAMES = np.random.default_rng(0).integers(0, 256, (200, *SHAPE))
# So much headroom that formats hold the worst case.
UNLIMITED = 1e6
POOL = MaxPool("pool", (2, 2), (2, 2), "same")
MIXED = Scale("bn", np.array([0.02, 0.0, -0.03]), np.array([-1.0, 0.5, 2.0]))


def ternary(rows, columns, seed=1):
    random = np.random.default_rng(seed)
    return random.integers(-1, 2, (rows, columns)) * random.uniform(0.2, 1.0, columns)


def conv(name="conv", *, inputs=2, size=3, padding="same"):
    return Conv(name, ternary(size * size * inputs, 3), (size, size), (1, 1), padding)


def chain_of(*layers):
    return Graph(layers, {"input": SHAPE})


def calibrate(graph, frames, **options):
    return convert(graph, frames, name="net", **options)


def outputs(network, frames=FRAMES):
    check_network(network)
    integers = evaluate(network, quantize_input(network.input, frames))
    return integers * 2.0 ** -network.tensors[-1].frac


def error(chain, network, frames=FRAMES):
    """The largest difference between the two models, as a share of the largest output."""
    expected = chain.real(frames.astype(float))
    return np.abs(outputs(network, frames) - expected).max() / max(np.abs(expected).max(), 1e-9)


def kinds(network):
    return [layer.kind for layer in network.layers]


def test_scale_bias_batch_norm_and_relu_become_one_unsigned_affine():
    norm = batch_norm("bn", mean=[9, -4, 0], variance=[9e4, 4e4, 1e5], epsilon=1e-3, beta=0.3)
    bias = Scale("bias", b=np.array([30.0, -20.0, 5.0]))
    chain = chain_of(conv(), bias, norm, Relu("relu"), Dense("dense", ternary(90, 4)))
    network = calibrate(chain, FRAMES).network
    assert kinds(network) == ["conv", "affine", "dense", "affine"]
    assert network.layers[1].name == "bn"
    assert (network.layers[1].format.bits, network.layers[1].format.signed) == (8, False)
    assert np.array_equal(network.layers[0].weights, np.sign(chain.layers[0].weights))
    assert error(chain, network) < 0.02


@pytest.mark.parametrize("headroom", [None, UNLIMITED], ids=["data", "worst case"])
@pytest.mark.parametrize(
    "layers",
    [
        (conv(), MIXED, POOL),
        (conv(), POOL, MIXED),
        (conv(), MIXED, Relu("relu"), POOL),
        (conv(), MIXED, POOL, Scale("again", -2.0, 1.0), Relu("relu")),
        (conv(), Relu("relu"), MIXED, POOL),
        (conv(), Relu("relu"), Scale("shift", 2.0, -100.0)),
        (conv(size=1), MIXED, Relu("relu"), conv("next", inputs=3)),
        (Scale("flip", -1.0, 100.0), conv()),
        (Scale("flip", np.array([-1.0, 0.5])), conv()),
        (Scale("flip", -1.0, 100.0), conv(padding="valid")),
        (Scale("flip", -1.0, np.array([100.0, 20.0])), Dense("dense", ternary(60, 3))),
        (Scale("mean", np.array([0.1, 0.02]), np.array([-12.0, -2.0])), conv()),
    ],
)
def test_positive_zero_and_negative_scales_in_any_order(layers, headroom):
    chain = chain_of(*layers)
    network = calibrate(chain, FRAMES, input_range=(0, 255), headroom=headroom).network
    assert error(chain, network) < (0.001 if headroom else 0.02)


def test_a_pool_goes_ahead_of_the_affine_only_if_no_scale_is_negative():
    rising = Scale("bn", np.abs(MIXED.a), MIXED.b)
    assert kinds(calibrate(chain_of(conv(), rising, POOL), FRAMES).network)[1] == "maxpool"
    assert kinds(calibrate(chain_of(conv(), MIXED, POOL), FRAMES).network)[1] == "affine"


def test_a_dead_channel_costs_the_others_nothing():
    weights = ternary(18, 3) * [1, 0, 1]
    norm = batch_norm("bn", mean=0, variance=[1e5, 1e-30, 1e5], epsilon=1e-12, beta=0.5)
    chain = chain_of(Conv("conv", weights, (3, 3), (1, 1)), norm)
    assert error(chain, calibrate(chain, FRAMES).network) < 0.005


def test_coefficients_are_narrow():
    chain = chain_of(conv(), MIXED, Relu("relu"), conv("next", inputs=3))
    network = calibrate(chain, FRAMES).network
    for layer, tensor in zip(network.layers, network.tensors, strict=False):
        if isinstance(layer, Affine):
            multipliers = layer.terms(tensor.frac)[0]
            assert Interval(min(multipliers), max(multipliers)).bits <= 12


@pytest.mark.parametrize("rounding", ["floor", "nearest"])
@pytest.mark.parametrize(
    "format", [Format(1, 0, False), Format(4, 2, False), Format(2, 0, True, narrow=True)]
)
def test_a_quantiser_keeps_its_format_and_its_decisions(format, rounding):
    scale = Scale("bn", np.array([0.0123, -0.0071, 0.0034]), np.array([0.11, 0.77, -0.29]))
    chain = chain_of(conv(), scale, POOL, Quantizer.of("q", format, rounding))
    network = calibrate(chain, FRAMES).network
    assert [each.format for each in network.layers if isinstance(each, Affine)] == [format]
    assert np.array_equal(outputs(network), chain.real(FRAMES.astype(float)))


def test_the_scale_of_a_quantiser_passes_into_the_next_product():
    quantised = (Scale("in", 1 / 37), Quantizer.of("q", Format(3, 0, False)), Scale("out", 37.0))
    chain = chain_of(conv(), Relu("relu"), *quantised, Dense("dense", ternary(90, 4)))
    network = calibrate(chain, FRAMES).network
    assert kinds(network) == ["conv", "affine", "dense", "affine"]
    assert error(chain, network) < 0.002


def test_leading_scales_and_a_quantiser_become_the_hosts_conversion():
    format = Format(5, 2, True)
    chain = chain_of(
        Scale("in", 1 / 64, np.array([-2.0, -1.0])), Quantizer.of("q", format, "even"), conv()
    )
    input = calibrate(chain, FRAMES).network.input
    assert (input.format, input.mean, input.scale) == (format, (128, 64), 1 / 64)


def test_pixels_stay_exact():
    input = calibrate(chain_of(Scale("in", 1 / 256), conv()), FRAMES).network.input
    assert np.array_equal(quantize_input(input, FRAMES), FRAMES)


def test_with_unlimited_headroom_no_input_saturates():
    chain = chain_of(conv(), MIXED, Relu("relu"), Dense("dense", ternary(90, 4)))
    network = calibrate(chain, FRAMES, input_range=(0, 255), headroom=UNLIMITED).network
    extremes = np.random.default_rng(2).integers(0, 2, (500, *SHAPE)) * 255
    assert error(chain, network, extremes) < 0.001
    assert value_ranges(network)[2][0].high < network.layers[1].format.interval.high


@pytest.mark.parametrize("headroom", [None, UNLIMITED], ids=["data", "worst case"])
@pytest.mark.parametrize("function", [np.tanh, lambda x: 1 / (1 + np.exp(-x)), np.abs])
def test_a_function_becomes_a_table(function, headroom):
    chain = chain_of(conv(), MIXED, Function("f", function))
    network = calibrate(chain, FRAMES, input_range=(0, 255), headroom=headroom).network
    assert kinds(network) == ["conv", "affine", "table"]
    assert len(network.layers[2].values) <= (4096 if headroom else 1024)
    assert error(chain, network) < 0.02


def test_real_weights_get_fraction_bits():
    chain = chain_of(Dense("dense", np.random.default_rng(3).normal(0, [1e-3, 2e-3], (60, 2))))
    network = calibrate(chain, FRAMES, weight_bits=10).network
    assert network.layers[0].weight_frac == 9
    assert np.abs(network.layers[0].weights).max() == 511
    assert error(chain, network) < 0.005


def test_taps_give_the_real_layers_values():
    dense = Dense("dense", ternary(27, 4))
    chain = chain_of(Scale("in", 0.5), conv(), POOL, MIXED, Relu("relu"), dense)
    calibrated = calibrate(chain, FRAMES)
    x = quantize_input(calibrated.network.input, FRAMES)
    integers = {"input": x, **trace(calibrated.network, x)}
    expected = FRAMES
    for layer in chain.layers:
        expected, found = layer.real(expected), calibrated.taps[layer.name].real(integers)
        assert np.abs(found - expected).max() < 0.02 * np.abs(expected).max(), layer.name


@pytest.mark.parametrize(
    "layer", [Scale("bad", np.array([1.0, np.nan])), Function("bad", lambda x: np.log(x - 9))]
)
def test_values_that_are_no_numbers_are_refused_by_name(layer):
    with pytest.raises(TwnccError, match=r"'bad'.*NaN"):
        calibrate(chain_of(layer), FRAMES)


@settings(max_examples=150)
@given(st.lists(st.sampled_from("cvsurpt"), min_size=1, max_size=7), st.integers(0, 999))
def test_any_chain_is_followed_closely_at_high_precision(letters, seed):
    random = np.random.default_rng(seed)
    layers = [Scale("in", 1 / 256)]
    for name, letter in enumerate(letters):
        name = str(name)
        layers.append(
            {
                "c": Conv(name, ternary(8, 2, seed), (2, 2), (1, 1), "same"),
                "v": Conv(name, random.normal(size=(2, 2)), (1, 1), (1, 2)),
                "s": Scale(name, random.choice([-1.5, 0, 0.7], 2), random.normal(size=2)),
                "u": Scale(name, random.choice([-0.6, 1.3]), random.choice([0, 0.4])),
                "r": Relu(name),
                "p": MaxPool(name, (2, 3), (1, 1), "same"),
                "t": Function(name, np.tanh),
            }[letter]
        )
    chain = chain_of(*layers)
    network = calibrate(chain, FRAMES[:8], bits=16, weight_bits=14).network
    expected = chain.real(FRAMES[:8].astype(float))
    tolerance = (0.02 if "t" in letters else 0.001) * max(np.abs(expected).max(), 1)
    assert np.abs(outputs(network, FRAMES[:8]) - expected).max() < tolerance


def test_the_input_widens_until_its_rounding_is_harmless():
    frames = np.random.default_rng(0).normal(size=(200, 2)) * [100, 1]
    small, both = (Graph((Dense("d", np.array([[w], [1.0]])),), {"input": (2,)}) for w in (0, 1))
    widths = [calibrate(each, frames).network.input.format.bits for each in (both, small)]
    assert widths[0] == 8 and widths[1] >= 13
    assert calibrate(small, frames, bits=8).network.input.format.bits == 8
