"""A layer's matrix as an adder tree: its digit width, its graph, and the signs of its outputs."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, log2

from twncc.adders.digits import unshared_adders
from twncc.adders.graph import AdderGraph
from twncc.adders.signs import push_signs
from twncc.blocks.tree_block import Tree
from twncc.errors import TwnccError
from twncc.fixed import Interval, Ints
from twncc.ir.ops import Affine, MaxPool, Weighted
from twncc.ir.streaming import SlidingDense
from twncc.schedule.context import LayerContext, output_beat


def digit_width(context: LayerContext, layer: Weighted, *, clocks: int) -> int | None:
    """The digit for a tree with `clocks` clocks per word, or None for whole words."""
    bits = word_bits(context)
    narrowest = ceil(bits / clocks)
    if layer.digit_width is not None:
        if layer.digit_width < narrowest:
            slower = ceil(ceil(bits / layer.digit_width) / clocks)
            raise TwnccError(
                f"layer {layer.name!r}: digit_width = {layer.digit_width} cannot keep up: it has "
                f"{clocks} clock(s) for each {bits}-bit sum. Use {narrowest} or more, or slow the "
                f"input with --input-interval {context.settings.input_interval * slower}"
            )
        width = layer.digit_width
    elif context.settings.serial or (
        isinstance(layer, SlidingDense) and not context.settings.latency
    ):
        # A dense layer always spreads its work over its clocks, and once a hop a tree does so best.
        width = max(narrowest, context.settings.digit_width or 1)
    else:
        return None
    return width if width < bits else None


def word_bits(context: LayerContext) -> int:
    return Interval.hull(context.operation.output_ranges).bits


def least_luts(context: LayerContext, matrix: Ints, *, bits_a_clock: float | None = None) -> float:
    """Fewer than a tree for `matrix` takes. Most of its sums are narrower than its outputs."""
    unshared = unshared_adders(matrix)
    # Larger matrices share more: searches save under half of 1,000 adders, and 2/3 of 100,000.
    adders = unshared / (1 + log2(unshared + 1) / 7)
    adders /= 1.7 if context.settings.family.adders.most_operands == 3 else 1
    if bits_a_clock is None:
        bits_a_clock = word_bits(context) * context.operation.output.positions / context.period
    return adders * max(bits_a_clock / 2, 2)


def plan_tree(
    context: LayerContext,
    layer: Weighted,
    weights: Ints,
    *,
    intervals: Sequence[Interval],
    digit_width: int | None,
    free_signs: bool = True,
) -> tuple[Tree, frozenset[int]]:
    """The tree for `weights`, and the outputs that it leaves negated."""
    family = context.settings.family
    found = context.graphs.graph(layer, weights, family.adders.most_operands)
    graph, negated = _signed(found, free_signs and _affine_follows(context))
    # Minus a value can need one more bit than the value, and a serial word has none to spare.
    if output_beat(context.operation, 1, negated).bits > word_bits(context):
        graph, negated = _signed(found, False)
    tree = Tree(
        graph,
        tuple(intervals),
        digit_width,
        family,
        context.settings.pipelined_for_mhz,
        matrix=weights,
        digits=ceil(word_bits(context) / digit_width) if digit_width else 1,
    )
    return tree, negated


@lru_cache(maxsize=64)
def _signed(graph: AdderGraph, free_outputs: bool) -> tuple[AdderGraph, frozenset[int]]:
    """The solver plans one graph at many rates and in many styles."""
    signed, negated = push_signs(graph, free_outputs=free_outputs)
    return signed.aligned(), frozenset(negated)


def _affine_follows(context: LayerContext) -> bool:
    """A scale undoes a negation for free, and pools on the way only swap maximum and minimum."""
    layers = (
        operation.layer
        for operation in context.following
        if not isinstance(operation.layer, MaxPool)
    )
    return isinstance(next(layers, None), Affine)
