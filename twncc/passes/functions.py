"""Products whose operands are both functions of one tensor, as swish and GELU are often written.

One table then stands for the whole formula, in place of a table, a multiplier and a rounding.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from twncc.fixed import Reals
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Add, Multiply, Relu
from twncc.passes.draft import Draft
from twncc.passes.real import Clip, Function, PRelu, Quantizer, Scale


def merge_functions(graph: Graph) -> Graph:
    """Make a `Function` of each such product, and drop the layers that only it read."""
    draft, made = Draft.after(graph), [0]
    # For each tensor, those whose value alone decides its own, by the same formula in all channels.
    origins = [{0}]
    for number, (layer, sources) in enumerate(zip(graph.layers, graph.sources, strict=True), 1):
        shared = set.intersection(*(origins[source] for source in sources))
        shared = shared if _treats_values_alike(layer) else set()
        if isinstance(layer, Quantizer):
            # Its steps stay where they are only in a table that has an entry for every input.
            shared = {n for n in shared if n and _has_few_levels(graph.layers[n - 1])}
        origins.append(shared | {number})
        if shared and isinstance(layer, Multiply):
            start = max(shared)
            steps = _between(graph, start, number)
            layer, sources = Function(layer.name, partial(_evaluate, graph, start, steps)), (start,)
        made.append(draft.add(layer, *(made[source] for source in sources)))
    return draft.graph(made[-1])


def _treats_values_alike(layer: Layer) -> bool:
    if isinstance(layer, Scale | PRelu | Function | Quantizer):
        # Settings that differ between channels would spread one value over all of them.
        with np.errstate(all="ignore"):
            return layer.real(np.zeros((1, 1))).size == 1
    return isinstance(layer, Relu | Clip | Add | Multiply)


def _has_few_levels(layer: Layer) -> bool:
    return isinstance(layer, Quantizer) and layer.has_few_levels


def _between(graph: Graph, start: int, end: int) -> list[int]:
    """The tensors after `start` from which `end` is computed, and `end` itself, in order."""
    needed = {end}
    for tensor in range(end, start, -1):
        needed.update(graph.sources[tensor - 1] if tensor in needed else ())
    return sorted(needed - {start})


def _evaluate(graph: Graph, start: int, steps: Sequence[int], x: Reals) -> Reals:
    values = {start: x.reshape(-1, 1)}
    for tensor in steps:
        inputs = (values[source] for source in graph.sources[tensor - 1])
        values[tensor] = graph.layers[tensor - 1].real(*inputs)
    return values[steps[-1]].reshape(x.shape)
