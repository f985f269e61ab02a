"""What each stage costs. LUTs are an estimate of Yosys's count for Xilinx UltraScale+."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from math import ceil

import numpy as np

from twncc.adders.graph import unshared_adders
from twncc.fixed import Interval
from twncc.schedule import stages
from twncc.schedule.tree_area import tree_luts

# What the scheduler would pay in LUTs to save one of these.
_FLIP_FLOP_PRICE = 0.25
_MULTIPLIER_PRICE = 100

_LUT_DEPTH = 64


@dataclass(frozen=True)
class Area:
    luts: float = 0
    flip_flops: float = 0
    multipliers: int = 0
    memory_bits: int = 0
    adders: int = 0
    unshared_adders: int = 0
    delay_registers: int = 0

    @property
    def total(self) -> float:
        """One figure, in LUTs, by which to compare two ways of building a layer."""
        return self.luts + _FLIP_FLOP_PRICE * self.flip_flops + _MULTIPLIER_PRICE * self.multipliers

    def __add__(self, other: "Area") -> "Area":
        return Area(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, copies: int) -> "Area":
        return Area(*(a * copies for a in astuple(self)))


def area_of(chain: Iterable[stages.Stage]) -> Area:
    return sum(map(_stage, chain), Area())


def _stage(stage: stages.Stage) -> Area:
    i, o = stage.input, stage.output
    match stage:
        case stages.Throttle():
            return _counter(stage.interval)
        case stages.Buffer():
            return _fifo(i.bits, stage.depth)
        case stages.Register():
            return Area(1, i.bits)
        case stages.Split():
            return Area(o.bits * _mux(stage.parts), o.bits) + _counter(stage.parts)
        case stages.Gather():
            return Area(0, o.bits) + _counter(stage.parts)
        case stages.Window():
            return _window(stage)
        case stages.Products():
            words = Area(0, o.bits if stage.tree.digit_width else 0)
            return _tree(stage.tree) * len(stage.sources) + words + _around_tree(stage)
        case stages.ColumnProducts():
            return (
                _tree(stage.tree) + _joins(stage) + _counter(stage.axis.size) + _around_tree(stage)
            )
        case stages.Accumulate():
            return _accumulate(stage)
        case stages.Extremes():
            pairs = o.bits * (len(stage.sources[0]) - 1)
            return Area(pairs * (1 if i.interval.bits == 1 else 2.1), pairs)
        case stages.Scale():
            return _scale(stage)
        case stages.Threshold():
            steps = [i.bits] * len(stage.steps)
            return Area(0.5 * sum(steps) + o.bits, 2 * o.bits) + _roms(*steps, depth=stage.turns)
        case stages.Rectify():
            return Area(i.lanes, o.bits)
        case stages.Lookup():
            table = _roms(o.interval.bits, depth=len(stage.values))
            return Area(i.bits, i.bits + o.bits) + table * i.lanes
    raise TypeError(f"{type(stage).__name__} has no area model")


def _counter(length: int) -> Area:
    bits = (length - 1).bit_length()
    return Area(bits + 3, bits + 1)


def _mux(ways: int) -> float:
    """A six-input LUT chooses one of four."""
    return 0 if ways == 1 else max((ways - 1) / 3, 1)


def _fifo(bits: int, depth: int) -> Area:
    if depth <= 2:
        return Area(bits * (depth - 1) + 3, bits * depth)
    return Area(0, bits, memory_bits=bits * (depth - 1)) + _counter(depth) * 3


def is_block_rom(bits: int, depth: int) -> bool:
    """Whether a constant memory is too deep for a LUT per bit, and too large to make of logic."""
    return depth > _LUT_DEPTH and bits * depth >= 8192


def _roms(*widths: int, depth: int) -> Area:
    """Constant memories that share an address."""
    if depth == 1:
        return Area()
    logic = sum(bits for bits in widths if not is_block_rom(bits, depth))
    memories = Area(logic * ceil(depth / _LUT_DEPTH), sum(widths), memory_bits=sum(widths) * depth)
    return memories + _counter(depth)


def _window(stage: stages.Window) -> Area:
    bits, axis = stage.input.bits, stage.axis
    delay = Area(2, bits) if stage.cell_beats == 1 else _fifo(bits, stage.cell_beats + 1)
    control = _counter(axis.size * stage.cell_beats) + Area(5)
    return delay * (axis.kernel - 1) + control * (axis.kernel + 1) + Area(0, stage.output.bits)


def _tree(tree: stages.Tree) -> Area:
    graph, digit = tree.graph, tree.digit_width
    luts: float = tree_luts(graph, intervals=tree.intervals, digit_width=digit)
    word = luts / max(graph.adders, 1)
    if digit:
        used = np.flatnonzero(tree.matrix.any(axis=1))
        luts += digit * sum(_mux(ceil(tree.intervals[n].bits / digit) + 1) for n in used)
    return Area(
        luts,
        word * (graph.adders + graph.registers) + (graph.adders if digit else 0),
        adders=graph.adders,
        unshared_adders=unshared_adders(tree.matrix),
        delay_registers=graph.registers,
    )


def _around_tree(stage: stages.TreeStage) -> Area:
    """The digit counter, and the output buffer, which for whole words is a skid buffer."""
    return _counter(stage.hold) + _fifo(stage.output.bits, 1 if stage.tree.digit_width else 2)


def _joins(stage: stages.ColumnProducts) -> Area:
    """The adders and registers that sum a filter's kernel columns."""
    present = stage.tree.matrix.any(axis=0).reshape(stage.axis.kernel, -1)
    adders = int(np.maximum(present.sum(axis=0) - 1, 0).sum())
    width = stage.tree.digit_width or stage.output.interval.bits - 1
    masked = stage.axis.before or stage.axis.after
    return Area(
        adders * width * (1.5 if masked else 1),
        stage.output.bits * stage.axis.kernel,
        adders=adders,
        unshared_adders=adders,
    )


def _accumulate(stage: stages.Accumulate) -> Area:
    lanes, word = stage.input.lanes, stage.output.interval.bits
    term = stage.input.interval.bits + (1 if stage.ternary else stage.weight_bits)
    adder_bits = (lanes - 1) * (term + 2) + word + 2
    one = Area(
        adder_bits,
        adder_bits + lanes * term + word * stage.groups,
        multipliers=0 if stage.ternary else lanes,
        adders=lanes,
        unshared_adders=lanes,
    )
    memory = _roms(stage.word_bits, depth=stage.beats * stage.groups)
    return one * stage.output.lanes + memory + Area(0, 2 * stage.input.bits + stage.word_bits)


def _scale(stage: stages.Scale) -> Area:
    lanes = stage.input.lanes
    word = Interval.hull(stage.sums).bits
    constants = [
        Interval(min(each), max(each)).bits * lanes for each in (stage.multipliers, stage.offsets)
    ]
    one = Area(word + stage.output.interval.bits, 2 * word, multipliers=1)
    return one * lanes + _roms(*constants, depth=stage.turns)
