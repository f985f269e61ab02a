"""What the report reads of sim.json and synth.json."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from twncc.errors import TwnccError


class Run(BaseModel):
    pauses: str
    frames: int
    clocks: int
    passed: bool


class Simulated(BaseModel, allow_inf_nan=False):
    simulator: str
    driver: str
    data: str | None
    frames: int
    passed: bool
    accuracy: float | None
    cycles_per_frame: int | None
    latency: int | None
    runs: tuple[Run, ...]
    failure: str | None


class Area(BaseModel):
    luts: int
    flip_flops: int
    shift_registers: int
    lut_ram: int
    block_ram: int
    dsps: int


class LayerArea(Area):
    name: str
    module: str


class CriticalPath(BaseModel):
    start: str
    end: str
    logic_ns: float
    routing_ns: float


class Placement(BaseModel, allow_inf_nan=False):
    device: str
    clock_mhz: float
    frames_per_second: float | None
    latency_us: float
    critical_path: CriticalPath


class Synthesised(BaseModel):
    target: str
    tool: str
    command: str
    layers: tuple[LayerArea, ...] = Field(min_length=1)
    total: Area
    placement: Placement | None


Result = TypeVar("Result", Simulated, Synthesised)


def read_result(folder: Path, command: str, kind: type[Result]) -> Result | None:
    """What `twncc <command>` saved in `folder`, if it has run."""
    path = folder / f"{command}.json"
    if not path.is_file():
        return None
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        problem = f"{key}: {first['msg']}" if key else first["msg"]
        raise TwnccError(f"{path}: {problem}; run `twncc {command}` again, or remove it") from None
