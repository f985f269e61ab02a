"""The graph that a pass is writing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import count

from twncc import limits
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.tensor import Tensor
from twncc.ir.wiring import INPUT


class Draft:
    """Layers that read tensors by number, as in a `Dataflow`: the inputs, then each layer's result.

    `reserved` are the names of the graph being read, which no new name may take.
    """

    def __init__(self, inputs: Mapping[str, Tensor], *, reserved: Iterable[str]) -> None:
        self.inputs, self.tensors = list(inputs), list(inputs.values())
        self.layers: list[Layer] = []
        self._sources: list[tuple[int, ...]] = [()] * len(inputs)
        self._reserved, self._used = {INPUT, *inputs, *reserved}, set[str]()

    @staticmethod
    def after(graph: Graph) -> "Draft":
        return Draft(graph.named_inputs, reserved=graph.names)

    def name_of(self, tensor: int) -> str:
        number = tensor - len(self.inputs)
        return self.inputs[tensor] if number < 0 else self.layers[number].name

    def fresh(self, stem: str, *, numbered: bool = False) -> str:
        """A new name: `stem`, `stem_2` and so on, or if `numbered`, `stem1`, `stem2` and so on."""
        stem = stem[: limits.NAME_LENGTH - 8]
        names = (f"{stem}{n}" if numbered else f"{stem}_{n}" if n > 1 else stem for n in count(1))
        name = next(name for name in names if name not in self._reserved)
        self._reserved.add(name)
        return name

    def add(self, layer: Layer, *sources: int) -> int:
        """Append `layer`, renamed if its name is in use, and return its output's number."""
        if layer.name in self._used:
            layer = replace(layer, name=self.fresh(layer.name))
        self._used.add(layer.name)
        self._reserved.add(layer.name)
        self.layers.append(layer)
        self._sources.append(sources)
        self.tensors.append(layer.output(*(self.tensors[source] for source in sources)))
        return len(self.tensors) - 1

    def finish(self, *outputs: int) -> tuple[Layer, ...]:
        """The layers that the tensors `outputs` depend on, with their `inputs`."""
        needed, first = set(outputs), len(self.inputs)
        for number in range(max(outputs), 0, -1):
            needed.update(self._sources[number] if number in needed else ())
        layers, before = [], 0 if first == 1 else None
        for number in sorted(needed - set(range(first))):
            sources = self._sources[number]
            inputs = () if sources == (before,) else tuple(map(self.name_of, sources))
            layers.append(replace(self.layers[number - first], inputs=inputs))
            before = number
        return tuple(layers)

    def graph(self, *outputs: int) -> Graph:
        shapes = {name: self.tensors[number].shape for number, name in enumerate(self.inputs)}
        named = tuple(map(self.name_of, outputs)) if len(outputs) > 1 else ()
        return Graph(self.finish(*outputs), shapes, named)


def rewritten(graph: Graph, write: Callable[[Draft, Layer, list[int]], int]) -> Graph:
    """`graph` with each layer replaced by what `write` adds, given the tensors that it reads."""
    draft = Draft.after(graph)
    inputs = range(len(graph.inputs))
    outputs = graph.output_values(inputs, lambda layer, reads, _: write(draft, layer, list(reads)))
    return draft.graph(*outputs)
