"""Products whose operands are both functions of one tensor, as swish and GELU are often written.

One table then stands for the whole formula, in place of a table, a multiplier and a rounding.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from twncc.fixed import Reals
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Add, Multiply, Relu
from twncc.passes.draft import Draft, rewritten
from twncc.passes.real import Clip, Function, PRelu, Quantizer, Scale

_Formula = Mapping[int, tuple[Layer, list[int]]]
"""For each of some tensors, the layer that gives it and the tensors that this reads."""


def merge_functions(graph: Graph) -> Graph:
    """Make a `Function` of each such product, and drop the layers that only it read."""
    givers: dict[int, tuple[Layer, list[int]]] = {}
    # For each tensor, those whose value alone decides its own, by the same formula in all channels.
    origins = {number: {number} for number in range(len(graph.inputs))}
    on_levels: set[int] = set()

    def write(draft: Draft, layer: Layer, reads: list[int]) -> int:
        shared = set.intersection(*(origins[tensor] for tensor in reads))
        shared = shared if shared and _treats_channels_alike(layer) else set()
        if isinstance(layer, Quantizer):
            # Its steps stay where they are only in a table that has an entry for every input.
            shared &= on_levels
        if shared and isinstance(layer, Multiply):
            start, end = max(shared), len(draft.tensors)
            formula = _formula(givers | {end: (layer, reads)}, start, end)
            layer, reads = Function(layer.name, partial(_evaluate, formula, start)), [start]
        result = draft.add(layer, *reads)
        givers[result], origins[result] = (layer, reads), shared | {result}
        if isinstance(layer, Quantizer) and layer.has_few_levels:
            on_levels.add(result)
        return result

    return rewritten(graph, write)


def _treats_channels_alike(layer: Layer) -> bool:
    if isinstance(layer, Scale | PRelu | Function | Quantizer):
        # Settings that differ between channels would spread one value over all of them.
        with np.errstate(all="ignore"):
            return layer.real(np.zeros((1, 1))).size == 1
    return isinstance(layer, Relu | Clip | Add | Multiply)


def _formula(givers: _Formula, start: int, end: int) -> _Formula:
    """The steps from `start` to `end`, in order."""
    needed = {end}
    for tensor in range(end, start, -1):
        needed.update(givers[tensor][1] if tensor in needed else ())
    return {tensor: givers[tensor] for tensor in sorted(needed - {start})}


def _evaluate(formula: _Formula, start: int, x: Reals) -> Reals:
    values = {start: x.reshape(-1, 1)}
    for tensor, (layer, reads) in formula.items():
        values[tensor] = layer.real(*(values[source] for source in reads))
    return values[max(values)].reshape(x.shape)
