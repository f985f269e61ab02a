"""A slice that keeps only the last step of a recurrent layer becomes that layer's setting."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twncc.importers.source import SourceLayer
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Conv, Recurrent
from twncc.passes.real import Scale


def with_last_steps(
    graph: Graph, steps: Sequence[SourceLayer]
) -> tuple[Graph, tuple[SourceLayer, ...]]:
    layers = list(graph.layers)
    for number, cell in enumerate(graph.layers):
        if not (isinstance(cell, Recurrent) and cell.all_steps):
            continue
        reader = graph.sole_reader(tensor := graph.result_of(number))
        if reader is not None and _keeps_last(layers[reader], graph.tensors[tensor].positions):
            crop = layers[reader]
            layers[number] = replace(cell, all_steps=False)
            layers[reader] = Scale(crop.name, inputs=crop.inputs)
            steps = _merged(steps, cell.name, crop.name)
    return replace(graph, layers=tuple(layers)), tuple(steps)


def _keeps_last(layer: Layer, steps: int) -> bool:
    """Whether it is what `GraphBuilder.crop` makes of that slice."""
    if not isinstance(layer, Conv) or layer.groups != layer.weights.shape[1]:
        return False
    window = layer.padding == "valid" and max(layer.dilation, default=1) == steps - 1
    taps = np.outer([0, 1], np.ones(layer.groups))
    return window and np.array_equal(layer.weights, taps)


def _merged(steps: Sequence[SourceLayer], cell: str, crop: str) -> list[SourceLayer]:
    """The source's layer for the `cell` is now checked on the slice's result."""
    own = next(step for step in steps if cell in step.layers)
    sliced = next(step for step in steps if crop in step.layers)
    both = replace(sliced, name=own.name, kind=own.kind, layers=(*own.layers, *sliced.layers))
    return [both if step is sliced else step for step in steps if step.value.layer != cell]
