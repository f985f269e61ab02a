"""Convolutions and dense layers on a folded engine, with the pool and affine that follow them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from twncc import limits
from twncc.blocks.engine.block import FoldedEngine
from twncc.blocks.parts.arithmetic import TERNARY
from twncc.blocks.requantize import Requantize
from twncc.ir.ops import Affine, Conv, Dense, MaxPool
from twncc.schedule.context import Candidate, LayerContext, regroup
from twncc.schedule.engines import Work, shortest_burst
from twncc.schedule.forms.elementwise import affine_candidates

# Up to this clock, a memory's output has time to pass through the products' LUTs.
_SLOW_CLOCK_MHZ = 50


def candidates(context: LayerContext) -> list[Candidate]:
    layer = context.operation.layer
    if not isinstance(layer, Conv | Dense):
        return []
    if layer.digit_width or not context.settings.offers_engines:
        return []
    return [
        candidate
        for work in _works(context, layer)
        for engine in _engines(context, work)
        for candidate in _around(context, work, engine)
    ]


def _works(context: LayerContext, layer: Conv | Dense) -> Iterator[Work]:
    """The layer with the pool after it, or alone. Overlapping windows repeat work, so try both."""
    operation, following, clock = context.operation, context.following, context.settings.clock_mhz
    alone = Work(
        layer,
        operation.input,
        context.input,
        operation.output_ranges,
        registered=clock is None or clock > _SLOW_CLOCK_MHZ,
        lut_inputs=context.settings.family.lut_inputs,
        operands=context.settings.family.adders.most_operands,
        exact=not _is_affine(context, 0),
    )
    if following and isinstance(pool := following[0].layer, MaxPool):
        axes = pool.axes(operation.output)
        if not any(axis.padded or axis.dilation > 1 for axis in axes):
            exact = not _is_affine(context, 1)
            yield replace(alone, pool=pool, minimum=following[0].minimum, exact=exact)
            if all(axis.stride >= axis.kernel for axis in axes):
                return
    yield alone


def _is_affine(context: LayerContext, place: int) -> bool:
    return place < len(context.following) and isinstance(context.following[place].layer, Affine)


def _engines(context: LayerContext, work: Work) -> Iterator[FoldedEngine]:
    family, period, weights = context.settings.family, context.period, work.weight_interval
    hard = family.multiplier(work.input.interval.signed_bits, weights.signed_bits).dsps
    choices = (False, True) if hard and weights != TERNARY else (False,)
    for fold, multipliers in product(work.folds(period), choices):
        if fold.products * weights.signed_bits > limits.PORT_BITS:
            continue
        yield (engine := work.engine(fold, period=period, multipliers=multipliers))
        needs_blocks = family.fabric.spram and engine.ring.storage(family).resources.block_ram
        if needs_blocks and (burst := shortest_burst(fold, period)):
            yield work.engine(fold, period=period, multipliers=multipliers, burst=burst)


def _around(context: LayerContext, work: Work, engine: FoldedEngine) -> Iterator[Candidate]:
    """The engine with its input regrouped. An affine after it takes the surplus off for free."""
    blocks = (*regroup(context.input, engine.input.lanes, prefix="input_"), engine)
    # A dense layer starts only when its input is complete.
    backlog = engine.frame_clocks if isinstance(work.layer, Dense) else 0
    covers = int(work.pool is not None)
    fold, single_port = engine.fold, engine.ring.burst is not None
    variant = (fold.groups, fold.channels, fold.filters, engine.dot.multipliers, single_port)
    alone = Candidate("engine", blocks, backlog=backlog, covers=covers, variant=variant)
    if work.exact:
        yield alone
        return
    after = context.later(covers + 1, engine.output)
    assert isinstance(after.operation.layer, Affine)
    surplus = work.surplus(multipliers=engine.dot.multipliers)
    for affine in affine_candidates(after, after.operation.layer, surplus=surplus):
        both, scale = blocks + affine.blocks, affine.blocks[0]
        if isinstance(scale, Requantize) and scale.turns > 1:
            both = (*blocks[:-1], engine.scaled(scale))
        yield replace(alone, blocks=both, covers=covers + 1)
