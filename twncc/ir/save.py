"""Writing a network as network.toml and a CSV file per layer."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from twncc.errors import TwnccError
from twncc.io.files import PathLike, recover, staging
from twncc.io.matrix_file import write_matrix
from twncc.ir import comparison_file
from twncc.ir.check import check_network
from twncc.ir.comparison_file import ComparisonFile
from twncc.ir.data_table import data_keys, fingerprint_comment
from twncc.ir.formats import format_keys
from twncc.ir.graph import Input, Network, Output
from twncc.ir.saved import are_ours, number_files, stamp
from twncc.ir.schema import FILE_NAME, NEWEST_FORMAT
from twncc.ir.wiring import INPUT
from twncc.progress import log


def save_network(network: Network, output: PathLike = ".", *, force: bool = False) -> Path:
    """Write `network` into the folder `output`, and return the path of its network.toml.

    An existing network, or any other file that would be replaced, is refused unless `force` is
    set. Its CSV files that are no longer used are removed, if twncc wrote them. If writing fails,
    the folder keeps what it had.
    """
    folder = Path(output)
    check_network(network)
    refuse_overwrite(folder, force=force)
    with staging_network(network, folder) as scratch:
        if not force:
            _refuse_existing(folder, sorted(path.name for path in scratch.iterdir()))
    return folder / FILE_NAME


@contextmanager
def staging_network(network: Network, folder: Path, *, last: str = FILE_NAME) -> Iterator[Path]:
    """Yield a scratch folder that holds `network`, and then replaces the one in `folder`."""
    recover(folder)
    earlier = number_files(folder)
    # Where file names ignore case, removing Dense.csv would remove the new dense.csv.
    layers = zip(network.layers, _file_names(network), strict=True)
    used = {name.lower() for layer, name in layers if layer.file_key}
    unused = [name for name in earlier if name.lower() not in used]
    ours = bool(unused) and are_ours(folder, earlier)
    obsolete = list(unused) if ours else []
    if ComparisonFile.read(folder):
        obsolete.append(comparison_file.FILE_NAME)
    with staging(folder, last=last, obsolete=obsolete) as scratch:
        write_network(network, scratch)
        yield scratch
    if ours:
        log.info(f"{folder}: removed the earlier network's {', '.join(unused)}")
    elif unused:
        log.info(f"{folder}: kept {', '.join(unused)}, which only the earlier network used")


def refuse_overwrite(folder: PathLike, *, force: bool) -> None:
    """Refuse a folder that cannot take a new network. Call this before any long work."""
    folder = Path(folder)
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise TwnccError(f"{nearest} is a file; a network needs a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise TwnccError(f"{nearest} is not writable; choose another folder with -o")
    if (folder / FILE_NAME).exists() and not force:
        raise TwnccError(
            f"{folder / FILE_NAME} exists; pass --force to replace that network, "
            "or -o to choose another folder"
        )


def refuse_stray_files(folder: PathLike, layer_names: Iterable[str]) -> None:
    """Refuse the layers' files now, which saving would refuse only after the long work."""
    _refuse_existing(Path(folder), (f"{_stem(name)}.csv" for name in layer_names))


def _refuse_existing(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if os.path.lexists(folder / name):
            raise TwnccError(f"{folder / name} exists; pass --force to replace it")


def write_network(network: Network, folder: Path) -> list[str]:
    """Write the files straight into `folder`, and return their names, network.toml last."""
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    text = _table({"format": NEWEST_FORMAT, "name": network.name})
    text += _port_tables("input", [_input_keys(input) for input in network.inputs])
    text += _port_tables("output", [_output_keys(output) for output in network.named_outputs])
    if data := data_keys(network.data):
        text += "\n[data]\n" + _table(data)
    for number, (layer, name) in enumerate(zip(network.layers, _file_names(network), strict=True)):
        keys: dict[str, Any] = {"kind": layer.kind, "name": layer.name}
        if layer.inputs and not _reads_the_one_before(network, number):
            keys["inputs"] = layer.inputs
        if layer.file_key:
            write_matrix(folder / name, layer.numbers())
            keys[layer.file_key] = name
            files.append(name)
        text += "\n[[layer]]\n" + _table(keys | layer.keys())
    text += f"\n{fingerprint_comment(network.data)}{stamp(folder, files)}\n"
    (folder / FILE_NAME).write_text(text, encoding="utf-8", newline="\n")
    if comparison := network.comparison:
        ComparisonFile(format=1, digest=digest(network), comparison=comparison).write(folder)
        files.append(comparison_file.FILE_NAME)
    return [*files, FILE_NAME]


def digest(network: Network) -> str:
    """Of all that decides the network's integers, however its files are laid out or named."""
    total = hashlib.sha256("".join(_table(_input_keys(input)) for input in network.inputs).encode())
    if len(network.outputs) > 1:
        total.update(_value(network.output_sources).encode())
    for layer, sources in zip(network.layers, network.sources, strict=True):
        keys = layer.keys() | {"kind": layer.kind, "inputs": sources, "digit_width": None}
        total.update(_table(dict(sorted(keys.items()))).encode())
        if layer.file_key:
            total.update((np.asarray(layer.numbers(), "<f8") + 0.0).tobytes())
    return total.hexdigest()[:16]


def _file_names(network: Network) -> Iterator[str]:
    """A plain name per layer, distinct even where file names ignore case."""
    taken = set()
    for layer in network.layers:
        stem = _stem(layer.name) or layer.kind
        options = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        name = next(option for option in options if option.lower() not in taken)
        taken.add(name.lower())
        yield f"{name}.csv"


def _stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")


def _reads_the_one_before(network: Network, number: int) -> bool:
    has_one = number > 0 or len(network.inputs) == 1
    return has_one and network.sources[number] == (network.result_of(number) - 1,)


def _port_tables(key: str, ports: Sequence[dict[str, Any]]) -> str:
    heading = f"[[{key}]]" if len(ports) > 1 else f"[{key}]"
    return "".join(f"\n{heading}\n{_table(keys)}" for keys in ports)


def _output_keys(output: Output) -> dict[str, Any]:
    return {key: value or None for key, value in asdict(output).items()}


def _input_keys(input: Input) -> dict[str, Any]:
    layout = input.layout
    return {
        "name": None if input.name == INPUT else input.name,
        "shape": input.shape,
        "frame_shape": layout and layout.frame_shape,
        "transposes": layout and (list(map(asdict, layout.transposes)) or None),
        **format_keys(input.format),
        "mean": None if input.mean == 0 else input.mean,
        "scale": None if input.scale == 1 else input.scale,
        "channel_order": None if input.channel_order == "rgb" else input.channel_order,
    }


def _table(keys: dict[str, Any]) -> str:
    """A line per key that is not None."""
    return "".join(f"{key} = {_value(value)}\n" for key, value in keys.items() if value is not None)


def _value(value: Any) -> str:
    # tomli_w would spread a list over many lines, and knows no NumPy scalars.
    if isinstance(value, tuple | list | np.ndarray):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(_table(value).splitlines())}}}"
    plain = value.item() if isinstance(value, np.generic) else value
    return tomli_w.dumps({"key": plain}).removeprefix("key = ").removesuffix("\n")
