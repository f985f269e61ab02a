"""The cocotb test: play each pattern of pauses, and check what comes out.

Settings, from the environment:
  PAUSES        names of patterns, separated by commas, or `all` (the default)
  SEED          the seed of the pauses
  TWNCC_FOLDER  the folder of the manifest and the vectors, if not the one above this file's
  TWNCC_JOB     a folder with runs.json to play instead; progress and records are saved there
"""

import json
import os
from collections.abc import Iterator, Sequence
from itertools import cycle, repeat
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge

from .check import Record, Sample, check, check_movement, timing
from .damage import sent_beats
from .design import ERROR, FIRST, LAST, SHORT, SIGNALS, Design, Stream
from .pauses import Run, beats_to_send, patterns_of, plan

DESIGN = Design.read(Path(os.environ.get("TWNCC_FOLDER") or Path(__file__).parents[1]))
OUTPUTS = [DESIGN.vectors(stream) for stream in DESIGN.outputs]
AXI = DESIGN.kind == "network"
JOB = os.environ.get("TWNCC_JOB")


class Port:
    """The pins of one stream. Those that it lacks are None."""

    def __init__(self, dut: Any, stream: Stream) -> None:
        self.stream = stream
        self.valid, self.ready, self.data, self.last, self.first, self.keep, self.error = (
            dut[stream.pins[signal]] if signal in stream.pins else None for signal in SIGNALS
        )
        self._driven: dict[int, int] = {}

    def write(self, pins: Sequence[Any], values: Sequence[int]) -> None:
        for index, value in enumerate(values):
            # Most of a clock's time goes to writes, so only changes are written.
            if self._driven.get(index) != value and (pin := pins[index]) is not None:
                pin.value = self._driven[index] = int(value)


class Source(Port):
    """Offers an input its vectors, with the run's gaps between them."""

    def __init__(self, dut: Any, stream: Stream) -> None:
        super().__init__(dut, stream)
        self.vectors = DESIGN.vectors(stream)

    def start(self, gaps: Sequence[int], beats: int, script: Sequence[tuple[int, int]]) -> None:
        self.gaps, self.beats, self.script = gaps, beats, script
        self.sent, self.gap = 0, gaps[0]

    def offer(self) -> None:
        sent = self.sent
        self.offered = self.gap == 0 and sent < self.beats
        self.drive(self.offered, *(self.script[sent] if sent < len(self.script) else (sent, 0)))

    def drive(self, valid: bool, beat: int = 0, turned: int = 0) -> None:
        """Offer that beat of the vectors, with the marks `turned` over."""
        stream = self.stream
        # Idle clocks carry wrong data and marks, which the design must ignore.
        values = [
            valid,
            self.vectors[beat % len(self.vectors)] ^ (0 if valid else (1 << stream.bits) - 1),
        ]
        if stream.marks:
            marks = stream.marks_of(beat) ^ (turned if valid else LAST | FIRST | SHORT)
            kept = stream.kept_bytes(beat) - bool(marks & SHORT)
            values += [bool(marks & LAST), bool(marks & FIRST), (1 << kept) - 1]
        self.write([self.valid, self.data, self.last, self.first, self.keep], values)

    def word_follows(self) -> bool:
        """Whether the next clock has the first digit of a word."""
        if not self.offered:
            return self.gap == 1
        after = self.sent + 1
        return after % self.stream.beats == 0 and self.gaps[after % len(self.gaps)] == 0

    def moved(self) -> bool:
        self.gap = max(self.gap - 1, 0)
        if not (self.offered and is_high(self.ready)):
            return False
        self.sent += 1
        self.gap = self.gaps[self.sent % len(self.gaps)]
        return True


class Sink(Port):
    """Takes an output's beats when the run says so, and records them."""

    def start(self, levels: Sequence[int], run: Run) -> None:
        self.levels, self.waits, self.left = (
            sink_levels(levels),
            run.waits,
            run.frames * self.stream.beats,
        )
        self.samples: list[Sample] = []
        self.waiting: tuple[int, str, str] | None = None

    def offer(self) -> None:
        self.takes = not AXI or (self.waiting is not None if self.waits else next(self.levels))
        self.write([self.ready], [self.takes])

    def moved(self, clock: int) -> bool:
        """`left` falls below zero if anything follows the last frame."""
        offered, error = is_high(self.valid), is_high(self.error, absent=False)
        if not (offered or error or self.waiting):
            return False
        marks = ERROR * error
        if offered:
            marks += LAST * is_high(self.last, absent=False)
            marks += FIRST * is_high(self.first, absent=False)
        beat = marks, "" if self.keep is None else hexadecimal(self.keep), hexadecimal(self.data)
        if self.takes or not offered or beat != self.waiting:
            self.samples.append((clock, offered, self.takes, *beat))
        self.waiting = beat if offered and not self.takes else None
        self.left -= (offered and self.takes) or not self.left
        return offered and self.takes


class Pins:
    """The ports of a network or of a matrix core, under one set of names."""

    def __init__(self, dut: Any) -> None:
        self.dut, self._resetting = dut, False
        self.clock, self.reset = (dut[name] for name in DESIGN.clock_and_reset)
        self.sources = [Source(dut, stream) for stream in DESIGN.inputs]
        self.sinks = [Sink(dut, stream) for stream in DESIGN.outputs]

    def set_reset(self, active: bool) -> None:
        if active != self._resetting:
            self.reset.value, self._resetting = int(active != AXI), active

    def drive_reset(self) -> None:
        self.set_reset(True)
        for source in self.sources:
            source.drive(False)
        for sink in self.sinks:
            sink.write([sink.ready], [False])


class Unknown(Exception):
    """A control signal is neither 0 nor 1."""


def is_high(pin: Any, *, absent: bool = True) -> bool:
    if pin is None:
        return absent
    level = str(pin.value)
    if level not in ("0", "1"):
        raise Unknown(f"{pin._name} is {level}")
    return level == "1"


def hexadecimal(pin: Any) -> str:
    bits = str(pin.value)
    return "x" if bits.strip("01") else f"{int(bits, 2):x}"


def sink_levels(sink: Sequence[int]) -> Iterator[bool]:
    for clocks, level in zip(cycle(sink), cycle((True, False))):
        yield from repeat(level, clocks)


class Probe:
    """Records the beats that leave one layer in the watched frames."""

    def __init__(self, dut: Any, prefix: str, run: Run, record: Record) -> None:
        self.valid, self.ready, self.data = (
            dut[f"{prefix}_{wire}"] for wire in ("valid", "ready", "data")
        )
        self.watched = range(*(frame * DESIGN.probes[prefix] for frame in run.watch))
        self.beats = record.probes[prefix] = list[str]()
        self.count = 0

    def sample(self) -> None:
        if str(self.valid.value) == str(self.ready.value) == "1":
            if self.count in self.watched:
                self.beats.append(hexadecimal(self.data))
            self.count += 1


async def play(pins: Pins, run: Run, record: Record) -> None:
    """Drive one run. driver.cpp does the same, clock for clock."""
    edge = RisingEdge(pins.clock)
    sources, sinks = pins.sources, pins.sinks
    pins.drive_reset()
    await edge
    for sink in sinks:
        if AXI and is_high(sink.valid):
            record.fault = f"{sink.stream.pins['tvalid']} is high during reset"
            return

    for source, gaps, beats in zip(sources, run.gaps, beats_to_send(DESIGN, run), strict=True):
        source.start(gaps, beats, list(sent_beats(run.pieces)))
    for sink, levels in zip(sinks, run.sinks, strict=True):
        sink.start(levels, run)
        record.samples.append(sink.samples)
    layers = pins.dut["dut"] if DESIGN.behind_bus and run.watch[1] else pins.dut
    probes = [Probe(layers, prefix, run, record) for prefix in DESIGN.probes if run.watch[1]]
    quiet = 0
    while True:
        for source in sources:
            source.offer()
        for sink in sinks:
            sink.offer()
        pins.set_reset(DESIGN.kind == "serial" and sources[0].word_follows())
        await edge

        quiet += 1
        for source in sources:
            if source.moved():
                record.first_input = record.first_input if record.inputs else record.clocks
                record.inputs, quiet = record.inputs + 1, 0
                if JOB and record.inputs % 1024 == 0:
                    with Path(JOB, "progress").open("a") as progress:
                        progress.write(".")
        for sink in sinks:
            quiet = 0 if sink.moved(record.clocks) else quiet
            if sink.left < 0:
                return
        for probe in probes:
            probe.sample()
        record.clocks += 1

        if run.cut and sources[0].sent == run.cut:
            return
        if (
            quiet >= run.tail
            and all(source.sent == source.beats for source in sources)
            and not any(sink.left for sink in sinks)
        ):
            return
        if quiet > run.patience:
            record.fault = "the design hangs"
            return


def runs() -> list[Run]:
    if JOB:
        return [Run(**fields) for fields in json.loads(Path(JOB, "runs.json").read_bytes())]
    names = os.environ.get("PAUSES") or "all"
    patterns = patterns_of(DESIGN) if names == "all" else names.split(",")
    frames = len(OUTPUTS[0]) // DESIGN.outputs[0].beats
    # A network's last frames may be the only ones that move some output.
    least = frames if DESIGN.kind == "network" else 1
    return plan(DESIGN, patterns, frames=frames, seed=int(os.environ.get("SEED") or 0), least=least)


@cocotb.test()
async def outputs_equal_the_vectors(dut: Any) -> None:
    pins = Pins(dut)
    pins.drive_reset()
    Clock(pins.clock, 10, unit="ns", impl="gpi").start(start_high=False)
    for run in runs():
        record = Record()
        try:
            await play(pins, run, record)
        except Unknown as unknown:
            record.fault = str(unknown)
        if JOB:
            with Path(JOB, "records.jsonl").open("a") as records:
                print(json.dumps(vars(record)), file=records)
        cocotb.log.info("pauses %s: %d frames, %d clocks", run.pattern, run.frames, record.clocks)
        check(DESIGN, run, record, OUTPUTS)
        if run.pattern == "none" and not DESIGN.behind_bus:
            cocotb.log.info("%d cycles per frame, latency %d", *timing(DESIGN, record))
    # `twncc sim` judges this itself, and for each channel.
    if not (JOB or os.environ.get("ALLOW_CONSTANT")):
        check_movement(DESIGN, OUTPUTS)
