"""Writes vectors/ from the C model, for a design whose frames are too large to come with them.

Run it in the design's folder: python -m sim.vectors LOWEST HIGHEST, the range of an input value.
Each is one number, or one for each channel with commas between. Several inputs have a pair each.
"""

import random
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from .design import Design, Stream

FRAMES = 2


def hex_lines(values: Iterable[int], stream: Stream) -> Iterable[str]:
    digits = stream.lane_bits // 4
    words = (f"{value % 16**digits:0{digits}x}" for value in values)
    width = stream.bits // 4
    for packet in zip(*[words] * stream.packet_values, strict=True):
        text = "".join(reversed(packet)).zfill(stream.packet_beats * width)
        yield from (text[end - width : end] + "\n" for end in range(len(text), 0, -width))


def main(bounds: list[list[int]]) -> None:
    design, draw = Design.read(Path()), random.Random(0)
    x = [
        [
            draw.randint(lowest[n % len(lowest)], highest[n % len(highest)])
            for stream, lowest, highest in zip(
                design.inputs, bounds[::2], bounds[1::2], strict=True
            )
            for n in range(stream.frame_values)
        ]
        for _ in range(FRAMES)
    ]
    text = " ".join(str(value) for frame in x for value in frame)
    printed = subprocess.check_output(["c/model"], input=text.encode())
    y = [list(map(int, line.split())) for line in printed.splitlines()]
    Path("vectors").mkdir(exist_ok=True)
    for frames, streams in ((x, design.inputs), (y, design.outputs)):
        start = 0
        for stream in streams:
            stop = start + stream.frame_values
            values = [value for frame in frames for value in frame[start:stop]]
            with Path("vectors", stream.vectors).open("w", encoding="ascii", newline="\n") as file:
                file.writelines(hex_lines(values, stream))
            start = stop


if __name__ == "__main__":
    main([[int(word) for word in bounds.split(",")] for bounds in sys.argv[1:]])
