"""Every worthwhile way to build each operation at one rate, at its cost as far as that is known."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import inf
from typing import Any

import numpy as np

from twncc.blocks.block import resources_of
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.limits import PORT_BITS
from twncc.schedule.binding import Build, LayerPlan, slack_of
from twncc.schedule.context import GraphSource, Link, Offers, Unsearched
from twncc.schedule.forms import all_candidates
from twncc.schedule.operation_graph import OperationGraph
from twncc.schedule.selection import Option
from twncc.targets.devices import Limit
from twncc.targets.family import LACKING, Family
from twncc.targets.resources import Resources

# How many forms of each stream's beats are followed up, for each measure of cost.
_LINKS_KEPT = 3
# A frame's time of latency is worth this share of a design's area, and so are 100 clocks.
_LATENCY_PRICE = 0.125
_SHORTEST_FRAME = 100

Options = list[Option[Build | Unsearched]]
Styles = Collection[tuple[str, Any]]
"""Fields of `Style`, each with a value to try besides the usual one."""


@dataclass
class Findings:
    """What searching and timing have shown, for use at every rate."""

    searched: set[tuple[int, str]] = field(default_factory=set)
    """The operations and forms whose adder trees are worth a search."""
    fifos: dict[Hashable, Resources] = field(default_factory=dict)
    """By `_likeness`. Builds that are alike need much the same FIFOs."""


class Menu:
    """The options of a design at one rate. They start optimistic, and get their cost by `learn`."""

    def __init__(self, graph: OperationGraph, graphs: GraphSource, findings: Findings) -> None:
        self.graph, self._graphs, self._findings = graph, graphs, findings
        self.too_slow: set[Build] = set()
        self.too_wide: dict[int, int] = {}
        """For operations with candidates that pass the limit on a beat, the narrowest's bits."""
        self._candidates: dict[Hashable, Offers] = {}
        self._offers: dict[Hashable, Options] = {}
        self._timed: dict[Build | Unsearched, Option[Build | Unsearched]] = {}
        self._waits: dict[range, float] = {}
        self._untimed: dict[Build, Option[Build | Unsearched]] = {}

    def clock_price(self, area: float) -> float:
        """What a clock of latency is worth in a design of that area."""
        if self.graph.settings.fitted or self.graph.settings.latency:
            return 0
        return _LATENCY_PRICE * area / max(self.graph.period, _SHORTEST_FRAME)

    def options(self, styles: Styles, limits: Sequence[Limit]) -> Options:
        """Those that lie on a promising path through the graph, and that no other beats."""
        # The least of each measure of cost on any way to a link.
        reached: dict[int, dict[Link, Reals]] = defaultdict(dict)
        measures = len(limits) + 1 + bool(self.graph.settings.latency)
        for number, port in enumerate(self.graph.sources):
            reached[-number][Link(-number, port.beat)] = np.zeros(measures)
        found: Options = []
        for number, operation in enumerate(self.graph.operations):
            for links in product(*(_promising(reached[source]) for source in operation.sources)):
                # A stream that a join reads twice has one form.
                if len(set(links)) > len(set(operation.sources)):
                    continue
                before = np.max([reached[link.stream][link] for link in links], axis=0)
                options = self._in_styles(number, links, styles, limits)
                for option, cost in _unbeaten(options, self._costs(options, before[0], limits)):
                    ends = reached[option.operations.stop]
                    ends[option.gives] = np.minimum(before + cost, ends.get(option.gives, inf))
                    found.append(option)
            if number in self.too_wide and not any(number in other.operations for other in found):
                raise TwnccError(
                    f"layer {operation.layer.name!r}: at this rate its beats or windows have "
                    f"{self.too_wide[number]:,} bits; the limit is {PORT_BITS:,}"
                )
        read = {link for option in found for link in option.reads}
        outputs = self.graph.outputs
        if not all(reached[stream] for stream in outputs):
            return []
        return [
            option for option in found if option.gives.stream in outputs or option.gives in read
        ]

    def rivals(self, build: Build, *, below: float, clock_price: float) -> Iterator[Build]:
        """The untimed builds in the place of `build` that may cost under `below`, best first."""
        offered = self._offered(build.first, build.links, build.family, ())
        prices = {
            option.choice: option.price + clock_price * option.delay
            for option in offered
            if option.operations == build.operations and option.choice not in self._timed
        }
        for rival in sorted(prices, key=prices.__getitem__):
            if isinstance(rival, Build) and prices[rival] < below:
                yield rival

    def learn(self, plan: LayerPlan, *, delay: int) -> None:
        """Note what a build costs with its FIFOs, and the latency that it adds."""
        build, untimed = plan.build, self._untimed[plan.build]
        price = self.graph.settings.family.price(plan.resources)
        self._timed[build] = replace(untimed, resources=plan.resources, price=price, delay=delay)
        fifos = Resources(*(max(amount, 0) for amount in plan.resources - untimed.resources))
        self._findings.fifos[_likeness(build)] = fifos
        wait = max(delay - untimed.delay, 0)
        self._waits[build.operations] = min(wait, self._waits.get(build.operations, inf))

    def _costs(self, options: Options, area: float, limits: Sequence[Limit]) -> Reals:
        """A row for each option: its price, its use of each limit, and any limited delay."""
        clock_price = self.clock_price(area)
        rows = []
        for option in options:
            price = option.price + clock_price * option.delay
            scarce = [limit.used(option.resources) for limit in limits]
            scarce += [option.delay] if self.graph.settings.latency else []
            rows.append([price, *(amount + price * 1e-6 for amount in scarce)])
        return np.array(rows)

    def _in_styles(
        self, number: int, links: tuple[Link, ...], styles: Styles, limits: Sequence[Limit]
    ) -> Options:
        """The options in each combination of `styles` that makes a difference."""
        usual = self.graph.settings.family
        offers = {usual.style: self._offered(number, links, usual, limits)}
        seen = {option.resources for option in offers[usual.style]}
        for name, value in styles:
            for style, known in list(offers.items()):
                if getattr(style, name) != "cheapest" or not _can_spare(known, name, value):
                    continue
                style = style._replace(**{name: value})
                options = self._offered(number, links, replace(usual, style=style), limits)
                if new := [option for option in options if option.resources not in seen]:
                    offers[style] = new
                    seen.update(option.resources for option in new)
        return [self._known(option) for options in offers.values() for option in options]

    def _known(self, option: Option[Build | Unsearched]) -> Option[Build | Unsearched]:
        if option.choice in self._timed or isinstance(option.choice, Unsearched):
            return self._timed.get(option.choice, option)
        fifos = self._findings.fifos.get(_likeness(option.choice))
        wait = self._waits.get(option.operations, 0)
        if not fifos and not wait:
            return option
        resources = option.resources + fifos if fifos else option.resources
        price = self.graph.settings.family.price(resources)
        return replace(option, resources=resources, price=price, delay=option.delay + wait)

    def _offered(
        self, number: int, links: tuple[Link, ...], family: Family, limits: Sequence[Limit]
    ) -> Options:
        """What the forms offer, with trees searched where that is worth it or the only way."""
        key = (number, links, family.style)
        if key not in self._offers:
            # The blocks are the same in every style of memory.
            plain = replace(family, style=family.style._replace(memories="cheapest"))
            if (place := (number, links, plain.style)) not in self._candidates:
                context = self.graph.context(number, links, plain, self._graphs)
                self._candidates[place] = all_candidates(context)
            self._offers[key] = self._priced(number, links, family, self._candidates[place])
        only_trees = all(isinstance(option.choice, Unsearched) for option in self._offers[key])
        options: Options = []
        for option in self._offers[key]:
            tree = option.choice
            if isinstance(tree, Unsearched) and (
                (number, tree.form) in self._findings.searched
                or (only_trees and not tree.covers and not _exceeds(option.resources, limits))
            ):
                options += self._priced(number, links, family, tree.search())
            else:
                options.append(option)
        self._offers[key] = options
        return [option for option in options if option.choice not in self.too_slow]

    def _priced(
        self,
        number: int,
        links: tuple[Link, ...],
        family: Family,
        offers: Offers,
    ) -> Options:
        graph, options = self.graph, []
        reads = frozenset(links)
        for offer in offers:
            operations = range(number, number + 1 + offer.covers)
            choice: Build | Unsearched
            if isinstance(offer, Unsearched):
                choice, gives, delay = offer, Link(operations.stop, offer.output), 1
                resources = Resources(offer.least_luts, 0 if offer.covers else offer.least_luts)
            elif offer.widest <= PORT_BITS:
                choice = Build(number, links, offer, family)
                gives = choice.gives
                port = graph.to_port(operations.stop, offer.output)
                resources = resources_of((*offer.all_blocks, *port), family)
                delay = 1 + slack_of(offer.blocks) + offer.backlog
            else:
                self.too_wide[number] = min(offer.widest, self.too_wide.get(number, offer.widest))
                continue
            if (price := graph.settings.family.price(resources)) >= LACKING:
                continue
            options.append(Option(choice, operations, reads, gives, resources, price, delay))
            if isinstance(choice, Build):
                self._untimed[choice] = options[-1]
        return options


def _can_spare(options: Options, name: str, value: str) -> bool:
    """A style that spares block RAMs or DSPs changes nothing where none is used."""
    resource = "dsps" if name == "multipliers" else "block_ram"
    uses = any(getattr(option.resources, resource) for option in options)
    return uses or value in ("block", "dsp", "no LUT RAM")


def _exceeds(resources: Resources, limits: Sequence[Limit]) -> bool:
    return any(limit.used(resources) > limit.capacity for limit in limits)


def _likeness(build: Build) -> Hashable:
    lanes = tuple(link.beat.lanes for link in build.links)
    return build.operations, lanes, build.candidate.form, build.family.style


def _promising(reached: dict[Link, Reals]) -> list[Link]:
    costs = np.array(list(reached.values()))
    kept = set(np.argsort(costs, axis=0, kind="stable")[:_LINKS_KEPT].ravel().tolist())
    return [link for number, link in enumerate(reached) if number in kept]


def _unbeaten(options: Options, costs: Reals) -> Iterator[tuple[Option[Build | Unsearched], Reals]]:
    """Leave out each option that costs no less in any way than another with the same output."""
    kept: dict[Hashable, list[Reals]] = defaultdict(list)
    for number in np.argsort(costs[:, 0], kind="stable") if options else ():
        option, cost = options[number], costs[number]
        others = kept[option.operations, option.gives]
        if not any((other <= cost).all() for other in others):
            others.append(cost)
            yield option, cost
