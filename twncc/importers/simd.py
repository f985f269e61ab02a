"""Reading simd_neuralnet's .npz: a matrix and a bias per dense layer, and activation names."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from twncc import limits
from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.builder import GraphBuilder
from twncc.importers.functions import FUNCTIONS, SOFTMAXES
from twncc.importers.open_shape import FrameSize
from twncc.importers.source import End, SourceModel
from twncc.io.arrays import npz_names, read_npz
from twncc.ir.check import within
from twncc.ir.ops import Relu
from twncc.passes.real import Function

_ACTIVATIONS: dict[str, Callable[..., Reals]] = {
    "exponential": FUNCTIONS["Exp"],
    "hard_sigmoid": FUNCTIONS["HardSigmoid"],
    "linear": np.asarray,
    "relu": lambda x: np.maximum(x, 0.0),
    "sigmoid": FUNCTIONS["Sigmoid"],
    "softmax": SOFTMAXES["Softmax"],
    "softplus": FUNCTIONS["Softplus"],
    "softsign": FUNCTIONS["Softsign"],
    "tanh": FUNCTIONS["Tanh"],
}
_LAYOUT = "a model holds a matrix (inputs x outputs) and then a bias for each layer, in order"


def read_simd(path: Path, size: FrameSize) -> SourceModel:
    names = npz_names(path)
    if {"x", "x_train", "x_test"} & set(names):
        raise TwnccError(f"{path} holds data, not a model; data goes after --data")
    limits.check(len(names) // 2, limits.LAYERS, what=f"{path}: the number of layers")
    arrays = read_npz(path, names, max_bytes=limits.MODEL_BYTES)
    with within(path):
        return _source(arrays, size, name=path.stem)


def _source(arrays: dict[str, Array], size: FrameSize, *, name: str) -> SourceModel:
    pairs = _pairs({key: array for key, array in arrays.items() if array.dtype.kind not in "SU"})
    kinds = _kinds([array for array in arrays.values() if array.dtype.kind in "SU"], len(pairs))
    (shape,) = size.fixed([pairs[0][0].shape[:1]])
    builder = GraphBuilder(name, [("x", shape)])
    (x,) = builder.inputs
    for number, ((weights, bias), kind) in enumerate(zip(pairs, kinds, strict=True), start=1):
        layer, label = f"dense{number}", f"{kind}{number}"
        x = builder.scale(f"{layer}_bias", builder.dense(layer, x, weights), b=bias)
        if kind == "softmax":
            x = x.with_softmax(_ACTIVATIONS[kind], [0])
        elif kind != "linear":
            made = Relu(label) if kind == "relu" else Function(label, _ACTIVATIONS[kind])
            x = builder.apply(made, x)
        builder.mark(layer, f"dense+{kind}", number, x)

    def trace(inputs: Sequence[Array]) -> dict[int, Array]:
        results = [*inputs]
        for (weights, bias), kind in zip(pairs, kinds, strict=True):
            results.append(_ACTIVATIONS[kind](results[-1] @ weights + bias))
        return dict(enumerate(results))

    return SourceModel(
        builder.finish([End("y", x)]),
        run=lambda inputs: [trace(inputs)[len(pairs)]],
        trace=trace,
        framework="NumPy",
        dtypes=[np.dtype(float)],
        caveat="simd_neuralnet is a C library, so twncc's own code ran the layers",
    )


def _pairs(arrays: dict[str, Array]) -> list[tuple[Reals, Reals]]:
    """As in simd_neuralnet, only the arrays' order in the file counts, and not their names."""
    if not arrays or len(arrays) % 2:
        raise TwnccError(f"it holds {len(arrays)} arrays of numbers; {_LAYOUT}")
    for name, array in arrays.items():
        if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise TwnccError(f"array {name!r} must hold only finite real numbers")
    names, pairs = list(arrays), list[tuple[Reals, Reals]]()
    for first, second in zip(names[::2], names[1::2], strict=True):
        weights, bias = arrays[first], arrays[second]
        if weights.ndim != 2 or bias.shape != weights.shape[1:] or not weights.size:
            raise TwnccError(
                f"{first!r} has shape {list(weights.shape)} and {second!r} {list(bias.shape)}; "
                + _LAYOUT
            )
        if pairs and len(weights) != len(pairs[-1][1]):
            raise TwnccError(
                f"{first!r} has {len(weights):,} rows, and the layer before it "
                f"{len(pairs[-1][1]):,} outputs; {_LAYOUT}"
            )
        limits.check(weights.size, limits.MATRIX_ENTRIES, what=f"the size of {first!r}")
        pairs.append((weights.astype(float), bias.astype(float)))
    return pairs


def _kinds(texts: list[Array], layers: int) -> list[str]:
    if not texts:
        raise TwnccError(
            "it names no activations; save an array of their names after the weights, one per "
            f"layer, such as numpy.array({['relu'] * min(layers - 1, 3) + ['linear']})"
        )
    if len(texts) > 1 or texts[0].size != layers:
        raise TwnccError(f"it needs one array of activation names, with {layers}: one per layer")
    kinds = [text.decode("latin-1") if isinstance(text, bytes) else text for text in texts[0].flat]
    for number, kind in enumerate(map(str, kinds), start=1):
        if kind not in _ACTIVATIONS:
            raise TwnccError(
                f"layer {number} has the activation {kind!r}, which is not supported; "
                f"the names are {', '.join(_ACTIVATIONS)}"
            )
        if kind == "softmax" and number < layers:
            raise TwnccError(f"layer {number} has a softmax, which is supported only at the end")
    return list(map(str, kinds))
