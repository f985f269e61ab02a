"""The clock of every beat when nothing pauses, and the FIFOs that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from twncc.fixed import Ints
from twncc.schedule.handshakes import Offer, Stalled, model
from twncc.schedule.stages import Buffer, Stage, Window

# Frames that must repeat before a pattern counts as settled.
_REPEATS = 3


@dataclass(frozen=True, eq=False)
class Times:
    """The clock of each beat, a row per frame. After the last row, frames repeat every `period`."""

    rows: Ints
    period: int

    @property
    def warmup_frames(self) -> int:
        return len(self.rows) - 1

    def frames(self, count: int) -> Ints:
        later = self.period * np.arange(1, count - len(self.rows) + 1)
        return np.vstack([self.rows, self.rows[-1] + later[:, None]])


def buffered(stages: Sequence[Stage], arrivals: Times) -> tuple[tuple[Stage, ...], Times] | None:
    """Add the FIFOs with which `stages` never hold up `arrivals`; None if they cannot keep up.

    One FIFO always leads. More go in only where that one is not enough, since later beats are
    wider.
    """
    count = len(stages)
    for starts in dict.fromkeys([(0,), *((0, n) for n in range(1, count)), tuple(range(count))]):
        chain: list[Stage] = []
        times = arrivals
        for start, end in pairwise([*starts, count]):
            segment = stages[start:end]
            timed = _settle(segment, times)
            if timed is None:
                break
            depth, times = timed
            first = segment[0]
            chain += [Buffer(f"{first.name}_fifo", first.input, first.input, depth), *segment]
        else:
            return tuple(chain), times
    return None


def _settle(stages: Sequence[Stage], arrivals: Times) -> tuple[int, Times] | None:
    """The depth of the FIFO ahead of `stages`, and the times of their outputs."""
    beats = arrivals.rows.shape[1]
    for stage in stages:
        beats = stage.beats_out(beats)
    # A window can reach into later frames, and very short frames hide in the stages' registers.
    reach = sum(-(-s.axis.kernel // s.axis.size) for s in stages if isinstance(s, Window))
    frames = len(arrivals.rows) + _REPEATS + 1 + reach + 16 // arrivals.period
    for patience in (1, 4):
        pushes = arrivals.frames(frames * patience)
        try:
            pops, outputs = _run(stages, pushes.ravel() + 1)
        except Stalled:
            return None
        taken = _repeating(pops.reshape(pushes.shape), arrivals)
        given = _repeating(outputs[: len(outputs) // beats * beats].reshape(-1, beats), arrivals)
        if taken and given:
            depth = _most_held(pushes.ravel(), pops)
            if depth <= 2:
                return depth, given
            # A deeper FIFO is a memory, which takes a second clock to read.
            return _most_held(pushes.ravel(), pops + 1), Times(given.rows + 1, given.period)
    return None


def _run(stages: Sequence[Stage], offers: Ints) -> tuple[Ints, Ints]:
    """The clocks on which `stages` take each beat from a FIFO, and on which they give outputs."""
    outputs: list[int] = []

    def sink(clock: int) -> int:
        outputs.append(clock)
        return clock

    offer: Offer = sink
    for stage in reversed(stages):
        offer = model(stage, offer)
    pops = [-1]
    for clock in offers.tolist():
        pops.append(offer(max(clock, pops[-1] + 1)))
    return np.array(pops[1:]), np.array(outputs)


def _repeating(rows: Ints, arrivals: Times) -> Times | None:
    changes = np.flatnonzero((np.diff(rows, axis=0) != arrivals.period).any(axis=1))
    settled = int(changes[-1]) + 1 if len(changes) else 0
    if len(rows) <= max(settled, arrivals.warmup_frames) + _REPEATS:
        return None
    return Times(rows[: settled + 1], arrivals.period)


def _most_held(pushes: Ints, pops: Ints) -> int:
    """A place is free again on the clock after its beat leaves."""
    return int((np.arange(1, len(pushes) + 1) - np.searchsorted(pops, pushes)).max())
