"""The arithmetic of one unit of a recurrent cell, as a pipeline that units take turns on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from amaranth.hdl import Value

from twncc.blocks.block import Inventory
from twncc.blocks.lookup import LOOKUP_CLOCKS, look_up, lookup_resources
from twncc.blocks.parts.arithmetic import saturate
from twncc.blocks.parts.multiplier import Multiplier, multiply
from twncc.blocks.parts.pipeline import Pipeline
from twncc.blocks.stream import shape_of
from twncc.ir.cell import Addition, CellInput, CellNode, Curve, Multiplication, Rescale, in_order
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Gates:
    """Each node ends in a register. Operands come from registers too, on the pipeline's clock 1."""

    results: Mapping[str, CellNode]
    product_clocks: int

    @staticmethod
    def for_clock(
        results: Mapping[str, CellNode], family: Family, clock_mhz: float | None
    ) -> "Gates":
        products = (node for node in in_order(results.values()) if isinstance(node, Multiplication))
        clocks = (_multiplier(node).clocks(family, clock_mhz) for node in products)
        return Gates(results, max(clocks, default=1))

    @cached_property
    def _ready(self) -> dict[CellNode, int]:
        """The clock from which each node's register holds it."""
        ready: dict[CellNode, int] = {}
        for node in in_order(self.results.values()):
            ready[node] = max((ready[x] for x in node.operands), default=0) + self._clocks(node)
        return ready

    @property
    def operands(self) -> list[CellInput]:
        return [node for node in self._ready if isinstance(node, CellInput)]

    @cached_property
    def latency(self) -> int:
        return max(self._ready.values())

    def _clocks(self, node: CellNode) -> int:
        return {Multiplication: self.product_clocks, Curve: LOOKUP_CLOCKS}.get(type(node), 1)

    def resources(self, family: Family) -> Resources:
        total, needed = Resources(), dict.fromkeys(self.results.values(), self.latency)
        for node, ready in reversed(self._ready.items()):
            for operand in node.operands:
                needed[operand] = max(needed.get(operand, 0), ready - self._clocks(node))
            delay = family.delay_line(node.interval.bits, needed[node] - ready)
            total += self._node_resources(node, family) + delay
        return total

    def _node_resources(self, node: CellNode, family: Family) -> Resources:
        bits = node.interval.bits
        match node:
            case Addition():
                inverters = bits * (node.sign == "-" and not family.adders.subtracts)
                return Resources(family.adder(bits) + inverters, bits)
            case Multiplication():
                product = _multiplier(node).resources(family, clocks=self.product_clocks)
                held = product.dsps and family.fabric.dsp.registers
                return product + Resources(flip_flops=0 if held else bits)
            case Rescale():
                spare = node.unsaturated.bits - bits
                luts = family.adder(node.unsaturated.bits + 1) * (node.shift > 0)
                luts += (bits + family.gate(spare + 3)) * (node.unsaturated != node.interval)
                return Resources(luts, bits)
            case Curve():
                table = lookup_resources(family, node.operands[0].interval, node.domain, bits=bits)
                return table + registers(bits)
        return registers(bits)

    def inventory(self) -> Inventory:
        tables = (node for node in self._ready if isinstance(node, Curve))
        return Inventory(
            multipliers=sum(isinstance(node, Multiplication) for node in self._ready),
            memory_bits=sum(len(table.values) * table.interval.bits for table in tables),
        )

    def build(
        self, pipeline: Pipeline, prefix: str, operands: Mapping[CellInput, Value]
    ) -> dict[str, Value]:
        """The results, `latency - 1` clocks after the `operands`."""
        names = {node: f"{prefix}_{_name(node, n)}" for n, node in enumerate(self._ready)}
        delayed: dict[CellNode, list[Value]] = {}

        def at(clock: int, node: CellNode) -> Value:
            line, waits = delayed[node], clock - self._ready[node]
            while len(line) <= waits:
                line.append(pipeline.register(f"{names[node]}_late{len(line)}", line[-1]))
            return line[waits]

        for node, ready in self._ready.items():
            words = [at(ready - self._clocks(node), operand) for operand in node.operands]
            made = operands[node] if isinstance(node, CellInput) else None
            delayed[node] = [
                self._node(pipeline, names[node], node, words) if made is None else made
            ]
        return {name: at(self.latency, node) for name, node in self.results.items()}

    def _node(self, pipeline: Pipeline, name: str, node: CellNode, words: list[Value]) -> Value:
        match node:
            case Multiplication():
                m, family, register = pipeline.m, pipeline.family, pipeline.register
                left, right, clocks = *words, self.product_clocks
                return multiply(m, family, left, right, register=register, name=name, clocks=clocks)
            case Curve():
                table = node.values.tolist(), node.domain, node.interval
                return look_up(pipeline, name, words[0], node.operands[0].interval, *table)
            case Rescale():
                word = words[0] + (1 << node.shift - 1) if node.shift > 0 else words[0]
                word = saturate(word.shift_right(node.shift), node.unsaturated, node.interval)
            case _:
                word = node.evaluate(*words)
        return pipeline.register(name, word, shape=shape_of(node.interval))


def _multiplier(node: Multiplication) -> Multiplier:
    return Multiplier(node.operands[0].interval, node.operands[1].interval)


def _name(node: CellNode, number: int) -> str:
    if isinstance(node, CellInput):
        return f"{node.source}{node.gate}"
    return f"{node.name if isinstance(node, Curve) else type(node).__name__.lower()}{number}"
