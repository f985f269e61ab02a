"""The scheduler's decisions. That they are exact and on time is tested in tests/blocks."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import twncc
from tests.networks import affine, conv, network, plan_design, ternary
from twncc import TwnccError
from twncc.blocks.buffer import Buffer
from twncc.ir.ops import Add, Dense, MaxPool, Relu

DEMO = Path(__file__).parents[2] / "data" / "mnist"


def plan(net, **options):
    return plan_design(net, effort="fast", **options)


def digits(schedule):
    return [layer.tree.digit_width for layer in schedule.layers if layer.tree]


def pyramid(**options):
    """Three convolutions whose 12-bit sums have 1, 4 and 16 clocks each."""
    layers = []
    for number in range(3):
        sums = conv(1, 1, (3, 3), padding="same", name=f"conv{number}")
        layers += [
            replace(sums, weights=np.ones((9, 1), int), **(options if number == 1 else {})),
            MaxPool(f"pool{number}", (2, 2), (2, 2)),
            affine([0.125], [0], bits=8, name=f"bn{number}"),
        ]
    return network((16, 16, 1), *layers, bits=8)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [None, None, None]),
        ({"serial": True}, [None, 3, 1]),
        ({"serial": True, "bw": 2}, [None, 3, 2]),
        ({"serial": True, "bw": 4}, [None, 4, 4]),
        ({"serial": True, "bw": 12}, [None, None, None]),
        ({"serial": True, "bw": 1, "input_interval": 3}, [4, 1, 1]),
    ],
)
def test_digit_widths(options, expected):
    schedule = plan(pyramid(), **options)
    assert digits(schedule) == expected
    assert schedule.cycles_per_frame == 256 * options.get("input_interval", 1)


def test_a_digit_width_set_by_hand():
    assert digits(plan(pyramid(digit_width=6))) == [None, 6, None]
    with pytest.raises(
        TwnccError, match=r"'conv1': digit_width = 1 .* Use 3 .* --input-interval 3"
    ):
        plan(pyramid(digit_width=1))
    # A slow input makes the other layers serial too.
    assert digits(plan(pyramid(digit_width=1), input_interval=3))[:2] == [4, 1]


def test_area_falls_as_the_input_slows():
    net = twncc.load_network(DEMO)
    luts = [plan(net, serial=True, input_interval=n).estimated_luts for n in (1, 2, 4, 16)]
    assert all(faster > slower for faster, slower in pairwise(luts))


@pytest.mark.parametrize(
    ("count", "reason"), [(3, "a row of 28"), (4, "'conv' turns rows of 28 into rows of 26")]
)
def test_parallel_inputs_that_cannot_work(count, reason):
    net = network((4, 28, 1), conv(1, 2, (3, 3)))
    with pytest.raises(TwnccError, match=f"{reason}.*These values can: 1, 2, 28$"):
        plan(net, parallel_inputs=count)


def test_pools_move_ahead_of_multipliers_but_not_of_thresholds():
    def order(bits):
        layers = affine([1], [0], bits=bits), Relu("relu"), MaxPool("pool", (2,), (2,))
        return [layer.operation.covers for layer in plan(network((8, 1), *layers)).layers]

    assert order(bits=3) == [("pool",), ("bn", "relu")]
    assert order(bits=2) == [("bn", "relu"), ("pool",)]


def test_thresholds_move_ahead_of_a_pool_unless_an_engine_could_take_the_pool_in():
    def order(**options):
        layers = MaxPool("pool", (2,), (2,)), affine([1, -1], [0, 0], bits=2), Relu("relu")
        steps = (layer.operation for layer in plan(network((8, 2), *layers), **options).layers)
        return [(*step.covers, *step.minimum) for step in steps]

    assert order() == [("bn", "relu"), ("pool", 1)]
    assert order(input_interval=2) == [("pool",), ("bn", "relu")]


def test_a_dense_layer_folds_as_far_as_its_rate_allows():
    weights = ternary(64, 8)
    streamed = plan(network((64, 1), Dense("dense", weights))).layers[0]
    at_once = plan(network((64,), Dense("dense", weights))).layers[0]
    assert (streamed.form, streamed.inventory.adders, at_once.form) == ("folded", 8, "unrolled")


def test_fifos_hold_a_burst_and_no_more():
    """A pool gives 16 positions two clocks apart, and the multiplier takes one every four.

    The first leaves on clock 5, so 7 have left when the last arrives on clock 30.
    """
    layers = MaxPool("pool", (2, 2), (2, 2)), affine([0.7] * 4, [0] * 4, bits=9)
    scale = plan(network((4, 32, 4), *layers)).layers[1]
    assert [block.depth for block in scale.blocks if isinstance(block, Buffer)] == [16 - 7]


def test_a_beat_too_wide_for_verilog_is_refused():
    with pytest.raises(TwnccError, match=r"layer 'relu'.*66,000 bits; the limit is 65,536"):
        plan(network((1100,), Relu("relu"), bits=60))


@pytest.mark.parametrize(
    ("name", "positions", "cycles", "latency"),
    [("radio", 2, 512, 1900), ("radio_binary", 1, 1024, 2400)],
)
@pytest.mark.slow
def test_published_radio_networks(name, positions, cycles, latency, corpus):
    # At default effort: the trees' area sets the price of latency, and so the dense layers' folds.
    net = twncc.load_network(corpus / name)
    schedule = plan_design(net, serial=True, parallel_inputs=positions, effort="default")
    assert schedule.cycles_per_frame == cycles
    assert schedule.latency <= latency


def test_plain_verilog_ends_a_long_ready_path_inside_a_pool():
    def blocks(target):
        net = network((8, 8, 16), MaxPool("pool", (2, 2), (2, 2)), bits=12)
        (pool,) = plan(net, input_interval=8, target=target).layers
        return [block.name for block in pool.blocks]

    assert "down_break" in blocks("generic")
    assert "down_break" not in blocks("xilinx")


def test_a_clock_changes_neither_the_order_nor_the_forms():
    layers = conv(2, 4, (3,)), MaxPool("pool", (2,), (2,)), affine([1, -1] * 2, [0] * 4, bits=2)
    net = network((16, 2), *layers, Dense("dense", ternary(28, 3)))
    designs = (plan(net, serial=True, clock=clock) for clock in (None, 20, 150))
    assert len({tuple((layer.name, layer.form) for layer in d.layers) for d in designs}) == 1


def test_the_stream_graph_names_forks_fifos_and_throttles():
    net = network((8, 2), MaxPool("pool", (3,), (1,), "same"), Add("sum", inputs=("input", "pool")))
    lines = str(plan(net, input_interval=2).stream_graph()).splitlines()
    edges = dict(line.split()[:3:2] for line in lines[1:])
    assert lines[0] == "A frame every 16 clocks"
    assert edges["input[0]"] == edges["input[1]"] == "Fork(input)"
    assert edges["pool.beat_throttle"] == "Throttle(input[0])"
    assert edges["sum.i0_fifo"].startswith("Buffer")
    assert "Concatenate(sum.i0_fifo, sum.i1_fifo)" in "".join(lines)


def test_an_ice40s_dsps_are_not_used_above_their_clock():
    net = network(
        (8, 4), affine([0.713, 0.377, 0.9, -0.61], [0] * 4, bits=12, coefficient_frac=12), bits=12
    )
    options = {"target": "ice40", "input_interval": 4}
    assert [plan(net, clock=mhz, **options).resources.dsps > 0 for mhz in (50, 51)] == [True, False]
