"""How long a preset trains for a budget, and in what batches."""

import numpy as np

from twncc.datasets.split import DataSplit
from twncc.ir.graph import Graph
from twncc.ir.ops import Weighted
from twncc.train.schema import Recipe

_MANY_FRAMES = 20_000
# Work is counted in multiplications. A value that a layer gives takes the time of so many, and a
# step has a fixed part.
_WORK_OF_A_VALUE, _WORK_OF_A_STEP = 35, 2.5e7
_MOST_WORK = 8e12
_MOST_STEPS_OF_A_TABLE = 10_000
_LEAST_EPOCHS, _MOST_EPOCHS, _MOST_EPOCHS_OF_A_TABLE = 12, 60, 320
_DECAYED_ROWS, _MOST_REGRESSION_RATE = 600, 0.016
_LEAST_BATCHES, _LEAST_BATCH = 8, 32


def suited_recipe(recipe: Recipe, graph: Graph, data: DataSplit) -> Recipe:
    """As many epochs as a fixed amount of arithmetic allows, so that all machines agree."""
    table = len(graph.input_shape) == 1
    keys: dict[str, float] = {"batch_size": recipe.batch_size}
    if len(data) >= _MANY_FRAMES and not table:
        # A small network cannot learn many frames by heart, so it does better with less noise.
        keys = {"shift": recipe.shift / 2, "weight_decay": recipe.weight_decay / 2}
        keys["batch_size"] = 2 * recipe.batch_size
    if table:
        # The fewer the rows, the sooner they are learnt by heart.
        keys["weight_decay"] = min(max(recipe.weight_decay, _DECAYED_ROWS / len(data)), 1.0)
    batch = min(keys["batch_size"], max(len(data) // _LEAST_BATCHES, _LEAST_BATCH))
    rate = recipe.learning_rate * (batch / keys["batch_size"]) ** 0.5
    keys["learning_rate"] = min(rate, _MOST_REGRESSION_RATE) if data.is_regression else rate
    work = sum(
        tensor.size * (len(layer.weights) + _WORK_OF_A_VALUE)
        for layer, tensor in zip(graph.layers, graph.tensors[1:], strict=True)
        if isinstance(layer, Weighted)
    )
    epochs = _MOST_WORK / (work + _WORK_OF_A_STEP / batch) / len(data)
    if table:
        epochs = min(epochs, _MOST_STEPS_OF_A_TABLE * batch / len(data))
    most = _MOST_EPOCHS_OF_A_TABLE if table else _MOST_EPOCHS
    keys |= {"batch_size": batch, "epochs": round(float(np.clip(epochs, _LEAST_EPOCHS, most)))}
    return recipe.model_copy(update=keys)
