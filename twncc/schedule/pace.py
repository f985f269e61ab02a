"""When the beats of one input come, and the throttles that hold it to that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twncc.blocks.block import Block
from twncc.blocks.stream import Beat
from twncc.blocks.throttle import Throttle
from twncc.schedule.timeline import BeatRun, Timeline


@dataclass(frozen=True, eq=False)
class Pace:
    """A beat every `interval` clocks, a row every `row_period`, and a frame every `period`."""

    beat: Beat
    rows: int
    row_beats: int
    interval: int
    row_period: int
    period: int
    start: int
    """The clocks by which its adapters make it later than the earliest input."""

    @cached_property
    def arrivals(self) -> Timeline:
        run = BeatRun(np.arange(1), self.row_beats, self.interval)
        if self.rows > 1:
            run = BeatRun(np.arange(self.row_beats) * self.interval, self.rows, self.row_period)
        return Timeline([run.delayed(self.start)], self.rows * self.row_beats, self.period)

    @property
    def throttles(self) -> tuple[Block, ...]:
        beat, beats, throttles = self.beat, self.row_beats, []
        if self.interval > 1:
            throttles.append(Throttle("beat_throttle", beat, beat, self.interval))
        if self.row_period > beats * self.interval:
            throttles.append(Throttle("row_throttle", beat, beat, self.row_period, beats))
        if self.period > self.rows * self.row_period:
            throttles.append(Throttle("frame_throttle", beat, beat, self.period, self.rows * beats))
        return tuple(throttles)
