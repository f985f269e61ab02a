"""`conv`: cross-correlation over a zero-padded frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Interval
from twncc.ir.c_code import CCode, loop, window_loops
from twncc.ir.ops.weighted import Weighted, WeightKeys
from twncc.ir.tensor import Ranges, Tensor
from twncc.ir.windows import (
    Axis,
    Padding,
    PaddingKey,
    check_window,
    describe_window,
    sliding_windows,
    window_axes,
)

_WINDOW_VALUES = 1 << 21


class ConvKeys(WeightKeys):
    kernel: list[int]
    stride: list[int] | None = None
    padding: PaddingKey = "valid"
    dilation: list[int] | None = None
    groups: int = 1


@dataclass(frozen=True, eq=False)
class Conv(Weighted):
    """The rows of `weights` run over kernel row, kernel column, then one group's channels."""

    kind: ClassVar = "conv"
    schema: ClassVar = ConvKeys
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: Padding = "valid"
    dilation: tuple[int, ...] = field(default=(), kw_only=True)
    """The distance between taps on each axis. None stands for ones."""
    groups: int = field(default=1, kw_only=True)
    """Channels and filters are cut into this many runs. Each run of filters sees only its own."""

    @classmethod
    def read(cls, keys: ConvKeys, tensors: Sequence[Tensor], folder: Path) -> Self:
        tensor, kernel, dilation = tensors[0], tuple(keys.kernel), tuple(keys.dilation or ())
        stride = (1,) * len(kernel) if keys.stride is None else tuple(keys.stride)
        check_window(tensor, kernel, stride, keys.padding, dilation, key="kernel")
        _check_groups(keys.groups, tensor.channels, what="channels of its input")
        fields = keys.read_fields(folder, rows=prod(kernel) * tensor.channels // keys.groups)
        fields |= {"dilation": dilation, "groups": keys.groups}
        return cls(kernel=kernel, stride=stride, padding=keys.padding, **fields)

    @property
    def dilated(self) -> bool:
        return max(self.dilation, default=1) > 1

    def keys(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel,
            "stride": self.stride if max(self.stride) > 1 else None,
            "padding": self.padding,
            "dilation": self.dilation if self.dilated else None,
            "groups": self.groups if self.groups > 1 else None,
            **super().keys(),
        }

    def axes(self, tensor: Tensor) -> tuple[Axis, ...]:
        return window_axes(tensor, self.kernel, self.stride, self.padding, self.dilation)

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        check_window(tensor, self.kernel, self.stride, self.padding, self.dilation, key="kernel")
        _check_groups(self.groups, tensor.channels, what="channels of its input")
        self._check_weights(rows=prod(self.kernel) * tensor.channels // self.groups)
        _check_groups(self.groups, self.weights.shape[1], what="filters")

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        shape = (*(axis.outputs for axis in self.axes(tensor)), self.weights.shape[1])
        return Tensor(shape, tensor.frac + (self.weight_frac or 0))

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        words = ranges[0]
        if any(axis.padded for axis in self.axes(tensors[0])):
            words = tuple(Interval.hull([word, Interval(0, 0)]) for word in words)
        return self._sums(words, groups=self.groups)

    def matrix(self) -> NDArray[Any]:
        """The weights of an ungrouped layer that gives the same: zero between groups."""
        if self.groups == 1:
            return self.weights
        taps, filters = prod(self.kernel), self.weights.shape[1]
        own = np.arange(filters) // (filters // self.groups) == np.arange(self.groups)[:, None]
        spread: NDArray[Any] = self.weights.reshape(taps, 1, -1, filters) * own[:, None, :]
        return spread.reshape(-1, filters)

    def multiply(self, x: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        windows = sliding_windows(x, self.axes(Tensor(x.shape[1:])))
        if self.groups == 1:
            return _product(windows, weights, positions=x.ndim - 1)
        leading, filters = windows.shape[: x.ndim - 1], weights.shape[1]
        taps = weights.reshape(*self.kernel, -1, self.groups, filters // self.groups)
        sums = np.zeros((*leading, *taps.shape[-2:]), np.result_type(x, weights))
        for tap in np.ndindex(*self.kernel):
            cells = windows[..., *tap, :].reshape(*leading, self.groups, taps.shape[-3])
            sums += np.einsum("...gc,cgf->...gf", cells, taps[tap])
        return sums.reshape(*leading, filters)

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        filters, seen = self.weights.shape[1], tensor.channels // self.groups
        run = filters // self.groups
        f, k = (f"g * {run} + f", f"g * {seen} + k") if self.groups > 1 else ("f", "k")
        weight = f"weights[((i * {self.kernel[-1]} + j) * {seen} + k) * {filters} + {f}]"
        product = f"y[{f}] = add_product(y[{f}], cell[{k}],\n    (value){weight});"
        tap = loop("k", seen, loop("f", run, product))
        if self.groups > 1:
            tap = loop("g", self.groups, tap)
        body = window_loops(
            self.axes(tensor), channels=tensor.channels, outputs=filters, start="0", tap=tap
        )
        return CCode(body, {"weights": self.weights})

    def describe(self) -> str:
        parts = [describe_window(self.kernel, self.stride, (1,) * len(self.stride))]
        if self.dilated:
            parts.append(f"dilation {'x'.join(map(str, self.dilation))}")
        if self.groups > 1:
            parts.append(f"{self.groups} groups")
        return ", ".join(parts)


def _check_groups(groups: int, count: int, *, what: str) -> None:
    limits.check_count(groups, what="groups")
    if count % groups:
        raise TwnccError(f"groups is {groups}, which does not divide the {count} {what}")


def _product(windows: NDArray[Any], weights: NDArray[Any], *, positions: int) -> NDArray[Any]:
    """Multiply by `weights` whatever lies past the first `positions` axes."""
    leading = windows.shape[:positions]
    if windows.size > _WINDOW_VALUES and max(leading) > 1:
        # Flattening copies every window, so a large view is taken in halves.
        axis = next(number for number, size in enumerate(leading) if size > 1)
        halves = np.array_split(windows, 2, axis)
        return np.concatenate([_product(h, weights, positions=positions) for h in halves], axis)
    sums: NDArray[Any] = windows.reshape(-1, len(weights)) @ weights
    return sums.reshape(*leading, weights.shape[1])
