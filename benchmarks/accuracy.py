"""Train the reference networks at nu 1.3, and compare their test error with the targets."""

import argparse
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from twncc.api.planning import plan_design
from twncc.api.train import train_network
from twncc.cli.console import table

# The most that calibrated 8-bit activations may differ from float ones, in points.
GAP = 0.2


@dataclass(frozen=True)
class Case:
    arch: str
    error: float
    """The target, in percent."""
    act_bits: int | None = None
    fashion: bool = False
    adders: int | None = None


CASES = {
    "mlp": Case("mlp", 2.39),
    "lenet": Case("lenet", 0.88),
    "lenet4": Case("lenet", 0.96, act_bits=4),
    "fashion": Case(
        str(Path(__file__).with_name("fashion.toml")), 8.5, fashion=True, adders=15_000
    ),
}


def measure(case: Case, *, data: Path, folder: Path) -> tuple[list[object], bool]:
    """A row of the table, and whether the case met its targets."""
    start = time.process_time()
    result = train_network(
        folder, data=data, arch=case.arch, nu=1.3, act_bits=case.act_bits, force=True
    )
    minutes = (time.process_time() - start) / 60
    assert result.accuracy is not None and result.float_accuracy is not None
    error, float_error = (round(100 * (1 - x), 6) for x in (result.accuracy, result.float_accuracy))
    adders = plan_design(result.network).adders if case.adders else None
    met = (
        error <= case.error
        and (case.act_bits is not None or round(abs(error - float_error), 6) <= GAP)
        and (adders or 0) < (case.adders or 1)
    )
    errors = [f"{each:.2f}%" for each in (case.error, error, float_error)]
    return [*errors, adders, f"{minutes:.1f}", "met" if met else "MISSED"], met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parser.add_argument(
        "--fashion",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the IDX files of Debian's dataset-fashion-mnist",
    )
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("-o", "--output", type=Path, help="keep the networks in this folder")
    options = parser.parse_args()
    rows, passed = [], True
    with TemporaryDirectory() as scratch:
        for name in options.only:
            print(f"Training {name} ...", file=sys.stderr)
            data = options.fashion if CASES[name].fashion else options.corpus / "mnist.npz"
            folder = (options.output or Path(scratch)) / name
            row, met = measure(CASES[name], data=data, folder=folder)
            rows.append([name, *row])
            passed &= met
    header = ("network", "target", "integer error", "float error", "adders", "CPU minutes", "")
    print(table(header, rows))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
