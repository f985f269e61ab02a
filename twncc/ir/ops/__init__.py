"""The kinds of layer in network.toml. A file here that defines a `kind` adds it."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from twncc.ir.layer import Layer
from twncc.ir.ops.add import Add as Add
from twncc.ir.ops.affine import Affine as Affine
from twncc.ir.ops.argmax import Argmax as Argmax
from twncc.ir.ops.concat import Concat as Concat
from twncc.ir.ops.conv import Conv as Conv
from twncc.ir.ops.dense import Dense as Dense
from twncc.ir.ops.depth_to_space import DepthToSpace as DepthToSpace
from twncc.ir.ops.growth import Growth as Growth
from twncc.ir.ops.maxpool import MaxPool as MaxPool
from twncc.ir.ops.multiply import Multiply as Multiply
from twncc.ir.ops.pad import Pad as Pad
from twncc.ir.ops.pool import Pool as Pool
from twncc.ir.ops.recurrent import Recurrent as Recurrent
from twncc.ir.ops.relu import Relu as Relu
from twncc.ir.ops.select import Select as Select
from twncc.ir.ops.sumpool import SumPool as SumPool
from twncc.ir.ops.table import Table as Table
from twncc.ir.ops.thresholds import Thresholds as Thresholds
from twncc.ir.ops.upsample import Upsample as Upsample
from twncc.ir.ops.weighted import Weighted as Weighted


@cache
def kinds() -> dict[str, type[Layer]]:
    return {layer.kind: layer for layer in _layers() if "kind" in vars(layer)}


def _layers() -> Iterator[type[Layer]]:
    for module in iter_modules(__path__, f"{__name__}."):
        for member in vars(import_module(module.name)).values():
            if isinstance(member, type) and issubclass(member, Layer):
                yield member
