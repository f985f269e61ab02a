"""Train a float Keras classifier, and measure what each way of importing it costs."""

import argparse
from tempfile import TemporaryDirectory

import numpy as np
from tables import write_table

from twncc import import_model, run
from twncc.datasets.load import load_dataset
from twncc.progress import log
from twncc.train.backend import load_quietly
from twncc.train.schema import Recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="mnist5k", help="labelled 28 x 28 images of 10 classes")
    parser.add_argument("--epochs", type=int, default=10, help="of training and of fine-tuning")
    options = parser.parse_args()
    log.setLevel("ERROR")
    load_quietly()
    import keras
    from keras import layers

    from twncc.train.fit import fit, predict

    keras.utils.set_random_seed(0)
    stack = [keras.Input((28, 28, 1)), layers.Rescaling(1 / 255)]
    for filters in (8, 16, 32):
        stack += [layers.Conv2D(filters, 3, padding="same"), layers.MaxPooling2D()]
        stack += [layers.BatchNormalization(momentum=0.9), layers.ReLU()]
    model = keras.Sequential([*stack, layers.Flatten(), layers.Dense(10)])
    dataset = load_dataset(options.data, training=True)
    assert dataset.train is not None
    fit(model, dataset.train, Recipe(epochs=options.epochs))
    accuracy = np.mean(predict(model, dataset.test).argmax(-1) == dataset.test.y)
    rows = [("The model in Keras", "Float", f"{accuracy:.1%}")]
    ways = {
        "No options": {},
        "`--data`": {"data": options.data},
        "`--data --epochs`": {"data": options.data, "epochs": options.epochs},
        "`--data --nu 0.7`": {"data": options.data, "epochs": options.epochs, "nu": 0.7},
    }
    for name, settings in ways.items():
        with TemporaryDirectory() as folder:
            result = import_model(model, folder, **settings)
        weights = ", ".join(layer.weights for layer in result.layers if layer.weights)
        rows.append((name, weights, f"{run(result.network, options.data).accuracy:.1%}"))
    scored = f"Accuracy on {len(dataset.test):,} held-out MNIST digits"
    write_table(
        "importing.md", "ways", ("Import with", "Bits of each layer's weights", scored), rows
    )


if __name__ == "__main__":
    main()
