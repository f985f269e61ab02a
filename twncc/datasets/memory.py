"""Data that a Python program holds: arrays, `(x, y)` pairs and DataFrames."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from twncc.datasets.checks import checked_split
from twncc.datasets.several import frame_keys, joined
from twncc.datasets.spec import Data, GivenData
from twncc.datasets.split import Array, DataSplit, Parts
from twncc.errors import TwnccError

_FORMS = (
    "it must be a name, a path, an array of frames, (x, y), ((x_train, y_train), (x_test, y_test)) "
    "or a DataFrame"
)


class _Inputs(list[Any]):
    """The frames of each of several inputs."""


def memory_tables(source: GivenData, *, inputs: tuple[str, ...]) -> dict[str, GivenData]:
    """Each split as one DataFrame with its labels, or nothing if the data is read as arrays.

    `inputs` are the columns that the network was trained on, if it knows any.
    """
    data, options = source.data, source.options
    pairs = _pairs(data)
    if "label" in options and _are_two_splits(data):
        pairs = _pairs(tuple((table, None) for table in data))
    tables = [x for x, _ in pairs.values()]
    if not all(map(_is_table, tables)):
        return {}
    # These two forms hold arrays, of which no column is skipped, unless names are asked for.
    if isinstance(data, Mapping) or len(pairs) > 1:
        named = inputs and all(set(inputs) <= _names(table) for table in tables)
        if not (named or source.table_options):
            return {}
    return {part: _joined(GivenData(x, options, _title(part)), y) for part, (x, y) in pairs.items()}


def memory_parts(data: Data) -> Parts:
    pairs = _pairs(data)
    first, _ = next(iter(pairs.values()))
    return {
        part: partial(_split, _title(part), _in_order_of(first, x), y)
        for part, (x, y) in pairs.items()
    }


def _are_two_splits(data: Data) -> bool:
    """Whether `data` is two DataFrames that cannot be `(x, y)`."""
    if not (_is_pair(data) and all(map(_is_table, data))):
        return False
    first, second = data
    return len(first) != len(second) or _names(first) <= _names(second)


def _in_order_of(first: Any, x: Any) -> Any:
    """`x` with its columns in the order of `first`, if both are DataFrames with the same ones."""
    if not (_is_table(first) and _is_table(x) and first.columns.is_unique and x.columns.is_unique):
        return x
    return x[list(first.columns)] if set(first.columns) == set(x.columns) else x


def _names(table: Any) -> set[str]:
    return {str(name).strip() for name in table.columns}


def _pairs(data: Data) -> dict[str, tuple[Any, Any]]:
    """The frames and labels of each split."""
    if isinstance(data, Mapping):  # Such as what `numpy.load` returns.
        arrays = {str(key).lower(): key for key in data}
        ends = {"all": "", "train": "_train", "test": "_test"}
        if not any(frame_keys(arrays, end) for end in ends.values()):
            raise TwnccError(
                "the data is a mapping without the key x, x_train or x_test; "
                "several inputs are x0, x1 and so on"
            )
        pairs = {}
        for part, end in ends.items():
            if frames := _Inputs(data[arrays[key]] for key in frame_keys(arrays, end)):
                pairs[part] = frames if frames[1:] else frames[0], data.get(arrays.get(f"y{end}"))
        return pairs
    if _is_pair(data) and all(map(_is_pair, data)):
        return dict(zip(("train", "test"), data, strict=True))
    return {"all": data if _is_pair(data) else (data, None)}


def _title(part: str) -> str:
    return "the data" if part == "all" else f"the data ({part})"


def _is_table(data: Data) -> bool:
    """Told without importing pandas, which takes longer than most runs."""
    return hasattr(data, "iloc") and hasattr(data, "columns")


def _joined(source: GivenData, y: Any) -> GivenData:
    if y is None:
        return source
    x, labels = source.data, np.atleast_1d(y)
    if not len(labels) == len(x) > 0:
        raise TwnccError(f"{source}: x has {len(x):,} rows, and y has {len(labels):,}")
    labels = labels.reshape(len(x), -1)
    own = y.columns if _is_table(y) else [getattr(y, "name", None)] * labels.shape[1]
    # pandas numbers the columns that have no name, in both tables alike.
    names = [name if isinstance(name, str) else f"label{n}" for n, name in enumerate(own)]
    table = x.rename(columns=str).assign(**dict(zip(names, labels.T, strict=True)))
    return replace(source, data=table, options=source.options | {"label": tuple(names)})


def _is_pair(data: Data) -> bool:
    return isinstance(data, tuple) and len(data) == 2


def _split(source: str, x: Any, y: Any) -> DataSplit:
    if isinstance(x, _Inputs):
        parts = [_split(f"{source}, x{number}", frames, y) for number, frames in enumerate(x)]
        return replace(joined(parts), source=source)
    frames = _array(x, source=source)
    if not frames.ndim:
        raise TwnccError(f"{source} is a {type(x).__name__}; {_FORMS}")
    return checked_split(frames, None if y is None else _array(y, source=source), source=source)


def _array(value: Any, *, source: str) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype != object or not array.ndim:
            return array
        from pandas import isna

        # pandas keeps text, and numbers of mixed types, as objects. A hole would become text too.
        for frame, *_ in np.argwhere(isna(array))[:1]:
            raise TwnccError(f"{source}: frame {frame} has a hole where it must have a value")
        return np.array(array.tolist())
    except (TypeError, ValueError):
        raise TwnccError(f"{source} is not one rectangular array; {_FORMS}") from None
