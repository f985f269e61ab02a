"""The one solver: the best design at a rate, within a device and a latency if there are any."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import inf, sqrt

from twncc.errors import TwnccError
from twncc.ir.graph import Network
from twncc.progress import Progress, silent
from twncc.schedule.binding import Arrival, Build, LayerPlan, bind
from twncc.schedule.context import Candidate, GraphSource, Link, Settings, Unsearched
from twncc.schedule.forms import all_candidates
from twncc.schedule.operation_graph import OperationGraph
from twncc.schedule.options import Findings, Menu, Options
from twncc.schedule.rates import Rates
from twncc.schedule.schedule import Schedule
from twncc.schedule.selection import cheapest, closest
from twncc.targets.devices import Device, Limit
from twncc.targets.resources import Resources

# The styles that spare each resource. They are offered once it runs out.
_SPARED_BY: dict[str, list[tuple[str, object]]] = {
    "luts": [("memories", "block"), ("multipliers", "dsp")],
    "flip_flops": [("memories", "block")],
    "lut_ram": [("memories", "no LUT RAM")],
    "block_ram": [("memories", luts) for luts in (100, 400, inf)],
    "dsps": [("multipliers", "logic")],
}
# The search ends when no other design may be better by this share, or after so many designs.
_GAP = 0.005
_MOST_DESIGNS = 10
_RIVALS_TIMED = 3
# The fastest design is found to within this ratio of rates.
_RATE_STEP = 1.03


@dataclass(frozen=True, eq=False)
class Solver:
    """Picks among optimistic options, finds what the picks really cost, and picks again.

    A tree is searched, and a build is timed for its FIFOs and latency, only once it is picked.
    """

    network: Network
    graphs: GraphSource
    device: Device | None = None
    progress: Progress = silent
    _findings: Findings = field(default_factory=Findings)
    _menus: dict[Settings, Menu] = field(default_factory=dict)
    _bound: dict[tuple[Build, tuple[Arrival, ...]], LayerPlan | None] = field(default_factory=dict)

    @property
    def limits(self) -> tuple[Limit, ...]:
        return self.device.limits() if self.device else ()

    def best(self, settings: Settings, *, quickest: bool = False) -> Schedule | None:
        """The design that fits at the least price or, with `quickest`, the least latency."""
        menu, tried = self._menu(settings), list[list[Build]]()
        graph = menu.graph
        best: Schedule | None = None

        def score(price: float, latency: float) -> float:
            return latency + 1e-9 * price if quickest else price + latency * clock_price

        while len(tried) < _MOST_DESIGNS and (picks := self.picks(settings, quickest=quickest)):
            builds = [option.choice for option in picks if isinstance(option.choice, Build)]
            price = sum(option.price for option in picks)
            clock_price = menu.clock_price(best.price if best else price)
            hope = score(price, _latency(graph, picks))
            if builds in tried or (best and hope > score(best.price, best.latency) * (1 - _GAP)):
                break
            timed = self._timed(graph, builds)
            for layer, inputs in timed:
                self._learn(menu, layer, inputs, clock_price)
            if len(timed) < len(builds):
                menu.too_slow.add(builds[len(timed)])
                continue
            tried.append(builds)
            layers = tuple(layer for layer, _ in timed)
            design = Schedule(self.network, settings, layers, graph.period, self.device)
            if self._meets(design, None if quickest else settings.latency) and (
                not best or score(design.price, design.latency) < score(best.price, best.latency)
            ):
                best = design
        return best

    def fastest(self, rates: Rates) -> Schedule | None:
        """The fastest of `rates` that fits, if any does."""
        too_fast, enough = rates.least_period / _RATE_STEP, float(rates.longest_period)
        if not self._may_fit(rates.within(enough)):
            return None
        tried: dict[Settings | None, bool] = {}
        while enough > too_fast * _RATE_STEP:
            middle = sqrt(too_fast * enough)
            if (settings := rates.within(middle)) not in tried:
                tried[settings] = self._may_fit(settings)
            too_fast, enough = (too_fast, middle) if tried[settings] else (middle, enough)
        # FIFOs may yet tip it over.
        step, timed = _RATE_STEP, set()
        while True:
            settings = rates.within(enough)
            if settings and settings not in timed and (design := self.best(settings)):
                return design
            if enough >= rates.longest_period:
                return None
            timed.add(settings)
            step *= _RATE_STEP
            enough *= step

    def rebuilt(self, draft: Schedule) -> Schedule | None:
        """The same design on this solver's adder graphs, if it still keeps up and fits."""
        menu, links, builds = self._menu(draft.settings), dict[int, Link](), []
        for old in (layer.build for layer in draft.layers):
            reads = tuple(links.get(link.stream, link) for link in old.links)
            context = menu.graph.context(old.first, reads, old.family, self.graphs)
            candidates: list[Candidate] = []
            for offer in all_candidates(context):
                if (offer.form, offer.covers) == (old.candidate.form, old.candidate.covers):
                    candidates += offer.search() if isinstance(offer, Unsearched) else [offer]
            same = [new for new in candidates if new.outline == old.candidate.outline]
            if not same:
                return None
            builds.append(replace(old, links=reads, candidate=same[0]))
            links[old.operations.stop] = builds[-1].gives
        layers = tuple(layer for layer, _ in self._timed(menu.graph, builds))
        design = replace(draft, layers=layers)
        keeps_up = len(layers) == len(builds)
        return design if keeps_up and self._meets(design, draft.settings.latency) else None

    def picks(
        self, settings: Settings, *, even_if_over: bool = False, quickest: bool = False
    ) -> Options | None:
        """The cheapest options that fit or, `even_if_over`, that come closest."""
        while picks := self._picks(self._menu(settings), even_if_over, quickest):
            trees = {
                (option.operations.start, option.choice.form)
                for option in picks
                if isinstance(option.choice, Unsearched)
            }
            if not trees or self._exceeded(picks):
                break
            self._findings.searched.update(trees)
        return picks

    def _learn(
        self, menu: Menu, layer: LayerPlan, inputs: tuple[Arrival, ...], clock_price: float
    ) -> None:
        """Note the cost of `layer`, and of a few rivals that may be cheaper in its place."""
        start = max(source.times.first_frame_ends for source in inputs)
        menu.learn(layer, delay=(delay := layer.times.first_frame_ends - start))
        price = layer.family.price(layer.resources) + clock_price * delay
        rivals = menu.rivals(layer.build, below=price * (1 - _GAP), clock_price=clock_price)
        for rival in islice(rivals, _RIVALS_TIMED):
            if plan := self._bind(menu.graph, rival, inputs):
                menu.learn(plan, delay=plan.times.first_frame_ends - start)

    def _timed(
        self, graph: OperationGraph, builds: Sequence[Build]
    ) -> list[tuple[LayerPlan, tuple[Arrival, ...]]]:
        """Each build's module and inputs, up to the first that does not keep up."""
        readers = Counter(link.stream for build in builds for link in build.links)
        arrivals = {-number: Arrival(pace.arrivals) for number, pace in enumerate(graph.paces)}
        timed = []
        for build in builds:
            inputs = tuple(arrivals[link.stream] for link in build.links)
            if not (layer := self._bind(graph, build, inputs)):
                break
            timed.append((layer, inputs))
            stream = build.operations.stop
            # A fork offers a beat only when all its readers are ready, so none may wait for it.
            forks = readers[stream] > 1
            arrivals[stream] = replace(layer.arrival, needs_fifo=True) if forks else layer.arrival
        return timed

    def _bind(
        self, graph: OperationGraph, build: Build, inputs: tuple[Arrival, ...]
    ) -> LayerPlan | None:
        # Most changes upstream only shift a build in time, so it is timed from its first beat.
        clocks = min(source.times.starts for source in inputs)
        slack = min(source.slack for source in inputs)
        key = build, tuple(source.shifted(-clocks, -slack) for source in inputs)
        if key not in self._bound:
            self._bound[key] = bind(graph, *key)
        layer = self._bound[key]
        return layer and replace(layer, arrival=layer.arrival.shifted(clocks, slack))

    def _picks(self, menu: Menu, even_if_over: bool, quickest: bool) -> Options | None:
        self.progress("Scheduling", 0, 1)
        graph, limits, styles = menu.graph, self.limits, list[tuple[str, object]]()
        latency = inf
        if graph.settings.latency and not quickest and not even_if_over:
            latency = graph.settings.latency - graph.last_input_clock
        while options := menu.options(styles, limits):
            area = sum(option.price for option in _cheapest_of_each(options))
            clock_price = 1e3 * area if quickest else menu.clock_price(area)
            free = cheapest(options, clock_price=clock_price, latency=latency)
            if not free or not self._exceeded(free):
                return free
            # No design that fits costs more than all that the device has.
            assert self.device
            worth = self.device.family.price(self.device.budget)
            if sum(option.price for option in free) > worth and not (even_if_over or quickest):
                return None
            found = cheapest(options, limits, clock_price=clock_price, latency=latency)
            nearest = found or closest(options, limits) or free
            short = dict.fromkeys(limit.resource for limit in self._exceeded(free, nearest))
            wanted = dict.fromkeys(style for name in short for style in _SPARED_BY.get(name, ()))
            if not (new := [style for style in wanted if style not in styles]):
                if found or not even_if_over:
                    return found
                # A hopeless design is easier to understand without desperate trades.
                return min(nearest, free, key=lambda picks: len(self._exceeded(picks)))
            styles += new
        return None

    def _menu(self, settings: Settings) -> Menu:
        if settings not in self._menus:
            graph = OperationGraph(self.network, settings)
            self._menus[settings] = Menu(graph, self.graphs, self._findings)
        return self._menus[settings]

    def _meets(self, design: Schedule, latency: int | None) -> bool:
        fits = not self.device or self.device.fits(design.resources)
        return fits and design.latency <= (latency or inf)

    def _may_fit(self, settings: Settings | None) -> bool:
        try:
            return bool(settings and self.picks(replace(settings, latency=None)))
        except TwnccError:
            # A layer's own `digit_width`, or the widest beat allowed, is too slow for this rate.
            return False

    def _exceeded(self, *designs: Options) -> list[Limit]:
        totals = [total(picks) for picks in designs]
        return [
            limit
            for limit in self.limits
            if any(limit.used(used) > limit.capacity for used in totals)
        ]


def total(picks: Options) -> Resources:
    return sum((option.resources for option in picks), Resources())


def _cheapest_of_each(options: Options) -> Options:
    """For a rough area, before anything is picked."""
    alone = [option for option in options if len(option.operations) == 1]
    by_price = sorted(alone, key=lambda option: -option.price)
    return list({option.operations: option for option in by_price}.values())


def _latency(graph: OperationGraph, picks: Options) -> float:
    ends = {-n: float(pace.arrivals.first_frame_ends) for n, pace in enumerate(graph.paces)}
    for option in picks:
        ends[option.operations.stop] = (
            max(ends[link.stream] for link in option.reads) + option.delay
        )
    return max(ends[stream] for stream in graph.outputs)
