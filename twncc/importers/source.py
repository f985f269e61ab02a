"""What each reader makes of a user's model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from twncc.datasets.bundle import bundled
from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.values import SourceValue
from twncc.ir.comparison import InputGrid
from twncc.ir.frame_layout import FrameLayout
from twncc.ir.graph import Graph


@dataclass(frozen=True, eq=False)
class SourceLayer:
    """A layer of the source, the graph's `layers` that stand for it, and its result.

    `key` finds that result in the source's trace. A reshape has no `layers`.
    """

    name: str
    kind: str
    key: Hashable
    layers: tuple[str, ...]
    value: SourceValue


class End(NamedTuple):
    """An output, as a reader finds it. It may go on to an argmax along the axis `argmax`."""

    name: str
    value: SourceValue
    argmax: int | None = None

    def check_argmax(self, scores: SourceValue) -> None:
        """`scores` are `value` with no softmax, in the order of the graph's output."""
        if (axis := self.argmax) is None:
            return
        batch = axis % (len(scores.shape) + 1) == 0
        if batch or not scores.move_axis(scores.frame_axis(axis), -1).keeps_channels(first=False):
            raise TwnccError(
                f"the final argmax runs along axis {axis}; it must run along the channels"
            )
        probe = np.sin(np.arange(self.value.cells.size) ** 2)[np.newaxis]
        before, after = probe[:, self.value.order], self.value.to_source(probe)
        if (after.argmax(axis) != before.argmax(axis)).any():
            raise TwnccError("the final softmax and argmax run along different axes")


@dataclass(frozen=True, eq=False)
class SourceInput:
    layout: FrameLayout
    """How a frame, as the model's input has it, becomes the graph's input."""
    channels_first: bool
    """Whether a layer takes the first axis of that frame for its channels."""


@dataclass(frozen=True, eq=False)
class SourceOutput:
    name: str
    value: SourceValue
    held: SourceValue
    """`value` as the graph's output holds it, without any softmax."""
    argmax: bool
    """Whether the source goes on to number the largest channel. `value` is then its scores."""

    @property
    def softmax(self) -> bool:
        return self.value.softmax is not None

    def finished(self, y: Reals) -> Reals:
        """The graph's output `y`, after any softmax."""
        unmoved = self.value.to_graph(self.held.to_source(y))
        return self.held.to_graph(self.value.to_source(unmoved))


@dataclass(frozen=True, eq=False)
class Outline:
    """A real-valued graph, and how the source maps onto it."""

    name: str
    graph: Graph
    steps: tuple[SourceLayer, ...]
    inputs: tuple[SourceInput, ...]
    outputs: tuple[SourceOutput, ...]


@dataclass(frozen=True, eq=False)
class SourceModel:
    """Our reading of a model, and the model itself in its own `framework`.

    `run` gives the model's outputs and `trace` each step's, for the arrays from `feed`. `caveat`
    says why they are not simply the user's file in the framework that wrote it, if they are not.

    With `exact`, the model computes only in integers, which a network must reproduce. `Comparison`
    explains `input_grids` and `threshold`.
    """

    outline: Outline
    run: Callable[[Sequence[Array]], Sequence[Array]]
    trace: Callable[[Sequence[Array]], Mapping[Any, Array]]
    framework: str
    dtypes: Sequence[np.dtype[Any]]
    caveat: str | None = None
    input_grids: Sequence[InputGrid | None] = ()
    threshold: int | None = None
    exact: bool = False

    def feed(self, frames: Reals) -> list[Array]:
        """What a user gives each input of the model, for the graph's inputs to be `frames`."""
        fed, parts = [], self.outline.graph.split_inputs(frames)
        for input, dtype, part in zip(self.outline.inputs, self.dtypes, parts, strict=True):
            x = input.layout.restore(part)
            if dtype.kind in "iu":
                x = np.rint(x).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            fed.append(x.astype(dtype))
        return fed

    def outputs(self, frames: Reals) -> Reals:
        """What the model gives for the graph's input `frames`, in the order of the graph's."""
        along = zip(self.outline.outputs, self.run(self.feed(frames)), strict=True)
        return bundled([output.held.to_graph(np.asarray(y, float)) for output, y in along])
