"""A network on a signal with no end: what the hardware computes, and the answers it must give."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from twncc.datasets.split import DataSplit
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.ir.graph import Network
from twncc.ir.layer import Layer
from twncc.ir.model import evaluate
from twncc.ir.ops import Conv, Recurrent
from twncc.ir.tensor import Ranges, Tensor
from twncc.ir.windows import Axis, Endless, sliding_windows

# A long signal goes through the model in pieces of about this many samples.
_PIECE = 1 << 14


@dataclass(frozen=True, eq=False)
class Replay(Layer):
    """At every hop, gives a frame of `length` positions of its input, `dilation` apart.

    The layers after it see separate frames. No file holds one.
    """

    kind: ClassVar = "replay"
    length: int
    dilation: int = 1

    def axes(self, tensor: Tensor) -> tuple[Axis, ...]:
        hop = tensor.positions
        return (Axis.of(hop, self.length, hop, Endless(), self.dilation),)

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return Tensor((self.length, tensor.channels), tensor.frac)

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        return ranges[0]

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return sliding_windows(arrays[0], self.axes(tensors[0]))[:, 0]

    def describe(self) -> str:
        return f"{self.length} positions" + f", {self.dilation} apart" * (self.dilation > 1)


@dataclass(frozen=True, eq=False)
class Lag(Layer):
    """Passes each sample on once `samples` more have come. No file holds one."""

    kind: ClassVar = "lag"
    samples: int

    def axes(self, tensor: Tensor) -> tuple[Axis, ...]:
        return (Axis.of(tensor.positions, 2, 1, Endless(), self.samples),)

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return tensor

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        return ranges[0]

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return arrays[0]

    def describe(self) -> str:
        return f"{self.samples} sample(s)"


@dataclass(frozen=True, eq=False)
class SlidingDense(Conv):
    """A dense layer on an endless input: a convolution with one output a hop, which is a vector."""

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        output = super().output(tensor)
        return replace(output, shape=(output.channels,))

    def multiply(self, x: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        return super().multiply(x, weights)[:, 0]


@dataclass(frozen=True, eq=False)
class StreamingNetwork(Network):
    """The streaming form of `original`: a frame in is one hop, and a frame out is one answer.

    Each tensor holds what one hop adds to it. A layer whose `axes` are `endless` reads across
    frames, and so keeps `extent - 1` positions of history. Every other layer is as it always is.
    So `trace` takes a signal's first hops for its frames, and `answers` is in place of `evaluate`.
    """

    original: Network = field(kw_only=True)
    window: int | None = field(kw_only=True)
    """The samples that an answer judges. None if the network maps a signal to a signal."""
    first_answer: int = field(kw_only=True)
    """The samples that answer 0 waits for. Each later answer waits for a hop more."""
    history: int = field(kw_only=True)
    """How many samples before the signal's start answer 0 reaches, through padding."""
    advice: str | None = field(default=None, kw_only=True)
    """If windows repeat work that they could share: what sharing would save, and how to get it."""

    @property
    def written(self) -> Network:
        return self.original

    @property
    def hop(self) -> int:
        return self.input.shape[0]

    @property
    def keeps_state(self) -> bool:
        """Whether a recurrent cell makes each answer depend on all the signal before it."""
        return any(isinstance(layer, Recurrent) and layer.endless for layer in self.layers)

    @property
    def padded_answers(self) -> int:
        """How many answers, from the first, depend on padding."""
        return -(-self.history // self.hop)

    def samples_for(self, answers: int) -> int:
        """The length of the shortest signal that has so many answers."""
        return (answers - 1) * self.hop + (self.window or self.first_answer)

    def answers_in(self, recording: DataSplit) -> int:
        """How many answers a recording has. One that is too short for any is refused."""
        if len(recording) < self.samples_for(1):
            raise TwnccError(
                f"{recording.source} has {len(recording):,} samples, and the first answer needs "
                f"{self.samples_for(1):,}"
            )
        return (len(recording) - self.samples_for(1)) // self.hop + 1

    def answers(self, signal: Ints) -> Ints:
        """All the answers to a quantised signal of shape `(samples, channels)`, by `original`."""
        count = max((len(signal) - self.samples_for(1)) // self.hop + 1, 0)
        if self.window:
            windows = Axis(len(signal), self.window, self.hop, 0, count)
            frames = sliding_windows(signal[None], [windows])[0] if count else signal[:0]
            return evaluate(self.original, frames)
        # A piece starts early enough for its own padding not to matter.
        early, step = self.padded_answers, -(-max(_PIECE, self.history) // self.hop)
        step = max(count, 1) if self.keeps_state else step
        pieces = [np.empty((0, self.tensors[-1].channels), np.int64)]
        for first in range(0, count, step):
            start, stop = max(first - early, 0), min(first + step, count)
            piece = signal[start * self.hop : max(self.samples_for(stop), 0)]
            pieces.append(self._as_one_frame(piece)[first - start : stop - start])
        return np.concatenate(pieces)

    def _as_one_frame(self, signal: Ints) -> Ints:
        # A frame that is longer by whole hops is padded alike.
        length, *rest = self.original.input.shape
        length += max(-(-(len(signal) - length) // self.hop), 0) * self.hop
        longer = replace(
            self.original, inputs=(replace(self.original.input, shape=(length, *rest)),)
        )
        frame = np.pad(signal, [(0, length - len(signal)), (0, 0)])
        return evaluate(longer, frame[None]).reshape(-1, self.tensors[-1].channels)
