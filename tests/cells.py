"""Recurrent cells for the tests, drawn from a seed."""

import numpy as np

from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops.recurrent import Gru, Lstm, Rnn

KINDS = {"gru": Gru, "lstm": Lstm, "rnn": Rnn}


def cell(kind, units, *, seed=0, name="cell", peak=1, **keys):
    """Its weights reach `peak`, and its gains leave few gates saturated."""
    rng, columns = np.random.default_rng(seed), units * KINDS[kind].gates
    weights = rng.integers(-peak, peak + 1, (units, columns))
    weights[0] = np.where(weights.any(axis=0), weights[0], peak)
    usual = {
        "weight_frac": peak.bit_length() if peak > 1 else None,
        "gain": rng.integers(6, 30, columns) / 16 * rng.choice([1, 1, 1, -1], columns),
        "coefficient_frac": 4,
        "format": Format(6, 5, True, narrow=True),
        "all_steps": True,
    }
    if kind == "gru" and keys.get("reset_after", True):
        usual["bias"] = rng.normal(0, 1, units)
    if kind == "lstm":
        usual["memory_bits"] = 7
    return KINDS[kind](name, weights, **usual | keys)


def cell_network(layer, steps, *more):
    """`layer` straight behind the input, whose values reach from -4 to 4."""
    input = Input((steps, layer.weights.shape[1]), Format(6, 3, True))
    return Network("net", (input,), (layer, *more))
