"""Dense layers: folded over a weight memory, or unrolled into an adder tree."""

from dataclasses import replace
from functools import lru_cache

from twncc import limits
from twncc.blocks.accumulate import Accumulate
from twncc.blocks.engine.dot import DotProduct
from twncc.blocks.parts.arithmetic import TERNARY, weight_interval
from twncc.blocks.products import Products
from twncc.blocks.stream import Beat
from twncc.fixed import Interval
from twncc.ir.ops import Dense, Weighted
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
from twncc.targets.family import Family


def candidates(context: LayerContext) -> Offers:
    operation, layer = context.operation, context.operation.layer
    if not isinstance(layer, Dense):
        return []
    digit_width = trees.digit_width(context, layer, clocks=context.period)
    least = trees.least_luts(
        context, layer.weights, bits_a_clock=digit_width or trees.word_bits(context)
    )
    output = output_beat(operation, operation.output.size)
    tree = Unsearched("unrolled", least, output, lambda: [unrolled(context, layer, digit_width)])
    return [tree] if layer.digit_width else [*folds(context, layer), tree]


def folds(context: LayerContext, layer: Weighted) -> list[Candidate]:
    """Every folding of `layer` that keeps up."""
    operation, beat = context.operation, context.input
    inputs, outputs = layer.weights.shape
    output = output_beat(operation, 1).interval
    weights, settings = weight_interval(layer.weights), context.settings
    candidates = []
    for lanes in divisors(inputs):
        if lanes % beat.lanes and beat.lanes % lanes:
            continue
        dot = _dot_product(lanes, beat.interval, weights, settings.family, settings.clock_mhz)
        for groups in divisors(outputs):
            clocks = inputs // lanes * groups
            sums = Beat(outputs // groups, output)
            block = Accumulate("accumulators", beat.with_lanes(lanes), sums, layer.weights, dot)
            if clocks <= context.period and block.word_bits <= limits.PORT_BITS:
                blocks, backlog = (*regroup(beat, lanes), block), context.backlog(clocks)
                candidates.append(Candidate("folded", blocks, backlog=max(backlog, groups - 1)))
    if context.settings.fitted and not context.settings.latency:
        # Only latency makes it worth doing many more products a clock than the rate needs.
        products = [fold.blocks[-1].input.lanes * fold.output.lanes for fold in candidates]
        least = min(products, default=0)
        return [
            fold for fold, count in zip(candidates, products, strict=True) if count <= 4 * least
        ]
    return candidates


@lru_cache(maxsize=1 << 10)
def _dot_product(
    lanes: int, inputs: Interval, weights: Interval, family: Family, clock_mhz: float | None
) -> DotProduct:
    """With the registers that its multipliers need. Each rate asks again for the same trees."""
    fabric = family.lut_inputs, family.adders.most_operands
    dot = DotProduct(lanes, inputs, weights, weights != TERNARY, *fabric, exact=True)
    if not dot.multipliers:
        return dot
    return replace(dot, product_clocks=dot.multiplier.clocks(family, clock_mhz))


def unrolled(context: LayerContext, layer: Dense, digit_width: int | None) -> Candidate:
    operation = context.operation
    inputs, outputs = layer.weights.shape
    intervals = operation.input_ranges * operation.input.positions
    tree, negated = trees.plan_tree(
        context, layer, layer.weights, intervals=intervals, digit_width=digit_width
    )
    whole, output = context.input.with_lanes(inputs), output_beat(operation, outputs, negated)
    block = Products("products", whole, output, tree, (tuple(range(inputs)),))
    return Candidate("unrolled", (*regroup(context.input, inputs), block), negated, tree.digits - 1)
