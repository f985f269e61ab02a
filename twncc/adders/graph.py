"""The pipelined adder graph."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class AdderGraph:
    """Registers that each hold a signed sum of up to three nodes of the stage before.

    Nodes `0 .. inputs-1` are the inputs, and row `r` of `operands` and `signs` is node
    `inputs + r`. Rows are in dependency order. An unused operand is -1 and has sign 0.
    """

    inputs: int
    operands: NDArray[np.int32]
    """Shape `(rows, 3)`."""
    signs: NDArray[np.int8]
    """Shape `(rows, 3)`: 1 adds the operand and -1 subtracts it."""
    outputs: NDArray[np.int32]
    """The node of each output, or -1 for constant zero. They may end at different stages."""
