"""Where a tensor's channels are, and the layers that move its values to where a view has them.

Reshapes and transposes change only a `SourceValue`'s `order`. That is how exporters spell a shuffle
of channels and depth-to-space, and the values are moved only once a layer needs them in place.
`first` says that the source has its channels on the first axis, and not on the last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from math import prod

import numpy as np

from twncc.errors import TwnccError
from twncc.importers.values import SourceValue, channels_last, counted, is_counted
from twncc.ir.layer import Layer
from twncc.ir.ops import DepthToSpace, Select
from twncc.ir.windows import SINGLE_ROW, Axis


def rearranged(name: str, x: SourceValue, *, first: bool) -> tuple[list[Layer], SourceValue] | None:
    """Any layers that put the values of `x` in its order, and their result but for its `layer`."""
    view, (*sizes, channels) = channels_last(x.order, first), x.layout.shape
    if sizes and x.keeps_channels(first=first):
        return [], x
    for factor in _factors(view.shape[:-1], sizes):
        growth = DepthToSpace(f"{name}_grown", factor)
        along = zip(sizes or [1] * len(factor), factor, strict=True)
        grown = view.reshape(*(size * times for size, times in along), -1)
        picked = np.moveaxis(grown[*map(slice, factor)], -1, 0).ravel()
        if picked.max() >= channels:
            continue
        selected = counted(x.layout.shape)[np.newaxis][..., picked]
        if np.array_equal((growth.arranged(selected) if factor else selected)[0], grown):
            layers: list[Layer] = []
            if not is_counted(picked):
                layers.append(Select(f"{name}_shuffled", tuple(picked.tolist())))
            if growth.depth > 1 or len(factor) > len(sizes):
                layers.append(growth)
            y = SourceValue.of("", grown.shape).reshape(view.shape)
            return layers, (y.move_axis(-1, 0) if first else y) if layers else x
    return None


def _factors(view: Sequence[int], sizes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The ways in which `sizes` can grow into `view`. Axes of one may come and go."""
    if not sizes and len(view) <= 2:
        yield tuple(view)
    long = [size for size in view if size > 1]
    for places in combinations(range(len(sizes)), len(long)) if sizes else ():
        grown = np.ones(len(sizes), int)
        grown[list(places)] = long
        if not (grown % sizes).any():
            yield tuple((grown // sizes).tolist())


def selection(
    name: str, x: SourceValue, axis: int, indices: Sequence[int]
) -> tuple[Select, SourceValue] | None:
    """The same for these `indices` along an axis, if they keep some channels at all positions."""
    if not x.layout.shape:
        return None
    *sizes, channels = x.layout.shape
    position, channel = np.divmod(x.order.take(indices, axis), channels)
    picked, places = channel[position == 0], np.full(channels, -1)
    places[picked] = np.arange(len(picked))
    cells = position * len(picked) + places[channel]
    whole = cells.size == prod(sizes) * len(picked) and places[channel].min() >= 0
    if not whole or np.ptp(position, axis).any() or len(np.unique(picked)) < len(picked):
        return None
    y = replace(SourceValue.of("", (*sizes, len(picked))), cells=cells)
    return Select(name, tuple(picked.tolist())), y


def may_be_channels(x: SourceValue, axis: int, *, first: bool) -> bool:
    """Whether an axis of the input that is sliced before any layer shows its layout is those."""
    size, last = x.shape[axis], len(x.shape) - 1
    if last == 1:
        return 4 * size <= x.shape[1 - axis]
    return not last or (axis == (0 if first else last) and size < max(x.shape[last - axis], 5))


def channel_ends(x: SourceValue, *, touched: Sequence[int]) -> list[bool]:
    """The values of `first` that suit `x`, for a layer that works along the axes `touched`."""
    ends = [first for first in (False, True) if (0 if first else len(x.shape) - 1) not in touched]
    if not x.layout.shape:
        return ends
    if in_place := [first for first in (False, True) if x.keeps_channels(first=first)]:
        return [first for first in ends if first in in_place]
    return [first for first in ends if rearranged("", x, first=first)]


def alike(values: Sequence[SourceValue]) -> bool:
    shape, order = values[0].layout.shape, values[0].order
    return all(x.layout.shape == shape and (x.order == order).all() for x in values)


def own_axes(x: SourceValue, axes: Sequence[Axis], *, first: bool) -> list[Axis]:
    """`axes` for the graph's tensor, which may have more or fewer axes of size one."""
    sizes, own = list(x.layout.shape[:-1]), list(axes)
    if [axis.size for axis in own] != sizes:
        rest = [axis for axis in axes if axis != replace(SINGLE_ROW, stride=axis.stride)]
        own = [rest.pop(0) if rest and rest[0].size == n else SINGLE_ROW for n in sizes] + rest
    if not (x.keeps_channels(first=first) and sizes) or [axis.size for axis in own] != sizes:
        raise TwnccError(
            f"it takes {list(channels_last(x.cells, first).shape)}, channels last, from a tensor "
            f"of shape {list(x.layout.shape)}; after the input, only a dense layer can follow a "
            "reshape or a change of channel axis, but for a shuffle of channels or depth-to-space"
        )
    return own
