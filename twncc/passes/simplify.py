"""Rewrites that change no value, and leave later passes fewer cases."""

from dataclasses import replace

from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Add, Conv, Pad, Relu
from twncc.ir.windows import simplest_padding
from twncc.passes.draft import Draft, rewritten
from twncc.passes.real import PRelu, Scale


def split_prelus(graph: Graph) -> Graph:
    """Write each PReLU as `relu(x) - slope * relu(-x)`."""

    def write(draft: Draft, layer: Layer, inputs: list[int]) -> int:
        if isinstance(layer, PRelu):
            name = layer.name
            above = draft.add(Relu(draft.fresh(f"{name}_above")), *inputs)
            below = draft.add(Scale(draft.fresh(f"{name}_negated"), -1.0), *inputs)
            below = draft.add(Relu(draft.fresh(f"{name}_below")), below)
            below = draft.add(Scale(draft.fresh(f"{name}_slope"), -layer.slope), below)
            layer, inputs = Add(name), [above, below]
        return draft.add(layer, *inputs)

    return rewritten(graph, write)


def merge_pads(graph: Graph) -> Graph:
    """Make a padding layer part of each convolution that reads it, where it costs no clocks."""
    draft, made = Draft.after(graph), list(range(len(graph.inputs)))
    for layer, sources in zip(graph.layers, graph.sources, strict=True):
        while isinstance(layer, Conv) and isinstance(pad := graph.giver(sources[0]), Pad):
            along = zip(layer.axes(graph.tensors[sources[0]]), pad.padding, strict=True)
            axes = [replace(a, size=a.size - sum(p), before=a.before + p[0]) for a, p in along]
            layer = replace(layer, padding=simplest_padding(axes))
            sources = graph.sources[sources[0] - graph.result_of(0)]
        made.append(draft.add(layer, *(made[source] for source in sources)))
    return draft.graph(*(made[source] for source in graph.output_sources))
