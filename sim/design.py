"""What the bench knows of a design: its manifest and its test vectors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Stream:
    """One side of the design. A frame is `beats` beats of `lanes` values, lane 0 lowest."""

    beats: int
    lanes: int
    lane_bits: int
    signed: bool

    def values(self, beat: int) -> list[int]:
        mask = (1 << self.lane_bits) - 1
        sign = self.signed << (self.lane_bits - 1)
        return [((beat >> n * self.lane_bits & mask) ^ sign) - sign for n in range(self.lanes)]

    def parse(self, beat: str) -> Sequence[int | None]:
        """The values of a recorded beat, which is hexadecimal, or `x` if any bit is unknown."""
        return [None] * self.lanes if beat == "x" else self.values(int(beat, 16))


@dataclass(frozen=True)
class Design:
    """A network, or a matrix core, whose frame is one vector and whose beats are its digits."""

    folder: Path
    kind: str
    """One of `network`, `parallel` and `serial`."""
    input: Stream
    output: Stream
    latency: int
    cycles_per_frame: int
    warmup_frames: int
    probes: dict[str, int]
    """The beats in a frame at each layer's output, by the prefix of its wires."""

    @staticmethod
    def read(folder: Path) -> "Design":
        manifest = json.loads((folder / "manifest.json").read_bytes())
        kind, digits = manifest["kind"], 1
        if kind == "matrix":
            kind = "serial" if manifest["serial"] else "parallel"
            digits = int((folder / "vectors" / "digits.txt").read_bytes())

        def stream(port: dict[str, Any]) -> Stream:
            signed = port["signed"] and kind != "serial"
            return Stream(port.get("beats", digits), port["lanes"], port["lane_bits"], signed)

        return Design(
            folder=folder,
            kind=kind,
            input=stream(manifest["input"]),
            output=stream(manifest["output"]),
            latency=manifest["latency"],
            cycles_per_frame=manifest.get("cycles_per_frame", digits),
            warmup_frames=manifest.get("warmup_frames", 0),
            probes={
                layer["probe"]["prefix"]: prod(layer["shape"]) // layer["probe"]["lanes"]
                for layer in manifest.get("layers", ())
            },
        )

    def vectors(self, side: str) -> list[int]:
        """The beats of the `input` or the `output`, frame after frame."""
        with (self.folder / "vectors" / f"{side}.hex").open(encoding="ascii") as lines:
            return [int(line, 16) for line in lines]
