"""A function of one value, read from a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth.hdl import Shape, Value

from twncc.blocks.block import Inventory, Pipelined
from twncc.blocks.parts.arithmetic import saturate
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources, rom_bits
from twncc.blocks.stream import pack_constants, shape_of, unpack
from twncc.fixed import Interval
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers

LOOKUP_CLOCKS = 3


@dataclass(frozen=True, eq=False)
class Lookup(Pipelined):
    """`values[x - domain.low]`, with `x` clipped to `domain`."""

    values: tuple[int, ...]
    domain: Interval

    @property
    def latency(self) -> int:
        return LOOKUP_CLOCKS

    def resources(self, family: Family) -> Resources:
        lane = lookup_resources(
            family, self.input.interval, self.domain, bits=self.output.interval.bits
        )
        values = registers(self.output.bits)
        return lane * self.input.lanes + values + handshake_resources(self.latency)

    def inventory(self) -> Inventory:
        table = rom_bits(self.output.interval.bits, depth=1 << _address_bits(self.domain))
        return Inventory(memory_bits=table * self.input.lanes)

    def summary(self) -> str:
        return f"{self.input.lanes} value(s) a clock"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """A constant memory per lane. Its three clocks clip, read and register."""
        table, spans = (self.values, self.domain, self.output.interval), self.input.words
        return self.output.pack(
            look_up(pipeline, f"lane{lane}", word, spans[lane], *table)
            for lane, word in enumerate(unpack(payload, self.input))
        )


def look_up(
    pipeline: Pipeline,
    name: str,
    word: Value,
    words: Interval,
    values: Sequence[int],
    domain: Interval,
    results: Interval,
) -> Value:
    """The entry for `word`, which lies in `words`, `LOOKUP_CLOCKS` later."""
    # Rotating the entries lets the input's low bits be the address, with no subtraction.
    entries, shape = [0] * (1 << _address_bits(domain)), Shape(_address_bits(domain))
    for x, value in enumerate(values, domain.low):
        entries[x % len(entries)] = pack_constants([value], results.bits)
    address = pipeline.register(f"{name}_address", saturate(word, words, domain), shape=shape)
    entry = pipeline.read(f"{name}_table", entries, bits=results.bits, address=address)
    return pipeline.register(f"{name}_value", entry, shape=shape_of(results))


def lookup_resources(family: Family, words: Interval, domain: Interval, *, bits: int) -> Resources:
    """What `look_up` takes for entries of so many `bits`, but for its last register."""
    width, clips = _address_bits(domain), words.low < domain.low or words.high > domain.high
    address = Resources(width + family.gate(words.bits), width) if clips else registers(width)
    return address + family.rom(bits, 1 << width).resources


def _address_bits(domain: Interval) -> int:
    return max((domain.high - domain.low).bit_length(), 1)
