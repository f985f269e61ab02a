"""Turning a network for separate frames into one for a signal with no end.

Windows a hop apart have most of their values in common. A tensor with positions `pitch` samples
apart is then a stretch of one endless tensor, which has a position every `gcd(pitch, hop)` samples.
So a stride that does not divide the hop becomes a dilation of the layers after it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd, lcm
from typing import NamedTuple

from twncc import limits
from twncc.errors import TwnccError
from twncc.ir.graph import Network
from twncc.ir.layer import Layer
from twncc.ir.ops import Conv, Dense, Pool, Recurrent, SumPool, Weighted
from twncc.ir.streaming import Lag, Replay, SlidingDense, StreamingNetwork
from twncc.ir.tensor import Tensor
from twncc.ir.windows import Axis, Endless
from twncc.ir.wiring import INPUT

# Sharing that would save less than this share of the products goes unmentioned.
_WORTH_SAYING = 0.1


def streaming_form(network: Network, hop: int | None = None) -> StreamingNetwork:
    """Without a `hop`, windows have the one that they were trained with, or else their length."""
    network.refuse_several_ports("--stream")
    flat = _one_dimensional(network)
    pitches = _pitches(flat)
    window = flat.input.shape[0] if flat.tensors[-1].positions == 1 else None
    if window:
        hop = hop or network.data.hop or window
        most = max(limits.HOP_VALUES, flat.input_tensor.size)
        limits.check(hop * flat.input.shape[-1], most, what="--hop: the number of values in a hop")
    elif hop in (None, pitches[-1]):
        hop = pitches[-1]
    else:
        raise TwnccError(
            f"the network maps a signal to a signal, so its hop is the product of its strides, "
            f"{pitches[-1]}; leave out --hop {hop}"
        )
    rewrite = _Rewrite(flat, hop, judges_windows=bool(window))
    if window and hop < window and (unread := window - 1 - rewrite.tensors[-1].last):
        # Strides leave a window's last samples unread. Answers that did not wait for those would
        # outnumber the windows of a signal that stops.
        rewrite = _Rewrite(flat, hop, judges_windows=True, lag=unread)
    output = rewrite.tensors[-1]
    form = StreamingNetwork(
        network.name,
        (replace(flat.input, shape=(hop, flat.input.shape[-1])),),
        tuple(rewrite.layers),
        data=network.data,
        original=network,
        window=window,
        first_answer=output.last + 1,
        history=-output.first,
    )
    return replace(form, advice=_advice(flat, form, pitches, rewrite.obstacles)) if window else form


@dataclass(frozen=True)
class _Streamed:
    """A tensor of the original network, as the layer `name` of the streaming form gives it."""

    name: str
    pitch: int | None
    """The samples between its positions in a window. None once windows are separate frames."""
    first: int
    last: int
    """The samples that its first position reads or, once they are separate, its first frame."""


class _Obstacle(NamedTuple):
    """Why windows do not share their work."""

    cause: str
    cure: str


class _Rewrite:
    """The layers of the streaming form, made in the order of the original's."""

    def __init__(self, network: Network, hop: int, *, judges_windows: bool, lag: int = 0) -> None:
        self.network, self.hop, self.judges_windows = network, hop, judges_windows
        self.layers: list[Layer] = []
        self.tensors = [_Streamed(INPUT, 1, 0, 0)]
        self.obstacles: list[_Obstacle] = []
        self._replays: dict[int, _Streamed] = {}
        if lag:
            name = self._append(Lag(self._fresh(f"{INPUT}_lag"), lag), self.tensors)
            self.tensors = [_Streamed(name, 1, 0, lag)]
        for number in range(len(network.layers)):
            self._add(number)

    def _add(self, number: int) -> None:
        layer, tensors = self.network.layers[number], self.network.inputs_of(number)
        sources, output = self.network.sources[number], self.network.tensors[number + 1]
        reads = [self.tensors[source] for source in sources]
        pitches, axis = {read.pitch for read in reads}, _time_axis(layer, tensors, output)
        if None not in pitches:
            if obstacle := self._obstacle(layer, axis, len(pitches)):
                if not self.judges_windows:
                    raise TwnccError(f"{obstacle.cause}, so it cannot run on an endless signal")
                self.obstacles.append(obstacle)
            elif axis and (pitch := reads[0].pitch):
                single = self.judges_windows and output.positions == 1 and not layer.positionwise
                pitch = self.hop if single else pitch * axis.stride
                # A window may hold fewer positions than a hop adds to the shared tensor.
                if not self.judges_windows or self._positions(pitch) <= output.positions:
                    self.tensors.append(self._shared(layer.lower(*tensors), axis, reads, pitch))
                    return
        frames = [self._replayed(source) for source in sources]
        last = max(frame.last for frame in frames)
        self.tensors.append(_Streamed(self._append(layer, frames), None, 0, last))

    def _obstacle(self, layer: Layer, axis: Axis | None, pitches: int) -> _Obstacle | None:
        name = f"layer {layer.name!r}"
        if self.judges_windows and isinstance(layer, Recurrent):
            cure = "let it return every step, and give an answer for each"
            return _Obstacle(f"{name} clears its state for each window", cure)
        if not axis:
            return _Obstacle(f"{name} needs a whole frame", "do without that layer")
        if pitches > 1:
            return _Obstacle(f"the inputs of {name} have different strides", "make them alike")
        if self.judges_windows and axis.padded:
            return _Obstacle(f"{name} pads its input", "train with --hop, which leaves padding out")
        return None

    def _shared(
        self, layer: Layer, axis: Axis, reads: Sequence[_Streamed], pitch: int
    ) -> _Streamed:
        assert reads[0].pitch
        step = gcd(reads[0].pitch, self.hop)
        stride = gcd(pitch, self.hop) // step
        dilation = axis.dilation * reads[0].pitch // step if axis.kernel > 1 else 1
        span = (axis.kernel - 1) * dilation
        first = min(read.first for read in reads) - axis.before * step
        last = max(read.last for read in reads) + (span - axis.before) * step
        before = axis.before
        if before > span and not (isinstance(layer, SumPool) and axis.kernel == stride == 1):
            # Windows that hold only padding wait for no sample, so a layer that only pads is first.
            pad = SumPool(self._fresh(f"{layer.name}_pad"), (1,), (1,), Endless(before - span))
            reads, before = [replace(reads[0], name=self._append(pad, reads))], span
        if isinstance(layer, Dense) and (axis.kernel, 1) != (stride, dilation):
            layer = SlidingDense(kernel=(axis.kernel,), stride=(stride,), **vars(layer))
        if isinstance(layer, Recurrent):
            layer = replace(layer, endless=True)
        if isinstance(layer, Conv | Pool):
            layer = replace(layer, stride=(stride,), padding=Endless(before), dilation=(dilation,))
        return _Streamed(self._append(layer, reads), pitch, first, last)

    def _replayed(self, number: int) -> _Streamed:
        """That tensor as a frame for each window."""
        source, length = self.tensors[number], self.network.tensors[number].positions
        if source.pitch and number not in self._replays:
            name, dilation = source.name, source.pitch // gcd(source.pitch, self.hop)
            if (length, 1) != (self._positions(source.pitch), dilation):
                name = self._append(
                    Replay(self._fresh(f"{name}_replay"), length, dilation), [source]
                )
            self._replays[number] = _Streamed(
                name, None, 0, source.last + (length - 1) * source.pitch
            )
        return self._replays.get(number, source)

    def _positions(self, pitch: int) -> int:
        """How many a hop adds to a shared tensor."""
        return self.hop // gcd(pitch, self.hop)

    def _append(self, layer: Layer, reads: Sequence[_Streamed]) -> str:
        self.layers.append(replace(layer, inputs=tuple(read.name for read in reads)))
        return layer.name

    def _fresh(self, name: str) -> str:
        taken = {layer.name for layer in (*self.network.layers, *self.layers)}
        while name in taken:
            name += "_"
        return name


def _time_axis(layer: Layer, tensors: Sequence[Tensor], output: Tensor) -> Axis | None:
    """The layer as a window that slides along time, if it is one."""
    size, lowered = tensors[0].positions, layer.lower(*tensors)
    if isinstance(lowered, Conv | Pool):
        return lowered.axes(tensors[0])[0]
    if isinstance(lowered, Dense):
        return Axis(size, size, 1, 0, 1)
    alike = all(tensor.positions == output.positions for tensor in tensors)
    stepwise = lowered.positionwise or isinstance(lowered, Recurrent)
    return Axis(size, 1, 1, 0, size) if stepwise and alike else None


def _pitches(network: Network) -> list[int]:
    """For each tensor, the product of the strides on the way to it."""
    pitches = [1]
    for number, layer in enumerate(network.layers):
        axis = _time_axis(layer, network.inputs_of(number), network.tensors[number + 1])
        pitch = lcm(*(pitches[source] for source in network.sources[number]))
        pitches.append(pitch * axis.stride if axis else pitch)
    return pitches


def _one_dimensional(network: Network) -> Network:
    """The network for frames of `[L, C]`, which one for `[L, 1, C]` is in all but name."""
    shape = network.input.shape
    if len(shape) == 2:
        return network
    if len(shape) == 1 or shape[1] > 1:
        raise TwnccError(
            f"--stream needs a signal, with frames of [length, channels] or [length, 1, channels]; "
            f"this network's are {list(shape)}"
        )
    layers = (_without_width(layer, network.inputs_of(n)) for n, layer in enumerate(network.layers))
    return replace(
        network, inputs=(replace(network.input, shape=shape[::2]),), layers=tuple(layers)
    )


def _without_width(written: Layer, tensors: Sequence[Tensor]) -> Layer:
    layer = written.lower(*tensors)
    if layer.positionwise or isinstance(layer, Dense | Recurrent) or len(tensors[0].shape) == 1:
        return written
    if isinstance(layer, Conv | Pool):
        time, width = layer.axes(tensors[0])
        column, between = divmod(width.before, width.dilation)
        if width.outputs == 1 and column < width.kernel and not between:
            # Every other column of the kernel lies over padding.
            layer = replace(layer, stride=(time.stride,), padding=((time.before, time.after),))
            if isinstance(layer, Pool):
                return replace(layer, size=(time.kernel,))
            filters = layer.weights.shape[1]
            weights = layer.weights.reshape(time.kernel, width.kernel, -1, filters)[:, column]
            return replace(
                layer,
                weights=weights.reshape(-1, filters),
                kernel=(time.kernel,),
                dilation=(time.dilation,),
                source=layer.source if width.kernel == 1 else None,
            )
    raise TwnccError(
        f"--stream needs frames that stay one position wide, and layer {layer.name!r} widens them"
    )


def _advice(
    flat: Network, form: StreamingNetwork, pitches: Sequence[int], obstacles: Sequence[_Obstacle]
) -> str | None:
    hop, outputs = form.hop, flat.tensors[1:]
    now = _products(form.layers, [tensor.positions for tensor in form.tensors[1:]])
    along = list(zip(outputs, pitches[1:], strict=True))
    strides = lcm(*(pitch for tensor, pitch in along if tensor.positions > 1))
    better = -(-hop // strides) * strides
    least = _products(flat.layers, [min(t.positions, max(better // p, 1)) for t, p in along])
    named = list(obstacles[:1])
    if better != hop:
        cause = f"the hop of {hop} is no multiple of the strides' product, {strides}"
        named.append(_Obstacle(cause, f"give --hop {better}"))
    if not named or least >= now * (1 - _WORTH_SAYING):
        return None
    replayed = any(isinstance(layer, Replay) for layer in form.layers)
    effect = "each window is replayed from a buffer" if replayed else "windows share only in part"
    causes, cures = (", and ".join(phrases) for phrases in zip(*named, strict=True))
    return (
        f"{causes[0].upper()}{causes[1:]}, so {effect}: an answer takes {now:,} products, where "
        f"sharing would take {least:,}. For that, {cures}"
    )


def _products(layers: Sequence[Layer], positions: Sequence[int]) -> int:
    along = zip(layers, positions, strict=True)
    return sum(layer.weights.size * n for layer, n in along if isinstance(layer, Weighted))
