import logging

import numpy as np

from twncc.datasets.load import load_dataset
from twncc.datasets.synthetic import MODULATIONS, iq_frames


def test_the_set_says_that_it_is_synthetic_and_fits_the_network(caplog):
    caplog.set_level(logging.INFO, "twncc")
    data = load_dataset("synthetic-iq", training=True, shape=(5, 2))
    assert data.synthetic and "these frames are synthetic" in caplog.text
    assert (data.train.x.shape, data.test.x.shape) == ((6400, 5, 2), (1600, 5, 2))
    assert not np.array_equal(data.train.x[0], data.test.x[0])


def test_a_seed_gives_the_same_frames():
    assert np.array_equal(*(iq_frames(8, length=64, seed=3).x for _ in range(2)))


def test_frames_have_the_moments_of_their_modulations():
    split = iq_frames(80, length=1024, seed=0)
    signal = split.x[..., 0] + 1j * split.x[..., 1]

    def having(marks):
        return {name for n, name in enumerate(MODULATIONS) if marks[split.y == n].all()}

    assert having(abs(np.mean(abs(signal) ** 2, axis=1) - 1) < 0.35) == set(MODULATIONS)
    assert having(abs(np.mean(signal, axis=1)) > 0.55) == {"OOK", "AM"}
    assert having(abs(np.mean(signal**2, axis=1)) > 0.6) == {"OOK", "4ASK", "BPSK", "AM"}
    assert having(np.std(abs(signal), axis=1) < 0.23) == {"2FSK", "FM"}
