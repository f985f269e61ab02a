"""A tensor of another framework's model, and where its values lie in the graph's.

No data is ever moved in a network. A `SourceValue` instead keeps `order`: an array shaped like one
frame of the source's tensor, that gives each value's place in the graph's channels-last tensor. A
reshape or a transpose acts on `order` alone, and a dense layer's rows are sorted by it. Shapes and
axes leave out the batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.ir.frame_layout import Transpose
from twncc.ir.ops import Multiply
from twncc.ir.tensor import Tensor


class Layout:
    """The shape of a tensor in the graph, which the element-wise layers after it share.

    That of an input stays open until some layer shows where the channels are. `channels_first`
    says that this layer took them from the first axis of the input as it came.
    """

    def __init__(self, source_shape: Sequence[int], *, settled: bool) -> None:
        self.source_shape = tuple(source_shape)
        self.shape: tuple[int, ...] = self.source_shape if settled else ()
        self.places: Ints | None = None
        self.transposes: tuple[Transpose, ...] = ()
        self.channels_first = False
        self.tied = [self]

    def tie(self, other: "Layout") -> None:
        """Let two open layouts of one shape be settled together."""
        tied = self.tied + [layout for layout in other.tied if layout not in self.tied]
        for layout in tied:
            layout.tied = tied

    def settle(self, view: "SourceValue", *, channels_first: bool = False) -> None:
        """Arrange the source's values as `view` does."""
        if len(view.shape) > 3:
            raise TwnccError(f"a frame has shape {list(view.shape)}; it may have up to three axes")
        Tensor(view.shape).check_size(what="a frame")
        for layout in self.tied:
            layout.shape, layout.places = view.shape, np.argsort(view.cells.ravel())
            layout.transposes, layout.channels_first = view.transposes, channels_first


@dataclass(frozen=True, eq=False)
class SourceValue:
    """The result of the graph's `layer`, as the source sees it.

    `softmax` is one that the source has applied and the graph leaves out. It takes and gives a
    row per frame, in the graph's order. `transposes` are those that have led to `cells`.
    """

    layer: str
    layout: Layout
    cells: Ints
    softmax: Callable[[Reals], Reals] | None = None
    transposes: tuple[Transpose, ...] = ()

    @staticmethod
    def of(layer: str, shape: Sequence[int], *, settled: bool = True) -> "SourceValue":
        return SourceValue(layer, Layout(shape, settled=settled), counted(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def order(self) -> Ints:
        return self.cells if self.layout.places is None else self.layout.places[self.cells]

    def frame_axis(self, axis: int) -> int:
        """The source's `axis`, which counts the batch, as an axis of one frame."""
        if not (axis := axis % (len(self.shape) + 1)):
            raise TwnccError("it works along the batch axis")
        return axis - 1

    def reshape(self, shape: Sequence[int]) -> "SourceValue":
        return replace(self, cells=self.cells.reshape(shape))

    def transpose(self, axes: Sequence[int]) -> "SourceValue":
        cells, steps = self.cells.transpose(axes), self.transposes
        if is_counted(cells):
            steps = ()
        elif not np.array_equal(cells.ravel(), self.cells.ravel()):
            steps = (*steps, Transpose(self.shape, tuple(axes)))
        return replace(self, cells=cells, transposes=steps)

    def move_axis(self, source: int, destination: int) -> "SourceValue":
        axes = list(range(len(self.shape)))
        moved = axes.pop(source)
        axes.insert(destination % len(self.shape), moved)
        return self.transpose(axes)

    def settle(self, *, channels_first: bool) -> None:
        """Say which axis holds the channels, unless the layout is already settled."""
        if not self.layout.shape:
            view = self.move_axis(0, -1) if channels_first else self
            self.layout.settle(view, channels_first=channels_first and not self.transposes)

    def keeps_channels(self, *, first: bool) -> bool:
        """Whether the `first` or else the last axis is the graph's channels, the rest in order."""
        view = channels_last(self.order, first)
        return view.shape[-1] == self.layout.shape[-1] and is_counted(view)

    def is_gate_of(self, x: "SourceValue") -> bool:
        """Whether a `multiply` of their tensors in the graph pairs values as the source does."""
        shapes = x.layout.shape, self.layout.shape
        if not (all(shapes) and Multiply.fits(list(map(Tensor, shapes)))):
            return False
        ones = np.ones((1, *shapes[0]), np.int64)
        places = Multiply("").integer([ones, counted((1, *shapes[1]))], ())
        return bool((places.ravel()[x.order] == self.order).all())

    def with_softmax(self, function: Callable[..., Reals], axes: Sequence[int]) -> "SourceValue":
        def apply(rows: Reals) -> Reals:
            result = function(rows[:, self.order], axis=tuple(axis + 1 for axis in axes))
            return self.to_graph(result).reshape(rows.shape)

        if self.softmax:
            # A log-softmax over the same values only shifts them, which makes no difference here.
            probe = np.sin(np.arange(self.cells.size))[np.newaxis]
            if not np.allclose(apply(self.softmax(probe)), apply(probe)):
                raise TwnccError("it follows another softmax; leave one of the two out")
        return replace(self, softmax=apply)

    def to_source(self, x: Reals) -> Reals:
        """Frames of the graph's tensor, as the source holds them."""
        rows = x.reshape(len(x), -1)
        return (self.softmax(rows) if self.softmax else rows)[:, self.order]

    def to_graph(self, x: Reals) -> Reals:
        """Frames of the source's tensor, as the graph holds them."""
        rows = np.empty((len(x), self.cells.size), x.dtype)
        rows[:, self.order.ravel()] = x.reshape(rows.shape)
        return rows.reshape(len(x), *self.layout.shape)


def counted(shape: Sequence[int]) -> Ints:
    return np.arange(prod(shape), dtype=np.int64).reshape(shape)


def is_counted(order: Ints) -> bool:
    return np.array_equal(order.ravel(), np.arange(order.size))


def channels_last(order: Ints, channels_first: bool) -> Ints:
    return np.moveaxis(order, 0, -1) if channels_first else order
