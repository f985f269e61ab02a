"""The results of sim and synth, which are saved in an emitted folder as sim.json and synth.json."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config

from twncc.emit.manifest import FamilyName
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.io.files import replacing
from twncc.progress import log
from twncc.targets.devices import Device
from twncc.targets.families import family_named
from twncc.targets.family import Family
from twncc.targets.resources import Area
from twncc.tools.folder import first_problem
from twncc.tools.locate import Mismatch
from twncc.tools.nextpnr import CriticalPath

_CHECKED = with_config(ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))


@dataclass(frozen=True)
class Played:
    """What was streamed with one pattern of pauses."""

    pauses: str
    frames: int
    clocks: int
    passed: bool


@_CHECKED
@dataclass(frozen=True)
class Simulation:
    """The result of `simulate`.

    `cycles_per_frame` and `latency` are measured where a run had no pauses, and `accuracy` where
    the data has labels. `outputs` is what a network's Verilog gave, a row for each of the `frames`,
    and `indices` are their places in the data. A regression has `rmse` in place of `accuracy`,
    `baseline_rmse` for predicting the mean, and `input_rmse` for doing nothing.

    `added_frames` followed those, to move outputs that they left constant. No frame that was found
    moves the output's `constant_channels`.
    """

    top: str
    simulator: str
    driver: str
    data: str | None
    seed: int
    frames: int
    passed: bool
    accuracy: float | None
    cycles_per_frame: int | None
    latency: int | None
    runs: tuple[Played, ...]
    failure: str | None
    mismatch: Mismatch | None
    waves: str | None
    outputs: Ints | None = field(default=None, repr=False, compare=False)
    rmse: float | None = None
    indices: Ints | None = field(default=None, repr=False, compare=False)
    baseline_rmse: float | None = None
    added_frames: int = 0
    constant_channels: tuple[int, ...] = ()
    samples: int | None = None
    """For a stream, whose `frames` are answers: the length of the signal that has them."""
    input_rmse: float | None = None
    mean_iou: float | None = None
    """With a class for each position, of which `accuracy` is then a share."""

    def to_json(self) -> dict[str, Any]:
        """The object in sim.json: all but `outputs` and `indices`."""
        fields = asdict(replace(self, outputs=None, indices=None))
        del fields["outputs"], fields["indices"]
        return fields


@dataclass(frozen=True)
class LayerArea:
    """One module's area, `gen`'s estimate of its LUTs, and Yosys's cells by type."""

    name: str
    module: str
    area: Area
    estimated_luts: int | None
    cells: dict[str, int]
    title: str = ""
    """For a layer's module, all the layers that it computes."""


def _with_area(keys: object) -> object:
    """Undo what `Synthesis.to_json` does to a layer."""
    return {**keys, "area": keys} if isinstance(keys, dict) else keys


_SavedLayer = Annotated[LayerArea, BeforeValidator(_with_area)]


@dataclass(frozen=True)
class Placement:
    """The clock after routing. A serial core has no `frames_per_second`: its caller sets that."""

    device: str
    seed: int
    clock_mhz: float
    frames_per_second: float | None
    latency_us: float
    critical_path: CriticalPath
    wanted_mhz: float | None = None
    """The clock that `gen` was given."""
    utilization: dict[str, tuple[int, int]] = field(default_factory=dict)
    """nextpnr's cells of each type: how many are used, and how many there are."""


@_CHECKED
@dataclass(frozen=True)
class Synthesis:
    """The result of `synthesize`. `total` is the sum over `layers`."""

    top: str
    target: FamilyName
    tool: str
    command: str
    layers: Annotated[tuple[_SavedLayer, ...], Field(min_length=1)]
    total: Area
    placement: Placement | None
    device: Device | None = None

    def __post_init__(self) -> None:
        # `Area` takes a count that a saved file lacks as zero, which is right only if it was.
        if sum((layer.area for layer in self.layers), Area()) != self.total:
            raise ValueError("total is not the sum of the layers")

    @property
    def family(self) -> Family:
        return family_named(self.target)

    def to_json(self) -> dict[str, Any]:
        """The object in synth.json, where a layer's area is spread among its other keys."""
        fields = asdict(self)
        fields["device"] = self.device.model_dump() if self.device else None
        for layer in fields["layers"]:
            layer.update(layer.pop("area"), cells=layer.pop("cells"))
        return fields


Result = TypeVar("Result", Simulation, Synthesis)


def write_result(folder: Path, command: str, result: Simulation | Synthesis) -> None:
    """Save `result` if the folder allows it. A verdict matters more than its record."""
    path = folder / f"{command}.json"
    try:
        with replacing(path) as draft:
            draft.write_text(json.dumps(result.to_json(), indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        log.warning(f"the result was not saved as {path}: {error.strerror}")


def read_result(folder: Path, command: str, kind: type[Result]) -> Result | None:
    """What `twncc <command>` saved in `folder`, if it has run."""
    path = folder / f"{command}.json"
    if not path.is_file():
        return None
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except ValidationError as error:
        problem = first_problem(error)
        raise TwnccError(f"{path}: {problem}; run `twncc {command}` again, or remove it") from None
