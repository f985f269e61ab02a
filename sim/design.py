"""What the bench knows of a design: its manifest and its test vectors."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

LAST, FIRST = 1, 2
"""The marks on a beat, as bits of one number: `tlast` and `tuser`."""
SHORT = ERROR = 4
"""At the input, `tkeep` lacks a byte. At the output, `frame_error` is high."""
SIGNALS = ("tvalid", "tready", "tdata", "tlast", "tuser", "tkeep", "frame_error")


@dataclass(frozen=True)
class Stream:
    """One port of the design. A frame is `beats` beats of `lanes` values, lane 0 lowest.

    More exactly, the values of a packet lie side by side in its beats of `bits` bits. A packet is a
    frame, or a row of a video. `marks` are the optional signals of AXI4-Stream that the port has.
    """

    beats: int
    lanes: int
    lane_bits: int
    signed: bool
    bits: int = 0
    packet_beats: int = 1
    packet_values: int = 0
    marks: Sequence[str] = ()
    pins: Mapping[str, str] = field(default_factory=dict)
    """The name of each of `SIGNALS` that it has."""
    vectors: str = ""
    """Its file in vectors/."""
    latency: int = 0
    """Of an output."""

    @property
    def frame_values(self) -> int:
        return self.beats // self.packet_beats * self.packet_values

    def value(self, bits: int) -> int:
        """What the lowest lane of `bits` holds."""
        sign = self.signed << (self.lane_bits - 1)
        return (bits % (1 << self.lane_bits) ^ sign) - sign

    def values(self, beat: int) -> list[int]:
        return [self.value(beat >> n * self.lane_bits) for n in range(self.lanes)]

    def unpack(self, beats: Sequence[int]) -> Iterator[int]:
        """The values in whole packets of a network's beats."""
        size, width = self.lane_bits // 8, self.bits // 8
        data = b"".join(beat.to_bytes(width, "little") for beat in beats)
        for packet in range(0, len(data), self.packet_beats * width):
            for start in range(packet, packet + self.packet_values * size, size):
                yield int.from_bytes(data[start : start + size], "little", signed=self.signed)

    def marks_of(self, beat: int) -> int:
        last = "tlast" in self.marks and (beat + 1) % self.packet_beats == 0
        return LAST * last + FIRST * ("tuser" in self.marks and beat % self.beats == 0)

    def kept_bytes(self, beat: int) -> int:
        start = beat % self.packet_beats * self.bits
        return min(self.packet_values * self.lane_bits - start, self.bits) // 8

    def parse(self, beat: str) -> Sequence[int | None]:
        """The values of a recorded beat, which is hexadecimal, or `x` if any bit is unknown."""
        return [None] * self.lanes if beat == "x" else self.values(int(beat, 16))


@dataclass(frozen=True)
class Design:
    """A network, or a matrix core, whose frame is one vector and whose beats are its digits."""

    folder: Path
    kind: str
    """One of `network`, `parallel` and `serial`."""
    inputs: Sequence[Stream]
    outputs: Sequence[Stream]
    latency: int
    cycles_per_frame: int
    warmup_frames: int
    probes: dict[str, int]
    """The beats in a frame at each layer's output, by the prefix of its wires."""
    behind_bus: bool = False
    """Whether the streams are those of a bus master, which has the design as its `dut`."""
    lead: int = 0
    """A stream's frames are hops and answers. Its answers need so many beats besides their hops."""
    padded_answers: int = 0
    """Its first answers, which depend on padding, and so do not repeat when the vectors do."""

    @staticmethod
    def read(folder: Path) -> "Design":
        manifest = json.loads((folder / "manifest.json").read_bytes())
        kind, digits = manifest["kind"], 1
        if kind == "matrix":
            kind = "serial" if manifest["serial"] else "parallel"
            digits = int((folder / "vectors" / "digits.txt").read_bytes())

        def stream(port: dict[str, Any]) -> Stream:
            lanes, bits = port["lanes"], port["lane_bits"]
            if kind != "network":
                signed = port["signed"] and kind != "serial"
                return Stream(digits, lanes, bits, signed, lanes * bits, 1, lanes)
            beats, packet = port["beats"], port["packet_beats"]
            packing = port["bits"], packet, port["values"] * packet // beats, port["marks"]
            return Stream(beats, lanes, bits, port["signed"], *packing)

        def streams(side: str, prefix: str, core_pins: tuple[str, str]) -> list[Stream]:
            only = {"prefix": prefix, "vectors": f"{side}.hex", "latency": manifest["latency"]}
            if side == "output" and manifest.get("framing", "count") != "count":
                only["frame_error"] = "frame_error"
            found = []
            for port in manifest.get(f"{side}s") or [manifest[side] | only]:
                pins = dict(zip(("tvalid", "tdata"), core_pins, strict=True))
                if kind == "network":
                    pins = {
                        pin: f"{port['prefix']}_{pin}" for pin in (*SIGNALS[:3], *port["marks"])
                    }
                if port.get("frame_error"):
                    pins["frame_error"] = port["frame_error"]
                own = {"vectors": port["vectors"], "latency": port.get("latency", 0)}
                found.append(replace(stream(port), pins=pins, **own))
            return found

        return Design(
            folder=folder,
            kind=kind,
            inputs=streams("input", "s_axis", ("vld_in", "in")),
            outputs=streams("output", "m_axis", ("vld_out", "out")),
            latency=manifest["latency"],
            cycles_per_frame=manifest.get("cycles_per_frame", digits),
            warmup_frames=manifest.get("warmup_frames", 0),
            probes={
                layer["probe"]["prefix"]: prod(layer["shape"]) // layer["probe"]["lanes"]
                for layer in manifest.get("layers", ())
            },
            behind_bus=bool(manifest.get("bus")),
            **(_start_up(manifest) if manifest.get("stream") else {}),
        )

    @property
    def clock_and_reset(self) -> tuple[str, str]:
        return ("aclk", "aresetn") if self.kind == "network" else ("clock", "reset")

    def inputs_for(self, frames: int) -> list[int]:
        """The beats of each input that so many output frames need."""
        return [frames * stream.beats + self.lead for stream in self.inputs]

    def expected(self, stream: Stream, outputs: Sequence[int], beat: int) -> int:
        """A beat of that output, of any number, from its vectors."""
        once = self.padded_answers * stream.beats
        return outputs[beat if beat < once else once + (beat - once) % (len(outputs) - once)]

    def vectors(self, stream: Stream) -> list[int]:
        """Its beats, frame after frame."""
        with (self.folder / "vectors" / stream.vectors).open(encoding="ascii") as lines:
            return [int(line, 16) for line in lines]


def _start_up(manifest: dict[str, Any]) -> dict[str, Any]:
    hop = manifest["stream"]["hop"]
    lead = manifest["stream"]["first_answer"] - hop
    if manifest["bus"] or manifest["port_bits"]:
        # A hop is a packet of words, which is sent whole.
        lead = -(-lead // hop) * manifest["input"]["beats"]
    return {"lead": lead, "padded_answers": -(-manifest["stream"]["history"] // hop)}
