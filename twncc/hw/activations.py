"""Element-wise functions that are the same for every channel."""

from typing import Any

from amaranth.hdl import Module, Value

from twncc.fixed import Interval
from twncc.hw.affine import saturate
from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, pack, pack_constants, unpack
from twncc.hw.tree import shape_of
from twncc.schedule.stages import Lookup, Rectify


class Rectifier(StageComponent[Rectify]):
    """max(x, 0), a beat a clock. Latency 1."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        i, o = self.stage.input, self.stage.output
        pipeline = Pipeline(m, self)
        pipeline.take()
        positive = Interval(0, max(i.interval.high, 0))
        words = [saturate(x, i.interval, positive) for x in unpack(Value.cast(self.i.payload), i)]
        result = pipeline.register("rectified", pack(words, o.interval.bits))
        pipeline.give(result, after=self.stage.latency)
        return m


class LookupTable(StageComponent[Lookup]):
    """A constant memory per lane, a beat a clock. Latency 3: clip, read, register."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage, domain = self.stage, self.stage.domain
        pipeline = Pipeline(m, self)
        pipeline.take()
        bits = stage.output.interval.bits
        # Rotating the entries lets the input's low bits be the address, with no subtraction.
        address_bits = max((len(stage.values) - 1).bit_length(), 1)
        words = [0] * (1 << address_bits)
        for x, value in enumerate(stage.values, domain.low):
            words[x % len(words)] = pack_constants([value], bits)
        results = []
        for lane, word in enumerate(unpack(Value.cast(self.i.payload), stage.input)):
            clipped = saturate(word, stage.input.interval, domain)
            shape = shape_of(Interval(0, len(words) - 1))
            address = pipeline.register(f"address{lane}", clipped, shape=shape)
            entry = pipeline.read(f"table{lane}", words, bits=bits, address=address)
            results.append(pipeline.register(f"value{lane}", entry))
        pipeline.give(pack(results, bits), after=stage.latency)
        return m
