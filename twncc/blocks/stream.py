"""What all stream components share: their ports, and lanes of words in a payload."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, cycle
from math import gcd

from amaranth.hdl import Cat, Const, Mux, Shape, Value
from amaranth.lib import stream, wiring

from twncc.fixed import Interval
from twncc.targets.bitwise import resize


@dataclass(frozen=True)
class Beat:
    """What a stream carries in one transfer: `lanes` words, each only as wide as its own range."""

    lanes: int
    interval: Interval
    """Holds every word."""
    pattern: tuple[Interval, ...] = field(default=(), hash=False)
    """If the lanes differ, their ranges, which repeat along the beat."""

    @staticmethod
    def of(lanes: int, channels: Sequence[Interval]) -> "Beat":
        """For a stream whose values cycle through `channels`."""
        period = gcd(lanes, len(channels))
        pattern = tuple(channels)
        if period < len(channels):
            pattern = tuple(Interval.hull(channels[lane::period]) for lane in range(period))
        hull = Interval.hull(pattern)
        alike = all((word.bits, word.signed) == (hull.bits, hull.signed) for word in pattern)
        return Beat(lanes, hull, () if alike else pattern)

    def with_lanes(self, lanes: int) -> "Beat":
        """The same stream in other beats."""
        return Beat.of(lanes, self.pattern or [self.interval])

    @cached_property
    def words(self) -> tuple[Interval, ...]:
        """The range of each lane."""
        pattern = self.pattern or (self.interval,)
        return pattern * (self.lanes // len(pattern))

    @cached_property
    def bits(self) -> int:
        pattern = self.pattern or (self.interval,)
        return sum(word.bits for word in pattern) * (self.lanes // len(pattern))

    def pack(self, words: Iterable[Value]) -> Value:
        """The payload of one such beat, or of several side by side."""
        return Cat(resize(word, lane.bits) for word, lane in zip(words, cycle(self.words)))

    def widened(self, payload: Value) -> Value:
        """`payload` with every lane as wide as the widest."""
        return pack(unpack(payload, self), self.interval.bits) if self.pattern else payload

    def constant(self, values: Iterable[int]) -> Const:
        """What `pack` gives for numbers. Every estimate of a padded layer asks for it."""
        payload = bits = 0
        for value, lane in zip(values, cycle(self.words)):
            payload, bits = payload | int(value) % (1 << lane.bits) << bits, bits + lane.bits
        return Const(payload, bits)


class StreamComponent(wiring.Component):
    """A component with an input stream `i` and an output stream `o`."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, input_bits: int, output_bits: int, **ports: wiring.Member) -> None:
        super().__init__(
            {
                "i": wiring.In(stream.Signature(input_bits)),
                "o": wiring.Out(stream.Signature(output_bits)),
                **ports,
            }
        )


def shape_of(interval: Interval) -> Shape:
    """The narrowest shape that holds every member of `interval`."""
    return Shape(interval.bits, signed=interval.signed)


def values_of(shape: Shape) -> Interval:
    low = -(1 << shape.width - 1) if shape.signed else 0
    return Interval(low, low + (1 << shape.width) - 1)


def unpack(payload: Value, beat: Beat) -> list[Value]:
    ends = accumulate(lane.bits for lane in beat.words)
    words = (
        (payload[end - lane.bits : end], lane) for lane, end in zip(beat.words, ends, strict=True)
    )
    return [word.as_signed() if lane.signed else word for word, lane in words]


def pack(words: Iterable[Value], bits: int) -> Value:
    return Cat(resize(word, bits) for word in words)


def pack_constants(values: Iterable[int], bits: int) -> int:
    mask = (1 << bits) - 1
    return sum((value & mask) << (lane * bits) for lane, value in enumerate(values))


def select(index: Value, choices: Sequence[Value]) -> Value:
    """`choices[index]` as a tree of two-way choices, which maps well to LUTs at any width."""
    if len(choices) == 1:
        return choices[0]
    bit = (len(choices) - 1).bit_length() - 1
    return Mux(index[bit], select(index, choices[1 << bit :]), select(index, choices[: 1 << bit]))
