"""A choice of channels: wires between whole positions, or a gate on beats of a few channels."""

from math import gcd

from twncc.blocks.rewire import Rewire
from twncc.ir.ops.select import Select
from twncc.ir.windows import Axis
from twncc.schedule.context import Candidate, LayerContext, output_beat, regroup
from twncc.schedule.geometry import Sweep


def candidates(context: LayerContext) -> list[Candidate]:
    operation, layer, beat = context.operation, context.operation.layer, context.input
    if not isinstance(layer, Select):
        return []
    channels, first, count = operation.input.channels, layer.channels[0], len(layer.channels)
    whole = beat.with_lanes(beat.lanes if beat.lanes % channels == 0 else channels)
    sources = tuple(n + k for n in range(0, whole.lanes, channels) for k in layer.channels)
    wires = Rewire("wires", whole, output_beat(operation, len(sources)), sources)
    found = [Candidate("wires", (*regroup(beat, whole.lanes), wires))]
    lanes = gcd(beat.lanes, channels, first, count)
    is_run = count < channels and layer.channels == tuple(range(first, first + count))
    if is_run and beat.lanes < channels and operation.input.size // lanes <= context.period:
        kept = Sweep(Axis(channels // lanes, 1, 1, -first // lanes, count // lanes))
        blocks = (*regroup(beat, lanes), *kept.window("drop", beat.with_lanes(lanes)))
        found.append(Candidate("drop", blocks))
    return found
