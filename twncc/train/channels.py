"""Which channels of a graph are one and the same, and the graph without some of them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from twncc.fixed import Ints
from twncc.ir.graph import Graph
from twncc.ir.ops import Concat, Conv, Weighted
from twncc.ir.ops.select import Select
from twncc.passes.pending import groups_of

Mask = NDArray[np.bool_]
_Record = TypeVar("_Record")


@dataclass(frozen=True, eq=False)
class Channels:
    """A channel begins at a product, and keeps its number through pools, scales and sums."""

    graph: Graph
    numbers: tuple[Ints, ...]
    """For each tensor."""
    fixed: Mask
    """Those that must stay, as the input's and the output's do."""

    @staticmethod
    def of(graph: Graph) -> "Channels":
        same = DisjointSet()

        def fresh(count: int) -> Ints:
            for number in (numbers := np.arange(len(same), len(same) + count)).tolist():
                same.add(number)
            return numbers

        numbers = [fresh(graph.input_tensor.channels)]
        fixed = [numbers[0]]
        for layer, sources, tensor in zip(
            graph.layers, graph.sources, graph.tensors[1:], strict=True
        ):
            first, *others = inputs = [numbers[source] for source in sources]
            groups = groups_of(layer) if isinstance(layer, Weighted) else len(first)
            as_many = all(len(given) == groups == tensor.channels for given in inputs)
            if isinstance(layer, Concat):
                numbers.append(np.concatenate(inputs))
            elif isinstance(layer, Weighted) and groups == 1:
                numbers.append(fresh(tensor.channels))
            elif as_many and not isinstance(layer, Select):
                for pair in (pair for given in others for pair in zip(first, given, strict=True)):
                    same.merge(*map(int, pair))
                numbers.append(first)
            else:
                numbers.append(fresh(tensor.channels))
                fixed += [*inputs, numbers[-1]]
        _, merged = np.unique([same[number] for number in range(len(same))], return_inverse=True)
        stays = np.isin(np.arange(merged.max() + 1), merged[np.concatenate([*fixed, numbers[-1]])])
        return Channels(graph, tuple(merged[own] for own in numbers), stays)

    def groups(self) -> Iterator[tuple[str, Ints]]:
        """Each set of channels whose count may fall, with the first product that makes them."""
        seen = self.fixed.copy()
        for layer, numbers in zip(self.graph.layers, self.numbers[1:], strict=True):
            if isinstance(layer, Weighted) and not seen[numbers].any():
                seen[numbers] = True
                yield layer.name, numbers

    def only(self, live: Mask, number: int, record: _Record) -> _Record:
        """`record`, which is about the layer `number`, with its arrays cut to the `live` channels.

        A vector has an entry for each output channel, and a matrix one for each weight.
        """
        layer, columns = self.graph.layers[number], live[self.numbers[number + 1]]
        changes: dict[str, Any] = {}
        for key in (field.name for field in fields(record)):  # type: ignore[arg-type]
            value = getattr(record, key)
            if isinstance(value, np.ndarray) and value.shape[-1:] == columns.shape:
                changes[key] = value[..., columns]
                if value.ndim == 2 and isinstance(layer, Weighted) and groups_of(layer) == 1:
                    rows = live[self.numbers[self.graph.sources[number][0]]]
                    changes[key] = changes[key][np.resize(rows, len(value))]
        if isinstance(record, Conv) and 1 < record.groups == len(columns):
            changes["groups"] = int(columns.sum())
        return replace(record, **changes)  # type: ignore[type-var]


def read_channels(layer: Weighted, channels: int) -> Ints:
    """Which of its input's `channels` each weight multiplies. It broadcasts to the weights."""
    (rows, filters), groups = layer.weights.shape, groups_of(layer)
    within = np.arange(rows)[:, None] % (channels // groups)
    if groups == 1:
        return within
    return np.asarray(within + np.arange(filters) // (filters // groups) * (channels // groups))
