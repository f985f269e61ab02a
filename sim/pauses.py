"""The patterns of pauses, as data, so that every driver plays the same clocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from .damage import Piece, answers, damaged, damages_of
from .design import Design, Stream

CORE_PATTERNS = ("none", "random", "slow-source", "one-idle")
PATTERNS = (*CORE_PATTERNS, "slow-sink", "stopped-sink", "waiting-sink", "reset")
"""A matrix core takes no back-pressure, and so only the first few."""
ONE_LATE, ONE_STOPPED = UNEVEN = ("one-late", "one-stopped")
"""For several inputs, and for several outputs: each in turn stands still while the others run."""
_Pauses = Callable[[Stream], Sequence[int]]


@dataclass(frozen=True)
class Run:
    """One clock of reset, then `frames` frames. Vectors, `gaps` and `sinks` repeat as needed."""

    pattern: str
    frames: int
    gaps: Sequence[Sequence[int]]
    """For each input, the idle clocks before each beat."""
    sinks: Sequence[Sequence[int]]
    """For each output, for how many clocks ready is high, then low, then high, and so on."""
    waits: bool
    """Whether a sink raises ready only after it has seen valid."""
    cut: int
    """If not 0, the run ends after this many beats of the first input, for a reset to hit."""
    patience: int
    """The clocks without a handshake that count as a hang."""
    tail: int
    """The clocks after the last frame in which nothing more may come out."""
    watch: Sequence[int] = (0, 0)
    """The range of frames in which to record the output of every layer."""
    pieces: Sequence[Piece] = ()
    """If there are any, the beats to send in place of whole frames."""
    answers: Sequence[int | None] = ()
    """With `pieces`, the input frame that each of the `frames` answers, or None if it is marked."""


def patterns_of(design: Design) -> tuple[str, ...]:
    if design.kind != "network":
        return CORE_PATTERNS
    sides = zip(UNEVEN, (design.inputs, design.outputs), strict=True)
    uneven = (pattern for pattern, ports in sides if len(ports) > 1)
    return (*PATTERNS, *uneven, *damages_of(design.inputs[0]))


def beats_to_send(design: Design, run: Run) -> list[int]:
    """For each input."""
    first, *others = design.inputs_for(run.frames)
    return [sum(length for _, length, _ in run.pieces) or run.cut or first, *others]


def plan(
    design: Design, patterns: Sequence[str], *, frames: int, seed: int, least: int = 1
) -> list[Run]:
    """The runs for `patterns`. The first takes all `frames`, and the others `least` of them.

    A run takes more if it needs them to fill the pipeline.
    """
    known = patterns_of(design)
    for pattern in patterns:
        if pattern not in known:
            raise ValueError(f"this design has no pattern {pattern!r}; it has {', '.join(known)}")
    return [
        run
        for index, pattern in enumerate(patterns)
        for run in _runs(design, pattern, least if index else frames, Random(f"{seed} {pattern}"))
    ]


def _runs(design: Design, pattern: str, frames: int, random: Random) -> Iterator[Run]:
    first, period, latency = design.inputs[0], design.cycles_per_frame, design.latency
    beats, in_flight = max(stream.beats for stream in design.inputs), latency // period + 1

    def run(least: int, *, gaps: _Pauses = _never, sink: _Pauses = _always, cut: int = 0) -> Run:
        idle, sinks = list(map(gaps, design.inputs)), list(map(sink, design.outputs))
        if design.kind == "serial":
            # The digits of a word must not be parted.
            idle = [[clocks for gap in idle[0] for clocks in (gap, *[0] * (beats - 1))]]
        least += design.padded_answers
        return Run(
            pattern=pattern,
            frames=least if cut else max(frames, least),
            gaps=idle,
            sinks=sinks,
            waits=pattern == "waiting-sink",
            cut=cut,
            patience=2 * (latency + period) + max(map(max, idle)) + max(map(max, sinks)) + 100,
            tail=max(latency, period) + 16,
        )

    def interval(stream: Stream) -> int:
        return -(-period // stream.beats)

    def bursts(stream: Stream, chance: float = 0.3) -> list[int]:
        """Mostly no pause, often a short one, and now and then one of a few of its intervals."""
        lengths = [0, 1, 2, 3, interval(stream) + 1, 3 * interval(stream) + 2]
        return random.choices(lengths, [1 / chance - 1, 0.5, 0.2, 0.1, 0.1, 0.1], k=251)

    def slow(stream: Stream) -> list[int]:
        return [2 * interval(stream) + random.randint(0, 8) for _ in range(251)]

    def stalling(stream: Stream) -> list[int]:
        return [clocks for stall in bursts(stream, 0.9) for clocks in (random.randint(1, 4), stall)]

    def slow_source(stream: Stream) -> list[int]:
        # Once, the design is left alone for long enough to run empty.
        gaps = slow(stream)[: max(2 * stream.beats, 16)]
        gaps[random.randrange(1, len(gaps))] = min(latency, 1000) + 2
        return gaps

    def one_idle(stream: Stream, clocks: int = 1) -> list[int]:
        gaps = [0] * (2 * stream.beats + 1)
        gaps[random.randrange(1, max(stream.beats, 2))] = clocks
        return gaps

    def stopping(stream: Stream) -> Sequence[int]:
        return (
            stream.latency + 1 - random.randint(0, min(stream.latency, period // 2)),
            stop,
            4 * stop,
            0,
        )

    def late(stream: Stream) -> list[int]:
        """At the start, and then inside a frame."""
        return [stop, *one_idle(stream, stop)[1:], *[0] * (in_flight + 1) * stream.beats]

    stop = 2 * latency + 3 * period
    if pattern == "none":
        yield run(design.warmup_frames + 2)
    elif pattern == "random":
        yield run(max(in_flight + 2, 128 // beats), gaps=bursts, sink=stalling)
    elif pattern == "slow-source":
        yield run(max(2, 16 // beats), gaps=slow_source)
    elif pattern == "one-idle":
        yield run(3, gaps=one_idle)
    elif pattern == "slow-sink":
        yield run(
            2 * in_flight + 2, sink=lambda out: [n for stall in slow(out) for n in (1, stall)]
        )
    elif pattern == "stopped-sink":
        yield run(2 * in_flight + 4, sink=stopping)
    elif pattern == "waiting-sink":
        yield run(in_flight + 2)
    elif pattern == ONE_LATE:
        yield from (run(in_flight + 3, gaps=_only(port, late, _never)) for port in design.inputs)
    elif pattern == ONE_STOPPED:
        for port in design.outputs:
            yield run(2 * in_flight + 4, sink=_only(port, stopping, _always))
    elif pattern == "reset":
        cut = in_flight * first.beats + random.randrange(1, max(first.beats, 2))
        yield run(in_flight + 1, sink=stalling, cut=cut)
        # Two places in a row, since a counter may happen to be at its start in one of them.
        yield from (run(in_flight + 2, cut=cut + offset) for offset in (0, 1))
        yield run(2)
    else:
        # At full speed, with pauses on both sides, and with a sink that first stops for long.
        stopped = run(1, sink=lambda out: (0, stop + period, *stalling(out)))
        for paused in run(1), run(1, gaps=bursts, sink=stalling), stopped:
            pieces = damaged(first, pattern, random)
            expected = list(answers(first, pieces))
            yield replace(paused, frames=len(expected), pieces=pieces, answers=expected)


def _never(source: Stream) -> Sequence[int]:
    return (0,)


def _always(sink: Stream) -> Sequence[int]:
    return (1, 0)


def _only(port: Stream, pauses: _Pauses, others: _Pauses) -> _Pauses:
    return lambda stream: (pauses if stream is port else others)(stream)
