"""What the blocks around an adder tree share: the tree, and its serialisers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from twncc.adders.digits import unshared_adders
from twncc.blocks.block import Inventory, Pipelined
from twncc.blocks.parts.counters import Count, counter_resources, within
from twncc.blocks.parts.multiplexer import choice_luts, choose
from twncc.blocks.parts.outlet import outlet, outlet_resources
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.parts.tree import SerialTree
from twncc.blocks.parts.tree_plan import TreePlan
from twncc.blocks.stream import Beat, StreamComponent, select, unpack
from twncc.fixed import Interval, Ints
from twncc.targets.bitwise import resize
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False, kw_only=True)
class Tree(TreePlan):
    """The adders for `x @ matrix` in a block, where a word is `digits` digits."""

    matrix: Ints
    digits: int

    @property
    def operands(self) -> int:
        """The operands of an adder, in a search for this tree's graph."""
        return self.family.adders.most_operands

    @property
    def latency(self) -> int:
        """A serial tree has a register ahead of it, for the digits."""
        return len(self.registered) + (self.digit_width is not None)

    def resources(self, family: Family) -> Resources:
        """With the multiplexers and registers that cut its inputs into digits."""
        total, digit = self.adder_resources, self.digit_width
        if not digit:
            return total
        used = np.flatnonzero(self.matrix.any(axis=1)).tolist()
        for word, inputs in Counter(self.intervals[n] for n in used).items():
            total += _serialiser_resources(family, word, digit, self.digits) * inputs
        return total

    def inventory(self) -> Inventory:
        graph, unshared = self.graph, unshared_adders(self.matrix)
        return Inventory(graph.adders, unshared, graph.cells, self.delay_registers)


def _serialiser_resources(family: Family, word: Interval, width: int, digits: int) -> Resources:
    ways = min(ceil(word.bits / width), digits)
    if not word.signed and ways == 1:
        return registers(word.bits)
    # Copies of the sign are one more way. Among many, synthesis makes a wide gate of them.
    extends = word.signed and digits > ways
    ways += extends
    if extends and ways > 4:
        return Resources(family.mux(ways) * family.fabric.gate_luts, 1) * width
    return Resources(choice_luts(family, ways, 1), 1) * width


@dataclass(frozen=True, eq=False)
class TreeBlock(Pipelined):
    """A block around an adder tree. It ends in a buffer, which keeps `ready` away from the tree."""

    tree: Tree
    tap_lanes: int = field(default=0, kw_only=True)
    """If the input is from an unregistered `Window`, the lanes of each of its taps."""
    parts: int = field(default=1, kw_only=True)
    """The beats in which each set of results leaves. A serial tree has time for one a digit."""

    @property
    def results(self) -> Beat:
        return self.output.with_lanes(self.output.lanes * self.parts)

    @property
    def outlet_latency(self) -> int:
        return 1 + (self.parts > 1)

    @property
    def hold(self) -> int:
        return self.tree.digits

    @property
    def has_early_ready(self) -> bool:
        return True

    @property
    def ends_ready_path(self) -> bool:
        return True

    def control_resources(self, family: Family) -> Resources:
        """The digit counter, the handshake and the output buffer."""
        buffer = outlet_resources(
            self.output.bits, spacing=self.hold, parts=self.parts, family=family
        )
        handshake = handshake_resources(self.latency - self.outlet_latency)
        return (
            counter_resources(family, self.hold)
            + handshake
            + buffer
            + Resources(3 * (self.hold > 1))
        )

    def outlet(self, family: Family) -> StreamComponent:
        bits, twin = self.output.bits, family.slow_enables
        return outlet(bits, spacing=self.hold, parts=self.parts, family=family, twin=twin)

    def summary(self) -> str:
        tree, words = self.tree, "whole words"
        if tree.digit_width:
            words = f"{tree.digits} digits of {tree.digit_width} bit(s)"
        return f"{tree.graph.adders} adders in {len(tree.registered)} stages, on {words}"


@dataclass(frozen=True)
class Operand:
    word: Value
    padding: Value
    """While this is high, the operand is zero whatever its word."""


def read_operands(block: TreeBlock, payload: Value) -> list[Operand]:
    words, lanes = unpack(payload, block.input), block.tap_lanes
    if not lanes:
        return [Operand(word, Const(0)) for word in words]
    first_flag = len(words) // (lanes + 1) * lanes
    return [Operand(words[n], words[first_flag + n // lanes][0]) for n in range(first_flag)]


def give_results(
    pipeline: Pipeline, block: TreeBlock, results: Sequence[Value], *, when: Value
) -> None:
    """Send `results` to the outlet, `block.latency` clocks behind each clock with `when`."""
    payload, after = block.output.pack(results), block.latency - block.outlet_latency
    pipeline.give(payload, after=after, when=when)


def add_tree(
    pipeline: Pipeline,
    name: str,
    tree: Tree,
    operands: Sequence[Operand],
    *,
    digit: Count,
    active: Value,
) -> list[Value]:
    """The tree's outputs, `tree.latency` clocks behind: whole words, or the digit `digit`."""
    m, width = pipeline.m, tree.digit_width
    adders = tree.component()
    if isinstance(adders, SerialTree):
        last = pipeline.flag(f"{name}_last", digit.last | ~active, clocks=1, init=1)
        m.d.comb += adders.last.eq(last)
    m.submodules[name] = adders
    m.d.comb += adders.enable.eq(pipeline.advance)

    read = np.union1d(tree.graph.operands, tree.graph.outputs)
    own_digits = tree.digits
    if width and not any(operand.word.shape().signed for operand in operands):
        own_digits = min(ceil(max(len(operand.word) for operand in operands) / width), tree.digits)
    # The zeros of padding, and those above an unsigned word, cost no LUTs as a register's reset.
    above = ~within(m, f"{name}_own_digit", digit, range(own_digits)) if width else Const(0)
    for node in read[(read >= 0) & (read < tree.graph.inputs)].tolist():
        word, padding = operands[node].word, operands[node].padding
        if width is not None:
            whole = resize(word, width * own_digits)
            digits = [whole[n : n + width] for n in range(0, len(whole), width)]
            copies = len(whole) - len(word)
            if copies >= width or (copies and len(digits) == 2):
                # Synthesis makes more of so many zeros or copies of the sign than a cell would.
                word = select(digit.value, digits)
            else:
                word = choose(m, pipeline.family, f"{name}_input{node}", digit.value, digits)
            if own_digits < tree.digits or not isinstance(padding, Const):
                word = Mux(above | padding, Const(0, width), word)
            word = pipeline.register(f"{name}_digit{node}", word)
        m.d.comb += adders.inputs[node].eq(word)
    return list(adders.outputs)


def collect(m: Module, name: str, digit: Value, *, digits: int, enable: Value) -> Signal:
    """The last `digits` digits as a word, the earliest in the low bits."""
    word = Signal(len(digit) * digits, name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += word.eq(Cat(word[len(digit) :], digit))
    return word
