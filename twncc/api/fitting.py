"""From a goal to the first draft of a design: its rate, its clock, and the solver's choice."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from twncc.api.goal import Goal
from twncc.errors import CheckFailed
from twncc.ir.graph import Network
from twncc.ir.streaming import Replay, StreamingNetwork
from twncc.progress import log
from twncc.schedule.context import DEFAULT_CLOCK_MHZ, Settings
from twncc.schedule.ends import adapt, paced
from twncc.schedule.feedback import Feedback
from twncc.schedule.misfit import advice_on_sharing, explain, rate_of
from twncc.schedule.operation_graph import OperationGraph
from twncc.schedule.rates import Rates
from twncc.schedule.schedule import Schedule
from twncc.schedule.solver import Solver

# With a latency and no clock, a design is pipelined for the first of these that allows it.
_SLOWER_CLOCKS_MHZ = (80, 65, 50, 40, 32, 25, 20, 15, 10, 5, 2, 1)
# With a latency and a frame rate, each rate that is tried is this much faster than the last.
_RATE_STEP = 1.25


def too_fast(goal: Goal, rates: Rates, *, best: Schedule | None = None) -> CheckFailed:
    """For a rate that the input port cannot take. `best` is the fastest design that fits."""
    network, clock = rates.network, rates.settings.clock_mhz
    assert clock
    fitting = best and f", and {rate_of(network, clock, best.cycles_per_frame)} on this device"
    replays = any(isinstance(layer, Replay) for layer in network.layers)
    limit = "replaying each window" if replays else "the input port"
    if loop := _limiting_loop(network, rates.settings, period=rates.least_period):
        limit = f"{loop},"
    return CheckFailed(
        f"no design reaches {goal.rate} at {clock:g} MHz: {limit} allows "
        f"{rate_of(network, clock, rates.least_period)} at most{fitting or ''}"
        + advice_on_sharing(network)
    )


def _limiting_loop(network: Network, settings: Settings, *, period: int) -> Feedback | None:
    """The recurrent cell that allows no shorter `period`, if there is one."""
    graph = OperationGraph(network, settings)
    loop = Feedback.slowest(graph.operations, settings)
    return loop if loop and period - graph.rows * graph.row_beats < loop.frame_clocks else None


def fit(solver: Solver, goal: Goal) -> Schedule:
    """The best design at the goal's rate or, for a device and no rate, the fastest that fits."""
    settings = paced(solver.network, goal.settings, exact=bool(goal.input_interval))
    family, clock = settings.family, settings.clock_mhz
    if clock and clock > family.fabric.highest_mhz and not family.portable:
        log.warning(
            f"designs for {family.title} seldom run at over {family.fabric.highest_mhz:g} MHz"
        )
    rates = Rates(solver.network, settings, widen=goal.parallel_inputs is None and not goal.stream)
    fps = goal.frames_a_second(solver.network)
    if settings.fitted and not goal.input_interval:
        assert clock
        # Rounded, so that a rate of exactly one beat a clock does not fall short of it.
        wanted = rates.within(round(clock * 1e6 / fps, 9) if fps else rates.longest_period)
        if not wanted:
            raise too_fast(goal, rates, best=solver.fastest(rates) if goal.device else None)
        settings = wanted
    design = solver.fastest(rates) if goal.device and not goal.rate else solver.best(settings)
    if not design:
        assert goal.device, "with no limits, some form of each layer keeps up"
        raise CheckFailed(explain(solver, settings, rates, rate=goal.rate))
    loop = _limiting_loop(solver.network, design.settings, period=design.cycles_per_frame)
    if loop and not goal.rate:
        log.info(f"the rate is set by {loop}")
    if not goal.latency:
        return design
    rates_to_try = _faster(design, rates, goal.latency) if fps else [design.settings]
    return _within_latency(solver, [replace(s, latency=goal.latency) for s in rates_to_try], design)


def _faster(design: Schedule, rates: Rates, latency: int) -> Iterator[Settings]:
    """A slow design spreads a frame over its whole period, so a latency may need a higher rate."""
    yield design.settings
    period = min(float(latency), design.cycles_per_frame / _RATE_STEP)
    while settings := rates.within(period):
        yield settings
        period = OperationGraph(design.network, settings).period / _RATE_STEP
    if fastest := rates.within(rates.least_period):
        yield fastest


def _within_latency(solver: Solver, tries: list[Settings], usual: Schedule) -> Schedule:
    """The least design at the first of `tries` that allows its latency. Else `CheckFailed`.

    That is from port to port, so the layers get what the adapters leave of it.
    """
    latency = tries[0].latency
    assert latency
    if tries[0].clock_mhz is None:
        tries += [replace(tries[0], clock_mhz=mhz) for mhz in _SLOWER_CLOCKS_MHZ]
    tries = list(dict.fromkeys(tries))
    quickest: dict[Settings, Schedule | None] = {}

    def settles(settings: Settings) -> bool:
        """Whether it allows the latency, or is too fast to fit, as all later ones then are."""
        design = quickest[settings] = solver.best(settings, quickest=True)
        return not design or adapt(design).latency <= latency

    place = 0 if settles(tries[0]) else bisect_left(tries, True, 1, key=settles)
    found = quickest[tries[place]] if place < len(tries) else None
    designs = [found, usual]
    if found:
        left = latency - (adapt(found).latency - found.latency)
        designs.insert(1, solver.best(replace(found.settings, latency=left)))
    if meeting := [design for design in designs if design and adapt(design).latency <= latency]:
        return min(meeting, key=lambda design: design.price)
    least = min(adapt(design).latency for design in (usual, *quickest.values()) if design)
    clock = usual.settings.clock_mhz
    where = f"at {clock:g} MHz" if clock else f"at any clock up to {DEFAULT_CLOCK_MHZ} MHz"
    fits = f" that fits {solver.device.name}" if solver.device else ""
    advice = ["a lower --clock"] if clock else []
    if isinstance(usual.network, StreamingNetwork):
        # A latency counts from the first sample, so it includes those that an answer waits for.
        advice += ["a shorter window or less look-ahead"] * (usual.network.first_answer > 1)
    elif OperationGraph(usual.network, tries[-1]).last_input_clock:
        advice.append("a faster input, by --parallel-inputs or --input-interval")
    raise CheckFailed(
        f"no design{fits} has a latency of {latency:,} clock(s) {where}; the least is {least:,}"
        + f". Fewer need {' or '.join(advice)}" * bool(advice)
    )
