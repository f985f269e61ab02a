"""The checks on graphs must fail when a join, a fork, a FIFO, a pool or a window is wrong."""

from dataclasses import replace

import pytest
from amaranth.hdl import Const

from tests.graph_cases import CASES
from tests.networks import affine, check_in_verilog, conv, network
from tests.random_graphs import random_graph
from tests.verilog_bench import check_in_bench
from twncc import CheckFailed
from twncc.blocks import concatenate, gating, join, requantize, running_pool, window
from twncc.blocks.ends import port
from twncc.blocks.modules import top
from twncc.blocks.parts.fifo import Fifo
from twncc.ir.ops import Add, Concat, Conv, MaxPool, SumPool
from twncc.schedule import binding
from twncc.schedule.skips import joined

NET = network(
    (4, 8, 2),
    conv(1, 2, (2, 2), padding="same", dilation=(2, 3), groups=2),
    affine([0.125, -0.375], [0, 1], frac=1, bits=7, rounding="even"),
    Add("add", inputs=("input", "bn")),
    SumPool("sum", (4, 8), (4, 8)),
    MaxPool("max", (4, 8), (4, 8), inputs=("bn",)),
    Concat("concat", inputs=("sum", "max")),
)
words, within = join.JoinComponent.words, running_pool.within


@pytest.fixture(autouse=True)
def unfused(only_form):
    """The faults are in the blocks that a fused pipeline would replace."""
    only_form("window", "columns", "engine", "folded", "unrolled")


def unshifted(component):
    shifts = zip(words(component), component.block.shifts, strict=True)
    return [[word >> shift for word in lanes] for lanes, shift in shifts]


def swapped(component):
    """An `add` lays its terms side by side too, and is left alone."""
    return words(component)[:: -1 if component.block.name == "concat" else 1]


def never_restarts(m, name, *arguments):
    return Const(0) if name.endswith("starts") else within(m, name, *arguments)


WRONG_VALUES = {
    "a join does not align its inputs": ("add", join.JoinComponent, "words", unshifted),
    "a concat swaps its inputs": ("concat", join.JoinComponent, "words", swapped),
    "a running sum is never cleared": ("(sum|max)", running_pool, "within", never_restarts),
    "a running maximum keeps the least": ("max", running_pool, "is_less", lambda _, a, b: b < a),
    "dilation is ignored": ("conv", Conv, "lower", lambda layer, _: replace(layer, dilation=())),
    "halves always go up": ("bn", requantize.Requantize, "settles_halves", False),
}
WRONG_HANDSHAKES = {
    "a join waits for one input only": (concatenate, "Cat", next),
    "a fork waits for one reader only": (top, "Cat", lambda rooms: rooms[0]),
    "a dilated window's delay line is short": (
        window,
        "Fifo",
        lambda bits, depth, family: Fifo(bits, depth=depth - 2, family=family),
    ),
}


def test_without_a_fault(tmp_path):
    check_in_verilog(NET, tmp_path)
    check_in_bench(NET, tmp_path)


@pytest.mark.parametrize("fault", WRONG_VALUES)
def test_a_wrong_value_is_traced_to_its_layer(fault, tmp_path, monkeypatch):
    layer, *patch = WRONG_VALUES[fault]
    monkeypatch.setattr(*patch)
    with pytest.raises(CheckFailed, match=f"layer {layer}, frame"):
        check_in_verilog(NET, tmp_path, pauses="none")
    with pytest.raises(AssertionError, match="wrong value"):
        check_in_bench(NET, tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_no_layer_is_blamed_for_a_fault_at_the_port(seed, tmp_path, monkeypatch):
    unpack = port.unpack
    monkeypatch.setattr(port, "unpack", lambda *beat: [~word for word in unpack(*beat)])
    with pytest.raises(CheckFailed, match=r"^the output, frame 0"):
        check_in_verilog(
            random_graph(seed), tmp_path, pauses="none", input_interval=1 + seed % 2 * 6
        )


@pytest.mark.parametrize("fault", WRONG_HANDSHAKES)
def test_a_wrong_handshake_is_noticed(fault, tmp_path, monkeypatch):
    monkeypatch.setattr(*WRONG_HANDSHAKES[fault])
    with pytest.raises(AssertionError, match=r"wrong (value|cycles)|hangs"):
        check_in_bench(NET, tmp_path)


@pytest.mark.parametrize(
    ("case", "fewer", "failure"),
    [
        ("a skip around two wide kernels", 1, "wrong cycles"),
        ("a skip around two wide kernels", 12, "hangs"),
        ("squeeze-and-excite behind a stride", 12, "wrong cycles"),
        ("squeeze-and-excite behind a stride", 36, "hangs"),
        ("skips that cross", 1, "wrong cycles"),
        ("operands with different frac", 1, "wrong cycles"),
    ],
)
def test_a_skip_needs_all_of_its_fifo(case, fewer, failure, tmp_path, monkeypatch):
    def shallower(*arguments):
        right = joined(*arguments)
        fifos = (replace(f, depth=f.depth - fewer) if f.depth > 3 else f for f in right.fifos)
        return replace(right, fifos=tuple(fifos))

    monkeypatch.setattr(binding, "joined", shallower)
    with pytest.raises(AssertionError, match=failure):
        check_in_bench(CASES[case].net, tmp_path)


@pytest.mark.parametrize(
    ("fault", "failure"), [("reads_gate", "wrong value|hangs"), ("awake", "wrong latency")]
)
def test_a_gate_must_be_kept_and_paced(fault, failure, tmp_path, monkeypatch):
    def stuck(m, name, *arguments):
        return Const(1) if name == fault else within(m, name, *arguments)

    monkeypatch.setattr(gating, "within", stuck)
    with pytest.raises(AssertionError, match=failure):
        check_in_bench(CASES["a gate of one value a channel"].net, tmp_path, input_interval=7)


def test_a_fifo_sized_for_full_rate_alone_deadlocks_under_pauses(tmp_path, monkeypatch):
    # At full rate the skip's pipelines hold many beats. Stalled with gaps in them, they hold few.
    net = network(
        (3, 40, 1),
        conv(1, 1, (3, 1), padding="same"),
        replace(affine([1], [0], name="bn1"), inputs=("input",)),
        *(affine([0.75], [1], name=f"bn{n}", rounding="even") for n in range(2, 8)),
        Add("add", inputs=("conv", "bn7")),
    )
    check_in_bench(net, tmp_path)
    monkeypatch.setattr(
        binding, "joined", lambda block, times, slacks: joined(block, times, [0] * len(slacks))
    )
    with pytest.raises(AssertionError, match=r"^(?!no pauses).*hangs"):
        check_in_bench(net, tmp_path)
