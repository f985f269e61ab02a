"""How to read a user's data, and what a network's outputs stand for."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, TypedDict, TypeVar

from twncc import limits
from twncc.errors import TwnccError

_Read = TypeVar("_Read")

Data = Any
"""A name or a path; an array of frames; an `(x, y)` pair; a DataFrame; or `GivenData` of those."""

IN_MEMORY = "the data"
"""What messages and results call data that has no path."""


@dataclass(frozen=True)
class DataSpec:
    """What a network keeps of its data, so that later commands read the same files alike."""

    classes: tuple[str, ...] = ()
    """Their names, in the order of the outputs; none where classes are only numbered."""
    regression: bool | None = None
    """None leaves it to the labels."""
    columns: tuple[str, ...] = ()
    """A table's input columns, in the order of the channels."""
    label: tuple[str, ...] = ()
    group: str | None = None
    ignore: tuple[str, ...] = ()
    window: int | None = None
    hop: int | None = None
    """The samples from one window to the next, in the data and in a stream."""
    sample_rate: int | None = None
    """Of the WAV files that the network was trained on, in Hz."""
    per_sample: bool | None = None
    """Whether each position of a frame has targets of its own. None leaves it to the labels."""
    header: bool | None = None
    """Whether a CSV file's first row names its columns. None leaves it to the file."""
    drop_missing: bool = False
    any_units: bool = False
    """Whether to take frames that the network's input would saturate or flatten."""
    fingerprint: str | None = None
    """Of the data that training divided into its own frames and held-out ones."""


class DataOptions(TypedDict, total=False):
    """The keyword arguments that go with `data`. None is the same as leaving one out."""

    label: str | Sequence[str] | None
    inputs: str | Sequence[str] | None
    window: int | None
    hop: int | None
    per_sample: bool | None
    group: str | None
    ignore: str | Sequence[str] | None
    header: bool | None
    drop_missing: bool | None
    regression: bool | None
    any_units: bool | None


@dataclass(frozen=True, eq=False)
class GivenData:
    """Data with the fields of `DataSpec` that the user gave for it."""

    data: Data
    options: dict[str, Any] = field(default_factory=dict)
    title: str = IN_MEMORY
    kept: dict[Hashable, Any] | None = None
    """Give it a dictionary if it will be loaded again, so that its files are read only once."""

    def once(self, key: Hashable, read: Callable[[], _Read]) -> _Read:
        if self.kept is None:
            return read()
        found: _Read = self.kept[key] if key in self.kept else self.kept.setdefault(key, read())
        return found

    @property
    def table_options(self) -> list[str]:
        return [key for key in self.options if key not in ("regression", "any_units")]

    def over(self, spec: DataSpec) -> DataSpec:
        fields = {"columns" if key == "inputs" else key: self.options[key] for key in self.options}
        return replace(spec, **fields)

    def __str__(self) -> str:
        return os.fspath(self.data) if is_path(self.data) else self.title


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def with_options(data: Data, options: DataOptions) -> GivenData | None:
    """`data` and its checked `options` as one value for `load_dataset`, or None without data."""
    given: dict[str, Any] = {}
    for key, value in options.items():
        if key not in DataOptions.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {key!r}")
        if value is not None and (checked := _checked(key, value)) != ():
            given[key] = checked
    if data is None and given:
        raise TwnccError(f"{flag(next(iter(given)))} describes the data, so it needs --data")
    if isinstance(data, GivenData):
        return GivenData(data.data, data.options | given)
    return None if data is None else GivenData(data, given)


def _checked(key: str, value: Any) -> Any:
    if key in ("label", "inputs", "ignore"):
        return tuple(map(str, [value] if isinstance(value, str | Integral) else value))
    if key in ("window", "hop"):
        if not isinstance(value, Integral):
            raise TwnccError(f"--{key} is {value!r}; it must be a whole number of rows")
        limits.check_count(int(value), what=f"--{key}")
        limits.check(int(value), limits.FRAME_POSITIONS, what=f"--{key}")
        return int(value)
    return str(value) if key == "group" else bool(value)
