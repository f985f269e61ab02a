"""Layers of several inputs: the width of beat to which their inputs are brought."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import gcd

from twncc.blocks.block import Block
from twncc.blocks.concatenate import Concatenate
from twncc.blocks.gating import Gating
from twncc.blocks.interleave import Interleave
from twncc.blocks.join import Join, input_port
from twncc.blocks.stream import Beat
from twncc.blocks.sum_tree import SumTree
from twncc.ir.ops import Add, Concat, Multiply
from twncc.schedule.context import Candidate, LayerContext, divisors, output_beat, regroup


def candidates(context: LayerContext) -> list[Candidate]:
    operation, found = context.operation, []
    for form, join, after in _joins(context):
        beats = operation.output.size // (join, *after)[-1].output.lanes
        if beats <= context.period:
            branches = tuple(
                regroup(beat, wanted.lanes, prefix=f"{input_port(number)}_")
                for number, (beat, wanted) in enumerate(
                    zip(context.inputs, join.inputs, strict=True)
                )
            )
            backlog = context.backlog(beats)
            if min(tensor.positions for tensor in operation.inputs) < operation.output.positions:
                # The whole frame waits for its gate.
                backlog = context.period if join.is_paced else beats
            found.append(Candidate(form, (join, *after), backlog=backlog, branches=branches))
    return found


def _joins(context: LayerContext) -> Iterator[tuple[str, Join, tuple[Block, ...]]]:
    """Each form, with its join and the blocks after that."""
    operation, layer = context.operation, context.operation.layer
    if isinstance(layer, Multiply):
        yield from _gatings(context)
    if not isinstance(layer, Add | Concat):
        return
    channels = [tensor.channels for tensor in operation.inputs]
    shifts = tuple(layer.shifts(operation.inputs))
    # Beats hold a share of a position, or no more positions than some input's do.
    counts = {beat.lanes // width for beat, width in zip(context.inputs, channels, strict=True)}
    positions = sorted({1, *(n for count in counts for n in divisors(count))})
    shares = divisors(gcd(*channels))

    def ends(lanes: Sequence[int], output: int) -> tuple[Beat, Beat, tuple[Beat, ...]]:
        inputs = tuple(map(Beat.with_lanes, context.inputs, lanes))
        return inputs[0], output_beat(operation, output), inputs

    if isinstance(layer, Add):
        for lanes in (*shares[:-1], *(count * channels[0] for count in positions)):
            first, output, inputs = ends([lanes] * len(channels), lanes)
            along = zip(inputs, shifts, strict=True)
            words = [word * (1 << shift) for beat, shift in along for word in beat.words]
            terms, operands = (
                Beat.of(len(words), words),
                context.settings.family.adders.most_operands,
            )
            sources = tuple(tuple(range(lane, len(words), lanes)) for lane in range(lanes))
            adders = SumTree("add", terms, output, sources, operands)
            yield "adders", Concatenate("terms", first, terms, inputs, shifts, 1), (adders,)
        return
    for count in positions:
        beats = ends([count * width for width in channels], count * sum(channels))
        yield "wires", Concatenate("concat", *beats, shifts, count), ()
    for lanes in shares:
        runs = tuple(width // lanes for width in channels)
        yield "turns", Interleave("concat", *ends([lanes] * len(runs), lanes), shifts, runs), ()


def _gatings(context: LayerContext) -> Iterator[tuple[str, Join, tuple[Block, ...]]]:
    operation, settings = context.operation, context.settings
    number, output = Multiply.gate(operation.inputs), operation.output
    gate, channels = operation.inputs[number], output.channels
    whole = divisors(context.inputs[1 - number].lanes // channels)
    for lanes in sorted({*divisors(channels), *(count * channels for count in whole)}):
        # The positions of the gate that one of its beats holds, and its channels of each.
        positions = max(lanes // channels, 1) if gate.positions > 1 else 1
        width = min(lanes, gate.channels)
        partners = tuple(n // channels % positions * width + n % width for n in range(lanes))
        inputs = tuple(
            beat.with_lanes(positions * width if n == number else lanes)
            for n, beat in enumerate(context.inputs)
        )
        beats = output.size // lanes if gate.positions == 1 else max(channels // lanes, 1)
        gate_beats = gate.channels // width
        join = Gating(
            "multiply", inputs[0], output_beat(operation, lanes), inputs, (0, 0), number, partners
        ).for_clock(settings.family, settings.clock_mhz)
        if gate_beats < beats:
            join = replace(join, beats=beats, gate_beats=gate_beats)
        waits = gate.positions < output.positions
        rest = (context.period * gate_beats // beats - gate_beats) * waits
        if rest > 0:
            yield "paced", replace(join, rest=rest), ()
        if rest <= 0 or settings.latency:
            yield "multipliers", join, ()
