"""The verdict on a run, from what a driver recorded of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, cycle, islice, pairwise

from .design import ERROR, FIRST, LAST, Design, Stream
from .pauses import Run, beats_to_send

Sample = tuple[int, bool, bool, int, str, str]
"""An output on one clock: its number, valid, ready, marks, and keep and data in hexadecimal."""
_MARKS = {"tlast": LAST, "tuser": FIRST, "frame_error": ERROR}


@dataclass
class Record:
    """What a driver saw, counting clocks from the end of reset."""

    first_input: int = 0
    inputs: int = 0
    """The beats that went in, at all ports."""
    clocks: int = 0
    fault: str = ""
    """Why the driver gave up, if it did."""
    samples: list[list[Sample]] = field(default_factory=list)
    """For each output, every handshake, and every change while a beat is waiting."""
    probes: dict[str, list[str]] = field(default_factory=dict)
    """The beats that left each layer in the watched frames."""


class Failure(AssertionError):
    """The design broke a rule."""


class WrongValue(Failure):
    """An output differs from the vectors. `found` is None for unknown bits.

    `index` is the value's place in a frame of the output with the number `port`.
    """

    def __init__(
        self, where: str, port: int, frame: int, index: int, found: int | None, expected: int
    ) -> None:
        super().__init__(
            f"{where} is {'unknown' if found is None else found} and should be {expected}"
        )
        self.port, self.frame, self.index = port, frame, index
        self.found, self.expected = found, expected


def check(design: Design, run: Run, record: Record, expected: Sequence[Sequence[int]]) -> None:
    """Raise `Failure` at the first thing in `record` that breaks a rule."""
    count = sum(
        _check_output(design, run, port, samples, expected[port])
        for port, samples in enumerate(record.samples)
    )
    if record.fault:
        outputs = run.frames * sum(stream.beats for stream in design.outputs)
        raise Failure(
            f"{record.fault} at clock {record.clocks}, after {record.inputs} of "
            f"{sum(beats_to_send(design, run))} input beats and {count} of {outputs} output beats"
        )
    if design.kind != "network":
        _check_core_latency(design, run, record)
    elif run.pattern == "none" and not design.behind_bus:
        for port, samples in enumerate(record.samples):
            _check_timing(design, port, _frame_ends(design.outputs[port], samples), record)


def check_movement(design: Design, expected: Sequence[Sequence[int]]) -> None:
    """Raise `Failure` if every frame has one result, which a stuck output would give too."""
    for stream, beats in zip(design.outputs, expected, strict=True):
        if beats[stream.beats :] == beats[: -stream.beats]:
            raise Failure(
                f"every frame in vectors/{stream.vectors} has the same result, so a stuck output "
                "would pass; check it with `twncc sim`, or set ALLOW_CONSTANT=1 if it is meant to "
                "be constant"
            )


def timing(design: Design, record: Record) -> tuple[int, int]:
    """The cycles per frame and the latency in a complete run with no pauses."""
    ends = max(map(_frame_ends, design.outputs, record.samples))
    output = ends[0] if design.kind == "network" else record.samples[0][0][0]
    return ends[-1] - ends[-2], output - record.first_input


def _frame_ends(output: Stream, samples: Sequence[Sample]) -> list[int]:
    clocks = [clock for clock, _, ready, *_ in samples if ready]
    return clocks[output.beats - 1 :: output.beats]


def _named(design: Design, port: int) -> str:
    """What a place at that output begins with."""
    return f"output {port}, " if len(design.outputs) > 1 else ""


def _check_output(
    design: Design, run: Run, port: int, samples: Sequence[Sample], expected: Sequence[int]
) -> int:
    """Returns how many beats came."""
    output, name = design.outputs[port], _named(design, port)
    beats, tvalid, count = output.beats, output.pins["tvalid"], 0
    waiting = None
    for clock, valid, ready, marks, keep, data in samples:
        where = f"{name}frame {count // beats}, output beat {count % beats}"
        if count == run.frames * beats:
            raise Failure(f"{name}clock {clock}: a beat came out after the last frame")
        if waiting is not None and not valid:
            raise Failure(f"clock {clock}, {where}: {tvalid} fell before the handshake")
        if marks & ERROR and not valid:
            error = output.pins["frame_error"]
            raise Failure(f"clock {clock}: {error} is high, and {tvalid} is not")
        if waiting not in (None, (marks, keep, data)):
            raise Failure(f"clock {clock}, {where}: the beat changed before the handshake")
        waiting = None if ready else (marks, keep, data)
        if ready:
            frame, beat = divmod(count, beats)
            source = run.answers[frame] if run.pieces else frame
            if source is not None:
                right = design.expected(output, expected, source * beats + beat)
                _check_data(design, port, count, data, right)
            _check_marks(output, f"{where} of {beats}", beat, marks, keep, damaged=source is None)
            count += 1
    return count


def _check_data(design: Design, port: int, count: int, data: str, expected: int) -> None:
    if data == f"{expected:x}":
        return
    output = design.outputs[port]
    frame, beat = divmod(count, output.beats)
    packet, start = beat // output.packet_beats, beat % output.packet_beats * output.bits
    # Both as they lie in the packet. Of a value that spans beats, that is only a part.
    found, right = None if data == "x" else int(data, 16) << start, expected << start
    differ = 1 << start if found is None else found ^ right
    place = ((differ & -differ).bit_length() - 1) // output.lane_bits
    lane = place - start // output.lane_bits
    where = f"{_named(design, port)}frame {frame}, output beat {beat}, lane {lane}"
    if place >= output.packet_values:
        raise Failure(f"{where} holds no value, and is not 0")
    shift, index = place * output.lane_bits, packet * output.packet_values + place
    value = None if found is None else output.value(found >> shift)
    raise WrongValue(where, port, frame, index, value, output.value(right >> shift))


def _check_marks(
    output: Stream, where: str, beat: int, marks: int, keep: str, *, damaged: bool
) -> None:
    right = output.marks_of(beat) + ERROR * (damaged and beat == output.beats - 1)
    for name, bit in _MARKS.items():
        if (marks ^ right) & bit:
            raise Failure(f"{where}: {output.pins[name]} is {'high' if marks & bit else 'low'}")
    if "tkeep" in output.marks and keep != (kept := f"{(1 << output.kept_bytes(beat)) - 1:x}"):
        tkeep = output.pins["tkeep"]
        raise Failure(f"{where}: {tkeep} is {keep} and should be {kept}, in hexadecimal")


def _check_timing(design: Design, port: int, ends: Sequence[int], record: Record) -> None:
    name, stated = _named(design, port), design.outputs[port].latency
    if (latency := ends[0] - record.first_input) != stated:
        raise Failure(f"{name}the latency is {latency}, but the manifest says {stated}")
    for frame, (end, following) in enumerate(pairwise(ends)):
        if frame >= design.warmup_frames and following - end != design.cycles_per_frame:
            raise Failure(
                f"{name}frame {frame + 1} ends {following - end} cycles after frame {frame}, but "
                f"the manifest says {design.cycles_per_frame} cycles per frame"
            )


def _check_core_latency(design: Design, run: Run, record: Record) -> None:
    # A core takes every beat at once, so the gaps alone say when each went in.
    (samples,), (output,) = record.samples, design.outputs
    entries = accumulate(gap + 1 for gap in islice(cycle(run.gaps[0]), len(samples)))
    for count, (entry, sample) in enumerate(zip(entries, samples, strict=True)):
        latency = sample[0] - (entry - 1)
        if latency != design.latency:
            raise Failure(
                f"the latency of frame {count // output.beats} is {latency}, but the "
                f"manifest says {design.latency}"
            )
