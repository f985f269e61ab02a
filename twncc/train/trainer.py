"""Training a Keras model, with or without a budget, and making a faithful network of it."""

from functools import partial

from twncc.datasets.accuracy import classes_of, share_right
from twncc.datasets.scores import regression_scores
from twncc.datasets.split import DataSplit
from twncc.errors import CheckFailed
from twncc.fixed import Reals
from twncc.ir.graph import Network
from twncc.ir.ops import Weighted
from twncc.progress import Progress
from twncc.train.architecture import Architecture
from twncc.train.budget import Budget, Usage
from twncc.train.descent import Descent, resumed
from twncc.train.fit import cross_entropy, fit, predict, scored_squared_error
from twncc.train.model import Learner
from twncc.train.prices import Quoter
from twncc.train.pruning import Pruner
from twncc.train.rounding import Rounder
from twncc.train.schema import Recipe
from twncc.train.start import Start
from twncc.train.student import Student
from twncc.train.targets import Units


class Trainer:
    """`frames` is a sample of `data`, and `units` are those of a regression."""

    _learnt: Learner | Student

    def __init__(
        self,
        data: DataSplit,
        frames: Reals,
        rounder: Rounder,
        units: Units | None,
        seed: int,
        progress: Progress,
    ) -> None:
        self._data = units.standardised(data) if units else data
        self._frames, self._rounder, self._units = frames, rounder, units
        self._seed, self._progress = seed, progress
        loss = scored_squared_error(self._data) if units else cross_entropy
        self._fit = partial(fit, seed=seed, loss=loss, progress=progress)

    def ternary(self, architecture: Architecture) -> Network:
        """With the sizes that `architecture` gives."""
        learner = Learner(architecture, frames=self._frames, seed=self._seed)
        self._fit(
            learner.model,
            self._data,
            architecture.recipe,
            prepare=learner.prepare,
            before_step=Pruner(learner.products),
            key=(architecture.top.input_bits, architecture.clips_tails),
        )
        return self._finish(learner)

    def within(
        self, budget: Budget, recipe: Recipe, start: Start | None = None
    ) -> tuple[Network, Usage]:
        """With no `start`, it goes on from the network that it last trained for a budget."""
        draft = self._rounder.draft
        if start is None:
            assert isinstance(self._learnt, Student)
            start = resumed(self._learnt, Quoter(budget, draft), self._frames)
        descent = Descent(self._data, self._frames, self._fit, draft, self._finish, self._progress)
        self._learnt, network, usage = descent.into(budget, start, recipe)
        return network, usage

    def float_scores(
        self, network: Network, held_out: DataSplit | None
    ) -> tuple[float | None, float | None]:
        """The Keras model's accuracy, or its RMSE. `CheckFailed` if `network` is clearly worse."""
        if held_out is None or held_out.labels is None:
            return None, None
        outputs = self._predict(held_out)
        self._rounder.check(network, outputs, held_out, split="held-out")
        if self._units is None:
            scores = outputs.reshape(-1, outputs.shape[-1])
            return share_right(classes_of(scores), held_out.class_numbers), None
        return None, regression_scores(outputs, held_out).rmse

    def _predict(self, data: DataSplit) -> Reals:
        outputs = predict(self._learnt.model, data, prepare=self._learnt.prepare)
        return self._units.mean + self._units.scale * outputs if self._units else outputs

    def _finish(self, learnt: Learner | Student) -> Network:
        self._learnt, graph = learnt, learnt.graph()
        for layer in graph.layers:
            if isinstance(layer, Weighted) and not layer.weights.any():
                raise CheckFailed(f"{layer.name} has no weight left; lower nu")
        self._progress("Calibrating", 0, 1)
        network = self._rounder.faithful(graph, self._predict)
        self._progress("Calibrating", 1, 1)
        return network
