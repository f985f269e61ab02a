"""Reading network.toml and the files that it names."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from twncc import limits
from twncc.errors import TwnccError
from twncc.io.files import PathLike, recover
from twncc.io.toml_file import read_keys, read_toml, suggest
from twncc.ir import check, schema
from twncc.ir.check import within
from twncc.ir.comparison_file import ComparisonFile
from twncc.ir.data_table import check_data, read_data_table
from twncc.ir.frame_layout import FrameLayout, Transpose
from twncc.ir.graph import Input, Network, Output
from twncc.ir.layer import LayerKeys
from twncc.ir.model import value_ranges
from twncc.ir.ops import kinds
from twncc.ir.save import digest
from twncc.ir.tensor import Tensor
from twncc.ir.wiring import check_all_read, resolve_inputs
from twncc.progress import log

_Table = dict[str, object]
_Port = TypeVar("_Port", Input, Output)


def network_file(path: PathLike) -> Path:
    """The TOML file that `path` stands for: itself, or network.toml in that folder."""
    return Path(path) / schema.FILE_NAME if Path(path).is_dir() else Path(path)


def load_network(path: PathLike = "network.toml") -> Network:
    """Read a network, given its TOML file or the folder that holds its network.toml.

    Raises `TwnccError` if a file cannot be read, the layers do not fit together, a limit is
    passed, or any input could take the arithmetic past 64 bits.
    """
    file = network_file(path)
    if not file.exists():
        raise TwnccError(f"{file}: no such file; `twncc train` or `twncc import` makes a network")
    recover(file.parent)
    with within(file):
        document = read_toml(file)
        _check_version(document.get("format"))
        top = read_keys(schema.TopKeys, document)
        inputs = tuple(_read_ports(top.input, "input", _input))
        outputs = tuple(_read_ports(top.output, "output", _output))
        entries = [_layer_keys(table, number) for number, table in enumerate(top.layer, start=1)]
        names = [keys.name for keys in entries]
        check.check_names(top.name, names)
        check.check_ports(inputs, outputs, names)
        given = [input.name for input in inputs]
        wiring = resolve_inputs([(keys.name, keys.inputs or ()) for keys in entries], given)
        check_all_read(names, wiring, given, [output.layer for output in outputs])
        layers = []
        tensors = [Tensor(input.shape, input.format.frac) for input in inputs]
        for keys, sources in zip(entries, wiring, strict=True):
            read = [tensors[source] for source in sources]
            with within(f"layer {keys.name!r}"):
                layer = kinds()[keys.kind].read(keys, read, file.parent)
                layers.append(replace(layer, inputs=tuple(keys.inputs or ())))
                tensors.append(check.check_layer(layers[-1], read))
            check.check_weight_count(layers)
        with within("[data]"):
            data = read_data_table(top.data, text=file.read_text(encoding="utf-8"))
            network = Network(top.name, inputs, tuple(layers), outputs, data=data)
            check_data(data, outputs=network.scores.size)
        value_ranges(network)
    if not all(np.all(input.scale) for input in inputs):
        log.warning(f"{file}: [input]: a scale of 0 makes every value of its channel 0")
    if (stored := ComparisonFile.read(file.parent)) and stored.digest == digest(network):
        return network.compared(stored.comparison)
    return network


def _check_version(version: object) -> None:
    # This comes before any check of keys, since a newer format may have new ones.
    if isinstance(version, int) and not 1 <= version <= schema.NEWEST_FORMAT:
        advice = "; it is newer, so upgrade twncc" if version > 0 else ""
        raise TwnccError(
            f"format is {version}, and this twncc reads formats 1 to {schema.NEWEST_FORMAT}{advice}"
        )


def _read_ports(
    tables: _Table | list[_Table], key: str, read: Callable[[_Table], _Port]
) -> Iterator[_Port]:
    listed = tables if isinstance(tables, list) else [tables]
    limits.check(len(listed), limits.PORTS, what=f"the number of {key}s")
    for number, table in enumerate(listed):
        with within(check.port_table(key, number, len(listed))):
            port = read(table)
        yield port


def _output(table: _Table) -> Output:
    return Output(**read_keys(schema.OutputKeys, table).model_dump())


def _input(table: _Table) -> Input:
    keys = read_keys(schema.InputKeys, table)
    mean, scale = (tuple(v) if isinstance(v, list) else v for v in (keys.mean, keys.scale))
    shape, layout = tuple(keys.shape), None
    if keys.frame_shape is not None or keys.transposes:
        with within("transposes"):
            steps = [read_keys(schema.TransposeKeys, table) for table in keys.transposes]
        transposes = tuple(Transpose(tuple(step.shape), tuple(step.axes)) for step in steps)
        frame_shape = shape if keys.frame_shape is None else tuple(keys.frame_shape)
        layout = FrameLayout(frame_shape, transposes, shape)
    input = Input(shape, keys.number_format, mean, scale, keys.channel_order, layout, keys.name)
    check.check_input(input)
    return input


def _layer_keys(table: dict[str, object], number: int) -> LayerKeys:
    name, kind = table.get("name"), table.get("kind")
    with within(f"layer {name!r}" if isinstance(name, str) else f"layer {number}"):
        if kind is None:
            # Name a misspelt `kind` if there is one.
            known = {key for layer in kinds().values() for key in layer.schema.model_fields}
            read_keys(LayerKeys, {k: table[k] for k in table if k not in known})
        if not isinstance(kind, str) or kind not in kinds():
            advice = suggest(str(kind), kinds())
            if re.search("avg|average|mean", str(kind), re.IGNORECASE):
                advice = "an average is a sumpool, then an affine that divides"
            raise TwnccError(f"unknown kind {kind!r}; {advice}")
        if table.get("inputs") == []:
            raise TwnccError("inputs is empty; leave it out to read the layer before")
        return read_keys(kinds()[kind].schema, table)
