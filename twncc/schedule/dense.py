"""Dense layers: folded over a weight memory, or unrolled into an adder tree."""

import numpy as np

from twncc import limits
from twncc.fixed import Interval
from twncc.network.layers import Dense
from twncc.schedule import trees
from twncc.schedule.area import area_of
from twncc.schedule.order import Step
from twncc.schedule.site import Candidate, Site, divisors, output_beat, regroup
from twncc.schedule.stages import Accumulate, Beat, Products

# No search has come near one adder for this many weights, so below it unrolling cannot win.
_WEIGHTS_PER_ADDER = 4

Priced = tuple[float, Candidate]


def dense_candidates(site: Site, layer: Dense) -> list[Candidate]:
    priced: list[Priced] = []
    if site.allows("folded") and layer.digit_width is None:
        priced = folds(site, site.step, layer, site.input)
    if site.allows("unrolled"):
        digit_width = trees.digit_width(site, layer, clocks=site.period)
        adder_bits = digit_width or site.input.interval.bits
        at_least = np.count_nonzero(layer.weights) * adder_bits / _WEIGHTS_PER_ADDER
        if all(at_least < price for price, _ in priced):
            priced.append(_unrolled(site, layer, digit_width))
    return [candidate for _, candidate in sorted(priced, key=lambda pair: pair[0])]


def folds(site: Site, step: Step, layer: Dense, beat: Beat) -> list[Priced]:
    """Every folding of `layer` that keeps up with a stream of `beat`, with its price."""
    inputs, outputs = layer.weights.shape
    weights = Interval(int(layer.weights.min()), int(layer.weights.max()))
    output = output_beat(step, 1).interval
    priced = []
    for lanes in divisors(inputs):
        if lanes % beat.lanes and beat.lanes % lanes:
            continue
        for groups in divisors(outputs):
            clocks = inputs // lanes * groups
            stage = Accumulate(
                "accumulators",
                Beat(lanes, beat.interval),
                Beat(outputs // groups, output),
                layer.weights,
                weights,
            )
            if clocks <= site.period and stage.word_bits <= limits.PORT_BITS:
                candidate = Candidate("folded", (*regroup(beat, lanes), stage))
                waiting = inputs // beat.lanes + groups if lanes > beat.lanes else 0
                priced.append(_priced(site, step, candidate, clocks=max(clocks, waiting)))
    return priced


def _unrolled(site: Site, layer: Dense, digit_width: int | None) -> Priced:
    step = site.step
    inputs, outputs = layer.weights.shape
    intervals = step.input_ranges * step.input.positions
    tree, negated = trees.plan_tree(
        site, layer, layer.weights, intervals=intervals, digit_width=digit_width
    )
    whole, output = Beat(inputs, site.input.interval), output_beat(step, outputs, negated)
    stage = Products("products", whole, output, tree, (tuple(range(inputs)),))
    candidate = Candidate("unrolled", (*regroup(site.input, inputs), stage), negated)
    return _priced(site, step, candidate, clocks=inputs // site.input.lanes + tree.digits)


def _priced(site: Site, step: Step, candidate: Candidate, *, clocks: int) -> Priced:
    """A layer that starts on a finished vector adds all its clocks to the latency."""
    latency = clocks if step.input.positions == 1 else 0
    return area_of(candidate.stages).total + site.clock_price * latency, candidate
