import numpy as np
import pytest

from twncc.importers.ternary import treatments
from twncc.ir.graph import Graph
from twncc.ir.ops import Conv, Dense
from twncc.passes.weights import find_grid, round_weights

RANDOM = np.random.default_rng(0)
FLOATS = RANDOM.normal(size=(36, 4)) * [1e-3, 0.1, 1, 30]
INTEGERS = RANDOM.integers(-100, 101, (36, 4))


def test_ternary_weights_may_have_a_scale_per_column():
    grid = find_grid(np.array([[0.3, -2, 0], [-0.3, 0, 0]], np.float32))
    assert grid.ternary and grid.integers.tolist() == [[1, -1, 0], [-1, 0, 0]]
    assert grid.step[:2] == pytest.approx([0.3, 2])


@pytest.mark.parametrize("step", [1, 1 / 128, 0.0123, [0.3, 1e-4, 7, 0.011]])
def test_quantised_weights_give_back_their_integers(step):
    grid = find_grid((INTEGERS.astype(np.float32) * np.float32(step)).astype(float))
    assert np.array_equal(grid.integers, INTEGERS)
    assert grid.step == pytest.approx(np.zeros(4) + step)


def test_float_weights_are_on_no_grid():
    assert find_grid(FLOATS) is None and find_grid(FLOATS.astype(np.float32)) is None


@pytest.mark.parametrize("bits", [2, 3, 4, 8, 12, 16])
@pytest.mark.parametrize("frames", [None, RANDOM.normal(size=(50, 36))], ids=["no data", "data"])
def test_rounded_weights_have_their_bits_in_every_filter(bits, frames):
    graph = round_weights(
        Graph((Dense("dense", FLOATS),), {"input": (36,)}), {"dense": bits}, frames
    )
    weights = graph.layers[0].weights
    assert find_grid(weights).bits == bits
    assert (np.std(weights - FLOATS, axis=0) < 4 * 2.0**-bits * FLOATS.std(axis=0)).all()


@pytest.mark.parametrize("groups", [1, 4])
def test_data_makes_rounding_more_accurate_and_keeps_pruned_weights_zero(groups):
    weights = RANDOM.normal(size=(36 // groups, 8)) * (RANDOM.random((36 // groups, 8)) > 0.1)
    graph = Graph((Conv("conv", weights, (3, 3), (1, 1), groups=groups),), {"input": (6, 6, 4)})
    seen, unseen = RANDOM.normal(size=(2, 40, 1, 1, 4)) + RANDOM.normal(0, 0.2, (2, 40, 6, 6, 4))
    plain, guided = (round_weights(graph, {"conv": 4}, frames) for frames in (None, seen))
    errors = [np.std(each.real(unseen) - graph.real(unseen)) for each in (plain, guided)]
    assert errors[1] < (0.7 if groups == 1 else 1) * errors[0]
    assert not guided.layers[0].weights[weights == 0].any()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["ternarised", "integer", "ternary"]),
        ({"weight_bits": 8}, ["8-bit", "integer", "ternary"]),
        ({"weight_bits": 4}, ["4-bit", "4-bit", "ternary"]),
        ({"weight_bits": 4, "keep": ["a", "b"]}, ["8-bit", "integer", "ternary"]),
    ],
)
def test_treatments(options, expected):
    layers = Dense("a", FLOATS), Dense("b", INTEGERS[:4] / 128), Dense("c", np.sign(FLOATS[:4]))
    assert list(treatments(Graph(layers, {"input": (36,)}), **options).values()) == expected
