"""Small designs written by hand, so that the bench is tested apart from the generator."""

import numpy as np

from twncc.emit.manifest import CoreManifest, LayerEntry, NetworkManifest, Port, Probe
from twncc.emit.ownership import emitting
from twncc.emit.project import write_project
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Conv, Relu

MATRIX = np.array([[1, 1], [1, -1]])

NETWORK = """
module toy(
  input aclk, input aresetn,
  input [15:0] s_axis_tdata, input s_axis_tvalid, output s_axis_tready,
  output [15:0] m_axis_tdata, output m_axis_tvalid, input m_axis_tready, output m_axis_tlast
);
  wire signed [3:0] a = s_axis_tdata[3:0], b = s_axis_tdata[11:8];
  reg signed [5:0] sum = 0, negated = 0;
  reg [9:0] clip_data = 0;
  reg mix_valid = 0, clip_valid = 0;
  reg [2:0] taken = 0, given = 0;
  wire [11:0] mix_data = {negated, sum};
  wire clip_ready = m_axis_tready;
  wire mix_ready = !clip_valid || clip_ready;
  wire signed [5:0] difference = -negated;
  assign s_axis_tready = !mix_valid || mix_ready;
  assign m_axis_tdata = {3'd0, clip_data[9:5], 3'd0, clip_data[4:0]};
  assign m_axis_tvalid = aresetn && clip_valid;
  assign m_axis_tlast = given == 5;
  always @(posedge aclk) begin
    if (s_axis_tready) begin
      mix_valid <= s_axis_tvalid;
      sum <= a + b;
      negated <= b - a;
      if (s_axis_tvalid) taken <= taken == 5 ? 0 : taken + 1;
    end
    if (mix_ready) clip_valid <= mix_valid;
    if (mix_ready) clip_data <= {difference[5] ? 5'd0 : difference[4:0], sum[5] ? 5'd0 : sum[4:0]};
    if (m_axis_tvalid && m_axis_tready) given <= m_axis_tlast ? 0 : given + 1;
    if (!aresetn) {mix_valid, clip_valid, taken, given} <= 0;
  end
endmodule
"""

PARALLEL_CORE = """
module toy(input clock, input reset, input vld_in, input [9:0] in,
           output reg vld_out = 0, output [11:0] out);
  wire signed [4:0] a = in[4:0], b = in[9:5];
  reg signed [5:0] sum = 0, difference = 0;
  assign out = {difference, sum};
  always @(posedge clock) begin
    vld_out <= vld_in;
    sum <= a + b;
    difference <= a - b;
  end
endmodule
"""

SERIAL_CORE = """
module toy(input clock, input reset, input vld_in, input [9:0] in,
           output reg vld_out = 0, output [9:0] out);
  wire [4:0] a = in[4:0], b = in[9:5];
  reg [4:0] sum = 0, difference = 0;
  reg carry = 0, borrow = 0;
  assign out = {difference, sum};
  always @(posedge clock) begin
    vld_out <= vld_in;
    {carry, sum} <= a + b + carry;
    {borrow, difference} <= a - b - borrow;
    if (reset) {carry, borrow} <= 0;
  end
endmodule
"""


def write_network(folder, *, edit=None, names=("mix", "clip"), **changes):
    """Write the network into `folder`, with `edit`, a pair of old and new text, in its Verilog."""
    layers = (Conv(names[0], MATRIX, kernel=(1, 1), stride=(1, 1)), Relu(names[1]))
    network = Network("toy", (Input((2, 3, 2), Format(4, 0, signed=True)),), layers)
    probes = (
        Probe(prefix="mix", lanes=2, lane_bits=6, signed=True, negated=(1,)),
        Probe(prefix="clip", lanes=2, lane_bits=5, signed=False),
    )
    counts = ("unshared_adders", "adders", "registers", "multipliers", "memory_bits")
    entries = tuple(
        LayerEntry(
            name=layer.name,
            kind=layer.kind,
            covers=(layer.name,),
            module="toy",
            sources=("toy.v",),
            shape=(2, 3, 2),
            probe=probe,
            clocks_per_position=1,
            form="parallel",
            digit_width=None,
            fifo_depths=(),
            estimated_luts=10,
            **dict.fromkeys(counts, 0),
        )
        for layer, probe in zip(layers, probes, strict=True)
    )
    manifest = NetworkManifest(
        top="toy",
        sources=("toy.v",),
        latency=7,
        network="network/network.toml",
        input={"beats": 6, "lanes": 2, "lane_bits": 8, "signed": True, "frac": 0},
        output={"beats": 6, "lanes": 2, "lane_bits": 8, "signed": False, "frac": 0},
        cycles_per_frame=6,
        warmup_frames=0,
        parallel_inputs=1,
        input_interval=1,
        estimated_luts=20,
        layers=entries,
    )
    return _write(folder, NETWORK, edit, manifest.model_copy(update=changes), network)


def write_core(folder, *, serial, edit=None, **changes):
    manifest = CoreManifest(
        top="toy",
        sources=("toy.v",),
        latency=1,
        matrix="matrix.csv",
        input=Port(lanes=2, lane_bits=5, signed=True),
        output=Port(lanes=2, lane_bits=5 if serial else 6, signed=True),
        serial=serial,
        unshared_adders=2,
        adders=2,
        registers=0,
        estimated_luts=12,
    )
    verilog = SERIAL_CORE if serial else PARALLEL_CORE
    return _write(folder, verilog, edit, manifest.model_copy(update=changes), MATRIX)


def _write(folder, verilog, edit, manifest, model):
    if edit:
        assert verilog.count(edit[0]) == 1
        verilog = verilog.replace(*edit)
    with emitting(folder) as scratch:
        (scratch / manifest.sources[0]).write_text(f"/* verilator lint_off WIDTH */{verilog}")
        write_project(scratch, manifest, model)
    return folder
