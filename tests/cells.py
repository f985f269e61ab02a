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
        usual["memory_limit"] = float(rng.choice([1.25, 2, 8]))
    return KINDS[kind](name, weights, **usual | keys)


def cell_network(layer, steps, *more):
    """`layer` straight behind the input, whose values reach from -4 to 4."""
    input = Input((steps, layer.weights.shape[1]), Format(6, 3, True))
    return Network("net", (input,), (layer, *more))


def random_cell(seed):
    rng = np.random.default_rng(seed)
    kind, bits = str(rng.choice(["gru", "gru", "lstm", "rnn"])), int(rng.integers(4, 9))
    keys = {"all_steps": bool(rng.random() < 0.7), "peak": int(rng.choice([1, 1, 3, 20]))}
    keys["activation"] = str(rng.choice(["tanh", "tanh", "relu", "linear", "sigmoid"]))
    keys["format"] = Format(bits, bits - int(rng.integers(1, 4)), True, bool(rng.integers(2)))
    if kind != "rnn":
        gates = ["sigmoid", "hard_sigmoid", "steep_hard_sigmoid"]
        keys["gate_activation"] = str(rng.choice(gates))
    if kind == "gru":
        keys["reset_after"] = bool(rng.integers(2))
    if rng.random() < 0.3:
        keys["gain"] = float(rng.choice([0.75, 1]))
    return cell(kind, int(rng.choice([1, 2, 3, 4, 6])), seed=rng.integers(99), **keys)
