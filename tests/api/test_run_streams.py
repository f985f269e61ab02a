"""`run --stream`, on networks whose answers are plain to see."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from click.testing import CliRunner

from tests.networks import network
from twncc import TwnccError, run, save_network
from twncc.cli import main
from twncc.datasets.load import load_dataset
from twncc.datasets.spec import DataSpec, with_options
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Conv, Dense

# Whether four samples sum to less than zero, or to more.
SIGN = replace(
    network((4, 1), Dense("sum", np.array([[-1, 1]] * 4))),
    data=DataSpec(("low", "high"), columns=("x",), label=("state",), window=4, hop=2),
)
STEP = pd.DataFrame({"x": [-1, -2] * 4 + [3, 4] * 3, "state": ["low"] * 8 + ["high"] * 6})
# The mean of a sample and the one before it.
MEAN = Network(
    "mean",
    (Input((16, 1), Format(8, 7, signed=True)),),
    (Conv("mean", np.ones((2, 1), int), (2,), (1,), ((1, 0),), weight_frac=1),),
)
NOISE = np.random.default_rng(0).integers(-99, 100, 48) / 128
SMOOTH = (NOISE + np.append(0, NOISE[:-1])) / 2


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(net, words):
        save_network(net, ".", force=True)
        return CliRunner().invoke(main, ["run", *words.split()])

    return invoke


def test_classes_are_listed_against_time(command):
    STEP.to_csv("step.csv", index=False)
    words = "--data step.csv --stream --sample-rate 10"
    lines = [line.split() for line in command(SIGN, words).stdout.splitlines()]
    assert ["0.4", "0.8", "low", "3"] in lines and ["1.0", "1.4", "high", "3"] in lines
    summary = json.loads(command(SIGN, f"{words} --json -o out.npz").stdout)
    assert summary["answers"] == ["low"] * 3 + ["high"] * 3
    assert summary["stream"]["times"] == [0.4, 0.6, 0.8, 1.0, 1.2, 1.4]
    # The window that spans the change has an answer, but no label.
    assert [each["frames"] for each in summary["classes"]] == [3, 2]
    with np.load("out.npz") as saved:
        assert saved["output"][:, 1].tolist() == [-6, -6, -6, 4, 14, 14]
        assert saved["time"].tolist() == summary["stream"]["times"]
    assert command(SIGN, f"{words} -o out.npz").exit_code == 0


def test_the_hop_and_the_count_can_be_given():
    result = run(SIGN, STEP, stream=True, hop=5, frames=2)
    assert (result.output[:, 1].tolist(), result.stream.times.tolist()) == ([-6, -2], [4, 9])


def test_frames_follow_each_other_and_are_scored_where_they_lie():
    frames, labels = STEP.x.to_numpy()[:12].reshape(3, 4), np.array([0, 1, 1])
    result = run(SIGN, (frames, labels), stream=True, hop=1)
    assert (len(result.output), result.accuracy) == (9, 2 / 3)


def test_held_out_windows_are_scored_apart():
    x = np.random.default_rng(0).integers(1, 9, 80) * np.repeat([-1, 1], 40)
    table = pd.DataFrame({"x": x, "state": np.repeat(["low", "high"], 40)})
    given = with_options(table, {"label": "state", "window": 4, "hop": 2})
    spec = load_dataset(given, training=True, spec=DataSpec(SIGN.data.classes)).spec
    result = run(replace(SIGN, data=spec), table, stream=True, hop=1)
    # The last four of each class's windows cover ten rows.
    assert result.includes_training and [c.frames for c in result.held_out.classes] == [7, 7]


def test_a_signal_has_no_frame_edges_and_is_scored_beside_doing_nothing():
    for options, scored in [
        ({"stream": True}, np.s_[1:]),
        ({"window": 16}, np.arange(48) % 16 > 0),
    ]:
        result = run(MEAN, (NOISE, SMOOTH), **options)
        assert result.scores.rmse == 0
        assert result.scores.input_rmse == pytest.approx(
            np.mean((NOISE - SMOOTH)[scored] ** 2) ** 0.5
        )
    assert np.array_equal(run(MEAN, NOISE[:5], stream=True).output[:, 0] / 256, SMOOTH[:5])


def test_sound_goes_in_and_comes_out(command):
    soundfile.write("in.wav", NOISE, 8000)
    for _ in range(2):
        assert command(MEAN, "--data in.wav --stream -o out.wav").exit_code == 0
    sound, rate = soundfile.read("out.wav")
    assert rate == 8000 and np.array_equal(sound, SMOOTH)
    assert "would be lost" in command(MEAN, "--data out.wav --stream -o in.wav").stderr
    assert "pass --stream" in command(MEAN, "--data in.wav -o new.wav").stderr
    assert "at 8,000 Hz" in command(MEAN, "--data in.wav --stream --sample-rate 9").stderr


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones(3), {}, "has 3 samples, and the first answer needs 4"),
        (np.ones((2, 4, 3)), {}, r"has shape \[2, 4, 3\], and the network takes a signal of 1"),
        (STEP, {"window": 5}, "--window does not cut a stream; this network's frames have 4"),
        (STEP, {"output": "x.wav"}, "a WAV file needs a rate; give --sample-rate"),
        (STEP, {"output": "x.wav", "sample_rate": 5}, "here are 2.5 of 2; write an npz"),
        (STEP, {"hop": 0}, "--hop is 0"),
        (STEP, {"stream": False, "sample_rate": 5}, "needs --stream"),
    ],
)
def test_what_is_no_stream_is_refused(data, options, message):
    with pytest.raises(TwnccError, match=message):
        run(SIGN, data, **{"stream": True} | options)
