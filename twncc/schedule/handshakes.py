"""When each kind of stage takes a beat and offers its results, to the clock.

A model is a function that is told the clock on which the next beat is first offered, and returns
the clock on which the stage takes it. On the way it offers its results to the next stage's model.
"""

from collections import deque
from collections.abc import Callable

from twncc.schedule.stages import (
    Accumulate,
    Buffer,
    ColumnProducts,
    Gather,
    Pipelined,
    Split,
    Stage,
    Window,
)

Offer = Callable[[int], int]


class Stalled(Exception):
    """A pipeline's result had to wait. That stops all of it, so the schedule must avoid it."""


def model(stage: Stage, downstream: Offer) -> Offer:
    def deliver(clock: int) -> None:
        if downstream(clock) != clock:
            raise Stalled

    match stage:
        case Buffer():
            return _buffer(stage, downstream)
        case Split():
            return _split(stage, downstream)
        case Gather():
            return _gather(stage, downstream)
        case Window():
            return _Window(stage, downstream).offer
        case ColumnProducts():
            return _column_products(stage, deliver)
        case Accumulate():
            return _accumulate(stage, deliver)
        case Pipelined():
            return _pipelined(stage, deliver)
    raise TypeError(f"{type(stage).__name__} has no handshake model")


def _buffer(stage: Buffer, downstream: Offer) -> Offer:
    """One of depth 1 or 2 that a layer has anyway, rather than a FIFO sized to fit."""
    left = deque([-1] * stage.depth)

    def offer(clock: int) -> int:
        previous = left[-1]
        clock = max(clock, left.popleft() + 1)
        left.append(downstream(max(clock, previous) + 1))
        return clock

    return offer


def _split(stage: Split, downstream: Offer) -> Offer:
    vacant = 0

    def offer(clock: int) -> int:
        nonlocal vacant
        for _ in range(stage.parts):
            clock = max(clock, vacant)
            vacant = downstream(clock + 1)
        return clock

    return offer


def _gather(stage: Gather, downstream: Offer) -> Offer:
    vacant = beats = 0

    def offer(clock: int) -> int:
        nonlocal vacant, beats
        clock = max(clock, vacant)
        beats += 1
        if beats % stage.parts == 0:
            vacant = downstream(clock + 1)
        return clock

    return offer


def _pipelined(stage: Pipelined, deliver: Callable[[int], None]) -> Offer:
    hold, latency = stage.hold, stage.latency

    def offer(clock: int) -> int:
        taken = clock + hold - 1
        deliver(taken + latency)
        return taken

    return offer


def _accumulate(stage: Accumulate, deliver: Callable[[int], None]) -> Offer:
    beats = 0

    def offer(clock: int) -> int:
        nonlocal beats
        beats += 1
        if beats % stage.beats == 0:
            for group in range(stage.groups):
                deliver(clock + group + stage.latency)
        return clock + stage.groups - 1

    return offer


def _column_products(stage: ColumnProducts, deliver: Callable[[int], None]) -> Offer:
    axis, hold, latency = stage.axis, stage.hold, stage.latency
    free = column = pending = 0

    def offer(clock: int) -> int:
        nonlocal free, column, pending
        # The last row's final sums leave in turns of their own while no column is waiting.
        while pending and free < clock:
            free += hold
            pending -= 1
            deliver(free - 1 + latency)
        free = max(free, clock) + hold
        if pending or column + axis.before >= axis.kernel - 1:
            deliver(free - 1 + latency)
        column = (column + 1) % axis.size
        pending = max(pending - 1, 0) if column else axis.after
        return free - 1

    return offer


class _Window:
    """Follows beats along the taps in the order of a plain shift register.

    In step `n`, tap `t` passes on beat `n - t * cell_beats`. The hardware is not bound to that
    order, but no event waits for one of a later step, so it is an order to compute them in.
    """

    def __init__(self, stage: Window, downstream: Offer) -> None:
        self.axis, self.cell_beats, self.downstream = stage.axis, stage.cell_beats, downstream
        taps = range(stage.axis.kernel)
        self.arrivals: list[deque[int]] = [deque() for _ in taps]
        self.vacancies = [deque([0] * (stage.cell_beats + 1)) for _ in taps]
        self.passed = [-1 for _ in taps]
        self.step = self.vacant = 0

    def offer(self, clock: int) -> int:
        cell = self.step // self.cell_beats
        self.step += 1
        self.arrivals[0].append(clock)
        joined = self._taps_in_output(cell)
        output = self.vacant
        for tap in range(min(self.axis.kernel - 1, cell), -1, -1):
            ready = max(self.arrivals[tap].popleft(), self.passed[tap] + 1, self._room(tap + 1))
            if tap not in joined:
                self._pass(tap, ready)
                continue
            output = max(output, ready)
            if tap == joined.start:
                for member in joined:
                    self._pass(member, output)
                self.vacant = self.downstream(output + 1)
        return self.passed[0]

    def _taps_in_output(self, cell: int) -> range:
        axis = self.axis
        reach = axis.kernel - 1 - axis.before
        place = (cell - reach) % axis.size
        if cell < reach or place % axis.stride or place // axis.stride >= axis.outputs:
            return range(0)
        newest = place + reach
        return range(max(newest - axis.size + 1, 0), min(newest + 1, axis.kernel))

    def _room(self, tap: int) -> int:
        if tap == self.axis.kernel:
            return 0
        return self.passed[tap] if self.cell_beats == 1 else self.vacancies[tap].popleft()

    def _pass(self, tap: int, clock: int) -> None:
        self.passed[tap] = clock
        in_memory = self.cell_beats > 1
        if tap and in_memory:
            self.vacancies[tap].append(clock + 1)
        if tap + 1 < self.axis.kernel:
            self.arrivals[tap + 1].append(clock + 1 + in_memory)
