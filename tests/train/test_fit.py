import keras
import numpy as np
import pytest

from tests.train.toy import stripes
from twncc.datasets.split import DataSplit
from twncc.errors import TwnccError
from twncc.io.scratch import cache_folder
from twncc.train.fit import fit, predict
from twncc.train.layers import TernaryDense
from twncc.train.schema import Recipe

DATA = DataSplit(*stripes(200, seed=0))
RECIPE = Recipe(epochs=4, batch_size=20, learning_rate=0.03, shift=0.0, flip=True)


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("TWNCC_CACHE", str(tmp_path))
    return cache_folder("checkpoints")


def fitted(*, stop_at=None, data=DATA):
    """A user's own model, with dropout and a softmax, and the steps that it was trained for."""
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Flatten(),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.Dropout(0.1, seed=1),
            TernaryDense(4, kernel_initializer=keras.initializers.HeNormal(2)),
        ]
    )
    steps = []

    def progress(task, done, total):
        if done == stop_at:
            raise KeyboardInterrupt
        steps.append(done)

    fit(model, data, RECIPE, progress=progress)
    return model, steps


def test_an_interrupted_run_resumes_to_the_same_weights(checkpoints):
    whole, _ = fitted()
    assert np.mean(predict(whole, DATA).argmax(-1) == DATA.y) > 0.95
    with pytest.raises(KeyboardInterrupt):
        fitted(stop_at=25)
    resumed, steps = fitted()
    assert steps == list(range(21, 41))
    assert all(map(np.array_equal, resumed.get_weights(), whole.get_weights()))
    assert not list(checkpoints.iterdir())


def test_a_checkpoint_that_is_damaged_or_of_other_data_is_not_used(checkpoints):
    with pytest.raises(KeyboardInterrupt):
        fitted(stop_at=25)
    assert fitted(data=DataSplit(*stripes(200, seed=1)))[1][0] == 1
    (path,) = checkpoints.iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert fitted()[1][0] == 1


def test_divergence_is_reported():
    with pytest.raises(TwnccError, match="diverged in epoch 1"):
        fitted(data=DataSplit(DATA.x * np.float32(1e36), DATA.y))
