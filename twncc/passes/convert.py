"""From a real-valued graph to an integer network: the passes, in order."""

import numpy as np
from numpy.typing import ArrayLike

from twncc.errors import TwnccError
from twncc.ir.graph import Graph
from twncc.ir.ops import Weighted
from twncc.passes.calibrate import calibrate
from twncc.passes.functions import merge_functions
from twncc.passes.fuse import Fused
from twncc.passes.simplify import merge_pads, split_prelus
from twncc.passes.weights import find_grid, round_weights


def convert(
    graph: Graph,
    frames: ArrayLike,
    *,
    name: str,
    input_range: ArrayLike = (0.0, 1.0),
    headroom: float | None = None,
    bits: int | None = None,
    weight_bits: int = 8,
    exact: bool = True,
) -> Fused:
    """Make a network of `graph`, choosing formats on `frames`, a few hundred raw training frames.

    With `headroom` the frames are only stand-ins for inputs in `input_range`: formats hold that
    many times their spread, or the worst case if it is less. Activations that no `Quantizer` fixes
    get `bits` bits and the output 4 more. The default is 16 with `headroom`, and otherwise 8, with
    an input as wide as the output needs. Weights on no grid get `weight_bits` bits. The graph's own
    quantisers switch at the same inputs as before, or without `exact` only nearly so, which takes
    narrower multipliers.
    """
    check_finite(graph)
    raw = np.asarray(frames, float).reshape(-1, *graph.input_shape)
    products = (layer for layer in graph.layers if isinstance(layer, Weighted))
    floats = {x.name: weight_bits for x in products if find_grid(x.numbers()) is None}
    graph = round_weights(graph, floats, None if headroom else raw)
    graph = merge_pads(split_prelus(merge_functions(graph)))
    return calibrate(
        graph, raw, name=name, input_range=input_range, headroom=headroom, bits=bits, exact=exact
    )


def check_finite(graph: Graph) -> None:
    for layer in graph.layers:
        fields = ("weights", "a", "b", "bias", "slope", "step", "zero")
        if not all(np.isfinite(getattr(layer, field, 0.0)).all() for field in fields):
            raise TwnccError(f"layer {layer.name!r} holds NaN or infinity")
