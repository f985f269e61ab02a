"""Train the reference networks, and hold their test accuracy and their size to the targets."""

import argparse
import json
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from sklearn import datasets
from tables import write_table

from twncc.api.gen import generate
from twncc.api.synth import synthesize
from twncc.api.train import train_network
from twncc.datasets.load import load_dataset
from twncc.train.job import integer_scores

# The most that calibrated 8-bit activations may differ from float ones.
GAP = 0.002
RECORD = "measured.json"


@dataclass(frozen=True)
class Case:
    title: str
    data: str
    options: dict[str, Any]
    accuracy: float = 0.0
    """The target for the mean over the seeds."""
    seeds: int = 5

    @property
    def budgeted(self) -> bool:
        return "arch" not in self.options


def in_luts(title: str, data: str, luts: int, accuracy: float = 0.0) -> Case:
    return Case(f"{title}, `--max-luts {luts}`", data, {"max_luts": luts}, accuracy)


CASES = {
    "mlp": Case("`mlp`", "mnist.npz", {"arch": "mlp"}, 0.9761),
    "lenet": Case("`lenet`", "mnist.npz", {"arch": "lenet"}, 0.9912),
    "lenet4": Case(
        "`lenet`, `--act-bits 4`", "mnist.npz", {"arch": "lenet", "act_bits": 4}, 0.9904
    ),
    "letter5k": in_luts("Letter", "letter/letter.npz", 5000, 0.85),
    "letter10k": in_luts("Letter", "letter/letter.npz", 10000, 0.927),
    "digits": in_luts("MNIST", "mnist.npz", 2500, 0.991),
    "fashion": in_luts("Fashion-MNIST", "fashion", 4000, 0.915),
    "spoken": Case(
        "Spoken digits, `--device up5k --clock 12 --fps 1000`",
        "spoken_digits.npz",
        {"device": "up5k", "clock": 12, "fps": 1000},
        0.989,
    ),
    "cifar": Case(
        "CIFAR-10 as JPEG, `--device ecp5-25k --clock 50 --fps 1000`",
        "cifar10_jpeg.tar.xz",
        {"device": "ecp5-25k", "clock": 50, "fps": 1000},
        seeds=1,
    ),
    "optical": in_luts("scikit-learn's 8x8 digits, as a table", "load_digits", 3000),
    "cancer": in_luts("scikit-learn's breast cancer", "load_breast_cancer", 600),
    "friedman": in_luts("Friedman's first regression, with noise of 0.5", "make_friedman1", 3000),
}


def data_of(case: Case, options: argparse.Namespace, scratch: Path) -> Any:
    if case.data.endswith(".tar.xz"):
        shutil.unpack_archive(options.corpus / case.data, scratch / "images", filter="data")
        return scratch / "images"
    if case.data == "make_friedman1":
        return datasets.make_friedman1(6000, noise=0.5, random_state=1)
    if case.data.startswith("load_"):
        return getattr(datasets, case.data)(return_X_y=True)
    return options.fashion if case.data == "fashion" else options.corpus / case.data


def train(case: Case, data: Any, *, seed: int, folder: Path) -> dict[str, Any]:
    start = time.process_time()
    result = train_network(folder, data=data, seed=seed, force=True, **case.options)
    minutes = (time.process_time() - start) / 60
    # `train` leaves out test frames that repeat training frames, and published figures do not.
    scores = integer_scores(result.network, load_dataset(data, training=True).test)
    run = {"accuracy": scores.accuracy, "rmse": scores.rmse, "minutes": minutes}
    return run | {"float_accuracy": result.float_accuracy, "usage": str(result.usage)}


def build(case: Case, folder: Path) -> dict[str, Any]:
    """The design's size in words, and whether that is within the budget."""
    budget = case.options
    goal = budget if "device" in budget else {"serial": True, "target": "xilinx"}
    manifest = generate(folder, folder / "rtl", jobs=1, **goal).manifest
    result = synthesize(folder / "rtl", place="device" in budget, jobs=1)
    if placed := result.placement:
        fps = budget["clock"] * 1e6 / manifest.cycles_per_frame
        design = f"{fps:,.0f} frames a second, routed at {placed.clock_mhz:.1f} MHz"
        within = fps >= budget["fps"] and placed.clock_mhz >= budget["clock"]
        return {"design": design, "within": within}
    area = result.total
    design = f"{area.luts:,} LUTs, {area.flip_flops:,} flip-flops, {area.dsps} DSPs"
    within = 0.9 <= area.luts / budget["max_luts"] <= 1
    return {"design": f"{design}, {manifest.latency:,} clocks", "within": within}


def publish(case: Case, runs: dict[int, dict[str, Any]]) -> bool:
    """Write the case's row, and say whether it meets its targets."""
    minutes = f"{mean(run['minutes'] for run in runs.values()):.1f}"
    if not case.budgeted:
        integer, floats = (
            mean(run[key] for run in runs.values()) for key in ("accuracy", "float_accuracy")
        )
        scores = (f"{score:.2%}" for score in (integer, floats, case.accuracy))
        header = "Network", "Integer", "Float", "Target", "CPU minutes"
        write_table("training.md", "presets", header, [(case.title, *scores, minutes)])
        return integer >= case.accuracy and round(abs(integer - floats), 8) <= GAP
    if errors := [run["rmse"] for run in runs.values() if run["rmse"] is not None]:
        accuracy, scores = 0.0, (f"RMSE {mean(errors):.2f}", f"{max(errors):.2f}")
    else:
        right = [run["accuracy"] for run in runs.values()]
        accuracy, scores = mean(right), (f"{mean(right):.2%}", f"{min(right):.2%}")
    built = [run for run in runs.values() if "design" in run]
    design = built[0]["design"] if built else f"Estimated: {runs[min(runs)]['usage']}"
    header = (
        "Data and options",
        "Seeds",
        "Mean",
        "Worst",
        "The first seed's design",
        "CPU minutes a run",
    )
    write_table(
        "budgets.md", "budgets", header, [(case.title, len(runs), *scores, design, minutes)]
    )
    return round(accuracy, 8) >= case.accuracy and all(run["within"] for run in built)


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
    parser.add_argument(
        "--seeds",
        nargs="+",
        type=int,
        help="[default: 0 to 4 with a budget, but for cifar; else 0]",
    )
    parser.add_argument("--build", nargs="*", type=int, default=[0], help="the seeds to synthesise")
    parser.add_argument(
        "-o", "--output", type=Path, help="keep the networks here, and reuse those that are there"
    )
    options = parser.parse_args()
    missed = []
    with TemporaryDirectory() as scratch:
        for name in options.only:
            case, runs = CASES[name], {}
            for seed in options.seeds or range(case.seeds if case.budgeted else 1):
                folder = (options.output or Path(scratch)) / f"{name}_seed{seed}"
                if (record := folder / RECORD).exists():
                    run = json.loads(record.read_text())
                else:
                    data = data_of(case, options, Path(scratch))
                    run = train(case, data, seed=seed, folder=folder)
                    record.write_text(json.dumps(run))
                if case.budgeted and seed in options.build and "design" not in run:
                    run |= build(case, folder)
                record.write_text(json.dumps(run))
                print(name, seed, run, file=sys.stderr)
                runs[seed] = run
            if not publish(case, runs):
                missed.append(name)
    if missed:
        print(f"Missed the target: {', '.join(missed)}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
