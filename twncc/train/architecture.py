"""An architecture file or preset, checked and fitted to the data before Keras loads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from twncc.datasets.split import DataSplit, frames_for
from twncc.errors import TwnccError
from twncc.io.files import PathLike
from twncc.io.toml_file import read_keys, read_toml, suggest
from twncc.ir.check import check_names, within
from twncc.ir.ops import Conv
from twncc.progress import log
from twncc.train.blocks import LAST_LAYER_RULE, ArchBlock, fit_blocks
from twncc.train.budget import refuse_cells
from twncc.train.input_shape import input_shape
from twncc.train.schema import ArchTopKeys, Options, Recipe
from twncc.train.streaming import unpadded

ArchSource = PathLike | Mapping[str, Any]
"""A preset's name, a file, or the tables of such a file."""

_PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
# Under a budget few weights are kept, so a dropped one has further to go to take another's place.
_BUDGET_DEFAULTS = {"learning_rate": 0.012, "weight_decay": 0.05}
_DEEPER = {"default": "deep"}


@dataclass(frozen=True)
class Architecture:
    name: str
    shape: tuple[int, ...]
    blocks: tuple[ArchBlock, ...]
    recipe: Recipe
    top: ArchTopKeys
    outputs: int
    clips_tails: bool = False
    """Whether long-tailed columns are scaled for their middle half, and their tails saturate."""
    open_keys: frozenset[str] = frozenset()
    """Those of the recipe that are yet to be suited to the data, and to the widths."""
    deeper: "Architecture | None" = None
    """For a budget that has room to spare."""

    def changed(self, changes: Mapping[int, Mapping[str, Any]], **keys: Any) -> "Architecture":
        """With other top-level `keys`, and others in some layers' tables, which count from 0."""
        tables = [{**table, **changes.get(n, {})} for n, table in enumerate(self.top.layer)]
        top = self.top.model_copy(update={"layer": tables, **keys})
        blocks = fit_blocks(top, shape=self.shape, classes=self.outputs, note=lambda _: None)
        return replace(self, blocks=blocks, top=top)

    def given_nu(self, block: ArchBlock) -> float | None:
        """Its `nu`, unless that is only the default, which gives way to a budget."""
        table = self.top.layer[self.blocks.index(block)]
        return block.nu if "nu" in {*table, *self.top.model_fields_set} else None

    @property
    def names(self) -> list[str]:
        names = ((block.layer.name, block.affine_name, block.name) for block in self.blocks)
        own = [name for group in names for name in dict.fromkeys(group) if name]
        return own + (self.deeper.names if self.deeper else [])


def read_architecture(
    source: ArchSource | None,
    data: DataSplit,
    test: DataSplit,
    *,
    nu: float | None = None,
    act_bits: int | None = None,
    epochs: int | None = None,
    input_bits: int = 8,
    budgeted: bool = False,
    hop: int | None = None,
) -> Architecture:
    """The preset or file `source`, for the frames and classes of `data`; `test` must fit it too.

    `nu` and `act_bits` replace the file's top-level values; a layer's own still hold. The input
    port has `input_bits` bits for each channel. `budgeted` says that its sizes will be chosen.
    With a `hop`, frames are windows of a signal. If those overlap, the layers lose their padding.
    """
    options = read_keys(Options, {"nu": nu, "act_bits": act_bits, "epochs": epochs})
    classes, chosen = _count_outputs(data), source is None
    if source is None and data.per_position:
        source = "causal" if data.per_sample else "unet"
    if source is None and len(data.x.shape) <= 2 and not hop:
        log.info("frames are flat, so this trains the mlp; `--arch default` reads them as signals")
        source = "table" if budgeted else "mlp"
    source = "default" if source in (None, "") else source
    assert source is not None
    top, source = _read_file(source), _title(source)
    top = top.model_copy(update=options.model_dump(exclude={"epochs"}, exclude_none=True))
    name = Path(source).stem if top.name is None else top.name
    defaults = _BUDGET_DEFAULTS if budgeted else {}
    given = options.model_dump(include={"epochs"}, exclude_none=True)
    with within(source):
        check_names(name, [str(number) for number in range(len(top.layer))])
        with within("[training]"):
            recipe = read_keys(Recipe, defaults | top.training | given)
    is_image = len(data.x.shape) > 3 and data.x.shape[3] > 1
    if hop and top.axes is None and top.shape is None and not is_image:
        top = top.model_copy(update={"axes": 1})
    shape = input_shape(top, data, source=source, bits=input_bits)
    for split in (data, test):
        frames_for(split, shape, slice(0, 1))
    with within(source):
        blocks = fit_blocks(top, shape=shape, classes=classes)
        _check_last_layer(blocks[-1], data, outputs=classes)
        if budgeted:
            refuse_cells(block.cell for block in blocks)
    if data.targets is not None and source in _PRESETS:
        # Moving or mirroring an image may change the quantity that it shows.
        recipe = recipe.model_copy(update={"shift": 0.0, "flip": False})
    architecture = Architecture(name, shape, blocks, recipe, top, classes)
    if budgeted and source in _PRESETS:
        deeper = None
        if chosen and source in _DEEPER and not hop:
            keys: dict[str, Any] = {**dict(options), "input_bits": input_bits, "budgeted": True}
            deeper = read_architecture(_DEEPER[source], data, test, **keys)
        open_keys = frozenset(Recipe.model_fields.keys() - given.keys())
        architecture = replace(architecture, open_keys=open_keys, deeper=deeper)
    if hop and not data.per_position:
        with within(source):
            return _for_hop(architecture, hop, is_preset=source in _PRESETS)
    return architecture


def gives_positions(source: ArchSource | None) -> bool | None:
    """Whether the preset or file `source` answers for each position. None without one."""
    return _read_file(source).layer[-1].get("kind") == "conv" if source else None


def takes_images(source: ArchSource | None) -> bool:
    """Whether the preset or file `source` says that frames have two axes."""
    return bool(source and _read_file(source).axes == 2)


def _check_last_layer(last: ArchBlock, data: DataSplit, *, outputs: int) -> None:
    if isinstance(last.layer, Conv) != data.per_position:
        raise TwnccError(
            "each position has a target, so the last layer must be a conv, as in the preset "
            + ("causal" if data.per_sample else "unet")
            if data.per_position
            else f"{LAST_LAYER_RULE}; a conv is for a target at each sample: see --per-sample"
        )
    if data.targets is not None and last.layer.numbers().shape[1] != outputs:
        key = "filter" if data.per_position else "unit"
        wanted = "classes" if data.masks else "targets"
        raise TwnccError(
            f"the last layer needs a {key} for each of the {outputs} {wanted}; leave {key}s out"
        )


def _for_hop(architecture: Architecture, hop: int, *, is_preset: bool) -> Architecture:
    """One whose overlapping windows share work, unless the user's file asks for padding."""
    tables, (window, *channels) = architecture.top.layer, architecture.shape
    if len(channels) != 1:
        raise TwnccError(f"--hop is for signals, and frames have shape {[window, *channels]}")
    is_padded = any(table.get("padding", "valid") != "valid" for table in tables)
    if hop >= window or (is_padded and not is_preset):
        return architecture
    log.info("no layer pads its input, so that overlapping windows can share their work")
    shared = unpadded(tables, architecture.blocks, window=window)
    top = architecture.top.model_copy(update={"layer": shared})
    return replace(architecture, top=top).changed({})


def declared_shape(source: ArchSource | None) -> tuple[int, ...] | None:
    """The shape of a frame, if the preset or file `source` gives one."""
    shape = _read_file(source).shape if source else None
    return None if shape is None else tuple(shape)


def _read_file(source: ArchSource) -> ArchTopKeys:
    path = None if isinstance(source, Mapping) else _PRESETS.get(str(source), Path(source))
    if path and not path.is_file():
        raise TwnccError(f"{source}: no such file or preset; {suggest(str(source), _PRESETS)}")
    with within(_title(source)):
        tables = read_toml(path) if path else _as_toml(source)
        for key in sorted(tables.keys() & Recipe.model_fields.keys()):
            raise TwnccError(f"{key!r} belongs under [training]")
        top = read_keys(ArchTopKeys, tables)
        if top.shape is not None and not 1 <= len(top.shape) <= 3:
            raise TwnccError(f"shape is {top.shape}; it must have 1 to 3 entries")
    return top


def _title(source: ArchSource) -> str:
    return "arch" if isinstance(source, Mapping) else str(source)


def _as_toml(value: Any) -> Any:
    """`value` in the types that a file would give."""
    if isinstance(value, Mapping):
        return {str(key): _as_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_as_toml(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _count_outputs(data: DataSplit) -> int:
    if data.targets is not None and data.is_regression:
        return int(data.targets.shape[-1])
    if (labels := data.class_numbers) is None:
        raise TwnccError(f"{data.source}: training needs labels, and there are none")
    if labels.min() == labels.max():
        raise TwnccError(f"{data.source}: every training frame has the label {labels[0]}")
    return max(int(labels.max()) + 1, len(data.classes))
