"""A cocotb test made of cocotbext-axi's source and sink, which share no code with our bench."""

import json
from itertools import cycle
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def stream_frames(dut):
    dut.aresetn.value = 0
    source, sink = (
        kind(AxiStreamBus.from_prefix(dut, side), dut.aclk, dut.aresetn, reset_active_level=False)
        for kind, side in ((AxiStreamSource, "s_axis"), (AxiStreamSink, "m_axis"))
    )
    source.set_pause_generator(cycle([0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0]))
    sink.set_pause_generator(cycle([0, 1, 1, 0, 0, *[1] * 60]))
    Clock(dut.aclk, 10, unit="ns").start(start_high=False)
    await ClockCycles(dut.aclk, 3)
    dut.aresetn.value = 1

    frames = json.loads(Path("sent.json").read_text())
    for frame in frames:
        await source.send(bytes.fromhex(frame))
    received = [bytes((await sink.recv()).tdata).hex() for _ in frames]
    Path("received.json").write_text(json.dumps(received))
