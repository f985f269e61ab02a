"""A device, or a count of LUTs or adders, that a network is trained to fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from twncc import limits
from twncc.api.fitting import too_fast
from twncc.api.goal import Goal
from twncc.api.planning import Graphs, SearchOptions, plan_design
from twncc.blocks.block import Block
from twncc.datasets.spec import DataSpec
from twncc.errors import CheckFailed, TwnccError
from twncc.fixed import Format, Reals
from twncc.io.files import PathLike
from twncc.ir.graph import Network
from twncc.link import sizing
from twncc.passes.raw_input import with_raw_input
from twncc.schedule.context import Settings
from twncc.schedule.rates import Rates
from twncc.schedule.schedule import Schedule
from twncc.schedule.solver import Solver
from twncc.targets.boards import BOARD_DEVICES
from twncc.targets.devices import Device, Limit, load_device
from twncc.targets.family import Family
from twncc.targets.resources import Resources
from twncc.train.budget import Quote, Usage

# Yosys may count this many times the estimated LUTs.
_LUT_MARGIN = 1.05
# The scheduler fills these whenever that saves logic, so being full says nothing.
_OPTIONAL = ("dsps", "spram")
# The loads of a design that fits with a resource full, and of one that seems to fit and does not.
_FULL_DEVICE, _OVER_DEVICE = 0.99, 1.06
_TRADED = 0.35
# With no rate, a network fits if its slowest design does.
_IDLE_FPS = 1e-6
_LARGEST_COUNT = 1_000_000_000


@dataclass(frozen=True)
class BudgetOptions:
    """Each field is the option of that name."""

    device: PathLike | None = None
    clock: float | None = None
    fps: float | None = None
    sample_rate: float | None = None
    max_luts: int | None = None
    max_adders: int | None = None

    def read(self, raw: Format | None = None) -> "AnyBudget":
        """None if no option sets a budget. The scaling of a `raw` input counts against it."""
        counts = {"--max-luts": self.max_luts, "--max-adders": self.max_adders}
        for name, count in counts.items():
            limits.check_count(count, what=name)
            limits.check(count or 0, _LARGEST_COUNT, what=name)
        given = {"--device": self.device, **counts}
        names = [name for name, value in given.items() if value is not None]
        if len(names) > 1:
            raise TwnccError(f"{names[0]} and {names[1]} both set the budget; give one")
        rate = self.sample_rate
        goal = Goal(clock=self.clock, fps=self.fps, stream=rate is not None, sample_rate=rate)
        if self.device is not None:
            return DeviceBudget(replace(goal, device=load_device(self.device)), raw)
        if self.max_luts is not None:
            goal = replace(goal, serial=True, target="xilinx")
            return CountBudget("LUTs", self.max_luts, goal, raw)
        rates = "--clock or --sample-rate" if rate else "--clock or --fps"
        if (self.clock or goal.has_rate) and self.max_adders:
            raise TwnccError(f"--max-adders counts the adders at full rate, so it takes no {rates}")
        if self.clock or goal.has_rate:
            raise TwnccError(
                f"{rates.replace(' or ', ' and ')} need a budget: give --device or --max-luts"
            )
        return CountBudget("adders", self.max_adders, goal, raw) if self.max_adders else None


def for_stream(budget: "AnyBudget", spec: DataSpec, *, signal: bool = False) -> "AnyBudget":
    """Of `gen --stream`, if the data has a hop or a `signal` maps to a signal, and no `fps` is set.

    On a device, the design keeps up with the data's own sample rate unless it was given another.
    """
    if budget is None or budget.goal.fps or not (spec.hop or signal):
        return budget
    rate = budget.goal.sample_rate or (spec.sample_rate if budget.goal.device else None)
    hop = None if signal else spec.hop
    return replace(budget, goal=replace(budget.goal, stream=True, hop=hop, sample_rate=rate))


@dataclass(frozen=True)
class CountBudget:
    """LUTs under `gen --serial --target xilinx`, or adders under a plain `gen`."""

    resource: str
    count: float
    goal: Goal
    raw: Format | None = None

    def __str__(self) -> str:
        return f"in {self.count:,.0f} {self.resource}{_rate(self.goal)}"

    def quote(self, network: Network, *, effort: str) -> Quote:
        network, in_luts = _whole(network, self.raw), self.resource == "LUTs"
        design = plan_design(network, self.goal, SearchOptions(effort, jobs=1))
        used = design.estimated_luts if in_luts else design.adders
        load = max(used, 1) * (_LUT_MARGIN if in_luts else 1) / self.count

        def cost(block: Block, family: Family) -> float:
            return block.resources(family).luts if in_luts else block.inventory().adders

        usage = Usage(self.resource, used, round(self.count), load <= 1, _dsps(design))
        return Quote(design, usage, load, cost, counts_bits=in_luts, free_dsps=in_luts)

    def part(self, share: float) -> Self:
        return replace(self, count=self.count * share)


@dataclass(frozen=True)
class DeviceBudget:
    """A `share` of the device's logic and block RAM, with room for the link if it has a board."""

    goal: Goal
    raw: Format | None = None
    share: float = 1.0

    @property
    def device(self) -> Device:
        assert self.goal.device
        return self.goal.device

    def __str__(self) -> str:
        part = "" if self.share == 1 else f"{self.share:.0%} of "
        return f"{part}{self.device.name}{_rate(self.goal)}"

    def quote(self, network: Network, *, effort: str) -> Quote:
        """Of the design on the device or, if there is none, on an endless one of its family.

        The scheduler decides what fits on rough adder graphs, so `effort` changes nothing.
        """
        network, limits = self.goal.form_of(_whole(network, self.raw)), self._limits()
        link, settings, graphs = self._link(network), self._settings(network), Graphs()
        fitting = Solver(network, graphs, self._room().without(link)).best(settings)
        design = fitting or Solver(network, graphs).best(settings)
        if design is None:
            raise CheckFailed(
                f"no design for {self.device.family.title} keeps up{_rate(self.goal)}"
            )

        def shares(resources: Resources) -> Reals:
            return np.array([limit.used(resources) / limit.capacity for limit in limits])

        needs = design.resources + link
        full = shares(needs)
        tightest = limits[full.argmax()]
        used, capacity = round(tightest.used(needs)), int(tightest.capacity)
        load = full.max()
        if tightest.resource == "block_ram":
            # The scheduler trades it for logic, the first limit, so a device is full when both are.
            load += _TRADED * (full[0] - load)
        load = min(load, _FULL_DEVICE) if fitting else max(load, _OVER_DEVICE)
        return Quote(
            design,
            Usage(tightest.title, used, capacity, fitting is not None, _dsps(design)),
            float(load),
            lambda block, family: float(full**2 @ shares(block.resources(family))),
        )

    def part(self, share: float) -> Self:
        return replace(self, share=self.share * share)

    def _room(self) -> Device:
        shared = ("luts", "flip_flops", "lut_ram", "block_ram")
        counts = {key: round(getattr(self.device, key) * self.share) for key in shared}
        return self.device.model_copy(update=counts)

    def _limits(self) -> list[Limit]:
        every = self._room().limits()
        return [limit for limit in every if limit.capacity and limit.resource not in _OPTIONAL]

    def _link(self, network: Network) -> Resources:
        if self.device.name not in BOARD_DEVICES:
            return Resources()
        try:
            _, queue = sizing.queue(self.device, sizing.input_bytes(network))
        except CheckFailed:
            return Resources()  # Such frames cannot come over the link.
        return sizing.reserved(network, queue)

    def _settings(self, network: Network) -> Settings:
        goal = self.goal
        clock, rates = goal.settings.clock_mhz, Rates(network, goal.settings, widen=not goal.stream)
        assert clock
        if wanted := rates.within(clock * 1e6 / (goal.frames_a_second(network) or _IDLE_FPS)):
            return wanted
        raise too_fast(goal, rates)


AnyBudget = DeviceBudget | CountBudget | None


def _whole(network: Network, raw: Format | None) -> Network:
    return network if raw is None else with_raw_input(network, raw)


def _dsps(design: Schedule) -> int:
    return round(design.resources.dsps)


def _rate(goal: Goal) -> str:
    parts = [part for part in (goal.clock and f"{goal.clock:g} MHz", goal.rate) if part]
    return f" at {' and '.join(parts)}" if parts else ""
