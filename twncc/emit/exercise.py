"""Finding frames that move every output of a network.

Frames that all give one value on a lane cannot tell that lane from a stuck one.
"""

from collections.abc import Iterator, Sequence
from math import lcm, prod

import numpy as np
from numpy.typing import NDArray

from twncc.datasets.bundle import slices
from twncc.emit.vectors import network_frames
from twncc.fixed import Ints
from twncc.ir.graph import Network
from twncc.ir.model import evaluate, integer_step, value_ranges

QUICK, THOROUGH = 40, 600
"""Batches that a search may evaluate."""

_SEEDED_FRAMES = 48
_MOST_TO_ENUMERATE = 1 << 16
_BATCH_FRAMES = 256
# These count the values of all layers, and bound a search's memory and time on large networks.
_BATCH_VALUES = 1 << 19
_SEARCH_VALUES = 1 << 27
_CLIMBS_A_BISECTION = 12


class Coverage:
    """Which channels have differed between frames, on each of a port's `lanes` that has them.

    `y` holds the outputs of the frames so far. Channels are numbered one output after another.
    """

    def __init__(self, network: Network, y: Ints, *, lanes: Sequence[int]) -> None:
        self._network, self._first = network, y[0].ravel()
        ranges, counts = value_ranges(network), [out.channels for out in network.output_tensors]
        can_move = [span.low < span.high for n in network.output_sources for span in ranges[n]]
        # A place for each pair of a lane and a channel that it carries.
        self._places = list(map(lcm, lanes, counts))
        along = zip(slices(counts), self._places, strict=True)
        self._channels = np.hstack([np.resize(np.r_[part], places) for part, places in along])
        self._idle = np.array(can_move)[self._channels]
        self.frames_needed = 1
        """How many frames, from the first, move all that has moved."""
        self._count = len(y)
        if (moves := self._moves(y)).any():
            self.frames_needed = int(moves.argmax(axis=0).max()) + 1
            self._idle &= ~moves.any(axis=0)

    @property
    def idle_channels(self) -> list[int]:
        """Those that have not moved, and are not known to be constant."""
        return sorted(set(self._channels[self._idle].tolist()))

    def search(self, *, seed: int, batches: int) -> Ints:
        """Further frames that move idle channels, which then count as played."""
        network, found = self._network, []
        few = prod(network.input_shape) < _MOST_TO_ENUMERATE.bit_length()
        inputs = zip(network.inputs, network.input_tensors, strict=True) if few else ()
        spans = [span for input, tensor in inputs for span in input.ranges * tensor.positions]
        sizes = [span.high - span.low + 1 for span in spans]
        whole = few and prod(sizes) <= min(_MOST_TO_ENUMERATE, _SEARCH_VALUES // _values(network))

        def candidates() -> Iterator[tuple[Ints, Ints]]:
            count = min(max(_SEARCH_VALUES // 8 // _values(network), 2), _SEEDED_FRAMES)
            x = network_frames(network, count=count, seed=seed + 1)
            yield x, evaluate(network, x)
            if whole:
                lowest = np.array([span.low for span in spans], np.int64)
                x = np.indices(sizes, np.int64).reshape(len(sizes), -1).T + lowest
                yield x, evaluate(network, x)
                self._idle[:] = False  # What no input moves is constant.
            elif _values(network) <= _BATCH_VALUES:
                yield from _Explorer(network, self, seed=seed).explore(x, batches=batches)

        for x, y in candidates() if self._idle.any() else ():
            moves = self._moves(y)
            while (moves := moves & self._idle).any():
                best = moves.sum(axis=1).argmax()
                found.append(x[best].ravel())
                self._idle &= ~moves[best]
            if not self._idle.any():
                break
        if found:
            self.frames_needed = self._count = self._count + len(found)
        return np.array(found, np.int64).reshape(-1, *network.input_shape)

    def _moves(self, y: Ints) -> NDArray[np.bool_]:
        differs = self._network.split_outputs(y.reshape(len(y), -1) != self._first)
        along = zip(differs, self._places, strict=True)
        moves = [part.reshape(len(y), -1, places).any(axis=1) for part, places in along]
        return np.asarray(np.hstack(moves) & self._idle)


def _values(network: Network) -> int:
    return sum(tensor.size for tensor in network.tensors)


class _Explorer:
    """A search that the inner layers guide, since a constant output gives no direction.

    It keeps the frames that drive each channel of each layer highest and lowest, and mutates them.
    Where a mutation takes a value out of saturation, it bisects to the edge: a narrow band of
    inputs that moves the output lies at such edges.
    """

    def __init__(self, network: Network, coverage: Coverage, *, seed: int) -> None:
        self._network, self._coverage = network, coverage
        self._random = np.random.default_rng(seed)
        self._batch = min(max(_BATCH_VALUES // _values(network), 2), _BATCH_FRAMES)
        bounds = [
            np.tile(np.array([(span.low, span.high) for span in spans]).T, tensor.positions)
            for spans, tensor in zip(value_ranges(network), network.tensors, strict=True)
        ]
        first = network.result_of(0)
        self._input_bounds, self._bounds = np.hstack(bounds[:first]), np.hstack(bounds[first:])
        # A record for each channel of each layer, as it is and then negated.
        self._widths = np.array([2 * tensor.channels for tensor in network.layer_tensors])
        places = slices([tensor.size for tensor in network.layer_tensors])
        self._lasts = [source - first for source in network.output_sources]
        self._outputs = np.hstack([np.r_[places[last]] for last in self._lasts])
        self._records = np.full(self._widths.sum(), np.iinfo(np.int64).min)
        self._holders: dict[int, Ints] = {}

    def explore(self, seeds: Ints, *, batches: int) -> Iterator[tuple[Ints, Ints]]:
        """Batches of flat frames, and their outputs."""
        batches = min(batches, _SEARCH_VALUES // (self._batch * _values(self._network)))
        walk = self._walk(seeds.reshape(len(seeds), -1))
        for _, (x, values) in zip(range(batches), walk, strict=False):
            yield x, values[:, self._outputs]

    def _walk(self, seeds: Ints) -> Iterator[tuple[Ints, Ints]]:
        self._evaluate(seeds)
        while True:
            for _ in range(_CLIMBS_A_BISECTION):
                parents = self._parents()
                children = self._mutated(parents, seeds)
                yield children, (values := self._evaluate(children))
            yield from self._bisect(parents, children, values)

    def _evaluate(self, x: Ints) -> Ints:
        """The values of all layers, a row for each frame. It also keeps the records."""
        outputs = list(self._network.walk(self._network.split_inputs(x), integer_step))
        channels = (output.reshape(len(x), -1, output.shape[-1]) for output in outputs)
        peaks = np.hstack([side for y in channels for side in (y.max(axis=1), -y.min(axis=1))])
        # An equal frame takes over too, so that the search drifts across flat ground.
        reached = np.flatnonzero(peaks.max(axis=0) >= self._records)
        best = peaks.argmax(axis=0)[reached]
        self._records[reached] = peaks[best, reached]
        copies = {row: x[row].copy() for row in set(best.tolist())}
        for record, row in zip(reached.tolist(), best.tolist(), strict=True):
            self._holders[record] = copies[row]
        return np.hstack([output.reshape(len(x), -1) for output in outputs])

    def _parents(self) -> Ints:
        """Holders of records: half of any layer, and half on the way to an idle channel."""
        random, widths, half = self._random, self._widths, self._batch // 2
        starts = np.cumsum(widths) - widths
        layers = random.integers(len(widths), size=half)
        anywhere = starts[layers] + random.integers(widths[layers])
        # The first output with idle channels has its turn.
        idle = np.array(self._coverage.idle_channels)
        along = zip(self._lasts, slices(widths[self._lasts] // 2), strict=True)
        last, own = next((last, own) for last, own in along if idle[0] < own.stop)
        alike = random.choice(np.flatnonzero(widths[: last + 1] == widths[last])[-4:], half)
        sides = random.integers(2, size=half) * widths[last] // 2
        aimed = starts[alike] + sides + random.choice(idle[idle < own.stop] - own.start, half)
        return np.stack([self._holders[record] for record in (*anywhere, *aimed)])

    def _mutated(self, parents: Ints, seeds: Ints) -> Ints:
        """From one value of each frame to all of them change, by from one step to all the range."""
        random, (low, high), (count, size) = self._random, self._input_bounds, parents.shape
        changed = random.random(parents.shape) < float(size) ** -random.random((count, 1))
        changed[np.arange(count), random.integers(size, size=count)] = True
        reach = (high - low + 1.0) ** random.random((count, 1))
        nudged = parents + np.rint(reach * random.uniform(-1, 1, parents.shape)).astype(np.int64)
        donors = np.vstack([seeds, parents])[random.integers(len(seeds) + count, size=count)]
        others = np.where(random.random((count, 1)) < 0.5, nudged.clip(low, high), donors)
        return np.where(changed, others, parents)

    def _bisect(self, parents: Ints, children: Ints, after: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Close in on where one value that is saturated for each parent stops being so."""
        before, rows = self._evaluate(parents), np.arange(len(parents))
        leaves = (before != after) & ((before == self._bounds[0]) | (before == self._bounds[1]))
        if not leaves.any():
            return
        watched = (self._random.random(leaves.shape) * leaves).argmax(axis=1)
        # With a dither, the values on the way step one at a time.
        way, dither = children - parents, self._random.random(parents.shape)
        share = np.full(len(parents), 0.5)
        for step in range(2, int(np.abs(way).sum(axis=1, dtype=float).max()).bit_length() + 4):
            x = parents + np.floor(way * share[:, None] + dither).astype(np.int64)
            yield (x := x.clip(*self._input_bounds)), (values := self._evaluate(x))
            share += np.where(values[rows, watched] == before[rows, watched], 1, -1) * 2.0**-step
