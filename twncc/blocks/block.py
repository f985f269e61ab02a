"""What every hardware block says of itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from amaranth.hdl import Module, Value
from amaranth.lib import wiring

from twncc.blocks.parts.pipeline import Pipeline
from twncc.blocks.stream import Beat, StreamComponent
from twncc.fixed import Ints
from twncc.targets.family import Family
from twncc.targets.resources import Resources

Offer = Callable[[int], int]
"""Told the clock on which a beat is first offered, it returns the clock on which that is taken."""
Take = Callable[[int, int], int]
"""An `Offer` that is first told the beat's number, counted from reset."""


class Stalled(Exception):
    """A pipeline's result had to wait. That stops all of it, so the schedule must avoid it."""


class Rhythm(NamedTuple):
    """Which input beats a block treats alike. The schedule need not follow them one by one."""

    cycle: int = 1
    """Beats this far apart are alike."""
    steady: range = range(0)
    """So are those a `step` apart in this part of a cycle, away from its edges."""
    memory: int = 2
    """How many earlier beats can bear on the timing of one."""


@dataclass(frozen=True)
class Inventory:
    """What a block computes with, whatever the synthesis tool."""

    adders: int = 0
    """Of two operands, so that one of three counts twice."""
    unshared_adders: int = 0
    cells: int = 0
    """The adders as they are built, of two operands or three."""
    delay_registers: int = 0
    multipliers: int = 0
    memory_bits: int = 0

    def __add__(self, other: "Inventory") -> "Inventory":
        return Inventory(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, copies: int) -> "Inventory":
        return Inventory(*(a * copies for a in astuple(self)))


@dataclass(frozen=True, eq=False)
class Block:
    """A piece of hardware between two streams. A layer's module is a chain of them."""

    name: str
    input: Beat
    output: Beat

    def beats_out(self, beats_in: int) -> int:
        """The beats in a frame at the output, given those at the input."""
        return beats_in

    def timing(self, downstream: Offer) -> Take:
        """A model of the handshake, exact to the clock, that offers its results to `downstream`.

        It knows its place in a frame only from a beat's number, which may jump as `rhythm` allows.
        """
        raise NotImplementedError

    @property
    def rhythm(self) -> Rhythm:
        return Rhythm()

    @property
    def slack(self) -> int:
        """Pipeline stages that may hold bubbles during a stall. Joins add FIFO depth for them."""
        return 0

    @property
    def frames_ahead(self) -> int:
        """How many later frames can begin to enter before a frame's first result leaves."""
        return 0

    @property
    def has_early_ready(self) -> bool:
        """Whether its `ready` comes from registers, so that it can open a layer with no FIFO."""
        return False

    @property
    def ends_ready_path(self) -> bool:
        """Whether it ends in a buffer, so that the next layer need not begin with one."""
        return False

    @property
    def searches(self) -> Sequence[tuple[Ints, int]]:
        """Each matrix that it has an adder graph for, with the operands of an adder."""
        return ()

    def resources(self, family: Family) -> Resources:
        """An estimate of what Yosys makes of the component."""
        raise NotImplementedError

    def inventory(self) -> Inventory:
        return Inventory()

    def summary(self) -> str:
        """A phrase for the comment that opens the layer's Verilog."""
        raise NotImplementedError

    def component(self, family: Family) -> wiring.Component:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Pipelined(Block):
    """Keeps each input beat for `hold` clocks, and answers `latency` clocks after the last."""

    @property
    def hold(self) -> int:
        return 1

    @property
    def beats_joined(self) -> int:
        """The input beats that go into each answer."""
        return 1

    @property
    def rhythm(self) -> Rhythm:
        return Rhythm(self.beats_joined, range(self.beats_joined - 1))

    @property
    def latency(self) -> int:
        raise NotImplementedError

    @property
    def delay(self) -> int:
        """From the first clock of an answer's last input beat to its first output beat."""
        return self.hold - 1 + self.latency

    @property
    def slack(self) -> int:
        return max(self.latency - 1, 0)

    def timing(self, downstream: Offer) -> Take:
        beats, hold, delay = self.beats_joined, self.hold, self.delay
        deliver = without_waiting(downstream, self.beats_out(beats))

        def take(beat: int, clock: int) -> int:
            if beat % beats == beats - 1:
                deliver(clock + delay)
            return clock + hold - 1

        return take

    def component(self, family: Family) -> wiring.Component:
        return PlainPipeline(self, family)

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """The output's payload, `latency` clocks later, for one with no other `component`."""
        raise NotImplementedError


Blocks = tuple[Block, ...]
B = TypeVar("B", bound=Block)


class BlockComponent(StreamComponent, Generic[B]):
    """The hardware of one block."""

    def __init__(self, block: B, family: Family) -> None:
        super().__init__(block.input.bits, block.output.bits)
        self.block, self.family = block, family


class PlainPipeline(BlockComponent[Pipelined]):
    """Gives a beat for each that it takes, at up to one a clock."""

    def __init__(self, block: Pipelined, family: Family) -> None:
        super().__init__(block, family)
        # The comment that opens its Verilog module.
        self.__doc__ = block.compute.__doc__

    def elaborate(self, platform: Any) -> Module:
        m, block = Module(), self.block
        pipeline = Pipeline(m, self)
        pipeline.take()
        pipeline.give(block.compute(pipeline, Value.cast(self.i.payload)), after=block.latency)
        return m


def without_waiting(downstream: Offer, beats: int = 1) -> Callable[[int], None]:
    """For a block whose results cannot wait. Gives so many `beats`, on the clocks from one on."""

    def deliver(first: int) -> None:
        for clock in range(first, first + beats):
            if downstream(clock) != clock:
                raise Stalled

    return deliver


def through_register(downstream: Offer, results: Callable[[int], int]) -> Take:
    """The timing of a block that ends in one register. Each beat makes so many `results`."""
    vacant = 0

    def take(beat: int, clock: int) -> int:
        nonlocal vacant
        clock = max(clock, vacant)
        for _ in range(results(beat)):
            clock = max(clock, vacant)
            vacant = downstream(clock + 1)
        return clock

    return take


def resources_of(blocks: Iterable[Block], family: Family) -> Resources:
    return sum((block.resources(family) for block in blocks), Resources())


def inventory_of(blocks: Iterable[Block]) -> Inventory:
    return sum((block.inventory() for block in blocks), Inventory())
