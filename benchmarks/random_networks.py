"""Networks with random weights, in the shapes and number formats that people train."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.model import evaluate
from twncc.ir.ops import Add, Affine, Concat, Conv, Dense, MaxPool, Relu, SumPool, Table

KINDS = ("table", "recording", "image")


def random_networks(seeds: Iterable[int]) -> Iterator[Network]:
    """Small networks of each kind in turn."""
    for seed in seeds:
        width = int(np.random.default_rng(seed).choice([2, 3, 4, 6, 8, 12]))
        yield random_network(KINDS[seed % len(KINDS)], seed, width=width)


def random_network(kind: str, seed: int, *, width: int) -> Network:
    """A classifier whose first layer has `width` channels. The seed sets all else."""
    builder = _Builder(kind, seed)
    if kind == "table":
        for _ in range(builder.pick(1, 2, 2, 3)):
            builder.dense(width * builder.pick(1, 2))
            builder.activate()
    else:
        for stage in range(builder.pick(1, 2, 2, 3)):
            builder.stage(width * min(stage + 1, 2))
        builder.head(2 * width)
    builder.dense(builder.pick(2, 3, 4, 6, 10))
    if builder.pick(True, False):
        builder.scale(Format(builder.pick(8, 12, 16), 0, True))
    return builder.network


class _Builder:
    def __init__(self, kind: str, seed: int) -> None:
        # Shapes have their own generator, so that they do not change with the width.
        self._shapes, self._numbers = (
            np.random.default_rng([seed, KINDS.index(kind), n]) for n in range(2)
        )
        side = self.pick(8, 12, 16, 28)
        shape = {
            "table": (self.pick(4, 8, 13, 16, 30),),
            "recording": (self.pick(16, 32, 64, 128), self.pick(1, 3, 6)),
            "image": (side, side, self.pick(1, 1, 3)),
        }[kind]
        format_ = Format(self.pick(4, 6, 8, 8), 0, kind != "image")
        self.network = Network(f"{kind}{seed}", (Input(shape, format_),), ())
        self._bits, self._largest = self.pick(1, 2, 3, 4, 4, 6, 8), self.pick(1, 1, 1, 1, 7, 127)
        self._zeros, self._rounding = self.pick(0.3, 0.5, 0.7), self.pick("nearest", "even")
        words = format_.interval
        self._frames = self._numbers.integers(words.low, words.high + 1, (16, *shape))

    def pick(self, *choices):
        return choices[self._shapes.integers(len(choices))]

    def stage(self, channels: int) -> None:
        """A convolution, perhaps a branch, and perhaps a pool."""
        self.conv(channels, self.pick(3, 3, 3, 5 if self._axes == 1 else 2))
        self.activate()
        trunk, branch = self.network.layers[-1].name, self.pick(None, None, "add", "concat", "dw")
        if branch:
            groups = channels if branch == "dw" else 1
            self.conv(channels, self.pick(1, 3) if groups == 1 else 3, groups=groups, same=True)
            self.activate()
        if branch in ("add", "concat"):
            inputs = (trunk, self.network.layers[-1].name)
            self._append((Add if branch == "add" else Concat)("", inputs=inputs))
        kind, size, stride = self.pick(
            *[(MaxPool, 2, 2)] * 3, (MaxPool, 3, 2), (SumPool, 2, 2), (SumPool, 3, 2)
        )
        if min(self._tensor.shape[:-1]) >= 4:
            self._append(kind("", (size,) * self._axes, (stride,) * self._axes))
            if kind is SumPool and self.pick(True, False):
                self.activate()

    def head(self, units: int) -> None:
        whole = self._tensor.shape[:-1]
        if self.pick(True, False) or self._tensor.positions > 50:
            self._append(self.pick(SumPool, MaxPool)("", whole, whole))
        if self.pick(True, False):
            self.dense(units)
            self.activate()

    def conv(self, filters: int, size: int, *, groups: int = 1, same: bool = False) -> None:
        room = min(self._tensor.shape[:-1])
        padding = "same" if self.pick(True, False) or same or room < 12 else "valid"
        dilation = (self.pick(1, 1, 2) if self._axes == 1 else 1,) * self._axes
        weights = self._weights(size**self._axes * self._tensor.channels // groups, filters)
        window = (size,) * self._axes, (1,) * self._axes, padding
        self._append(Conv("", weights, *window, dilation=dilation, groups=groups, weight_frac=0))

    def dense(self, units: int) -> None:
        self._append(Dense("", self._weights(self._tensor.size, units), weight_frac=0))

    def activate(self) -> None:
        bits, function = self._bits, self.pick(*["clip"] * 6, "relu", "tanh")
        if function == "clip" or bits < 3:
            self.scale(Format(bits, 0, False))
        elif function == "relu":
            self._append(Relu(""))
            self.scale(Format(bits, 0, False))
        else:
            self.scale(format_ := Format(bits, 0, True))
            words = np.arange(format_.interval.low, format_.interval.high + 1)
            values = np.round(np.tanh(3 * words / len(words)) * words[-1]).astype(int)
            self._append(Table("", values, int(words[0]), format_))

    def scale(self, format_: Format) -> None:
        """Batch-norm, which spreads each channel over `format_`."""
        values = evaluate(self.network, self._frames).reshape(-1, self._tensor.channels)
        spread = 2.0 ** (format_.bits - 2) * self._numbers.uniform(0.7, 1.3, values.shape[1])
        a = spread / np.maximum(values.std(axis=0), values.std() / 4 + 1)
        b = self._numbers.normal(0, spread / 2) - a * values.mean(axis=0)
        precision = max(self.pick(4, 6, 8) - int(np.log2(a.max())), 0)
        self._append(Affine("", a, b, precision, format_, self._rounding))

    @property
    def _tensor(self):
        return self.network.tensors[-1]

    @property
    def _axes(self) -> int:
        return len(self._tensor.shape) - 1

    def _weights(self, rows: int, columns: int) -> np.ndarray:
        shape = rows, columns
        sizes = self._numbers.integers(1, self._largest + 1, shape)
        kept = self._numbers.random(shape) > self._zeros / self._largest
        return sizes * kept * self._numbers.choice([-1, 1], shape)

    def _append(self, layer) -> None:
        layers = self.network.layers
        named = replace(layer, name=f"{layer.kind}{len(layers)}")
        self.network = replace(self.network, layers=(*layers, named))
