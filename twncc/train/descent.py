"""Training while the budget falls, from a dense network to one that the scheduler says fits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from twncc.datasets.split import DataSplit
from twncc.errors import CheckFailed
from twncc.fixed import Reals
from twncc.ir.graph import Graph, Network
from twncc.progress import Progress, log
from twncc.train.batches import batch_count
from twncc.train.budget import Budget, Quote, Usage
from twncc.train.checkpoint import Checkpoint
from twncc.train.latent import Latent
from twncc.train.market import Market
from twncc.train.prices import Bill, Choice, Prices, Quoter, load_of
from twncc.train.schema import Recipe
from twncc.train.start import Start
from twncc.train.student import Student

# As shares of the training: when the budget falls, and when weights go from real to rounded.
_FALL, _BLEND = (0.03, 0.45), (0.25, 0.55)
# The prices are read anew; the fit is checked; the rounded weights are held; the means are fixed.
_REPRICE, _CHECK, _HOLD, _FREEZE = 0.3, 0.7, 0.9, 0.94
_ROUNDS = 80
_LEAST_STEPS_A_ROUND = 4
# Biases still move after the last landing, and the cost with them.
_LOADS = (0.975, 0.995)
_AIM = sum(_LOADS) / 2
# The shares of the budget that are aimed at, until the finished network fits.
_SHARES = (1.0, 0.97, 0.9)
_TRIES, _MOST_TRIES = 4, 12
# A design that takes less of its budget has fallen short.
_FULL = 0.9
# Fisher's estimate must follow the network as it thins.
_SQUARES_DECAY = 0.99
_MEASURED_POSITIONS, _LEAST_MEASURED_FRAMES = 1 << 15, 16


class Fitted(NamedTuple):
    student: Student
    network: Network
    usage: Usage


@dataclass(frozen=True, eq=False)
class Descent:
    """Trains on `data`, of which `frames` is a sample. `fit` is `fit.fit`, with its other options.

    `draft` makes a network for the scheduler to price, and `finish` the one that is kept.
    """

    data: DataSplit
    frames: Reals
    fit: Callable[..., Checkpoint]
    draft: Callable[[Graph], Network]
    finish: Callable[[Student], Network]
    progress: Progress

    def into(self, budget: Budget, start: Start, recipe: Recipe) -> Fitted:
        """The finished network that takes most of `budget` and fits. Else raises `CheckFailed`."""
        fullest: Fitted | None = None
        for tries, share in enumerate(_SHARES, 1):
            # With a network to fall back on, there is no need to aim low.
            quoter = Quoter(budget.part(1.0 if fullest else share), self.draft)
            student, landed = self._run(quoter, start, recipe)
            usage = budget.quote(network := self.finish(student), effort="default").usage
            if usage.fits and not (fullest and fullest.usage.share > usage.share):
                fullest = Fitted(student, network, usage)
            # One that was short from its first landing on has nothing more to buy.
            if tries == len(_SHARES) or (fullest and not fullest.usage.share < _FULL <= landed):
                break
            then = "trained on to spend the rest" if usage.fits else "thinned and trained on"
            log.info(f"the trained network needs {usage}, so it is {then}")
            start = resumed(student, Quoter(budget, self.draft), self.frames)
            brief = {"epochs": -(-recipe.epochs // 4), "learning_rate": recipe.learning_rate / 3}
            recipe = recipe.model_copy(update=brief)
        if fullest is None:
            raise CheckFailed(f"no trained network fits {budget}: the last needs {usage}")
        return fullest

    def _run(self, quoter: Quoter, start: Start, recipe: Recipe) -> tuple[Student, float]:
        """Also gives the share of the budget that was taken at the end of its fall."""
        total = batch_count(self.data, recipe) * recipe.epochs
        first = max(load_of(start.latent, Choice.of(start.latent), start.prices) / _AIM, 1)
        every = max(total // _ROUNDS, _LEAST_STEPS_A_ROUND)
        reprice, landing, check, hold = (
            max(int(share * total), 1) for share in (_REPRICE, _FALL[1], _CHECK, _HOLD)
        )
        land = partial(self._land, quoter=quoter, least=start.least)

        def before_step(step: int, _: int) -> None:
            done = step / total
            if step % _LEAST_STEPS_A_ROUND == 0 or step in (landing, hold, total):
                blend = 1.0 if start.rounded else float(np.interp(done, _BLEND, (0, 1)))
                student.set(blend=blend, frozen=done >= _FREEZE)
            if step == reprice < landing:
                bill = Bill.of(now := student.latent(), quoter(now))
                student.prices = bill.prices_over(start.least)
            if step in (check, hold) and step > landing:
                latent, student.prices = land(student, settled=True, returns=step < hold)[:2]
                student.load(latent.holding(step == hold))
            # A new model's gradients need some steps to be measured.
            elif step % every == 0 and 0 < step < hold and not 0 <= step - landing < every / 2:
                left = float(np.interp(done, _FALL, (1, 0)))
                market = self._market(student, settled=step > landing)
                student.load(market.within(_AIM * first**left**2))

        def stage(steps: range) -> Checkpoint:
            return self.fit(
                student.model,
                self.data,
                recipe,
                steps=steps,
                squares_decay=_SQUARES_DECAY,
                prepare=student.prepare,
                before_step=before_step,
                key=(quoter.budget, start.rounded, self.frames.sum()),
            )

        student = Student(start.latent, start.prices)
        checkpoint = stage(range(landing))
        latent, prices, usage = land(student, settled=False)
        # The rest is quicker without the channels that were dropped.
        student = Student(latent.compact(), prices)
        stage(range(landing, total))
        checkpoint.remove()
        return student, usage.share

    def _market(self, student: Student, **rules: bool) -> Market:
        positions = self.frames[0, ..., 0].size
        frames = self.frames[: max(_MEASURED_POSITIONS // positions, _LEAST_MEASURED_FRAMES)]
        return Market(student.latent(), frames, student.prices, **rules)

    def _land(
        self, student: Student, *, quoter: Quoter, least: Bill, **rules: bool
    ) -> tuple[Latent, Prices, Usage]:
        """The largest that the scheduler was seen to fit, its prices, and what it takes."""
        prices, load, fitting, over = student.prices, _AIM, 0.0, inf
        market = self._market(student, **rules)
        tried: dict[float, tuple[Latent, Quote]] = {}
        for tries in range(1, _MOST_TRIES + 1):
            self.progress("Fitting the budget", tries - 1, _MOST_TRIES)
            trial = market.within(load)
            if (key := load_of(trial, Choice.of(trial), prices)) not in tried:
                tried[key] = trial, quoter(trial, "default")
            found = tried[key][1].load
            fitting, over = (load, over) if found <= _LOADS[1] else (fitting, load)
            full = any(seen.load <= 1 and seen.usage.share >= _FULL for _, seen in tried.values())
            if _LOADS[0] <= found <= _LOADS[1] or (fitting and full and tries >= _TRIES):
                break
            # Costs rise in stairs, so each miss takes a longer stride.
            load *= (_AIM / found) ** (1 + tries // 2 / 2)
            load = load if fitting < load < over else sqrt(fitting * over)
        self.progress("Fitting the budget", _MOST_TRIES, _MOST_TRIES)
        trial, quote = min(tried.values(), key=lambda x: (x[1].load > 1, abs(x[1].load - _AIM)))
        return trial, Bill.of(trial, quote).prices_over(least), quote.usage


def resumed(student: Student, quoter: Quoter, frames: Reals) -> Start:
    latent = student.latent().compact().holding(False)
    start = Start.of(latent, Bill.of(latent, quoter(latent, "default")), quoter, frames)
    return replace(start, rounded=True)
