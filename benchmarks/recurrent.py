"""A GRU of 32 units for the spoken digits, from plain Keras and from the preset, on a UP5K."""

import argparse
from pathlib import Path

import keras
import numpy as np
from devices import FITTED_HEADER, area_cells
from tables import write_table

import twncc

GOAL = {"device": "up5k", "clock": 12, "fps": 500}
EPOCHS, SIMULATED_FRAMES = 30, 300


def keras_gru(data: Path, path: Path) -> None:
    arrays = np.load(data)
    x, y = arrays["x_train"].astype(np.float32), arrays["y_train"]
    keras.utils.set_random_seed(0)
    scale = keras.layers.Normalization(mean=x.mean((0, 1)), variance=x.var((0, 1)))
    stack = keras.Input(x.shape[1:]), scale, keras.layers.GRU(32), keras.layers.Dense(10, "softmax")
    model = keras.Sequential(stack)
    rate = keras.optimizers.schedules.CosineDecay(0.01, EPOCHS * len(x) // 64)
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    model.fit(x, y, batch_size=64, epochs=EPOCHS, verbose=0)
    model.save(path)


def imported(data: Path, folder: Path) -> str:
    """Keras's accuracy."""
    if not (path := folder.with_suffix(".keras")).exists():
        keras_gru(data, path)
    twncc.import_model(path, folder, data=data, force=True)
    arrays = np.load(data)
    scores = keras.saving.load_model(path).predict(arrays["x_test"].astype(np.float32), verbose=0)
    return f"{np.mean(scores.argmax(axis=1) == arrays['y_test']):.2%}"


def trained(data: Path, folder: Path) -> str:
    if not folder.exists():
        twncc.train_network(folder, data=data, arch="gru")
    return ""


CASES = {"keras": ("Imported from Keras", imported), "preset": ("`--arch gru`", trained)}


def measure(name: str, options: argparse.Namespace) -> None:
    (title, make), folder = CASES[name], options.output / name
    original = make(data := options.corpus / "spoken_digits.npz", folder)
    manifest = twncc.generate(folder, folder / "rtl", **GOAL).manifest
    if "check" in options.parts:
        ran = twncc.run(folder, data)
        simulated = twncc.simulate(
            folder / "rtl", data=data, frames=SIMULATED_FRAMES, driver="compiled"
        )
        equal = (simulated.outputs == ran.output[list(simulated.indices)]).all(axis=1)
        header = "Network", "In Keras", "Integer model", "Exact in Verilator"
        row = title, original, f"{ran.accuracy:.2%}", f"{equal.sum()} of {len(equal)}"
        write_table("recurrent.md", "accuracy", header, [row])
    if "place" in options.parts:
        result = twncc.synthesize(folder / "rtl", place=True)
        area, clock = area_cells(manifest, result.total.resources), result.placement.clock_mhz
        write_table("recurrent.md", "fitted", FITTED_HEADER, [(title, *area, f"{clock:.1f} MHz")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parser.add_argument(
        "--parts", nargs="*", choices=["check", "place"], default=["check", "place"]
    )
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("-o", "--output", type=Path, default=Path("build/recurrent"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        measure(name, options)


if __name__ == "__main__":
    main()
