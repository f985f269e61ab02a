"""Weights, coefficients and table values in CSV files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twncc.errors import TwnccError
from twncc.files import PathLike
from twncc.fixed import Ints, Reals


def _read(path: PathLike, header: bool | None) -> Reals:
    try:
        return np.loadtxt(path, delimiter=",", ndmin=2, skiprows=int(bool(header)))
    except (OSError, ValueError) as error:
        raise TwnccError(f"{path}: {error}") from None


def read_ternary(path: PathLike, *, header: bool | None = None) -> Ints:
    values = _read(path, header)
    if len(np.unique(np.abs(values[values != 0]))) > 1:
        raise TwnccError(f"{path}: the weights must be -1, 0 or 1")
    return np.sign(values).astype(np.int64)


def read_weights(path: Path, *, rows: int, frac: int | None, header: bool | None) -> Ints:
    if frac is None:
        return read_ternary(path, header=header)
    return np.rint(np.ldexp(_read(path, header), frac)).astype(np.int64)


def read_coefficients(path: Path, *, channels: int, header: bool | None) -> Reals:
    return _read(path, header)


def read_values(path: Path, *, frac: int, header: bool | None) -> Ints:
    return np.rint(np.ldexp(_read(path, header), frac)).astype(np.int64).ravel()


def write_matrix(path: PathLike, array: NDArray[Any]) -> None:
    """Write a clean CSV that reads back to the same numbers."""
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(",".join(map(repr, row.tolist())) + "\n" for row in array)
