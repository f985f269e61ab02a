"""Endless signals in simulated Verilog: every answer and its clock, under pauses and reset.

`TWNCC_RANDOM_STREAMS=100:400` chooses other seeds.
"""

import os

import pytest
from amaranth.hdl import Const

from tests.networks import affine, conv, network, ternary
from tests.random_streams import random_stream, random_stream_options
from tests.verilog_bench import check_in_bench
from twncc.blocks.engine import ring
from twncc.blocks.parts import delay
from twncc.blocks.replayer import Replayer
from twncc.ir.ops import Add, Dense, MaxPool, Multiply, Pad, SumPool

SEEDS = range(*map(int, os.environ.get("TWNCC_RANDOM_STREAMS", "16").split(":")))


def classifier(pool=SumPool, padding="valid"):
    positions = 9 if padding == "valid" else 10
    return network(
        (20, 2),
        conv(2, 4, (3,), padding=padding),
        MaxPool("pool", (2,), (2,)),
        pool("whole", (positions,), (positions,)),
        Dense("scores", ternary(4, 3)),
    )


def causal(dilation):
    """The second layer's padding is zeros, and not what the bias makes of the first's."""
    return network(
        (8, 1),
        conv(1, 2, (2,), padding=((1, 0),), name="near"),
        affine([1, -0.5], [9, -7]),
        conv(2, 2, (3,), padding=((2 * dilation, 0),), dilation=(dilation,), name="far"),
    )


FLATTENED = network((12, 2), conv(2, 2, (3,), (2,)), Dense("scores", ternary(10, 3)))
UNREAD_END = network((14, 2), conv(2, 2, (2,), (5,)), Dense("scores", ternary(6, 3)))
LOOKS_AHEAD = network(
    (8, 2), conv(2, 2, (5,), padding="same", dilation=(3,)), Add("sum", inputs=("input", "conv"))
)
GATED = network(
    (8, 1),
    conv(1, 2, (3,)),
    SumPool("sum", (6,), (6,)),
    Multiply("multiply", inputs=("conv", "sum")),
    Dense("scores", ternary(12, 2)),
)
CASES = {
    "a hop of 1": (classifier(MaxPool), {"hop": 1}, "comparators"),
    "a hop that the strides divide": (classifier(), {"hop": 4}, "columns"),
    "a hop that they do not": (classifier(), {"hop": 3, "serial": True}, "running"),
    "a stride that leaves a window's end unread": (UNREAD_END, {"hop": 1}, "delay"),
    "a hop longer than the window": (classifier(), {"hop": 23}, "drop"),
    "same padding in a window": (classifier(padding="same"), {"hop": 2}, "ring"),
    "a dense layer as a convolution": (FLATTENED, {"hop": 2, "input_interval": 16}, "engine"),
    "a dilation longer than the frame": (causal(11), {}, "window"),
    "the same on engines": (causal(11), {"input_interval": 14, "target": "ice40"}, "engine"),
    "a branch that looks ahead": (LOOKS_AHEAD, {"input_interval": 21}, "engine"),
    "a gate from the whole window": (GATED, {"hop": 2}, "multipliers"),
    "padding as a layer": (network((6, 2), Pad("pad", ((3, 0),)), conv(2, 2, (4,))), {}, "adders"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_hard_case(case, tmp_path, only_form):
    net, options, form = CASES[case]
    if form in ("columns", "engine", "window"):
        only_form(form, "folded")
    manifest = check_in_bench(net, tmp_path, stream=True, **options)
    assert form in [layer.form for layer in manifest.layers]
    assert (manifest.input.beats, manifest.output.beats) == (options.get("hop", 1), 1)


@pytest.mark.parametrize("net", [FLATTENED, classifier(MaxPool)], ids=["dense", "pool"])
def test_a_whole_window_read_from_a_ring(net, tmp_path, offer):
    def has_ring(way):
        return any(isinstance(block, Replayer) for block in getattr(way, "blocks", ()))

    offer(lambda ways: list(filter(has_ring, ways)) or ways)
    check_in_bench(net, tmp_path, stream=True, hop=6, input_interval=2)
    assert "Replayer" in (tmp_path / "rtl/stream_graph.txt").read_text()


@pytest.mark.parametrize(
    ("case", "module", "name", "fault"),
    [
        ("a dilation longer than the frame", delay, "Mux", lambda filled, word, fill: word),
        ("the same on engines", ring, "due", lambda *_, **__: Const(0)),
    ],
    ids=["a reset leaves the history", "padding comes back when a coordinate wraps"],
)
def test_a_planted_fault_is_found(case, module, name, fault, tmp_path, only_form, monkeypatch):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(AssertionError, match="wrong value"):
        test_a_hard_case(case, tmp_path, only_form)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_stream(seed, tmp_path):
    net, hop = random_stream(seed)
    check_in_bench(net, tmp_path, stream=True, hop=hop, **random_stream_options(seed, hop))
