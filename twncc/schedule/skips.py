"""The FIFOs in which the inputs of a join wait for each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm

import numpy as np

from twncc.blocks.buffer import Buffer
from twncc.blocks.join import Join, input_port
from twncc.fixed import Ints
from twncc.schedule.handshakes import follow
from twncc.schedule.timeline import Stretches, Timeline, common, most_held, waits


@dataclass(frozen=True, eq=False)
class Joined:
    fifos: tuple[Buffer, ...]
    times: Timeline
    slack: int


def joined(join: Join, arrivals: Sequence[Timeline], slacks: Sequence[int]) -> Joined:
    """The least FIFOs that never hold up `arrivals`, and cannot deadlock under any pauses.

    Full rate is not the worst case. A pipeline stops as a whole, gaps and all, so a stalled one
    may hold only one beat. A design cannot deadlock if it has some run in which none holds more.
    In such a run each input comes its `slacks` clocks sooner than at full rate, and the join as
    much sooner as all of them allow. Each FIFO is deep enough for both runs.
    """
    first = max(arrivals, key=lambda times: times.warmup_frames)
    starts = [times.starts - slack for times, slack in zip(arrivals, slacks, strict=True)]
    lag = max(times.first_frame_ends for times in arrivals) - min(starts)
    frames = first.frames_to_settle + 2 + (lag + 2) // first.period
    pushes = [times.frames(frames) for times in arrivals]

    # A FIFO of over two beats is a memory, which takes a second clock to read.
    latencies = [1] * len(pushes)
    while True:
        waiting = list(map(Timeline.delayed, pushes, latencies))
        taken = _taken(join, waiting)
        pops = [_pops(join, turn, taken) for turn in join.turns]
        sooner = min(
            slack + int(waits(ready, out).min())
            for slack, out, ready in zip(slacks, pops, waiting, strict=True)
        )
        depths = [
            most_held(into, out.delayed(max(slack - sooner, 0)))
            for slack, into, out in zip(slacks, pushes, pops, strict=True)
        ]
        needed = [max(latency, 1 + (n > 2)) for latency, n in zip(latencies, depths, strict=True)]
        if needed == latencies:
            break
        latencies = needed

    fifos = tuple(
        Buffer(f"{input_port(n)}_fifo", beat, beat, max(depth, 3) if latencies[n] > 1 else depth)
        for n, (beat, depth) in enumerate(zip(join.inputs, depths, strict=True))
    )
    times = taken.delayed(join.latency).settled(first)
    assert times, "a join takes a beat a clock, and was offered no more than that"
    return Joined(fifos, times, sooner + join.slack)


def _taken(join: Join, waiting: Sequence[Timeline]) -> Timeline:
    """When the operands of each output beat are taken, given when each input's beats wait."""
    length, inputs = join.round_beats, list(zip(waiting, join.turns, strict=True))

    def ready(beats: Ints) -> Ints:
        rounds, place = np.divmod(beats, length)
        clocks = np.zeros_like(beats)
        for times, turn in inputs:
            reads = (turn.start <= place) & (place < turn.stop)
            own = times.at((rounds * len(turn) + place - turn.start)[reads])
            clocks[reads] = np.maximum(clocks[reads], own)
        return clocks

    size, beats = join.beats_out(waiting[0].size), join.beats_out(waiting[0].beats)
    stretches = common(size, *(_as_read(times, turn, length) for times, turn in inputs))
    runs, _ = follow([join] * join.is_paced, ready, size, stretches)
    return Timeline(runs, beats, waiting[0].period)


def _as_read(times: Timeline, turn: range, length: int) -> Stretches:
    """An input's stretches among the output's beats, of which it has `turn` in every `length`."""
    if len(turn) == length:
        return times.stretches
    if len(turn) == times.beats:
        # A round is a frame, whose later beats do not wait for this input at all.
        frames = range(times.size // times.beats)
        return [range(frame * length + turn.stop, (frame + 1) * length) for frame in frames]
    return _scaled(times, len(turn), length)


def _pops(join: Join, turn: range, taken: Timeline) -> Timeline:
    """The part of `taken` that reads the input that has this `turn`."""
    length, own = join.round_beats, len(turn)
    if own == length:
        return taken

    def clocks(beats: Ints) -> Ints:
        return taken.at(beats // own * length + turn.start + beats % own)

    runs, _ = follow((), clocks, taken.size // length * own, _scaled(taken, length, own))
    return Timeline(runs, taken.beats // length * own, taken.period)


def _scaled(times: Timeline, old: int, new: int) -> Stretches:
    """Its stretches in a stream that has `new` beats for every `old`."""
    return [
        range(-(-span.start // old) * new, span.stop // old * new, lcm(span.step, old) // old * new)
        for span in times.stretches
    ]
