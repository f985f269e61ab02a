"""The folded engine on its own: its values, and its timing to the clock."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from amaranth.sim import Simulator

from tests import reference
from tests.blocks.engines import random_input, random_product
from twncc.blocks.engine.fold import Fold
from twncc.blocks.stream import Beat
from twncc.ir.graph import Network
from twncc.ir.model import value_ranges
from twncc.schedule.context import divisors
from twncc.schedule.engines import Work, drainable
from twncc.targets.families.generic import GENERIC


def random_engine(seed):
    """Any fold of a random layer, whether or not the scheduler would offer it."""
    rng = np.random.default_rng(seed)
    net = Network("net", (random_input(rng),), ())
    net = replace(net, layers=(layers := tuple(random_product(rng, net.tensors[0]))))
    work = Work(
        layers[0],
        net.tensors[0],
        Beat(1, net.input.format.interval),
        value_ranges(net)[1],
        *layers[1:],
    )
    work = replace(work, registered=rng.random() < 0.5, lut_inputs=int(rng.choice([4, 6])))
    s = work.shape
    filters = range(1, s.filters + 1) if s.groups == 1 else divisors(s.filters)
    folds = [Fold(s, *pair) for pair in product(divisors(s.channels), filters)]
    folds += [Fold(s, s.channels, s.filters, groups) for groups in divisors(s.groups)[1:]]
    fold = rng.choice([fold for fold in folds if drainable(fold)])
    burst = int(rng.choice(divisors(fold.sum_steps))) if rng.random() < 0.3 else None
    period = 2 * fold.frame_steps + fold.frame_words
    return net, work.engine(fold, period=period, multipliers=rng.random() < 0.3, burst=burst)


def run(component, words, gaps, *, beats, ready):
    """The clocks on which each word is offered and taken, and each beat with its clock."""
    offered, taken, given = [], [], []

    async def bench(ctx):
        clock, due = 0, gaps[0]
        while len(given) < beats or len(taken) < len(words):
            assert clock < 100_000, "the engine has stopped"
            valid = len(taken) < len(words) and clock >= due
            if valid and len(offered) == len(taken):
                offered.append(clock)
                ctx.set(component.i.payload, words[len(taken)])
            ctx.set(component.i.valid, valid)
            ctx.set(component.o.ready, accepting := ready())
            i, o = component.i, component.o
            *_, has_room, has_beat, payload = await ctx.tick().sample(i.ready, o.valid, o.payload)
            if valid and has_room:
                taken.append(clock)
                due = clock + 1 + gaps[len(taken) % len(gaps)]
            if has_beat and accepting:
                given.append((clock, payload))
            clock += 1

    simulator = Simulator(component)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return offered, taken, given


def beats_of(values, beat):
    bits = beat.interval.bits
    rows = np.reshape(values, (-1, beat.lanes)).tolist()
    return [
        sum(value % (1 << bits) << lane * bits for lane, value in enumerate(row)) for row in rows
    ]


def check(net, engine, seed, *, pauses):
    rng = np.random.default_rng(seed)
    span = net.input.format.interval
    x = rng.integers(span.low, span.high + 1, (3, *net.input.shape))
    expected = beats_of([reference.evaluate(net, frame) for frame in x], engine.output)
    words = beats_of(x, engine.input)
    slack = engine.frame_clocks * 3 // len(words)
    gaps = (rng.integers(0, 4 * slack + 2, 97) * (rng.random(97) < rng.random())).tolist()
    offered, taken, given = run(
        engine.component(GENERIC),
        words,
        gaps,
        beats=len(expected),
        ready=lambda: not pauses or bool(rng.random() < 0.4),
    )
    assert [payload for _, payload in given] == expected
    if not pauses:
        clocks = []
        take = engine.timing(lambda clock: clocks.append(clock) or clock)
        assert [take(*word) for word in enumerate(offered)] == taken
        assert clocks == [clock for clock, _ in given]


@pytest.mark.parametrize("seed", range(18))
def test_values_and_timing(seed):
    net, engine = random_engine(seed)
    check(net, engine, seed, pauses=seed % 3 == 0)
