"""What training asks of the hardware that a network must fit in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, Self

from twncc.blocks.block import Block
from twncc.errors import TwnccError
from twncc.ir.graph import Network
from twncc.ir.ops import Recurrent
from twncc.schedule.schedule import Schedule
from twncc.targets.family import Family


@dataclass(frozen=True)
class Usage:
    """How much a design takes of the `resource` that it has least to spare of, and its DSPs."""

    resource: str
    used: int
    capacity: int
    fits: bool
    dsps: int = 0

    @property
    def share(self) -> float:
        return self.used / max(self.capacity, 1)

    def __str__(self) -> str:
        return f"{self.used:,} of {self.capacity:,} {self.resource}"


@dataclass(frozen=True, eq=False)
class Quote:
    """What the scheduler asks for a network. It fits up to a `load` of 1."""

    design: Schedule
    usage: Usage
    load: float
    cost: Callable[[Block, Family], float]
    """A block's part in the load, in any unit."""
    counts_bits: bool = True
    """Whether wider words cost more."""
    free_dsps: bool = False
    """Whether a multiplier costs nothing once it is wide enough to get a DSP."""


class Budget(Protocol):
    """Its `str` ends the sentence "the network does not fit ..."."""

    def quote(self, network: Network, *, effort: str) -> Quote: ...

    def part(self, share: float) -> Self: ...


def refuse_cells(layers: Iterable[object]) -> None:
    """The trainer for a budget cuts channels, and cannot cut those of a state."""
    for layer in layers:
        if isinstance(layer, Recurrent):
            raise TwnccError(
                f"layer {layer.name!r} is recurrent, and such a network is not trained to a "
                "budget. Leave the budget out: `twncc gen --device` folds the network until it "
                "fits, and fewer units make it smaller"
            )
