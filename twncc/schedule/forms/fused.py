"""A run of layers in lockstep, as one datapath."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from twncc.blocks.block import Block
from twncc.blocks.datapath.block import Datapath
from twncc.blocks.datapath.retiming import Retiming
from twncc.blocks.datapath.words import Word
from twncc.blocks.stream import Beat
from twncc.fixed import Ints
from twncc.ir.ops import Conv, Dense, Weighted
from twncc.schedule import trees
from twncc.schedule.breaks import with_breaks
from twncc.schedule.context import (
    Candidate,
    LayerContext,
    Offers,
    Unsearched,
    as_carried,
    output_beat,
    regroup,
)
from twncc.schedule.forms.conv import ConvTree
from twncc.schedule.fusion.linear import Linear
from twncc.schedule.fusion.lowering import Lowering, is_pointwise
from twncc.schedule.geometry import geometry
from twncc.schedule.order import Operation

# Lowering is slower than the search, so larger matrices keep trees of their own.
_MOST_WEIGHTS = 30_000


def candidates(context: LayerContext) -> Offers:
    """Where a beat has a clock to itself or latency is limited, a run as long as it can be."""
    first, run = context.operation, _run(context)
    if not run or (len(run) == 1 and isinstance(first.layer, Weighted)):
        return []
    entry = _Entry(context)
    beats = first.output.positions // len(entry.sources)
    if beats > context.period or (2 * beats <= context.period and not context.settings.latency):
        return []
    layers = [operation.layer for operation in run if isinstance(operation.layer, Weighted)]
    least = sum(
        trees.least_luts(context, layer.weights, bits_a_clock=2 * len(entry.sources))
        for layer in layers
    )
    output = output_beat(run[-1], len(entry.sources) * run[-1].output.channels)
    search = partial(_datapaths, context, run, entry, output)
    return [Unsearched("fused", least, output, search, covers=len(run) - 1)]


def step_name(operation: Operation, place: int) -> str:
    """What the wires of a run's operation number `place` begin with."""
    return f"{operation.kind}{place}"


def _run(context: LayerContext) -> Sequence[Operation]:
    """The longest from here that reads one stream, and of which only the last is read later."""
    operations, start = context.operations, context.number
    lut_inputs = context.settings.family.lut_inputs

    def can_fuse(operation: Operation, *, first: bool) -> bool:
        if isinstance(layer := operation.layer, Conv | Dense):
            asked = layer.digit_width or context.graphs.is_listed(layer)
            if asked or np.count_nonzero(layer.weights) > _MOST_WEIGHTS:
                return False
            return first or is_pointwise(operation, lut_inputs)
        return is_pointwise(operation, lut_inputs)

    source, *others = context.operation.sources
    if others or not can_fuse(context.operation, first=True):
        return []
    # Behind a product that could lead the run, a second run would only add a buffer.
    earlier = start
    while (
        earlier
        and operations[earlier].sources == (earlier,)
        and can_fuse(operations[earlier], first=False)
    ):
        earlier -= 1
        if isinstance(operations[earlier].layer, Dense) and can_fuse(
            operations[earlier], first=False
        ):
            return []
    pointwise = is_pointwise(context.operation, lut_inputs)
    outputs = [n for n, operation in enumerate(operations, 1) if operation.port is not None]
    end = longest = start + 1
    while True:
        reads = [stream for later in operations[end:] for stream in later.sources] + outputs
        if not any(start < stream < end for stream in reads):
            longest = end
        if end == len(operations) or not can_fuse(operations[end], first=False):
            break
        if not all(n > start or (n == source and pointwise) for n in operations[end].sources):
            break
        end += 1
    return operations[start:longest]


class _Entry:
    """How the first operation gets its operands: each position's lanes in the beats of `blocks`."""

    def __init__(self, context: LayerContext) -> None:
        first, beat = context.operation, context.input
        self.ranges = as_carried(first.input_ranges, context.negated)
        self.matrix: Ints | None = None
        self.blocks: Sequence[Block]
        if isinstance(first.layer, Conv):
            tree = ConvTree(context, first.layer, geometry(context, first.layer))
            self.blocks, self.beat, self.sources = tree.windows, tree.window, tree.sources
            self.ranges, self.matrix = tree.ranges, tree.matrix
            return
        size = first.input.size if isinstance(first.layer, Dense) else first.input.channels
        self.beat = beat.with_lanes(beat.lanes if beat.lanes % size == 0 else size)
        self.blocks = regroup(beat, self.beat.lanes)
        starts = range(0, self.beat.lanes, size)
        self.sources = tuple(tuple(range(start, start + size)) for start in starts)


def _datapaths(
    context: LayerContext, run: Sequence[Operation], entry: _Entry, output: Beat
) -> list[Candidate]:
    family, found = context.settings.family, []
    ends = (False, True) if entry.beat.bits < output.bits else (False,)
    lanes = {
        Word(f"x{copies[0]}", entry.ranges[copies[0] % len(entry.ranges)]): copies
        for copies in zip(*entry.sources, strict=True)
    }
    # Adders of three take the fewest LUTs if they are registered, and heaps of bits if not.
    ways = [(3, False), (3, True)] if family.adders.most_operands == 3 else [(2, False)]
    for operands, heaps in ways:
        lowering = Lowering(context, operands, heaps=heaps)
        values = [
            Linear.of(word).scaled(-1 if copies[0] % len(entry.ranges) in context.negated else 1)
            for word, copies in lanes.items()
        ]
        streams = {run[0].sources[0]: values}
        for place, operation in enumerate(run):
            name = step_name(operation, place)
            if place == 0 and entry.matrix is not None:
                values = lowering.product(name, values, entry.matrix)
            else:
                values = lowering.lower(name, operation, [streams[n] for n in operation.sources])
            streams[context.number + place + 1] = values
        results = lowering.results(f"{name}_out", values)
        retiming = Retiming([result.word for result in results if result.word], family)
        placings = retiming.placings(context.settings.pipelined_for_mhz)
        for registered, skids_input in product(placings, ends):
            block = Datapath(
                "datapath",
                entry.beat,
                output,
                lanes,
                results,
                retiming,
                registered,
                skids_input,
                lowering.sums.unshared_adders,
                lowering.matrices,
            )
            blocks, variant = (
                with_breaks((*entry.blocks, block), family),
                (heaps, len(registered), skids_input),
            )
            found.append(Candidate("fused", blocks, covers=len(run) - 1, variant=variant))
    return found
