"""The layers of other frameworks that make a frame larger."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.importers.builder import GraphBuilder
from twncc.importers.values import SourceValue, channels_last
from twncc.ir.check import check_layer
from twncc.ir.ops import Upsample
from twncc.ir.tensor import Tensor
from twncc.ir.windows import Axis


def factors(sizes: Sequence[int], grown: Sequence[int]) -> tuple[int, ...]:
    if any(new % old for old, new in zip(sizes, grown, strict=True)):
        raise TwnccError(
            f"it resizes {list(sizes)} to {list(grown)}, and only whole factors are supported; "
            "upsample by one and then pad or crop, or resize the frames beforehand"
        )
    return tuple(new // old for old, new in zip(sizes, grown, strict=True))


def upsample(
    layer: Upsample, x: SourceValue, builder: GraphBuilder, *, channels_first: bool
) -> tuple[SourceValue, int]:
    """`layer`, whose factors are for the source's axes, and the gain that its result has."""
    x.settle(channels_first=channels_first)
    *sizes, channels = channels_last(x.cells, channels_first).shape
    if max(layer.factor) == 1:
        return x, 1
    # These stand for the axes, which the builder matches with those of the graph's tensor.
    along = zip(sizes, layer.factor, strict=True)
    axes = [Axis(size, 1, 1, 0, size * factor) for size, factor in along]
    if len(x.layout.shape) > 1 or not x.keeps_channels(first=channels_first):
        x, own = builder.own_axes(layer.name, x, axes, channels_first=channels_first)
        layer = replace(layer, factor=tuple(axis.outputs // axis.size for axis in own))
    tensor = Tensor(x.layout.shape)
    shape = check_layer(layer, [tensor]).shape
    y = SourceValue.of(builder.apply(layer, x).layer, shape)
    y = y.reshape((*(axis.outputs for axis in axes), channels))
    return y.move_axis(-1, 0) if channels_first else y, layer.gain(tensor)


def resize(
    layer: Upsample, x: SourceValue, builder: GraphBuilder, *, channels_first: bool
) -> SourceValue:
    y, gain = upsample(layer, x, builder, channels_first=channels_first)
    return builder.scale(f"{layer.name}_scale", y, 1 / gain) if gain > 1 else y


def transposed_conv(
    name: str,
    x: SourceValue,
    builder: GraphBuilder,
    kernel: Reals,
    axes: Sequence[Axis],
    *,
    groups: int = 1,
    channels_first: bool = False,
) -> SourceValue:
    """The transpose of a convolution along `axes`, whose `outputs` are the positions of `x`.

    It is a plain one with a filter for each phase of the stride, so no inserted zero is multiplied,
    and a view of that as a larger frame. The view may overshoot the axes' `size`: see `trimmed`.
    `kernel` has shape `(*size, inputs of one group, filters)`.
    """
    # One position has no stride, so its whole result can be one block.
    axes = [replace(a, stride=a.size) if a.outputs == 1 and not a.before else a for a in axes]
    windows, taps, phases = zip(*map(_polyphase, axes), strict=True)
    strides = [axis.stride for axis in axes]
    shape = (*(window.kernel for window in windows), *kernel.shape[-2:], *strides)
    limits.check(prod(shape), limits.MATRIX_ENTRIES, what="the number of its weights")
    weights = np.zeros(shape)
    weights[*np.ix_(*taps), :, :, *np.ix_(*phases)] = kernel
    weights = weights.reshape(*shape[: len(axes) + 1], -1)
    y = builder.conv(name, x, weights, windows, groups=groups, channels_first=channels_first)
    return depth_to_space(y, builder, strides, channels_first=channels_first, block_first=False)


def _polyphase(axis: Axis) -> tuple[Axis, Ints, Ints]:
    """The window over the input, and for each of the kernel's taps its place there and phase."""
    steps, phases = np.divmod(np.arange(axis.kernel) * axis.dilation - axis.before, axis.stride)
    before = max(int(steps.max()), 0)
    places = before - steps
    dilation = int(np.gcd.reduce(places)) or 1
    outputs = max(-(-axis.size // axis.stride), axis.outputs + before - int(places.max()))
    window = Axis(axis.outputs, int(places.max()) // dilation + 1, 1, before, outputs, dilation)
    return window, places // dilation, phases


def depth_to_space(
    x: SourceValue,
    builder: GraphBuilder,
    block: Sequence[int],
    *,
    channels_first: bool,
    block_first: bool,
) -> SourceValue:
    """A view. With `block_first` the channels run over the block first, and else over it last."""
    x.settle(channels_first=channels_first)
    builder.grow(channels_first=channels_first)
    cells, rank = channels_last(x.cells, channels_first), len(block)
    sizes = cells.shape[:-1]
    if block_first:
        cells = cells.reshape(*sizes, *block, -1)
    else:
        cells = np.moveaxis(cells.reshape(*sizes, -1, *block), rank, -1)
    cells = cells.transpose(*(n + half for n in range(rank) for half in (0, rank)), -1)
    y = replace(x, cells=cells.reshape(*np.multiply(sizes, block), -1))
    return y.move_axis(-1, 0) if channels_first else y


def trimmed(name: str, x: SourceValue, builder: GraphBuilder, shape: Sequence[int]) -> SourceValue:
    """`x` without what lies past `shape`."""
    return builder.crop(f"{name}_trimmed", x, list(map(slice, shape)))


def repeats_vector(x: SourceValue, shape: Sequence[int]) -> bool:
    """Whether `shape` has the one step of `x` at each of its steps."""
    return len(shape) == 2 and x.shape == (1, shape[1])


def tiled(name: str, x: SourceValue, builder: GraphBuilder, shape: Sequence[int]) -> SourceValue:
    """`x` copied along axes of one up to `shape`, which repeats a vector, rows or columns."""
    if repeats_vector(x, shape):
        return resize(Upsample(name, (shape[0],)), x, builder, channels_first=False)
    copied = [n for n, size in enumerate(x.shape) if size != shape[n]]
    kept = [n for n in range(len(shape)) if n not in copied]
    between = all(x.shape[n] == 1 and n - 1 in kept and n + 1 in kept for n in copied)
    if not (between and 1 < len(kept) <= 3):
        raise TwnccError("it is supported only as a way to repeat a vector, rows or columns")
    factor = tuple(shape[n + 1] if n + 1 in copied else 1 for n in kept[:-1])
    x = x.reshape([shape[n] for n in kept])
    return resize(Upsample(name, factor), x, builder, channels_first=False).reshape(shape)
