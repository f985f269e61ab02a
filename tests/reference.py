"""The arithmetic of docs/formats.md in plain loops, sharing no code with twncc's model.

Frames go in as arrays or nested lists of integers, and results come out as nested lists.
"""

from fractions import Fraction
from itertools import product
from math import ceil, exp, floor, lcm, prod, tanh
from typing import NamedTuple

import numpy as np


class _Tensor(NamedTuple):
    cells: dict
    """The integer at each index."""
    shape: tuple
    frac: int


def evaluate(network, frame):
    """The network's output for one quantised frame. Several outputs lie end to end, flat."""
    results = trace(network, frame)
    outputs = [results[output.layer] for output in network.named_outputs]
    if len(outputs) > 1:
        return [value for output in outputs for value in np.array(output, object).ravel()]
    return outputs[0] if outputs else list(results.values())[-1]


def trace(network, frame):
    """Each layer's output for one quantised frame, by name. Several inputs lie end to end in it."""
    values, named, outputs = iter(np.array(frame, object).ravel()), {}, {}
    for input in network.inputs:
        cells = {index: int(next(values)) for index in _indices(input.shape)}
        latest = named[input.name] = _Tensor(cells, tuple(input.shape), input.format.frac)
    assert next(values, None) is None
    for layer in network.layers:
        operands = [named[name] for name in layer.inputs] or [latest]
        latest = named[layer.name] = _KINDS[layer.kind](layer, *operands)
        flat = [latest.cells[index] for index in _indices(latest.shape)]
        outputs[layer.name] = np.array(flat, object).reshape(latest.shape).tolist()
    return outputs


def _indices(shape):
    return product(*map(range, shape))


def _windows(sizes, kernel, stride, padding, dilation=()):
    """The output's spatial shape, and for each of its positions the cells under the window."""
    along = []
    for axis, (size, length, step) in enumerate(zip(sizes, kernel, stride, strict=True)):
        taps = [tap * (dilation[axis] if dilation else 1) for tap in range(length)]
        if padding == "same":
            unshifted = range(0, size, step)
            overhang = max(unshifted[-1] + taps[-1] + 1 - size, 0)
            starts = [start - overhang // 2 for start in unshifted]
        else:
            before, after = (0, 0) if padding == "valid" else padding[axis]
            starts = range(-before, size + after - taps[-1], step)
        along.append([[start + tap for tap in taps] for start in starts])
    shape = tuple(map(len, along))
    return shape, {
        position: list(product(*(along[axis][n] for axis, n in enumerate(position))))
        for position in _indices(shape)
    }


def _dot(inputs, column):
    return sum(value * weight for value, weight in zip(inputs, column, strict=True))


def _conv(layer, x):
    columns = layer.weights.T.tolist()
    channels, filters = x.shape[-1] // layer.groups, len(columns) // layer.groups
    positions, windows = _windows(
        x.shape[:-1], layer.kernel, layer.stride, layer.padding, layer.dilation
    )
    result = {}
    for (position, window), group in product(windows.items(), range(layer.groups)):
        seen = range(group * channels, (group + 1) * channels)
        inputs = [x.cells.get((*cell, channel), 0) for cell in window for channel in seen]
        for number in range(group * filters, (group + 1) * filters):
            result[*position, number] = _dot(inputs, columns[number])
    return _Tensor(result, (*positions, len(columns)), x.frac + (layer.weight_frac or 0))


def _dense(layer, x):
    inputs = [x.cells[index] for index in _indices(x.shape)]
    columns = layer.weights.T.tolist()
    result = {(number,): _dot(inputs, column) for number, column in enumerate(columns)}
    return _Tensor(result, (len(columns),), x.frac + (layer.weight_frac or 0))


_HALF = Fraction(1, 2)
_ROUNDINGS = {
    "floor": floor,
    "nearest": lambda y: floor(y + _HALF),
    "even": round,
    "away": lambda y: floor(y + _HALF) if y >= 0 else -floor(-y + _HALF),
}


def _affine(layer, x):
    c, out = layer.coefficient_frac, layer.format
    a = [round(Fraction(float(value)) * Fraction(2) ** c) for value in layer.a]
    b = [round(Fraction(float(value)) * Fraction(2) ** (c + x.frac)) for value in layer.b]
    d = c + x.frac - out.frac
    result = {}
    for index, value in x.cells.items():
        bits = out.channel_bits[index[-1]] if out.channel_bits else out.bits
        high = 2 ** (bits - 1) - 1 if out.signed else 2**bits - 1
        low = 0 if not out.signed else -high if out.narrow else -high - 1
        y = a[index[-1]] * value + b[index[-1]]
        y = _ROUNDINGS[layer.rounding](Fraction(y, 2**d)) if d > 0 else y * 2**-d
        result[index] = max(low, min(high, y))
    return _Tensor(result, x.shape, out.frac)


def _relu(layer, x):
    return x._replace(cells={index: max(value, 0) for index, value in x.cells.items()})


def _pool(layer, x, combine):
    """`combine` of the cells of each window that lie inside the frame."""
    positions, windows = _windows(x.shape[:-1], layer.size, layer.stride, layer.padding)
    result = {
        (*position, k): combine(x.cells[*cell, k] for cell in window if (*cell, k) in x.cells)
        for position, window in windows.items()
        for k in range(x.shape[-1])
    }
    return _Tensor(result, (*positions, x.shape[-1]), x.frac)


def _pad(layer, x):
    edges = [*layer.padding, (0, 0)]
    shape = tuple(size + sum(edge) for size, edge in zip(x.shape, edges, strict=True))
    result = dict.fromkeys(_indices(shape), 0)
    for index, value in x.cells.items():
        result[tuple(n + before for n, (before, _) in zip(index, edges, strict=True))] = value
    return _Tensor(result, shape, x.frac)


def _table(layer, x):
    values = layer.values.tolist()
    result = {
        index: values[max(0, min(len(values) - 1, value - layer.first))]
        for index, value in x.cells.items()
    }
    return _Tensor(result, x.shape, layer.format.frac)


def _thresholds(layer, x):
    rows = layer.thresholds.tolist()
    result = {
        index: layer.least + sum(value >= row[index[-1]] for row in rows)
        for index, value in x.cells.items()
    }
    return _Tensor(result, x.shape, layer.frac)


def _add(layer, *operands):
    frac = max(x.frac for x in operands)
    result = {
        index: sum(x.cells[index] * 2 ** (frac - x.frac) for x in operands)
        for index in operands[0].cells
    }
    return _Tensor(result, operands[0].shape, frac)


def _concat(layer, *operands):
    frac = max(x.frac for x in operands)
    result, channels = {}, 0
    for x in operands:
        for (*position, channel), value in x.cells.items():
            result[*position, channels + channel] = value * 2 ** (frac - x.frac)
        channels += x.shape[-1]
    return _Tensor(result, (*operands[0].shape[:-1], channels), frac)


def _multiply(layer, *operands):
    shape = max((x.shape for x in operands), key=np.prod)

    def at(x, index):
        alone = all(size == 1 for size in x.shape[:-1])
        position = (0,) * len(x.shape[:-1]) if alone else index[:-1]
        return x.cells[*position, index[-1] if x.shape[-1] > 1 else 0]

    left, right = operands
    result = {index: at(left, index) * at(right, index) for index in _indices(shape)}
    return _Tensor(result, shape, left.frac + right.frac)


def _argmax(layer, x):
    result = {}
    for position in _indices(x.shape[:-1]):
        scores = [x.cells[*position, channel] for channel in range(x.shape[-1])]
        result[*position, 0] = scores.index(max(scores))
    return _Tensor(result, (*x.shape[:-1], 1), 0)


_CURVES = {
    "tanh": tanh,
    "sigmoid": lambda v: 1 / (1 + exp(-v)),
    "hard_sigmoid": lambda v: max(0, min(1, v / 6 + _HALF)),
    "steep_hard_sigmoid": lambda v: max(0, min(1, v / 5 + _HALF)),
}


def _recurrent(layer, x):
    two, out, units = Fraction(2), layer.format, len(layer.weights)
    gates, c, g = {"rnn": 1, "gru": 3, "lstm": 4}[layer.kind], layer.coefficient_frac, out.bits - 1
    high = 2 ** (out.bits - 1) - 1 if out.signed else 2**out.bits - 1
    low = 0 if not out.signed else -high if out.narrow else -high - 1
    gains = [round(Fraction(v) * two**c) for v in np.resize(layer.gain, units * gates).tolist()]
    biases = [round(Fraction(v) * two**x.frac) for v in np.resize(layer.bias, units).tolist()]
    columns = layer.weights.T.tolist()

    def over(value, bits):
        return floor(value / two**bits + _HALF)

    def curve(name, n, frac):
        n = max(-8 * 2**x.frac, min(8 * 2**x.frac - 1, n))
        return over(Fraction(_CURVES[name](n / two**x.frac)), -frac)

    def gate(n):
        return curve(layer.gate_activation, n, g)

    def activate(n):
        if layer.activation in _CURVES:
            return max(low, min(high, curve(layer.activation, n, out.frac)))
        return max(0 if layer.activation == "relu" else low, min(high, over(n, x.frac - out.frac)))

    def sums(vector):
        bits = c + out.frac + (layer.weight_frac or 0) - x.frac
        return [over(a * _dot(vector, w), bits) for a, w in zip(gains, columns, strict=True)]

    h, memory, result = [0] * units, [0] * units, {}
    for position in _indices(x.shape[:-1]):
        given, s = [x.cells[*position, k] for k in range(units * gates)], sums(h)
        both = [a + b for a, b in zip(given, s, strict=True)]
        if layer.kind == "rnn":
            h = list(map(activate, both))
        elif layer.kind == "lstm":
            top = round(Fraction(layer.memory_limit) * two**out.frac)
            for u in range(units):
                i, f, n, o = both[4 * u : 4 * u + 4]
                total = over(gate(f) * memory[u], g) + over(gate(i) * activate(n), g)
                memory[u] = max(-top, min(top - 1, total))
                h[u] = over(gate(o) * activate(over(memory[u], out.frac - x.frac)), g)
        else:
            r = list(map(gate, both[1::3]))
            if layer.reset_after:
                recalled = [over(r[u] * (s[3 * u + 2] + biases[u]), g) for u in range(units)]
            else:
                recalled = sums([over(r[u] * h[u], g) for u in range(units)])[2::3]
            for u in range(units):
                n = activate(given[3 * u + 2] + recalled[u])
                h[u] = n + over(gate(both[3 * u]) * (h[u] - n), g)
        result |= {(*position, u): value for u, value in enumerate(h)}
    if layer.all_steps:
        return _Tensor(result, (*x.shape[:-1], units), out.frac)
    ones = [1] * len(position)
    return _Tensor(dict(zip(_indices((*ones, units)), h, strict=True)), (*ones, units), out.frac)


_PLACES = {
    "half_pixel": lambda n, size, factor: (n + _HALF) / factor - _HALF,
    "asymmetric": lambda n, size, factor: Fraction(n, factor),
    "align_corners": lambda n, size, factor: Fraction(n * (size - 1), max(size * factor - 1, 1)),
    "tf_half_pixel_for_nn": lambda n, size, factor: (n + _HALF) / factor,
}
_NEAREST = {
    "round_prefer_floor": lambda place: ceil(place - _HALF),
    "round_prefer_ceil": lambda place: floor(place + _HALF),
    "floor": floor,
    "ceil": ceil,
}


def _as_frame(x, rank):
    """A vector as a frame of one position."""
    ones = rank + 1 - len(x.shape)
    cells = {(0,) * ones + index: value for index, value in x.cells.items()}
    return _Tensor(cells, (1,) * ones + x.shape, x.frac)


def _upsample(layer, x):
    x, along, gain = _as_frame(x, len(layer.factor)), [], 1
    for size, factor in zip(x.shape[:-1], layer.factor, strict=True):
        places = [_PLACES[layer.coordinates](n, size, factor) for n in range(size * factor)]
        if layer.mode == "nearest":
            places = list(map(_NEAREST[layer.nearest_mode or "round_prefer_floor"], places))
        places = [Fraction(max(0, min(size - 1, place))) for place in places]
        gain *= lcm(*(place.denominator for place in places))
        along.append([{n: 1 - abs(p - n) for n in (floor(p), ceil(p))} for p in places])
    shape, result = (*map(len, along), x.shape[-1]), {}
    for *position, k in _indices(shape):
        shares = [along[axis][n] for axis, n in enumerate(position)]
        total = gain * sum(
            x.cells[*cell, k] * prod(map(dict.get, shares, cell)) for cell in product(*shares)
        )
        assert total.denominator == 1
        result[*position, k] = int(total)
    return _Tensor(result, shape, x.frac)


def _depth_to_space(layer, x):
    x, block, result = _as_frame(x, len(layer.factor)), list(_indices(layer.factor)), {}
    for (*cell, channel), value in x.cells.items():
        along = zip(cell, layer.factor, block[channel % len(block)], strict=True)
        result[*(n * factor + place for n, factor, place in along), channel // len(block)] = value
    return _Tensor(result, tuple(n + 1 for n in max(result)), x.frac)


def _select(layer, x):
    shape = (*x.shape[:-1], len(layer.channels))
    result = {(*p, k): x.cells[*p, layer.channels[k]] for *p, k in _indices(shape)}
    return _Tensor(result, shape, x.frac)


_KINDS = {
    **dict.fromkeys(["gru", "lstm", "rnn"], _recurrent),
    "argmax": _argmax,
    "conv": _conv,
    "dense": _dense,
    "affine": _affine,
    "relu": _relu,
    "maxpool": lambda layer, x: _pool(layer, x, max),
    "sumpool": lambda layer, x: _pool(layer, x, sum),
    "pad": _pad,
    "table": _table,
    "thresholds": _thresholds,
    "add": _add,
    "concat": _concat,
    "multiply": _multiply,
    "upsample": _upsample,
    "depth_to_space": _depth_to_space,
    "select": _select,
}
