"""Train a float Keras classifier, and measure what importing it costs with and without data."""

import argparse
import time
from tempfile import TemporaryDirectory

import numpy as np

from twncc import import_model, run
from twncc.cli.console import table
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

    from twncc.train.fit import fit, predict_classes

    keras.utils.set_random_seed(0)
    stack = [keras.Input((28, 28, 1)), layers.Rescaling(1 / 255)]
    for filters in (8, 16, 32):
        stack += [layers.Conv2D(filters, 3, padding="same"), layers.MaxPooling2D()]
        stack += [layers.BatchNormalization(momentum=0.9), layers.ReLU()]
    model = keras.Sequential([*stack, layers.Flatten(), layers.Dense(10)])
    dataset = load_dataset(options.data, training=True)
    assert dataset.train is not None
    fit(model, dataset.train, Recipe(epochs=options.epochs))
    accuracy = np.mean(predict_classes(model, dataset.test) == dataset.test.y)
    rows = [("Keras, float weights", f"{accuracy:.2%}", None)]
    for name, data in (("imported without data", None), ("imported with data", options.data)):
        with TemporaryDirectory() as folder:
            start = time.process_time()
            network = import_model(model, folder, data=data, epochs=options.epochs).network
            seconds = round(time.process_time() - start)
        rows.append((name, f"{run(network, options.data).accuracy:.2%}", seconds))
    print(table(("model", f"accuracy on {len(dataset.test):,}", "CPU seconds"), rows))


if __name__ == "__main__":
    main()
