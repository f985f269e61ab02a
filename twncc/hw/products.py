"""Matrix products on a stream: an adder tree with its serialisers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Signal, Value

from twncc.hw.counters import Count
from twncc.hw.outlet import outlet
from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, pack, resize, select, unpack
from twncc.hw.tree import ParallelTree, SerialTree
from twncc.schedule.stages import Products, Tree


class MatrixProducts(StageComponent[Products]):
    """A matrix product for each output position. A serial tree takes a clock per digit."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage, tree = self.stage, self.stage.tree
        pipeline = Pipeline(m, self, outlet=outlet(stage.output.bits, spaced=tree.digits > 1))
        digit = pipeline.take("digit", clocks=tree.digits)
        words = unpack(Value.cast(self.i.payload), stage.input)
        sums: list[Value] = []
        for copy, lanes in enumerate(stage.sources):
            name = f"tree{copy}" if len(stage.sources) > 1 else "tree"
            operands = [words[lane] for lane in lanes]
            sums += add_tree(pipeline, name, tree, operands, digit=digit, active=self.i.valid)
        if tree.digit_width:
            sums = [
                collect(m, f"sum{lane}", each, digits=tree.digits, enable=pipeline.advance)
                for lane, each in enumerate(sums)
            ]
        result = pack(sums, stage.output.interval.bits)
        pipeline.give(result, after=stage.latency - 1, when=self.i.valid & digit.last)
        return m


def add_tree(
    pipeline: Pipeline,
    name: str,
    tree: Tree,
    operands: Sequence[Value],
    *,
    digit: Count,
    active: Value,
) -> list[Value]:
    """The tree's outputs, `tree.latency` clocks behind: whole words, or the digit `digit`."""
    m, width = pipeline.m, tree.digit_width
    adders: ParallelTree | SerialTree
    if width is None:
        adders = ParallelTree(tree.graph, intervals=tree.intervals)
    else:
        adders = SerialTree(tree.graph, digit_width=width)
        last = pipeline.flag(f"{name}_last", digit.last | ~active, clocks=1, init=1)
        m.d.comb += adders.last.eq(last)
    m.submodules[name] = adders
    m.d.comb += adders.enable.eq(pipeline.advance)

    read = np.union1d(tree.graph.operands, tree.graph.outputs)
    for node in read[(read >= 0) & (read < tree.graph.inputs)].tolist():
        word = operands[tree.operands[node]]
        if tree.shifts[node]:
            word = word.shift_left(tree.shifts[node])
        if width is not None:
            whole = resize(word, width * tree.digits)
            digits = [whole[start : start + width] for start in range(0, len(whole), width)]
            word = pipeline.register(f"{name}_digit{node}", select(digit.value, digits))
        m.d.comb += adders.inputs[node].eq(word)
    return list(adders.outputs)


def collect(m: Module, name: str, digit: Value, *, digits: int, enable: Value) -> Signal:
    """The last `digits` digits as a word, the earliest in the low bits."""
    word = Signal(len(digit) * digits, name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += word.eq(Cat(word[len(digit) :], digit))
    return word
