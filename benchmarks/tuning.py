"""What the corpus's float models reach with ternary or few-bit weights, on held-out frames."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from corpus import MODELS
from tables import write_table

from twncc import import_model
from twncc.progress import log


def main() -> None:
    floats = [name for name, model in MODELS.items() if "weight_bits" in model.options]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parser.add_argument("--only", nargs="+", choices=floats, default=floats)
    parser.add_argument("--weight-bits", nargs="*", type=int, default=[8, 4])
    parser.add_argument("--epochs", nargs="*", type=int, default=[0, 10], help="of fine-tuning")
    options = parser.parse_args()
    log.setLevel("ERROR")
    trials = {"by default": {}}
    trials |= {f"`--weight-bits {bits}`": {"weight_bits": bits} for bits in options.weight_bits}
    trials |= {
        f"`--nu 0.7 --epochs {epochs}`": {"nu": 0.7, "epochs": epochs} for epochs in options.epochs
    }
    rows = []
    for name in options.only:
        file, data = (options.corpus / path for path in (MODELS[name].file, MODELS[name].data))
        for weights, settings in trials.items():
            with TemporaryDirectory() as folder:
                start = time.process_time()
                result = import_model(file, folder, data=data, **settings)
            accuracies = (
                f"{accuracy:.1%}" for accuracy in (result.source_accuracy, result.accuracy)
            )
            seconds = round(time.process_time() - start)
            rows.append((f"`{name}`, {weights}", result.frames, *accuracies, seconds))
    header = "Model", "Held-out frames", "Source", "Integer network", "CPU seconds"
    write_table("importing.md", "weights", header, rows)


if __name__ == "__main__":
    main()
