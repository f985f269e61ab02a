"""Building a real-valued graph from another framework's layers, whatever their layout."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from itertools import accumulate, count
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers import arrangement
from twncc.importers.last_step import with_last_steps
from twncc.importers.source import End, Outline, SourceInput, SourceLayer, SourceOutput
from twncc.importers.values import SourceValue, is_counted
from twncc.ir.frame_layout import FrameLayout
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Add, Concat, Conv, Dense, Multiply, Pad, Pool
from twncc.ir.tensor import Tensor
from twncc.ir.windows import SINGLE_ROW, Axis, Padding, check_window, simplest_padding
from twncc.ir.wiring import INPUT
from twncc.passes.real import Quantizer, Scale
from twncc.progress import log

PoolKind = Callable[[str, tuple[int, ...], tuple[int, ...], Padding], Pool]


class GraphBuilder:
    """Takes the source's layers in an order in which they can be computed.

    The first layer that has a channel axis settles the layout of an input. If a dense
    layer comes before any such, `channels_first` says which axis makes the better beat.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[tuple[str, Sequence[int]]],
        *,
        channels_first: bool = False,
    ) -> None:
        """`inputs` has the name and the shape of each. A single one needs no name of its own."""
        self.inputs: list[SourceValue] = []
        for title, shape in inputs:
            if not shape or min(shape) < 1:
                raise TwnccError(f"the model's input has shape {list(shape)}, which holds no frame")
            limits.check(prod(shape), limits.FRAME_VALUES, what="the number of values in a frame")
            own = self._fresh(title.strip() or "x", taken=()) if inputs[1:] else INPUT
            self.inputs.append(SourceValue.of(own, shape, settled=False))
        self._name, self._channels_first = name[: limits.NAME_LENGTH], channels_first
        self._has_channels_first_layers = False
        self._arranged: dict[tuple[SourceValue, bool], SourceValue] = {}
        self._grows = False
        self._layers: dict[str, Layer] = {}
        self._unmarked: list[str] = []
        self._steps: list[SourceLayer] = []

    def apply(self, layer: Layer, x: SourceValue) -> SourceValue:
        """Add an element-wise layer."""
        return replace(x, layer=self._add(layer, x))

    def scale(
        self, name: str, x: SourceValue, a: ArrayLike = 1.0, b: ArrayLike = 0.0
    ) -> SourceValue:
        x, (gain, offset) = self.per_channel(name, x, a, b)
        return self.apply(Scale(name, gain, offset), x)

    def per_channel(
        self, name: str, x: SourceValue, *constants: ArrayLike
    ) -> tuple[SourceValue, list[Reals | float]]:
        """`constants`, which broadcast against the source's tensor, for each of the channels."""
        arrays = [np.asarray(constant, float) for constant in constants]
        if not all(np.isfinite(array).all() for array in arrays):
            raise TwnccError("it holds NaN or infinity")
        if np.broadcast_shapes((1, *x.shape), *(array.shape for array in arrays))[1:] != x.shape:
            raise TwnccError("a constant of its own enlarges its input")
        if not any(map(np.ptp, arrays)):
            return x, [float(array.flat[0]) for array in arrays]
        full = np.concatenate([np.broadcast_to(array, (1, *x.shape)) for array in arrays])
        varying = [axis for axis in range(len(x.shape)) if np.ptp(full, axis + 1).any()]
        x.settle(channels_first=varying == [0])
        placed = x.to_graph(full).reshape(len(arrays), -1, x.layout.shape[-1])
        if not np.ptp(placed, axis=1).any():
            return x, list(placed[:, 0])
        if len(x.shape) > 1:
            raise TwnccError("it has values for each position; give it one for each channel")
        return self._spread(f"{name}_flatten", x, why="scaling after a flatten"), list(full)

    def dense(self, name: str, x: SourceValue, weights: Reals) -> SourceValue:
        """A product along the last axis, with a row of `weights` per input."""
        *positions, inputs = x.shape
        if inputs < x.cells.size:
            return self.conv(name, x, weights, [Axis.of(size, 1, 1, "valid") for size in positions])
        self._settle_by_default(x)
        rows = x.to_graph(weights.T).reshape(-1, inputs).T
        layer = self._add(Dense(name, np.ascontiguousarray(rows)), x)
        return SourceValue.of(layer, weights.shape[1:]).reshape((*positions, -1))

    def conv(
        self,
        name: str,
        x: SourceValue,
        kernel: Reals,
        axes: Sequence[Axis],
        *,
        groups: int = 1,
        channels_first: bool = False,
    ) -> SourceValue:
        """`kernel` has shape `(*size, inputs of one group, filters)`."""
        weights = kernel.reshape(-1, kernel.shape[-1])
        if groups == 1 and all(axis == replace(SINGLE_ROW, stride=axis.stride) for axis in axes):
            x.settle(channels_first=channels_first)
            if len(x.layout.shape) == 1:
                y = self.dense(name, x.reshape((-1,)), weights)
                return self._as_source(y, axes, channels_first=channels_first)
        x, own = self.own_axes(name, x, axes, channels_first=channels_first)
        size, stride, padding = _window(own, x, key="kernel")
        dilation = tuple(axis.dilation for axis in own)
        layer = Conv(name, weights, size, stride, padding, dilation=dilation, groups=groups)
        y = self._resized(layer, x, own, channels=kernel.shape[-1])
        return self._as_source(y, axes, channels_first=channels_first)

    def pool(
        self,
        name: str,
        x: SourceValue,
        kind: PoolKind,
        axes: Sequence[Axis],
        *,
        channels_first: bool,
    ) -> SourceValue:
        x, own = self.own_axes(name, x, axes, channels_first=channels_first)
        if any(axis.dilation > 1 for axis in axes):
            raise TwnccError("a dilated pool is not supported")
        y = self._resized(kind(name, *_window(own, x, key="size")), x, own)
        return self._as_source(y, axes, channels_first=channels_first)

    def reduce(self, name: str, x: SourceValue, kind: PoolKind, axes: Sequence[int]) -> SourceValue:
        """Pool the whole of each of `axes`, which keep a size of one."""
        first = self.channels_lead(x, touched=axes)
        sizes = list(enumerate(x.shape))[1:] if first else list(enumerate(x.shape))[:-1]
        spans = [(size, size if number in axes else 1) for number, size in sizes]
        windows = [Axis.of(size, span, span, "valid") for size, span in spans]
        return self.pool(name, x, kind, windows, channels_first=first)

    def pad(self, name: str, x: SourceValue, edges: Sequence[Sequence[int]]) -> SourceValue:
        """`edges` has the zeros before and after each axis, the channels included."""
        if not np.any(edges):
            return x
        if np.min(edges) < 0:
            raise TwnccError("negative padding is not supported")
        first = self.channels_lead(x, touched=[n for n, pair in enumerate(edges) if any(pair)])
        axes = [Axis.of(size, 1, 1, (a, b)) for size, (a, b) in zip(x.shape, edges, strict=True)]
        axes = axes[1:] if first else axes[:-1]
        x, own = self.own_axes(name, x, axes, channels_first=first)
        y = self._resized(Pad(name, tuple((axis.before, axis.after) for axis in own)), x, own)
        return self._as_source(y, axes, channels_first=first)

    def crop(self, name: str, x: SourceValue, kept: Sequence[slice | int]) -> SourceValue:
        """What NumPy's indexing with `kept`, an entry for each axis, leaves of `x`."""
        spans = [range(size)[part] for size, part in zip(x.shape, kept, strict=True)]
        for axis, span in enumerate(spans):
            x = self.take(name, x, axis, list(span) if isinstance(span, range) else [span])
        return x.reshape([len(span) for span in spans if isinstance(span, range)])

    def take(self, name: str, x: SourceValue, axis: int, indices: list[int]) -> SourceValue:
        """Any of the channels, or a run of rows or columns."""
        if indices == list(range(size := x.shape[axis])):
            return x
        if not x.layout.shape and arrangement.may_be_channels(x, axis, first=self._channels_first):
            x.settle(channels_first=axis < len(x.shape) - 1)
        if indices and (picked := arrangement.selection(name, x, axis, indices)):
            return replace(picked[1], layer=self._add(picked[0], x))
        if not indices or (np.diff(indices) != 1).any():
            raise TwnccError("a slice must hold something, and have a step of 1 but for channels")
        for cells, taps in ((indices[0], [0.0, 1.0]), (size - 1 - indices[-1], [1.0, 0.0])):
            x = self._drop(name, x, axis, cells, taps) if cells else x
        return x

    def add(self, name: str, terms: Sequence[SourceValue]) -> SourceValue:
        if len({x.shape for x in terms}) > 1:
            shapes = " and ".join(str(list(x.shape)) for x in terms)
            raise TwnccError(f"its inputs have the shapes {shapes}; they must be equal")
        terms = self._alike(name, terms)
        return replace(terms[0], layer=self._add(Add(name), *terms)) if terms[1:] else terms[0]

    def subtract(self, name: str, first: SourceValue, second: SourceValue) -> SourceValue:
        return self.add(name, [first, self.scale(f"{name}_negated", second, -1.0)])

    def multiply(self, name: str, first: SourceValue, second: SourceValue) -> SourceValue:
        """Their shapes broadcast as NumPy's do."""
        x, gate = sorted((first, second), key=lambda value: -value.cells.size)
        shape = np.broadcast_shapes(x.shape, gate.shape)
        self._settle_together([x, gate])
        if not gate.is_gate_of(x) and x.shape != gate.shape:
            x = self._in_place(name, x)
            vector = SourceValue.of("", [gate.cells.size]).reshape(gate.shape)
            if vector.is_gate_of(x) and not gate.is_gate_of(x):
                gate = self._spread(f"{name}_gate", gate, why="a gate in another order")
        if not gate.is_gate_of(x):
            if gate.cells.size < prod(shape):
                raise TwnccError(
                    f"its inputs have the shapes {list(first.shape)} and {list(second.shape)}; "
                    "the smaller must have one value for each channel, or one for each position"
                )
            x, gate = self._alike(name, [x.reshape(shape), gate.reshape(shape)])
        return replace(x, layer=self._add(Multiply(name), x, gate)).reshape(shape)

    def concat(self, name: str, parts: Sequence[SourceValue], axis: int) -> SourceValue:
        for x in parts:
            x.settle(channels_first=axis == 0 and len(x.shape) > 1)
        if len({x.layout.shape[:-1] for x in parts}) > 1:
            parts = [self.arranged(name, x, channels_first=axis == 0) for x in parts]
        if len({x.layout.shape[:-1] for x in parts}) > 1:
            parts = self._flat(name, parts)
        if len(parts) == 1:
            return parts[0]
        *starts, channels = accumulate((x.layout.shape[-1] for x in parts), initial=0)
        orders = []
        for x, start in zip(parts, starts, strict=True):
            position, channel = np.divmod(x.order, x.layout.shape[-1])
            if len(x.shape) > 1 and np.ptp(position, axis).any():
                raise TwnccError("it joins along rows or columns; only channels can be joined")
            orders.append(position * channels + start + channel)
        y = SourceValue.of(self._add(Concat(name), *parts), (*parts[0].layout.shape[:-1], channels))
        return replace(y, cells=np.concatenate(orders, axis))

    def arranged(self, name: str, x: SourceValue, *, channels_first: bool) -> SourceValue:
        """`x` with the graph's tensor in its order, if wiring and depth-to-space can do that."""
        if (key := (x, channels_first)) not in self._arranged:
            layers, y = arrangement.rearranged(name, x, first=channels_first) or ([], x)
            for layer in layers:
                x = self.apply(layer, x)
            self._arranged[key] = replace(y, layer=x.layer)
        return self._arranged[key]

    def grow(self, *, channels_first: bool) -> None:
        """Note a view of a larger frame, which the output must have even if no value moves."""
        self._grows = True
        self._has_channels_first_layers |= channels_first

    def own_axes(
        self, name: str, x: SourceValue, axes: Sequence[Axis], *, channels_first: bool
    ) -> tuple[SourceValue, list[Axis]]:
        """`x` as a window along `axes` needs it, and those axes for its tensor in the graph."""
        x.settle(channels_first=channels_first)
        self._has_channels_first_layers |= channels_first
        x = self.arranged(name, x, channels_first=channels_first)
        return x, arrangement.own_axes(x, axes, first=channels_first)

    def channels_lead(self, x: SourceValue, *, touched: Sequence[int]) -> bool:
        """Whether `x` has its channels first, for a layer that works along the axes `touched`."""
        if not (fits := arrangement.channel_ends(x, touched=touched)):
            raise TwnccError("it works along the channels; only rows and columns are supported")
        return self._channels_first if len(fits) > 1 else fits[0]

    def integers(self, dtypes: Sequence[np.dtype[Any]]) -> list[SourceValue]:
        """The inputs. Where a type is a narrow integer, the network takes just those integers."""
        inputs = list(self.inputs)
        for number, dtype in enumerate(dtypes):
            if dtype.kind in "iu" and dtype.itemsize <= 2:
                whole = Quantizer(f"input_{dtype.name}", np.iinfo(dtype).min, np.iinfo(dtype).max)
                inputs[number] = self.apply(whole, inputs[number])
        self._unmarked = []
        return inputs

    def mark(self, name: str, kind: str, key: Hashable, value: SourceValue) -> None:
        """End a layer of the source."""
        self._steps.append(SourceLayer(name, kind, key, tuple(self._unmarked), value))
        self._unmarked = []

    def finish(self, ends: Sequence[End]) -> Outline:
        for x in self.inputs:
            self._settle_by_default(x)
        outputs = tuple(map(self._output, ends))
        for output in (output for output in outputs if output.softmax and not output.argmax):
            own = f" of {output.name!r}" * (len(outputs) > 1)
            log.info(f"the final softmax{own} is left out; the largest output is the class")
        read = {name for layer in self._layers.values() for name in layer.inputs}
        if idle := [x.layer for x in self.inputs if x.layer not in read]:
            raise TwnccError(f"no output depends on the input {idle[0]!r}; leave it out")
        before = [INPUT, *self._layers]
        layers = tuple(
            replace(layer, inputs=()) if layer.inputs == (name,) else layer
            for layer, name in zip(self._layers.values(), before, strict=False)
        )
        named = tuple(output.held.layer for output in outputs) if outputs[1:] else ()
        graph = Graph(layers, {x.layer: x.layout.shape for x in self.inputs}, named)
        graph, steps = with_last_steps(graph, self._steps)
        inputs = tuple(
            SourceInput(FrameLayout(at.source_shape, at.transposes, at.shape), at.channels_first)
            for at in (x.layout for x in self.inputs)
        )
        return Outline(self._name, graph, steps, inputs, outputs)

    def _output(self, end: End) -> SourceOutput:
        name = end.name.strip()[: limits.NAME_LENGTH] or end.value.layer
        if not self._layers:
            raise TwnccError("the model has no layer that computes anything")
        if end.value.layer not in self._layers:
            raise TwnccError(f"the output {name!r} is an input, unchanged; leave it out")
        held = self._in_order(replace(end.value, softmax=None))
        end.check_argmax(held)
        return SourceOutput(name, end.value, held, end.argmax is not None)

    def _fresh(self, name: str, *, taken: Collection[str]) -> str:
        stem, inputs = name[: limits.NAME_LENGTH - 20], [INPUT, *(x.layer for x in self.inputs)]
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        return next(name for name in names if name not in taken and name not in inputs)

    def _add(self, layer: Layer, *inputs: SourceValue) -> str:
        """Append a layer under a name of its own, which is returned."""
        if any(x.softmax for x in inputs):
            made = next(
                s.name
                for s in self._steps
                for x in inputs
                if x.softmax and s.value.softmax is x.softmax
            )
            raise TwnccError(f"it follows {made!r}, and a softmax is supported only at the end")
        name = self._fresh(layer.name, taken=self._layers)
        self._layers[name] = replace(layer, name=name, inputs=tuple(x.layer for x in inputs))
        self._unmarked.append(name)
        return name

    def _settle_by_default(self, x: SourceValue) -> None:
        if x.layout.shape:
            return
        frame = SourceValue.of(INPUT, x.layout.source_shape)
        moved = frame.move_axis(0, -1)
        # Frames of the model's own shape must never be taken for ones with their channels moved.
        alike = moved.transposes and moved.cells.squeeze().shape == frame.cells.squeeze().shape
        x.layout.settle(moved if self._channels_first and not alike else frame)

    def _settle_together(self, values: Sequence[SourceValue]) -> None:
        """For the operands of an element-wise join, some of which may be inputs as they came."""
        first, *others = sorted(values, key=lambda x: not x.layout.shape)
        for x in (x for x in others if not x.layout.shape and x.layout is not first.layout):
            ends = arrangement.channel_ends(first, touched=[]) if first.layout.shape else []
            if len(ends) == 1 and len(x.shape) == len(first.shape):
                x.settle(channels_first=ends[0])
            elif not first.layout.shape and x.layout.source_shape == first.layout.source_shape:
                x.layout.tie(first.layout)
            else:
                self._settle_by_default(first)
                self._settle_by_default(x)

    def _drop(
        self, name: str, x: SourceValue, number: int, cells: int, taps: list[float]
    ) -> SourceValue:
        """Two taps that lie `cells` apart, of which one is zero, shorten axis `number` by that."""
        first = self.channels_lead(x, touched=[number])
        axes = [Axis.of(size, 1, 1, "valid") for size in x.shape]
        axes[number] = Axis.of(x.shape[number], 2, 1, "valid", cells)
        channels = axes.pop(0 if first else -1).size
        kernel = np.outer(taps, np.ones(channels))
        return self.conv(name, x, kernel, axes, groups=channels, channels_first=first)

    def _in_order(self, x: SourceValue) -> SourceValue:
        """The output in the model's order, but that a frame of feature maps has channels last."""
        if self._grows or (len(x.layout.shape) > 1 and not is_counted(x.order)):
            x = self.arranged("output", x, channels_first=self._has_channels_first_layers)
        if is_counted(x.order):
            return x
        if self._has_channels_first_layers and x.keeps_channels(first=True):
            log.info(f"the network's output has its channels last, as {list(x.layout.shape)}")
            return x
        return self._spread("output_order", x, why="the order of the model's outputs")

    def _alike(self, name: str, values: Sequence[SourceValue]) -> Sequence[SourceValue]:
        """`values`, which have one shape in the source, with one layout and order in the graph."""
        self._settle_together(values)
        if not arrangement.alike(values):
            values = [self._in_place(name, x) for x in values]
        return values if arrangement.alike(values) else self._flat(name, values)

    def _in_place(self, name: str, x: SourceValue) -> SourceValue:
        """`arranged`, for a layer that does not say where the channels are."""
        if not arrangement.channel_ends(x, touched=[]):
            return x
        return self.arranged(name, x, channels_first=self.channels_lead(x, touched=[]))

    def _flat(self, name: str, values: Sequence[SourceValue]) -> list[SourceValue]:
        """Vectors that a join can take, each value being a channel of its own."""
        if any(len(x.shape) > 1 for x in values):
            raise TwnccError("its inputs differ in rows and columns, or in where the channels are")
        return [
            x
            if len(x.layout.shape) == 1 and is_counted(x.order)
            else self._spread(f"{name}_flatten", x, why="a join after a flatten")
            for x in values
        ]

    def _spread(self, name: str, x: SourceValue, *, why: str) -> SourceValue:
        """Make each value a channel of its own, in the source's order. Only a dense layer can."""
        size = x.cells.size
        if size**2 > limits.MATRIX_ENTRIES:
            raise TwnccError(
                f"{why} needs an extra {size:,} x {size:,} dense layer, which is too large; "
                "leave the flatten out, or move it later"
            )
        log.warning(f"{name}: {why} needs this extra {size} x {size} dense layer")
        return self.dense(name, x.reshape((-1,)), np.eye(size)).reshape(x.shape)

    def _resized(
        self, layer: Layer, x: SourceValue, axes: Sequence[Axis], *, channels: int = 0
    ) -> SourceValue:
        shape = (*(axis.outputs for axis in axes), channels or x.layout.shape[-1])
        Tensor(shape).check_size(what="its output")
        return SourceValue.of(self._add(layer, x), shape)

    @staticmethod
    def _as_source(y: SourceValue, axes: Sequence[Axis], *, channels_first: bool) -> SourceValue:
        y = y.reshape((*(axis.outputs for axis in axes), -1))
        return y.move_axis(-1, 0) if channels_first else y


def _window(
    axes: Sequence[Axis], x: SourceValue, *, key: str
) -> tuple[tuple[int, ...], tuple[int, ...], Padding]:
    size, stride, dilation = zip(*((a.kernel, a.stride, a.dilation) for a in axes), strict=True)
    padding = simplest_padding(axes)
    check_window(Tensor(x.layout.shape), size, stride, padding, dilation, key=key)
    return size, stride, padding
