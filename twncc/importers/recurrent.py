"""A recurrent layer of any framework, as a 1x1 convolution, a bias and a cell."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.builder import GraphBuilder
from twncc.importers.values import SourceValue, counted
from twncc.ir.ops import Recurrent
from twncc.ir.ops.recurrent import Gru
from twncc.ir.windows import Axis

_GATE_ACTIVATIONS = ("sigmoid", "hard_sigmoid", "steep_hard_sigmoid")
_ACTIVATIONS = ("tanh", "relu", "linear", *_GATE_ACTIVATIONS)


@dataclass(frozen=True, eq=False)
class SourceCell:
    """The last axis of each array runs over gates, in the order of `kind`'s, and then units."""

    kind: type[Recurrent]
    kernel: Reals
    recurrent_kernel: Reals
    bias: Reals | float = 0.0
    recurrent_bias: Reals | float = 0.0
    activation: str = "tanh"
    gate_activation: str = "sigmoid"
    settings: dict[str, Any] = field(default_factory=dict)
    """Other fields of `kind`."""

    def add(self, name: str, x: SourceValue, builder: GraphBuilder) -> SourceValue:
        """`x` has the shape `(steps, features)`. The result has a row for each step given."""
        for what, given, allowed in (
            ("activation", self.activation, _ACTIVATIONS),
            ("gates' activation", self.gate_activation, _GATE_ACTIVATIONS),
        ):
            if given not in allowed:
                names = ", ".join(name for name in allowed if not name.startswith("steep"))
                raise TwnccError(f"its {what} is {given!r}; it must be one of {names}")
        gates, units = self.kind.gates, len(self.recurrent_kernel)
        order = counted((gates, units)).T.ravel()
        settings: dict[str, Any] = {"activation": self.activation, **self.settings}
        settings["gate_activation"] = self.gate_activation
        shared = self.recurrent_bias + np.zeros(gates * units)
        if self.kind is Gru and settings.get("reset_after", True):
            # The reset gate multiplies this part of the bias, so it cannot join the input's.
            settings["bias"], shared[-units:] = shared[-units:].copy(), 0
        y = _each_step(f"{name}_input", x, self.kernel[:, order], builder)
        y = builder.scale(f"{name}_bias", y, b=(self.bias + shared)[order])
        cell = self.kind(name, self.recurrent_kernel[:, order], **settings)
        sizes = (size if cell.all_steps else 1 for size in y.layout.shape[:-1])
        return SourceValue.of(builder.apply(cell, y).layer, (*sizes, units)).reshape((-1, units))


def _each_step(name: str, x: SourceValue, weights: Reals, builder: GraphBuilder) -> SourceValue:
    """The product of each step's features. They may be a whole row or column of feature maps."""
    x.settle(channels_first=False)
    if len(x.layout.shape) == 1:
        x = builder.arranged(name, x, channels_first=False)
    *sizes, channels = x.layout.shape
    for time, size in enumerate(sizes):
        steps = np.moveaxis(counted(x.layout.shape), time, 0).reshape(size, -1)
        rows = np.argsort(x.order[0])
        if np.array_equal(x.order[:, rows], steps):
            axes = [Axis.of(n, 1 if a == time else n, 1, "valid") for a, n in enumerate(sizes)]
            kernel = weights[rows].reshape(*(axis.kernel for axis in axes), channels, -1)
            return builder.conv(name, SourceValue.of(x.layer, x.layout.shape), kernel, axes)
    raise TwnccError(
        f"it takes {x.shape[0]:,} steps from a tensor of shape {list(x.layout.shape)}, channels "
        "last; each step must be one position, row or column of that"
    )
