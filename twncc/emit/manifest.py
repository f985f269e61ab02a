"""manifest.json: what an emitted folder holds, and how to drive it."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from twncc.blocks.ends.options import BUSES, FRAMINGS
from twncc.io.toml_file import one_of
from twncc.ir.graph import Network
from twncc.passes.streaming import streaming_form
from twncc.targets.devices import Device
from twncc.targets.families import family_named, family_names
from twncc.targets.family import Family
from twncc.targets.resources import TITLES, Resources

FILE_NAME = "manifest.json"
BUS_MASTER = "sim/bus_master.v"
# An engine has up to this many layers.
_MOST_NAMED = 4
FamilyName = Annotated[str, one_of(family_names())]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Port(_Record):
    """Beats of `lanes` values, lane 0 in the low bits."""

    lanes: int
    lane_bits: int
    signed: bool


class FramePort(Port):
    """`beats` are those of the port. Packed values fill them without regard to positions."""

    beats: int
    frac: int
    values: int
    """In a frame."""
    bits: int
    """Of `tdata`."""
    packet_beats: int
    """The beats of a video's row, or else of a frame. Each packet starts on a new beat."""
    marks: tuple[Annotated[str, one_of(("tkeep", "tlast", "tuser"))], ...]
    """The optional signals of AXI4-Stream that the port has."""


class NamedPort(FramePort):
    """One of several ports: the network's input or output `name`, on the pins `<prefix>_*`."""

    name: str
    prefix: str
    vectors: str
    """Its file in vectors/."""


class OutputPort(NamedPort):
    layer: int
    """The entry of `layers` that gives it."""
    latency: int
    frame_error: str | None = None
    """With framing, the pin that marks its damaged frames."""


class Probe(Port):
    """A layer's output stream: the top module's wires `<prefix>_data`, `_valid` and `_ready`."""

    prefix: str
    negated: tuple[int, ...] = ()
    """Channels that carry minus the model's value, for a later `affine` to turn back."""


class LayerEntry(_Record):
    """One layer's module. Entries are in the hardware's order, which may differ from the file's."""

    name: str
    kind: str
    covers: tuple[str, ...]
    """The network's layers that the module computes, in order. Its output is the last one's."""
    inputs: tuple[int, ...] = ()
    """The streams that it reads, if not the one before. The input ports are first, then entries."""
    input_fifo_depths: tuple[int, ...] = ()
    """For a join, the beats that can wait at each input."""
    minimum: tuple[int, ...] = ()
    """Channels where a pool takes the minimum, because it changed places with a negative scale."""
    module: str
    sources: tuple[str, ...]
    shape: tuple[int, ...]
    probe: Probe
    clocks_per_position: float
    """The average distance between output positions."""
    form: str
    digit_width: int | None
    unshared_adders: int
    adders: int
    cells: int | None = None
    """The adders of up to three operands, where the target has those."""
    registers: int
    multipliers: int
    memory_bits: int
    fifo_depths: tuple[int, ...]
    estimated_luts: int
    estimated: dict[str, int] = {}
    """The estimate of every resource, by its name in `Resources`."""

    @property
    def title(self) -> str:
        """Its layers for a table: all of them or, of a long run, the first and the last."""
        if len(self.covers) <= _MOST_NAMED:
            return "+".join(self.covers) or self.name
        return f"{self.covers[0]}..{self.covers[-1]} ({len(self.covers)} layers)"

    @property
    def has_tree(self) -> bool:
        return self.form in ("window", "columns", "unrolled", "fused")


class StreamEntry(_Record):
    """Of a design for an endless signal, whose frames in are hops, and whose frames out answers."""

    hop: int
    window: int | None
    """The samples that an answer judges. None if the network maps a signal to a signal."""
    first_answer: int
    """The samples that answer 0 waits for. Each later one waits for a hop more."""
    history: int
    """How many samples of padding before the signal's start answer 0 depends on."""
    samples_per_second: float | None = None
    advice: str | None = None
    """What sharing between windows would save, and how to get it."""


class _Manifest(_Record):
    format: Literal[1] = 1
    top: str
    sources: tuple[str, ...]
    latency: int
    target: FamilyName = "generic"
    """The family that the design was made for, and that its estimates are for."""
    clock_mhz: float | None = None
    device: Device | None = None
    source: str | None = None
    """The file that `gen` read, relative to the manifest; None for a network in memory."""
    files: tuple[str, ...] = ()
    """Everything that `gen` wrote, and so may replace."""

    @property
    def family(self) -> Family:
        return family_named(self.target)

    @property
    def bench_top(self) -> str:
        """The module that the benches drive."""
        return self.top

    @property
    def bench_sources(self) -> tuple[str, ...]:
        return self.sources

    @property
    def bench_pins(self) -> tuple[list[str], list[str]]:
        """Those that a bench drives, and those that it reads."""
        return ["clock", "reset", "vld_in", "in"], ["vld_out", "out"]

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


class NetworkManifest(_Manifest):
    kind: Literal["network"] = "network"
    network: str
    """A copy of the network, relative to the manifest."""
    input: FramePort
    output: FramePort
    """With several ports, these are the first of `inputs` and of `outputs`."""
    inputs: tuple[NamedPort, ...] = ()
    outputs: tuple[OutputPort, ...] = ()
    """The file of a design with one of each has neither."""
    cycles_per_frame: int
    warmup_frames: int
    """From this frame on, counting from 0, the next ends exactly `cycles_per_frame` later."""
    parallel_inputs: int
    input_interval: int
    framing: Annotated[str, one_of(FRAMINGS)] = "count"
    port_bits: int | None = None
    bus: Annotated[str, one_of(BUSES)] | None = None
    frames_per_second: float | None = None
    """At `clock_mhz`."""
    stream: StreamEntry | None = None
    estimated_luts: int
    estimated: dict[str, int] = {}
    layers: tuple[LayerEntry, ...]

    @property
    def input_ports(self) -> tuple[NamedPort, ...]:
        only = {"name": "input", "prefix": "s_axis", "vectors": "input.hex"}
        return self.inputs or (NamedPort.model_validate(dict(self.input) | only),)

    @property
    def output_ports(self) -> tuple[OutputPort, ...]:
        only = {"name": "output", "prefix": "m_axis", "vectors": "output.hex"}
        error = None if self.framing == "count" else "frame_error"
        own = {"layer": len(self.layers) - 1, "latency": self.latency, "frame_error": error}
        return self.outputs or (OutputPort.model_validate(dict(self.output) | only | own),)

    @property
    def output_lanes(self) -> list[int]:
        """Of the module behind each output."""
        return [self.layers[port.layer].probe.lanes for port in self.output_ports]

    @property
    def bench_pins(self) -> tuple[list[str], list[str]]:
        driven, read = ["aclk", "aresetn"], list[str]()
        sides = (self.input_ports, driven, read), (self.output_ports, read, driven)
        for ports, along, against in sides:
            for port in ports:
                along += (f"{port.prefix}_{pin}" for pin in ("tdata", "tvalid", *port.marks))
                against.append(f"{port.prefix}_tready")
        return driven, read + [port.frame_error for port in self.output_ports if port.frame_error]

    @model_serializer(mode="wrap")
    def _without_empty_ports(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        along = dump(self).items()
        return {key: value for key, value in along if value or key not in ("inputs", "outputs")}

    def form_of(self, network: Network) -> Network:
        """What the layers compute: the design's `network`, or its streaming form."""
        return streaming_form(network, self.stream.hop) if self.stream else network

    def against_budget(self) -> list[tuple[str, int, int | None]]:
        """For each resource that is used or there: its title, the estimate, and the device's."""
        budget = self.device.budget.counts() if self.device else {}
        title, weights = self.family.fabric.logic
        logic = round(weights.dot(Resources(**self.estimated)))
        others = ("flip_flops", "lut_ram", "block_ram", "spram", "dsps")
        rows = [(title, logic, budget.get("luts"))]
        rows += [(TITLES[key], self.estimated.get(key, 0), budget.get(key)) for key in others]
        return [row for row in rows if row[1] or row[2]]

    @property
    def adapter_luts(self) -> int:
        """The part of `estimated_luts` that lies between the ports and the layers."""
        return self.estimated_luts - sum(layer.estimated_luts for layer in self.layers)

    @property
    def bench_top(self) -> str:
        return f"{self.top}_bus_master" if self.bus else self.top

    @property
    def bench_sources(self) -> tuple[str, ...]:
        return (*self.sources, BUS_MASTER) if self.bus else self.sources

    @model_validator(mode="before")
    @classmethod
    def _complete_ports(cls, fields: Any) -> Any:
        """Released manifests have only plain ports, and say less of them."""
        for side, marks in (("input", []), ("output", ["tlast"])):
            with suppress(KeyError, TypeError):
                beats, lanes, bits = (fields[side][key] for key in ("beats", "lanes", "lane_bits"))
                plain = {"values": beats * lanes, "bits": lanes * bits, "packet_beats": beats}
                fields = fields | {side: plain | {"marks": marks} | fields[side]}
        return fields

    @property
    def layer_inputs(self) -> list[tuple[int, ...]]:
        along = enumerate(self.layers, len(self.input_ports) - 1)
        return [entry.inputs or (before,) for before, entry in along]

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if not all(0 <= port.layer < len(self.layers) for port in self.outputs):
            raise ValueError("an output is given by no layer")
        for number, entry in enumerate(self.layers, len(self.input_ports) - 1):
            if not all(0 <= stream <= number for stream in entry.inputs):
                raise ValueError(
                    f"layer {entry.name!r} reads a stream that does not come before it"
                )
        return self


class CoreManifest(_Manifest):
    kind: Literal["matrix"] = "matrix"
    matrix: str
    """A copy of the matrix as a clean CSV, relative to the manifest."""
    weight_bits: int | None = None
    """None if it is ternary."""
    input: Port
    output: Port
    serial: bool
    """Whether `lane_bits` is a digit rather than a word."""
    unshared_adders: int
    adders: int
    cells: int | None = None
    """The adders of up to three operands, where the target has those."""
    registers: int
    estimated_luts: int


Manifest = NetworkManifest | CoreManifest
