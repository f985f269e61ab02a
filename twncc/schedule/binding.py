"""A candidate bound into the design: timed, with its FIFOs, as one module."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from twncc.blocks.block import Blocks, Inventory, inventory_of, resources_of
from twncc.blocks.join import Join, input_port
from twncc.blocks.stream import Beat
from twncc.blocks.tree_block import Tree, TreeBlock
from twncc.fixed import Ints
from twncc.schedule.context import Candidate, Link
from twncc.schedule.operation_graph import OperationGraph
from twncc.schedule.order import Operation
from twncc.schedule.skips import joined
from twncc.schedule.timeline import Timeline
from twncc.schedule.timing import buffered, with_rings
from twncc.targets.family import Family
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Build:
    """A candidate in its place: for operation `first` on, reading `links`, in `family`'s style."""

    first: int
    links: tuple[Link, ...]
    candidate: Candidate
    family: Family

    @property
    def operations(self) -> range:
        return range(self.first, self.first + 1 + self.candidate.covers)

    @property
    def gives(self) -> Link:
        return Link(self.operations.stop, self.candidate.output, self.candidate.negated)


@dataclass(frozen=True)
class Arrival:
    """When a stream's beats reach its readers."""

    times: Timeline
    slack: int = 0
    """The sum of `Block.slack` on the way from the design's input."""
    needs_fifo: bool = True
    """Whether a reader must begin with a FIFO, even if it never stalls."""

    def shifted(self, clocks: int, slack: int) -> "Arrival":
        return replace(self, times=self.times.delayed(clocks), slack=self.slack + slack)


@dataclass(frozen=True, eq=False)
class LayerPlan:
    """One module: `blocks` in a row and, if the first is a join, a row of `branches` per input."""

    build: Build
    operations: tuple[Operation, ...]
    branches: tuple[Blocks, ...]
    blocks: Blocks
    arrival: Arrival
    """Of its output."""

    @property
    def operation(self) -> Operation:
        return self.operations[0]

    @property
    def name(self) -> str:
        return self.operation.layer.name

    @property
    def form(self) -> str:
        return self.build.candidate.form

    @property
    def family(self) -> Family:
        return self.build.family

    @property
    def times(self) -> Timeline:
        return self.arrival.times

    @property
    def all_blocks(self) -> Blocks:
        return (*(block for branch in self.branches for block in branch), *self.blocks)

    @cached_property
    def resources(self) -> Resources:
        return resources_of(self.all_blocks, self.family)

    @property
    def inventory(self) -> Inventory:
        return inventory_of(self.all_blocks)

    @property
    def input(self) -> Beat:
        return self.all_blocks[0].input

    @property
    def output(self) -> Beat:
        return self.blocks[-1].output

    @property
    def searches(self) -> list[tuple[Ints, int]]:
        if self.tree:
            return [(self.tree.matrix, self.tree.operands)]
        return [wanted for block in self.blocks for wanted in block.searches]

    @property
    def tree(self) -> Tree | None:
        trees = (block.tree for block in self.blocks if isinstance(block, TreeBlock))
        return next(trees, None)


def bind(graph: OperationGraph, build: Build, inputs: Sequence[Arrival]) -> LayerPlan | None:
    """`build` with the FIFOs that it needs. None if it cannot be shown to keep up with `inputs`."""
    family, numbers, rest = build.family, build.operations, build.candidate.blocks
    rest += graph.to_port(numbers.stop, rest[-1].output)
    times, slack, lead = inputs[0].times, inputs[0].slack, inputs[0].needs_fifo
    branches: tuple[Blocks, ...] = ()
    head: Blocks = ()
    if isinstance(join := rest[0], Join):
        along = list(zip(build.candidate.branches, inputs, strict=True))
        rows = list(
            filter(None, (buffered(row, source.times, lead=False) for row, source in along))
        )
        if len(rows) < len(inputs):
            return None
        slacks = [source.slack + slack_of(row) for row, source in along]
        merged = joined(join, [times for _, times in rows], slacks)
        branches = tuple((*row, fifo) for (row, _), fifo in zip(rows, merged.fifos, strict=True))
        head, rest, times, slack, lead = (join,), rest[1:], merged.times, merged.slack, False
    with_fifos = partial(buffered, lead=lead, cuts_ready_paths=family.cuts_ready_paths)
    fitting = list(filter(None, (with_fifos(row, times) for row in with_rings(rest, times))))
    if not fitting:
        return None
    rest, times = min(fitting, key=lambda timed: family.price(resources_of(timed[0], family)))
    blocks = (*head, *rest)
    if branches:
        branches = tuple(
            (*_for_input(graph.throttles(build.first, n), n), *row)
            for n, row in enumerate(branches)
        )
    else:
        blocks = (*graph.throttles(build.first, 0), *blocks)
    arrival = Arrival(times, slack + slack_of(rest), needs_fifo=not blocks[-1].ends_ready_path)
    operations = tuple(graph.operations[numbers.start : numbers.stop])
    return LayerPlan(build, operations, branches, blocks, arrival)


def _for_input(blocks: Blocks, number: int) -> Blocks:
    """Under names that no other branch of a join has."""
    return tuple(replace(block, name=f"{input_port(number)}_{block.name}") for block in blocks)


def slack_of(blocks: Blocks) -> int:
    return sum(block.slack for block in blocks)
