"""The `[[layer]]` tables of an architecture file, checked and fitted to the shape of a frame."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from twncc import limits
from twncc.errors import TwnccError
from twncc.io.toml_file import read_keys, suggest
from twncc.ir.check import check_layer, check_names, check_weight_count, within
from twncc.ir.layer import Layer
from twncc.ir.ops import Add, Concat, Conv, Dense, MaxPool, Pad, SumPool, Weighted
from twncc.ir.ops.depth_to_space import DepthToSpace
from twncc.ir.ops.recurrent import Gru, Lstm, Recurrent, Rnn
from twncc.ir.ops.upsample import Upsample
from twncc.ir.tensor import Tensor
from twncc.ir.windows import Padding, check_window
from twncc.ir.wiring import INPUT, check_all_read, resolve_inputs
from twncc.passes.real import AveragePool
from twncc.progress import log
from twncc.train import schema
from twncc.train.schema import Activation, ArchLayerKeys, ArchTopKeys

OUTER_NU = 0.7
"""The first and last layers are small and cost the most accuracy, so they keep more weights."""

LAST_LAYER_RULE = "the last layer must be dense, to give a score per class"
_POOLS = {"maxpool": MaxPool, "sumpool": SumPool, "avgpool": AveragePool}
_CELLS = {kind.kind: kind for kind in (Gru, Lstm, Rnn)}
_ACTIVATION_BITS = 8

Note = Callable[[str], None]


@dataclass(frozen=True)
class ArchBlock:
    """A `layer`, then any pool, batch-norm and activation. It reads the blocks in `sources`,
    which count from 1, with 0 for the input. The weights of `layer` have only their shape."""

    layer: Layer
    sources: tuple[int, ...]
    pool: tuple[int, ...] = ()
    affine_name: str | None = None
    """Of the batch-norm behind a layer with weights, or of the last layer's bias."""
    nu: float | None = None
    """None for weights that are not ternary, or that `keep` counts."""
    activation: Activation = "none"
    act_bits: int | None = None
    """None for an activation whose format is calibrated."""
    keep: int | None = None
    """How many ternary weights are not zero, if no `nu` decides that."""
    cell: Recurrent | None = None
    """In place of an activation. `layer` is then the matrix of its input."""

    @property
    def name(self) -> str:
        return (self.cell or self.layer).name


def fit_blocks(
    top: ArchTopKeys, *, shape: tuple[int, ...], classes: int, note: Note = log.info
) -> tuple[ArchBlock, ...]:
    tables = []
    for number, table in enumerate(top.layer, 1):
        with within(f"layer {number}"):
            tables.append(_layer_keys(table, last=number == len(top.layer)))
    names = _names(tables)
    sources = resolve_inputs(
        [(name, keys.inputs) for name, keys in zip(names, tables, strict=True)]
    )
    check_all_read(names, sources)
    weighted = [n for n, keys in enumerate(tables) if isinstance(keys, schema.ArchWeightKeys)]
    # With no layer between the first and the last, nu would otherwise do nothing.
    outer = {0: [], 1: [], 2: weighted[-1:]}.get(len(weighted), [weighted[0], weighted[-1]])
    blocks, tensors = [], [Tensor(shape)]
    for number, (name, keys) in enumerate(zip(names, tables, strict=True)):
        last, inputs = number == len(tables) - 1, [tensors[n] for n in sources[number]]
        with within(f"layer {number + 1}"):
            if isinstance(keys, schema.ArchPadKeys):
                keys = _with_padding(
                    keys, inputs[0], dict(zip([INPUT, *names], tensors, strict=False))
                )
            layer = _layer(name, keys, inputs[0], classes=classes * last, note=note)
            block = ArchBlock(replace(layer, inputs=tuple(keys.inputs)), sources[number])
            output = check_layer(block.layer, inputs)
            if isinstance(keys, schema.ArchCellKeys):
                block = replace(block, cell=(cell := _cell(name, keys)))
                output = cell.output(output)
            elif isinstance(keys, schema.ActivationKeys) and not last:
                bits = (keys.act_bits or top.act_bits) if keys.activation == "relu" else None
                block = replace(block, activation=keys.activation, act_bits=bits)
            if isinstance(keys, schema.ArchWeightKeys):
                nu = keys.nu if keys.nu is not None else OUTER_NU if number in outer else top.nu
                affine_name = f"{name}_bias" if last else f"bn{number + 1}"
                by_nu = keys.ternary and keys.keep is None
                block = replace(
                    block, nu=nu if by_nu else None, keep=keys.keep, affine_name=affine_name
                )
            _check_width(block.layer, inputs[0], output, clocks=tensors[0].positions)
            if isinstance(keys, schema.ArchConvKeys):
                block = replace(
                    block, pool=_fitted(keys.pool, output, name=name, key="pool", note=note)
                )
                output = MaxPool(name, block.pool, block.pool).output(output)
        blocks.append(block)
        tensors.append(Tensor(output.shape))
    layers = [layer for block in blocks for layer in (block.layer, block.cell) if layer]
    affines = (block.affine_name for block in blocks if block.affine_name)
    check_names("network", [*(layer.name for layer in layers), *affines])
    check_weight_count(layers)
    return tuple(blocks)


def _layer_keys(table: dict[str, object], *, last: bool) -> ArchLayerKeys:
    kind = table.get("kind")
    if kind is None:
        raise TwnccError("the key 'kind' is missing")
    if not isinstance(kind, str) or kind not in schema.KINDS:
        raise TwnccError(f"unknown kind {kind!r}; {suggest(str(kind), schema.KINDS)}")
    if last and kind not in ("dense", "conv"):
        raise TwnccError(f"{LAST_LAYER_RULE}, or a conv for a target at each position")
    keys = read_keys(schema.KINDS[kind], table)
    if isinstance(keys, schema.ActivationKeys):
        for key in {"act_bits", "activation"} & table.keys() if last else ():
            raise TwnccError(f"the last layer has no activation, so it takes no {key}")
        if keys.act_bits is not None and isinstance(keys, schema.ArchCellKeys):
            raise TwnccError("a recurrent layer takes no act_bits; its state is calibrated")
        if keys.act_bits is not None and keys.activation != "relu":
            raise TwnccError('act_bits needs activation = "relu"; others are calibrated')
    if isinstance(keys, schema.ArchWeightKeys):
        if keys.nu is not None and keys.keep is not None:
            raise TwnccError("nu and keep both set how many weights are zero; give one")
        if not keys.ternary and (keys.nu is not None or keys.keep is not None):
            key = "keep" if keys.nu is None else "nu"
            raise TwnccError(f"{key} has no meaning with ternary = false")
    return keys


def _names(tables: Sequence[ArchLayerKeys]) -> list[str]:
    counts: Counter[str] = Counter()
    names = []
    for keys in tables:
        counts[keys.kind] += 1
        names.append(f"{keys.kind}{counts[keys.kind]}" if keys.name is None else keys.name)
    check_names("network", names)
    if INPUT in names:
        raise TwnccError(f"a layer is named {INPUT!r}, which stands for the network's input")
    return names


def _layer(name: str, keys: ArchLayerKeys, tensor: Tensor, *, classes: int, note: Note) -> Layer:
    """`classes` is 0 for all layers but the last."""
    match keys:
        case schema.ArchConvKeys():
            return _conv(name, keys, tensor, filters=keys.filters or classes)
        case schema.ArchCellKeys():
            if len(tensor.shape) == 1:
                raise TwnccError(f"a {keys.kind} needs steps, and its input is one vector")
            # A step of feature maps is a whole row of them.
            kernel, columns = (1, *tensor.shape[1:-1]), keys.units * _CELLS[keys.kind].gates
            weights = _blank(prod(tensor.shape[1:]), columns)
            return Conv(f"{name}_input", weights, kernel, (1,) * len(kernel))
        case schema.DenseKeys():
            if not (units := keys.units or classes):
                raise TwnccError("the key 'units' is missing; only the last layer can do without")
            if units < classes:
                raise TwnccError(
                    f"units is {units}, and the data has {classes} classes; leave units out"
                )
            return Dense(name, _blank(tensor.size, units))
        case schema.ArchPoolKeys():
            size = tensor.shape[:-1] if keys.size == "global" else _per_axis(keys.size, tensor)
            if keys.size != "global" and keys.padding == "valid":
                size = _fitted(keys.size, tensor, name=name, key="size", note=note)
            stride = size if keys.stride is None else _per_axis(keys.stride, tensor)
            return _POOLS[keys.kind](name, size, stride, _padding(keys.padding, size, ()))
        case schema.ArchPadKeys():
            assert keys.padding is not None
            return Pad(name, keys.padding)
        case schema.ArchUpsampleKeys():
            return Upsample(name, _per_axis(keys.factor, tensor), keys.mode)
        case schema.ArchGrowthKeys():
            return DepthToSpace(name, _per_axis(keys.factor, tensor))
    return Add(name) if keys.kind == "add" else Concat(name)


def _with_padding(
    keys: schema.ArchPadKeys, tensor: Tensor, earlier: Mapping[str, Tensor]
) -> schema.ArchPadKeys:
    """With the padding that brings `tensor` to the size of the layer `like`, if that is given."""
    if (keys.like is None) == (keys.padding is None):
        raise TwnccError("a pad needs either the key 'padding' or the key 'like'")
    if keys.like is None:
        return keys
    if keys.like not in earlier:
        raise TwnccError(f"like is {keys.like!r}, no earlier layer; {suggest(keys.like, earlier)}")
    sizes, wanted = tensor.shape[:-1], earlier[keys.like].shape[:-1]
    if len(sizes) != len(wanted) or np.less(wanted, sizes).any():
        raise TwnccError(
            f"padding cannot bring {list(sizes)} to the {list(wanted)} of {keys.like!r}"
        )
    edges = tuple((0, end - size) for size, end in zip(sizes, wanted, strict=True))
    return keys.model_copy(update={"padding": edges})


def _conv(name: str, keys: schema.ArchConvKeys, tensor: Tensor, *, filters: int) -> Conv:
    kernel, stride, dilation = (
        _per_axis(x, tensor) for x in (keys.kernel, keys.stride, keys.dilation)
    )
    check_window(tensor, kernel, stride, "same", dilation, key="kernel")
    depthwise = keys.groups == "depthwise"
    groups = keys.groups if isinstance(keys.groups, int) else tensor.channels
    if not (filters or depthwise):
        raise TwnccError("the key 'filters' is missing; only a depthwise layer can do without")
    weights = _blank(prod(kernel) * max(tensor.channels // groups, 1), filters or groups)
    padding = _padding(keys.padding, kernel, dilation)
    return Conv(name, weights, kernel, stride, padding, dilation=dilation, groups=groups)


def _cell(name: str, keys: schema.ArchCellKeys) -> Recurrent:
    weights = _blank(keys.units, keys.units * (kind := _CELLS[keys.kind]).gates)
    return kind(name, weights, all_steps=keys.output == "all", activation=keys.activation)


def _blank(rows: int, columns: int) -> np.ndarray:
    limits.check(columns, limits.CHANNELS, what="the number of channels")
    limits.check(rows * columns, limits.MATRIX_ENTRIES, what="the number of weights")
    return np.broadcast_to(np.int8(0), (rows, columns))


def _per_axis(value: int | list[int], tensor: Tensor) -> tuple[int, ...]:
    return (value,) * (len(tensor.shape) - 1) if isinstance(value, int) else tuple(value)


def _padding(
    padding: schema.WindowPadding, size: Sequence[int], dilation: Sequence[int]
) -> Padding:
    if padding != "causal":
        return padding
    gaps = dilation or [1] * len(size)
    return tuple(((taps - 1) * gap, 0) for taps, gap in zip(size, gaps, strict=True))


def _fitted(
    value: int | list[int], tensor: Tensor, *, name: str, key: str, note: Note
) -> tuple[int, ...]:
    size = _per_axis(value, tensor)
    check_window(Tensor((*tensor.shape[:-1], 1)), size, size, "same", key=key)
    fitted = tuple(map(min, size, tensor.shape))
    if fitted != size:
        note(f"{name}: the pool is cut to {list(fitted)} to fit these frames")
    return fitted


def _check_width(layer: Layer, input: Tensor, output: Tensor, *, clocks: int) -> None:
    """Refuse now what `gen` would after training: more bits in each of a frame's `clocks` than
    a Verilog vector holds."""
    if not isinstance(layer, Weighted):
        return
    rows = len(layer.weights)
    taken = rows * getattr(layer, "groups", 1) * _ACTIVATION_BITS
    given = output.channels * (_ACTIVATION_BITS + rows.bit_length())
    bits = max(taken if input.positions > 1 else 0, given) * output.positions // clocks
    if bits > limits.PORT_BITS:
        advice = f"; or give shape = [{input.size}, 1]" if clocks == 1 else ""
        raise TwnccError(
            f"in hardware it would handle about {bits:,} bits a clock, and the limit is "
            f"{limits.PORT_BITS:,}; make it narrower{advice}"
        )
