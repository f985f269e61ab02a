"""A recurrent cell: gates, and a loop of blocks that multiplies their results by a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring

from twncc.blocks.block import (
    Block,
    BlockComponent,
    Inventory,
    Offer,
    Rhythm,
    Take,
    inventory_of,
    resources_of,
    without_waiting,
)
from twncc.blocks.gates import Gates
from twncc.blocks.gather import Gather
from twncc.blocks.parts.channels import ChannelTable
from twncc.blocks.parts.counters import count, counter_resources
from twncc.blocks.parts.fifo import Fifo, fifo_memory_bits, fifo_resources
from twncc.blocks.parts.outlet import outlet, outlet_resources
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import Beat, shape_of, unpack
from twncc.blocks.tree_block import TreeBlock
from twncc.fixed import Ints
from twncc.ir.cell import CellInput, in_order
from twncc.targets.family import Family
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Recurrence(Block):
    """A beat has all the gates of `output.lanes` units, and so has a beat from the `loop`.

    The new state goes round the loop, and its sums wait there for the next step's input. The first
    step needs none, since its state is zero. A GRU that resets its state ahead of the matrix goes
    round twice: its first pass takes the input, and its second gives the output.
    """

    gates: Gates
    loop: tuple[Block, ...]
    arrivals: tuple[int, ...]
    """The clocks from the last beat into the loop to each beat out of it, if none waits."""
    biases: ChannelTable
    steps: int | None
    """Of a frame. None if the state is never cleared."""
    all_steps: bool

    @property
    def turns(self) -> int:
        """The beats of a step."""
        return len(self.arrivals)

    @property
    def twice(self) -> bool:
        return "reset" in self.gates.results

    @property
    def step_clocks(self) -> int:
        """The least time from one step to the next."""
        return (self.gates.latency + self.arrivals[-1]) * (1 + self.twice)

    def beats_out(self, beats_in: int) -> int:
        return beats_in if self.all_steps else self.turns

    def timing(self, downstream: Offer) -> Take:
        deliver, latency, turns = without_waiting(downstream), self.gates.latency, self.turns
        # After a wait, a gather at the loop's end has to fill again.
        pace = self.loop[-1].parts if isinstance(self.loop[-1], Gather) else 1
        fed, previous = 0, -1

        def take(beat: int, clock: int) -> int:
            nonlocal fed, previous
            step, turn = divmod(beat % (self.steps * turns) if self.steps else beat, turns)
            ready = max(fed + self.arrivals[turn], previous + pace) if step else previous + 1
            clock = previous = max(clock, ready)
            finals = [clock]
            if self.twice:
                finals = [clock + latency + n for n in self.arrivals] if turn == turns - 1 else []
            for previous in finals:
                if self.all_steps or step + 1 == self.steps:
                    deliver(previous + latency + 1)
            if turn == turns - 1:
                fed = previous + latency
            return clock

        return take

    @property
    def rhythm(self) -> Rhythm:
        turns = self.turns
        if not self.steps:
            return Rhythm(turns, memory=turns + 1)
        return Rhythm(self.steps * turns, range(turns, (self.steps - 1) * turns, turns), turns + 1)

    @property
    def slack(self) -> int:
        return self.gates.latency + self.step_clocks // 2 * self.twice

    @property
    def has_early_ready(self) -> bool:
        return True

    @property
    def ends_ready_path(self) -> bool:
        return True

    @property
    def searches(self) -> Sequence[tuple[Ints, int]]:
        trees = (block.tree for block in self.loop if isinstance(block, TreeBlock))
        return [(tree.matrix, tree.operands) for tree in trees]

    @cached_property
    def carried(self) -> list[CellInput]:
        """What a unit keeps from one step to the next."""
        return [x for x in self.gates.operands if x.source in ("state", "memory")]

    @cached_property
    def replayed(self) -> list[CellInput]:
        """What a unit keeps from its first pass to its second."""
        nodes = in_order([self.gates.results["state"]] * self.twice)
        return [x for x in nodes if isinstance(x, CellInput) and x.source != "reset_sums"]

    def beat_of(self, operands: Sequence[CellInput]) -> Beat:
        return Beat.of(len(operands) * self.output.lanes, [x.interval for x in operands])

    @property
    def _stored_bits(self) -> list[int]:
        return [self.beat_of(kept).bits for kept in (self.carried, self.replayed) if kept]

    def resources(self, family: Family) -> Resources:
        total = resources_of(self.loop, family) + self.gates.resources(family) * self.output.lanes
        total += counter_resources(family, self.turns) + counter_resources(family, self.steps or 1)
        total += handshake_resources(self.gates.latency) * 3 + Resources(8, 2)
        total += outlet_resources(self.output.bits, spacing=1, family=family)
        total += sum(
            (fifo_resources(family, n, self.turns) for n in self._stored_bits), Resources()
        )
        choices = self.twice and self.beat_of(self.replayed).bits + self.output.bits
        return total + self.biases.resources(family) + Resources(choices)

    def inventory(self) -> Inventory:
        stored = sum(fifo_memory_bits(bits, self.turns) for bits in self._stored_bits)
        own = Inventory(memory_bits=stored + self.biases.memory_bits)
        return inventory_of(self.loop) + self.gates.inventory() * self.output.lanes + own

    def summary(self) -> str:
        loop = "; ".join(f"{block.name}: {block.summary()}" for block in self.loop)
        return (
            f"gates for {self.output.lanes} unit(s) a clock, and a step in {self.step_clocks} "
            f"clocks at best. Its loop has {loop}"
        )

    def component(self, family: Family) -> wiring.Component:
        return Cell(self, family)


class Cell(BlockComponent[Recurrence]):
    """Joins each input beat with the sums of the last state, and sends the new state round."""

    def elaborate(self, platform: Any) -> Module:
        m, block = Module(), self.block
        buffer = outlet(block.output.bits, spacing=1, family=self.family)
        pipeline = Pipeline(m, self, outlet=buffer)
        loop: list[Any] = [part.component(self.family) for part in block.loop]
        for part, component in zip(block.loop, loop, strict=True):
            m.submodules[part.name] = component
        for earlier, later in pairwise(loop):
            wiring.connect(m, earlier.o, later.i)
        feed, sums = loop[0].i, loop[-1].o

        go, first_step = Signal(name="go"), Signal(name="first_step", init=1)
        turn = count(m, "turn", block.turns, step=go)
        final = count(m, "pass", 1 + block.twice, step=turn.wraps)
        opening = ~final.last if block.twice else Const(1)
        last = count(m, "step", block.steps, step=final.wraps).last if block.steps else Const(0)
        with m.If(final.wraps):
            m.d.sync += first_step.eq(last)
        cleared, has_sums = Signal(name="cleared"), Signal(name="has_sums")
        m.d.comb += [
            cleared.eq(first_step & opening),
            has_sums.eq(sums.valid | cleared),
            go.eq(pipeline.advance & has_sums & (self.i.valid | ~opening)),
            self.i.ready.eq(pipeline.advance & has_sums & opening),
            sums.ready.eq(go & ~cleared),
        ]

        def finished(name: str, condition: Value) -> Value:
            flag = pipeline.flag(name, go & condition, clocks=block.gates.latency)
            return flag & pipeline.advance

        x, products = (
            unpack(self.i.payload, block.input),
            unpack(sums.payload, block.loop[-1].output),
        )
        lanes, gates = range(block.output.lanes), block.input.lanes // block.output.lanes
        words: dict[CellInput, list[Value]] = {}
        if block.carried:
            carry = self._store(m, "carry", block.carried, pop=go & opening & ~first_step)
            words |= self._unpacked(carry, block.carried)
        for operand in block.gates.operands:
            if operand.source in ("x", "sums", "reset_sums"):
                words[operand] = (x if operand.source == "x" else products)[operand.gate :: gates]
            if operand.source in ("sums", "state", "memory"):
                words[operand] = [Mux(first_step, 0, word) for word in words[operand]]
        if block.twice:
            replay = self._store(m, "replay", block.replayed, pop=go & ~opening)
            self._push(m, replay, block.replayed, words, when=go & opening)
            for operand, again in self._unpacked(replay, block.replayed).items():
                words[operand] = [
                    Mux(opening, *pair) for pair in zip(words[operand], again, strict=True)
                ]

        biases, results = block.biases.read(pipeline, "biases", turn.value), []
        for lane in lanes:
            held = {
                operand: biases[lane]
                if operand.source == "bias"
                else pipeline.register(
                    f"unit{lane}_{operand.source}{operand.gate}",
                    words[operand][lane],
                    shape=shape_of(operand.interval),
                )
                for operand in block.gates.operands
            }
            results.append(block.gates.build(pipeline, f"unit{lane}", held))

        state = factors = block.output.pack(unit["state"] for unit in results)
        if block.twice:
            resetting = pipeline.flag("resetting", opening, clocks=block.gates.latency)
            factors = Mux(resetting, block.output.pack(unit["reset"] for unit in results), state)
        # The loop and the stores have room for a whole step, so they are always ready.
        m.d.comb += [
            feed.valid.eq(finished("feeding", ~(final.last & last))),
            feed.payload.eq(factors),
        ]
        if block.carried:
            kept = {
                operand: [unit[operand.source] for unit in results] for operand in block.carried
            }
            self._push(m, carry, block.carried, kept, when=finished("keeping", final.last & ~last))
        giving = go & final.last if block.all_steps else go & final.last & last
        pipeline.give(state, after=block.gates.latency, when=giving)
        return m

    def _store(self, m: Module, name: str, operands: Sequence[CellInput], *, pop: Value) -> Fifo:
        bits = self.block.beat_of(operands).bits
        fifo = m.submodules[name] = Fifo(bits, depth=self.block.turns, family=self.family)
        m.d.comb += fifo.o.ready.eq(pop)
        return fifo

    def _unpacked(self, fifo: Fifo, operands: Sequence[CellInput]) -> dict[CellInput, list[Value]]:
        words = unpack(Value.cast(fifo.o.payload), self.block.beat_of(operands))
        return {operand: words[n :: len(operands)] for n, operand in enumerate(operands)}

    def _push(
        self,
        m: Module,
        fifo: Fifo,
        operands: Sequence[CellInput],
        words: dict[CellInput, list[Value]],
        *,
        when: Value,
    ) -> None:
        units = zip(*(words[operand] for operand in operands), strict=True)
        payload = self.block.beat_of(operands).pack(word for unit in units for word in unit)
        m.d.comb += [fifo.i.valid.eq(when), fifo.i.payload.eq(payload)]
