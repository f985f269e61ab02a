"""One option for each operation, such that the streams between them agree: an integer programme."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Generic, TypeVar

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from twncc.errors import CheckFailed
from twncc.schedule.context import Link
from twncc.targets.devices import Limit
from twncc.targets.resources import Resources

T = TypeVar("T")

# Estimates are no better than this, so the search need not be.
_GAP = 0.002
_MOST_SECONDS = 60
_INFEASIBLE = 2


@dataclass(frozen=True, eq=False)
class Option(Generic[T]):
    """A way to build some operations. Stream `n + 1` is the output of operation `n`."""

    choice: T
    operations: range
    reads: frozenset[Link]
    """What other options, or the input ports, must give."""
    gives: Link
    resources: Resources
    price: float
    delay: float = 0
    """The clocks that it adds to the latency."""


def cheapest(
    options: Sequence[Option[T]],
    limits: Sequence[Limit] = (),
    *,
    clock_price: float = 0,
    latency: float = inf,
) -> list[Option[T]] | None:
    """The design within `limits` and `latency` at the least price, if there is one.

    Each clock of its latency adds `clock_price`.
    """
    programme = _Programme(options)
    for limit in limits:
        programme.constrain(programme.shares(limit), at_most=1)
    if clock_price or latency < inf:
        ends = programme.time()
        programme.costs[ends], programme.highest[ends] = clock_price, latency
    return programme.solve(gap=_GAP)


def closest(options: Sequence[Option[T]], limits: Sequence[Limit]) -> list[Option[T]] | None:
    """The design that is least over `limits`, by the sum of the shares by which it is over them."""
    programme = _Programme(options)
    programme.costs = [cost / max(programme.costs, default=1) * 1e-3 for cost in programme.costs]
    for limit in limits:
        excess = programme.variable(cost=1)
        programme.constrain([*programme.shares(limit), (excess, -1)], at_most=1)
    return programme.solve(gap=10 * _GAP)


class _Programme(Generic[T]):
    """A 0/1 variable for each option. Each operation is built once, and all it reads is given."""

    def __init__(self, options: Sequence[Option[T]]) -> None:
        self._options = options
        self.costs = [option.price for option in options]
        self.highest = [1.0] * len(options)
        self._entries: list[tuple[float, int, int]] = []
        self._bounds: list[tuple[float, float]] = []
        builders, givers, readers = defaultdict(list), defaultdict(list), defaultdict(list)
        for column, option in enumerate(options):
            givers[option.gives].append((column, -1))
            for operation in option.operations:
                builders[operation].append((column, 1))
            for link in option.reads:
                if link.stream > 0:
                    readers[option.operations.start, link].append((column, 1))
        for operation in range(max(builders) + 1):
            self.constrain(builders[operation], at_least=1, at_most=1)
        for (_, link), terms in readers.items():
            self.constrain([*terms, *givers[link]], at_most=0)

    def variable(self, *, cost: float = 0) -> int:
        self.costs.append(cost)
        self.highest.append(inf)
        return len(self.costs) - 1

    def constrain(
        self, terms: Iterable[tuple[int, float]], *, at_least: float = -inf, at_most: float = inf
    ) -> None:
        self._entries += ((factor, len(self._bounds), column) for column, factor in terms)
        self._bounds.append((at_least, at_most))

    def shares(self, limit: Limit) -> list[tuple[int, float]]:
        used = (limit.used(option.resources) for option in self._options)
        return [(n, amount / max(limit.capacity, 0.01)) for n, amount in enumerate(used) if amount]

    def time(self) -> int:
        """Add the clock on which each stream ends its first frame. Returns the latest."""
        count = max(option.operations.stop for option in self._options)
        ends = [self.variable() for _ in range(count + 1)]
        delays, sources = defaultdict(list), defaultdict[int, set[int]](set)
        for column, option in enumerate(self._options):
            first = option.operations.start
            delays[first].append((column, -option.delay))
            sources[first].update(max(link.stream, 0) for link in option.reads)
        for operation in range(count):
            for source in sources[operation] or [operation]:
                terms = [(ends[operation + 1], 1.0), (ends[source], -1.0), *delays[operation]]
                self.constrain(terms, at_least=0)
        read = {link.stream for option in self._options for link in option.reads}
        outputs = {option.gives.stream for option in self._options} - read
        if len(outputs) == 1:
            return ends[-1]
        latest = self.variable()
        for stream in sorted(outputs):
            self.constrain([(latest, 1.0), (ends[stream], -1.0)], at_least=0)
        return latest

    def solve(self, *, gap: float) -> list[Option[T]] | None:
        factors, rows, columns = zip(*self._entries, strict=True)
        matrix = coo_array((factors, (rows, columns)), (len(self._bounds), len(self.costs)))
        found = milp(
            self.costs,
            constraints=LinearConstraint(matrix, *np.transpose(self._bounds)),
            integrality=np.arange(len(self.costs)) < len(self._options),
            bounds=Bounds(0, self.highest),
            options={"mip_rel_gap": gap, "time_limit": _MOST_SECONDS},
        )
        if found.status == _INFEASIBLE:
            return None
        if found.x is None:
            raise CheckFailed(
                f"the search for a design stopped with no answer, so one may yet fit: "
                f"{found.message.rstrip('.')}; a rate given by --input-interval narrows the search"
            )
        return [option for option, x in zip(self._options, found.x, strict=False) if x > 0.5]
