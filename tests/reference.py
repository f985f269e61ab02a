"""The arithmetic of docs/formats.md in plain loops, sharing no code with twncc's model.

Frames go in as arrays or nested lists of integers, and results come out as nested lists.
"""

from fractions import Fraction
from itertools import product

import numpy as np


def evaluate(network, frame):
    """The network's output for one quantised frame."""
    return list(trace(network, frame).values())[-1]


def trace(network, frame):
    """Each layer's output for one quantised frame, by name."""
    shape, frac = tuple(network.input.shape), network.input.format.frac
    flat = np.array(frame, object).ravel()
    cells = {index: int(value) for index, value in zip(_indices(shape), flat, strict=True)}
    outputs = {}
    for layer in network.layers:
        cells, shape, frac = _KINDS[layer.kind](layer, cells, shape, frac)
        flat = [cells[index] for index in _indices(shape)]
        outputs[layer.name] = np.array(flat, object).reshape(shape).tolist()
    return outputs


def _indices(shape):
    return product(*map(range, shape))


def _windows(sizes, kernel, stride, padding):
    """The output's spatial shape, and for each of its positions the cells under the window."""
    starts = []
    for size, length, step in zip(sizes, kernel, stride, strict=True):
        if padding == "valid":
            starts.append(list(range(0, size - length + 1, step)))
        else:
            unshifted = range(0, size, step)
            overhang = max(unshifted[-1] + length - size, 0)
            starts.append([start - overhang // 2 for start in unshifted])
    shape = tuple(map(len, starts))
    return shape, {
        position: [
            tuple(starts[axis][n] + offset[axis] for axis, n in enumerate(position))
            for offset in _indices(kernel)
        ]
        for position in _indices(shape)
    }


def _dot(inputs, column):
    return sum(value * weight for value, weight in zip(inputs, column, strict=True))


def _conv(layer, cells, shape, frac):
    columns = layer.weights.T.tolist()
    positions, windows = _windows(shape[:-1], layer.kernel, layer.stride, layer.padding)
    result = {}
    for position, window in windows.items():
        inputs = [cells.get((*cell, channel), 0) for cell in window for channel in range(shape[-1])]
        for number, column in enumerate(columns):
            result[*position, number] = _dot(inputs, column)
    return result, (*positions, len(columns)), frac + (layer.weight_frac or 0)


def _dense(layer, cells, shape, frac):
    inputs = [cells[index] for index in _indices(shape)]
    columns = layer.weights.T.tolist()
    result = {(number,): _dot(inputs, column) for number, column in enumerate(columns)}
    return result, (len(columns),), frac + (layer.weight_frac or 0)


def _affine(layer, cells, shape, frac):
    c, out = layer.coefficient_frac, layer.format
    a = [round(Fraction(float(value)) * Fraction(2) ** c) for value in layer.a]
    b = [round(Fraction(float(value)) * Fraction(2) ** (c + frac)) for value in layer.b]
    d = c + frac - out.frac
    high = 2 ** (out.bits - 1) - 1 if out.signed else 2**out.bits - 1
    low = 0 if not out.signed else -high if out.narrow else -high - 1
    result = {}
    for index, x in cells.items():
        y = a[index[-1]] * x + b[index[-1]]
        if layer.rounding == "nearest" and d > 0:
            y += 2 ** (d - 1)
        y = y // 2**d if d >= 0 else y * 2**-d
        result[index] = max(low, min(high, y))
    return result, shape, out.frac


def _relu(layer, cells, shape, frac):
    return {index: max(x, 0) for index, x in cells.items()}, shape, frac


def _maxpool(layer, cells, shape, frac):
    positions, windows = _windows(shape[:-1], layer.size, layer.stride, layer.padding)
    result = {
        (*position, channel): max(cells[*cell, channel] for cell in window if (*cell, 0) in cells)
        for position, window in windows.items()
        for channel in range(shape[-1])
    }
    return result, (*positions, shape[-1]), frac


def _table(layer, cells, shape, frac):
    values = layer.values.tolist()
    result = {
        index: values[max(0, min(len(values) - 1, x - layer.first))] for index, x in cells.items()
    }
    return result, shape, layer.format.frac


_KINDS = {
    "conv": _conv,
    "dense": _dense,
    "affine": _affine,
    "relu": _relu,
    "maxpool": _maxpool,
    "table": _table,
}
