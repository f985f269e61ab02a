"""Recurrent cells. The loop is a dense layer and an affine, in their usual forms."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, islice
from math import gcd

import numpy as np

from twncc.blocks.block import Block, Stalled
from twncc.blocks.buffer import Buffer
from twncc.blocks.engine.block import FoldedEngine
from twncc.blocks.gather import Gather
from twncc.blocks.parts.channels import ChannelTable
from twncc.blocks.recurrence import Recurrence
from twncc.blocks.register import Register
from twncc.blocks.split import Split
from twncc.ir.ops import Affine, Dense
from twncc.ir.ops.recurrent import Recurrent
from twncc.ir.tensor import Tensor
from twncc.schedule import trees
from twncc.schedule.context import (
    Candidate,
    LayerContext,
    Offers,
    Unsearched,
    divisors,
    output_beat,
    regroup,
)
from twncc.schedule.feedback import Feedback
from twncc.schedule.forms import dense, engine
from twncc.schedule.forms.elementwise import affine_candidates
from twncc.schedule.handshakes import follow
from twncc.schedule.order import Operation

# An engine's latency is known only once it is folded, so folds leave each of these clocks for it.
_ENGINE_LATENCIES = (10, 14, 20, 28)
_TREES_OFFERED = 2


def candidates(context: LayerContext) -> Offers:
    if not isinstance(context.operation.layer, Recurrent):
        return []
    loop = Loop(context)
    spare = loop.clocks - loop.feedback.pass_clocks if context.settings.serial else 1
    least = trees.least_luts(context, loop.layer.weights, bits_a_clock=loop.bits / max(spare, 1))
    tree = Unsearched("cell-tree", least, output_beat(context.operation, 1), loop.trees)
    return [*loop.engines(), tree]


class Loop:
    """The ways to build the cell of `context`."""

    def __init__(self, context: LayerContext) -> None:
        operation = context.operation
        assert isinstance(operation.layer, Recurrent)
        self.context, self.layer, self.frac = context, operation.layer, operation.input.frac
        self.feedback = Feedback.of(operation, context.settings)
        self.gates = self.feedback.gates
        self.clocks = context.period // (self.feedback.steps * self.feedback.passes)
        """That a pass may take."""
        self._operations = self._own_network()
        self.bits = trees.word_bits(self._matrix(1))

    def engines(self) -> list[Candidate]:
        found = {}
        for latency in _ENGINE_LATENCIES:
            clocks = self.clocks - self.gates.latency - latency
            for fold in engine.candidates(self._matrix(clocks)) if clocks > 0 else ():
                folded, *rest = _without_regrouping(fold.blocks)
                assert isinstance(folded, FoldedEngine)
                if fold.outline in found or folded.ring.burst or _splits(rest):
                    continue
                # The ring takes the next state while it still holds the last.
                folded = folded.with_depth(2 << (folded.fold.frame_words - 1).bit_length())
                # An engine's results cannot wait, so a FIFO holds them until the input comes.
                beats = self.layer.weights.shape[1] // fold.output.lanes
                blocks = (folded, *rest, Buffer("sums", fold.output, fold.output, beats))
                found[fold.outline] = self._closed("cell-engine", blocks)
        return [candidate for candidate in found.values() if candidate]

    def trees(self) -> list[Candidate]:
        widths = divisors(self.layer.weights.shape[1])
        return list(islice(filter(None, map(self._tree, widths)), _TREES_OFFERED))

    def _tree(self, lanes: int) -> Candidate | None:
        """With so many sums a clock, and with `--serial` the narrowest digit that keeps up."""
        spare = self.clocks - self.gates.latency - self.layer.weights.shape[1] // lanes
        return next(filter(None, self._trees_by_digit(lanes, spare)), None)

    def _trees_by_digit(self, lanes: int, spare: int) -> Iterator[Candidate | None]:
        settings, bits = self.context.settings, self.bits
        narrowest = (settings.digit_width or 1) if settings.serial else bits
        for width in sorted(
            {min(max(-(-bits // n), narrowest), bits) for n in range(1, min(spare, bits) + 1)}
        ):
            matrix = self._matrix(self.clocks)
            product, scale = (operation.layer for operation in matrix.operations)
            assert isinstance(product, Dense)
            assert isinstance(scale, Affine)
            tree = dense.unrolled(matrix, product, width if width < bits else None)
            after = replace(matrix.later(1, tree.output), negated=tree.negated)
            # Digits take clocks, for which something must hold the state.
            whole = tree.blocks[-1].input
            for scaled in affine_candidates(after, scale):
                if scaled.output.lanes == lanes:
                    blocks = (tree.blocks[-1], *scaled.blocks)
                    if width < bits and self._lanes(lanes) == whole.lanes:
                        blocks = (Register("state", whole, whole), *blocks)
                    yield self._closed("cell-tree", blocks)

    def _own_network(self) -> list[Operation]:
        ranges = self.context.operation.output_ranges
        tensor, operations = Tensor((self.layer.units,), self.layer.format.frac), list[Operation]()
        for number, layer in enumerate(self.layer.projection(self.frac)):
            after = layer.ranges([ranges], [tensor])
            operations.append(Operation(layer, layer.kind, (number,), (tensor,), ranges, after))
            tensor, ranges = operations[-1].output, after
        return operations

    def _matrix(self, clocks: int) -> LayerContext:
        """The place of the matrix, if it and its scale were all, with so many clocks a frame."""
        context, state = self.context, output_beat(self.context.operation, 1)
        return replace(
            context, operations=self._operations, number=0, inputs=(state,), period=clocks
        )

    def _lanes(self, sums: int) -> int:
        """The fewest units whose gates fill whole beats of so many sums."""
        return sums // gcd(sums, self.layer.gates)

    def _closed(self, form: str, blocks: Sequence[Block]) -> Candidate | None:
        """The cell around `blocks`, if it keeps up."""
        layer, context, sums = self.layer, self.context, blocks[-1].output
        lanes = self._lanes(sums.lanes)
        if blocks[0].input.lanes % lanes:
            return None
        state, turns = output_beat(context.operation, lanes), layer.units // lanes
        loop = (
            *regroup(state, blocks[0].input.lanes, prefix="state_"),
            *blocks,
            *regroup(sums, lanes * layer.gates, prefix="sums_"),
        )
        try:
            _, given = follow(loop, lambda beats: beats, turns, [])
        except Stalled:
            return None
        # A FIFO that is a memory takes a second clock.
        late = any(isinstance(block, Buffer) and block.depth > 2 for block in loop)
        arrivals = np.concatenate([run.clocks for run in given]) - (turns - 1) + late
        if self.gates.latency + arrivals[-1] > self.clocks:
            return None
        cell = Recurrence(
            "recurrence",
            context.input.with_lanes(lanes * layer.gates),
            state,
            self.gates,
            loop,
            tuple(arrivals.tolist()),
            ChannelTable(tuple(layer.biases(self.frac).tolist()), lanes),
            None if layer.endless else context.operation.input.positions,
            layer.all_steps,
        )
        row = (*regroup(context.input, cell.input.lanes), cell)
        folds = (block.fold for block in loop if isinstance(block, FoldedEngine))
        variant = *folds, *((type(block), block.output.lanes) for block in loop)
        return Candidate(form, row, variant=variant)


def _without_regrouping(blocks: Sequence[Block]) -> Iterator[Block]:
    return dropwhile(lambda block: isinstance(block, Gather), blocks)


def _splits(blocks: Sequence[Block]) -> bool:
    return any(isinstance(block, Split) for block in blocks)
