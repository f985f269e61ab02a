"""One whole training: from an architecture and data to a network and its accuracy."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from twncc.datasets.scores import Scores
from twncc.datasets.split import DataSplit
from twncc.errors import CheckFailed
from twncc.fixed import Format, Reals
from twncc.ir.answers import score
from twncc.ir.graph import Network
from twncc.progress import Progress, log, silent
from twncc.train.architecture import Architecture
from twncc.train.backend import load_backend
from twncc.train.batches import sample
from twncc.train.budget import Budget, Usage
from twncc.train.outline import long_tailed, outline
from twncc.train.prices import Quoter
from twncc.train.recipes import suited_recipe
from twncc.train.rounding import Rounder, integer_outputs
from twncc.train.start import start_of
from twncc.train.streaming import overlapped, past_start_up
from twncc.train.targets import Units

if TYPE_CHECKING:
    from twncc.train.trainer import Trainer


@dataclass(frozen=True, eq=False)
class Trained:
    """With a budget, `architecture` has the depth that was chosen, and the first widths."""

    network: Network
    architecture: Architecture
    trainer: "Trainer"
    float_accuracy: float | None = None
    float_rmse: float | None = None
    usage: Usage | None = None


def train(
    architecture: Architecture,
    data: DataSplit,
    *,
    held_out: DataSplit | None,
    seed: int,
    budget: Budget | None = None,
    raw: Format | None = None,
    progress: Progress = silent,
) -> Trained:
    """Train and calibrate on `data`. `held_out` only scores the result.

    Raises `CheckFailed` if nothing fits `budget`, or if the network, with its input in the format
    `raw` where that is given, scores clearly below the Keras model.
    """
    data = overlapped(data)
    frames = sample(data, shape=architecture.shape)
    graph, _ = outline(architecture, frames)
    data, held_out = past_start_up(data, graph), held_out and past_start_up(held_out, graph)
    variants = [architecture]
    if long_tailed(frames).any():
        # Only training tells whether the answer lies in a column's tail or in the rest of it.
        log.info("a column has a long tail, so a second network is trained with that clipped")
        variants.append(replace(architecture, clips_tails=True))
    fitted, refusals = [], []
    for variant in variants:
        try:
            fitted.append(_fit(variant, data, frames, seed, budget, raw, progress))
        except CheckFailed as refusal:
            refusals.append(refusal)
    if not fitted:
        raise refusals[0]
    if len(fitted) > 1:
        fitted.sort(key=lambda trained: _error(integer_scores(trained.network, data)))
    accuracy, rmse = fitted[0].trainer.float_scores(fitted[0].network, held_out)
    return replace(fitted[0], float_accuracy=accuracy, float_rmse=rmse)


def train_on(trained: Trained, budget: Budget) -> Trained:
    """From a network that was trained for a budget, to one for a smaller `budget`."""
    recipe = trained.architecture.recipe
    shorter = recipe.model_copy(update={"epochs": -(-recipe.epochs // 2)})
    network, usage = trained.trainer.within(budget, shorter)
    return Trained(network, trained.architecture, trained.trainer, usage=usage)


def _fit(
    architecture: Architecture,
    data: DataSplit,
    frames: Reals,
    seed: int,
    budget: Budget | None,
    raw: Format | None,
    progress: Progress,
) -> Trained:
    units = None if data.targets is None or data.masks else Units.of(data.targets)
    rounder = Rounder(architecture.name, data, frames=frames, units=units, raw=raw)
    if budget:
        quoter = Quoter(budget, rounder.draft)
        architecture, start = start_of(architecture, quoter, frames, seed=seed, progress=progress)
        suiting = suited_recipe(architecture.recipe, start.latent.graph, data)
        recipe = architecture.recipe.model_copy(
            update=suiting.model_dump(include={*architecture.open_keys})
        )
        architecture = replace(architecture, recipe=recipe)
    load_backend(progress)
    from twncc.train.trainer import Trainer

    trainer = Trainer(data, frames, rounder, units, seed, progress)
    if budget is None:
        return Trained(trainer.ternary(architecture), architecture, trainer)
    network, usage = trainer.within(budget, architecture.recipe, start)
    return Trained(network, architecture, trainer, usage=usage)


def _error(scores: Scores) -> float:
    """The share of wrong answers, or the sum of each target's squared error over its variance."""
    if scores.accuracy is not None:
        return 1 - scores.accuracy
    return sum((target.rmse / (target.baseline_rmse or 1)) ** 2 for target in scores.targets)


def integer_scores(network: Network, data: DataSplit) -> Scores:
    if data.labels is None:
        return Scores()
    return score(network, integer_outputs(network, data), data)
