"""A cocotb bench that applies one set of inputs a clock, and records the outputs."""

import json
from pathlib import Path

import cocotb
from cocotb.triggers import Timer
from cocotb.types import LogicArray
from cocotb_tools.runner import get_runner


def replay(source, *, top, clock, steps, outputs):
    """The values of `outputs` just before each rising edge, under Icarus. None stands for X."""
    work = source.parent / "replay"
    runner = get_runner("icarus")
    runner.build(
        sources=[source], hdl_toplevel=top, build_dir=work, timescale=("1ns", "1ns"), always=True
    )
    (work / "job.json").write_text(json.dumps([clock, steps, outputs]))
    # Rewriting the assertions of every module would take longer than the simulation.
    runner.test(__name__, hdl_toplevel=top, extra_env={"COCOTB_REWRITE_ASSERTION_FILES": ""})
    return json.loads((work / "seen.json").read_text())


def pack(values, bits):
    return sum((value % (1 << bits)) << (index * bits) for index, value in enumerate(values))


def unpack(word, *, bits, count, signed=False):
    values = [(word >> (index * bits)) % (1 << bits) for index in range(count)]
    return [value - ((value >> (bits - 1)) << bits if signed else 0) for value in values]


@cocotb.test()
async def play(dut):
    clock, steps, outputs = json.loads(Path("job.json").read_text())
    seen = []
    for step in steps:
        dut[clock].value = 0
        for name, value in step.items():
            dut[name].value = LogicArray("X" * len(dut[name])) if value is None else value
        await Timer(1, "ns")
        texts = {name: str(dut[name].value) for name in outputs}
        seen.append({n: int(t, 2) if set(t) <= {"0", "1"} else None for n, t in texts.items()})
        dut[clock].value = 1
        await Timer(1, "ns")
    Path("seen.json").write_text(json.dumps(seen))
