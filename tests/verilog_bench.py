"""A check of a design in Icarus alone, for when there are too many to start cocotb for each.

It shares nothing with `twncc sim`, and knows a design only by its ports and manifest.json.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

import twncc
from tests import reference
from tests.quick_tier import will_start_a_program
from tests.random_streams import naive_answers, random_signal
from twncc.emit.vectors import network_frames

_ALWAYS = 256


def library_flags(target):
    """The flags with which Icarus takes a design's primitives, and Yosys's models of them."""
    folder = Path(shutil.which("yosys")).resolve().parents[1] / "share/yosys" / target
    macros = ["SYNTHESIS", "NO_INCLUDES", *["TWNCC_YOSYS_CELLS"] * (target == "ecp5")]
    return [*(f"-D{macro}" for macro in macros), f"-I{folder}", f"-l{folder / 'cells_sim.v'}"]


def check_in_bench(net, folder, *, x=None, frames=3, flags=(), **options):
    """Generate `net`, and check its values and cycles under pauses and reset.

    Returns the manifest.
    """
    will_start_a_program()
    design = twncc.generate(net, folder / "rtl", **{"effort": "fast"} | options)
    if stream := design.manifest.stream:
        # No answer waits for a sample beyond its window. Where windows overlap, none comes sooner.
        assert stream.first_answer <= (stream.window or stream.first_answer)
        assert stream.hop >= (stream.window or 0) or stream.first_answer == stream.window
        runs = _runs(design.manifest.model_dump(), 1).values()
        count = max(max(source.beats // stream.hop + 1, sink.beats) for source, sink in runs)
        x = random_signal(net, (count + stream.history) * stream.hop + net.input.shape[0])
        y = naive_answers(net, x, hop=stream.hop, count=count + stream.history)
    else:
        x = network_frames(net, count=frames, seed=1) if x is None else np.array(x)
        y = [reference.evaluate(net, frame) for frame in x]
    check_design(design.folder, x, y, flags=flags)
    return design.manifest


class _Play(NamedTuple):
    """What a port does in a run. bench.v explains the fields."""

    beats: int
    chance: int = _ALWAYS
    stop: int = 0
    still: int = 0


def _ports(manifest):
    """The inputs and the outputs."""
    only = {"prefix": "m_axis", "latency": manifest["latency"]}
    inputs = manifest.get("inputs", [manifest["input"] | {"prefix": "s_axis"}])
    return inputs, manifest.get("outputs", [manifest["output"] | only])


def _runs(manifest, frames):
    """By name, a `_Play` for each port."""
    period, latency = manifest["cycles_per_frame"], manifest["latency"]
    ins, outs = ([port["beats"] for port in side] for side in _ports(manifest))
    steady, filling = max(manifest["warmup_frames"] + 2, frames), latency // period + 2
    # Behind a global pool each register holds a frame, so it takes many to fill a design.
    full = max(filling + 1, min(16, 1000 // period))
    stop, slow = max(latency - period // 2, 0), 8 if period < 400 else 3

    def own(beats):
        """The chance of a beat that matches the design's own rate."""
        return max(_ALWAYS * beats // period, 16)

    runs = {
        "no pauses": [_Play(steady * n) for n in ins + outs],
        "cut inside a frame": [_Play(filling * n - -(-n // 2)) for n in ins]
        + [_Play(0, own(n) - 1) for n in outs],
    }
    # Where there are several inputs, the others run as far ahead of a stopped one as they can.
    for stopped in range(0 if ins[1:] else 1, len(ins + outs)):
        runs["a sink that stops" if len(ins + outs) == 2 else f"port {stopped} stops"] = [
            _Play(full * n, _ALWAYS, stop, latency * (port == stopped))
            for port, n in enumerate(ins + outs)
        ]
    runs["random pauses"] = [_Play(2 * n, own(n) * 2 // 3) for n in ins + outs]
    # Pipelines that are full of gaps hold few beats, which is hardest on a skip's FIFO.
    runs["a trickle"] = [_Play(n, own(n) // slow) for n in ins]
    runs["a trickle"] += [_Play(n, own(n) // 2) for n in outs]
    if not (stream := manifest.get("stream")):
        return runs
    # A run gets to where no padding is left, and ends with the last sample that it needs.
    hops, lead = stream["history"] // ins[0] + 8, stream["first_answer"] - ins[0]
    return {
        name: [
            source._replace(beats=source.beats + hops * ins[0] + lead),
            sink._replace(beats=sink.beats and sink.beats + hops * outs[0]),
        ]
        for name, (source, sink) in runs.items()
    }


def check_design(folder, x, y, *, flags=()):
    """Check that the design in `folder` turns the frames `x` into `y`, as fast as it claims.

    A frame of several ports has their values end to end.
    """
    manifest = json.loads((folder / "manifest.json").read_bytes())
    (inputs, outputs), period = _ports(manifest), manifest["cycles_per_frame"]
    runs = _runs(manifest, 1 if manifest.get("stream") else len(x))
    printed = _simulate(folder, manifest, _beats(x, inputs), runs.values(), flags)
    assert manifest["latency"] == max(port["latency"] for port in outputs), "wrong latency"
    given = list(enumerate(zip(outputs, _beats(y, outputs), strict=True), len(inputs)))
    for number, (name, plays) in enumerate(runs.items()):
        lines = [(word, *rest) for word, run, *rest in printed if int(run) == number]
        assert lines, f"{name}: nothing happened"
        ends = {}
        for place, (port, expected) in given:
            beats = [line[2:] for line in lines if line[:2] == ("beat", str(place))]
            for count, (_, last, data) in enumerate(beats):
                frame, beat = divmod(count, port["beats"])
                where, pins = f"{name}: frame {frame}, beat {beat}", port["prefix"]
                value = expected[count % len(expected)]
                assert data.endswith(value), f"{where}: wrong value at {pins}"
                assert int(last) == (beat == port["beats"] - 1), f"{where}: wrong {pins}_tlast"
            ends[place] = [int(clock) for clock, last, _ in beats if int(last)]
        assert lines[-1][0] != "fault", f"{name}: clock {' '.join(lines[-1][1:])}"
        for place, (port, _) in given:
            assert plays[place].beats in (0, len(ends[place]) * port["beats"])
            if name == "no pauses":
                steady = ends[place][manifest["warmup_frames"] :]
                assert {*np.diff(steady)} == {period}, "wrong cycles"
                assert ends[place][0] - int(lines[0][1]) == port["latency"], "wrong latency"


def _beats(frames, ports):
    """For each port, the hexadecimal digits of its beats."""
    parts = [np.array(frames, object)]
    if len(ports) > 1:
        parts = np.split(parts[0], np.cumsum([port["values"] for port in ports[:-1]]), axis=1)

    def word(beat, digits):
        return "".join(f"{int(value) % 16**digits:0{digits}x}" for value in reversed(beat))

    return [
        [word(beat, port["lane_bits"] // 4) for beat in part.reshape(-1, port["lanes"])]
        for port, part in zip(ports, parts, strict=True)
    ]


def _pins(inputs, outputs):
    """The design's connections in bench.v."""
    for place, port in enumerate(inputs + outputs):
        data = f"_data[{place}*BITS +: {port['lanes'] * port['lane_bits']}]"
        own, other = f"willing[{place}]", f"answer[{place}]"
        wires = {"tdata": f"s{data}", "tvalid": own, "tready": other}
        if place >= len(inputs):
            wires = {"tdata": f"m{data}", "tvalid": other, "tready": own, "tlast": f"last[{place}]"}
        yield from (f".{port['prefix']}_{pin}({wire}),\n" for pin, wire in wires.items())


def _simulate(folder, manifest, vectors, runs, flags):
    """The words of each line that bench.v prints."""
    work, (inputs, outputs) = folder.parent, _ports(manifest)
    lengths = [*map(len, vectors), *[0] * len(outputs)]
    padded = (beat for beats in vectors for beat in beats + ["0"] * (max(lengths) - len(beats)))
    plays = (along for run in runs for along in zip(run, lengths, strict=True))
    (work / "vectors.hex").write_text("\n".join(padded))
    (work / "runs.hex").write_text(
        "\n".join(f"{n:x}" for play, size in plays for n in (*play, size))
    )
    (work / "pins.vh").write_text("".join(_pins(inputs, outputs)))
    parameters = {
        "INPUTS": len(inputs),
        "PORTS": len(lengths),
        "BITS": max(port["lanes"] * port["lane_bits"] for port in inputs + outputs),
        "VECTORS": max(lengths),
        "RUNS": len(runs),
        "PATIENCE": 2 * (manifest["latency"] + manifest["cycles_per_frame"]) + 2000,
        "TAIL": 32,
    }
    options = [f"-Pbench.{name}={value}" for name, value in parameters.items()]
    options += flags
    sources = [Path(__file__).with_name("bench.v"), *(folder / n for n in manifest["sources"])]
    command = ["iverilog", "-g2012", f"-DTOP={manifest['top']}", "-s", "bench", *options, *sources]
    subprocess.run([*command, "-o", "bench.vvp"], cwd=work, check=True)
    printed = subprocess.check_output(["vvp", "-n", "bench.vvp"], cwd=work, text=True)
    return [line.split() for line in printed.splitlines() if "$finish" not in line]
