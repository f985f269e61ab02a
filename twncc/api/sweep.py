"""Training over several settings, to trade accuracy against area."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from twncc import __version__, limits
from twncc.adders.search import check_effort
from twncc.api.budget import BudgetOptions, for_stream
from twncc.api.goal import Goal
from twncc.api.jobs import run_jobs
from twncc.api.planning import SearchOptions, plan_design
from twncc.api.train import training_data
from twncc.datasets.holdout import hold_out
from twncc.datasets.load import DEFAULT
from twncc.datasets.spec import Data, DataOptions, with_options
from twncc.datasets.split import DataSplit
from twncc.errors import CheckFailed, TwnccError
from twncc.io.destination import check_destination
from twncc.io.files import PathLike
from twncc.ir.graph import Network
from twncc.ir.load import load_network
from twncc.ir.ops import Weighted
from twncc.ir.save import refuse_overwrite
from twncc.passes.convert import convert
from twncc.progress import Progress, each_note_once, log, silent
from twncc.train.architecture import Architecture, ArchSource, read_architecture
from twncc.train.batches import fingerprint, sample
from twncc.train.budget import Budget
from twncc.train.front import PLOT, draw_front
from twncc.train.job import Trained, integer_scores, train, train_on
from twncc.train.points import (
    TABLE,
    Estimate,
    PointScores,
    Record,
    Setting,
    SweepPoint,
    best_point,
    key_of,
    make_points,
    read_record,
    write_record,
    write_table,
)
from twncc.train.start import thinned, untrained

_VALIDATION_SHARE = 1 / 6
_NU = (0.7, 1.0, 1.3, 1.6)
_SHARES = (0.4, 0.6, 0.8, 1.0)


@dataclass(frozen=True)
class SweepResult:
    """Every point, the paths of the CSV table and the plot, and the most accurate point that fits.

    `best` is chosen on the validation split, and is None if nothing fits.
    """

    points: tuple[SweepPoint, ...]
    best: SweepPoint | None
    table: Path
    plot: Path
    synthetic: bool


def run_sweep(
    output: PathLike = "sweep",
    *,
    nu: Sequence[float] | None = None,
    act_bits: Sequence[int | None] = (None,),
    shares: Sequence[float] | None = None,
    data: Data = DEFAULT,
    arch: ArchSource | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: PathLike | None = None,
    clock: float | None = None,
    fps: float | None = None,
    sample_rate: float | None = None,
    max_luts: int | None = None,
    serial: bool = False,
    input_interval: int = 1,
    effort: str = "default",
    jobs: int | None = None,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress = silent,
    **reading: Unpack[DataOptions],
) -> SweepResult:
    """Train a network for each mix of `nu`, `act_bits` and `shares`, in folders under `output`.

    A share is a part of the budget, `device` or `max_luts`, for which a network is sized as by
    `train_network`. With neither `nu` nor `shares`, a sweep for a device takes four shares, and any
    other four values of nu.

    A sixth of the training split is held out for validation. `data`, `arch`, `epochs` and `seed`
    are as for `train_network`; `serial`, `input_interval` and `effort` describe the design whose
    area is estimated. Jobs run in `jobs` local processes or on the Dask scheduler at `cluster`.
    Finished points are reused. Those trained with other settings, and files in the way that no
    sweep wrote, are refused unless `force` is set.
    """
    folder = Path(output)
    if nu is None and shares is None:
        nu, shares = (_NU, None) if device is None else (None, _SHARES)
    settings = _settings(nu, act_bits, shares)
    _check_options(max_luts=max_luts, input_interval=input_interval, effort=effort)
    # Without shares, `max_luts` only picks among the networks.
    sized_luts = max_luts if shares is not None and device is None else None
    if device is None and sized_luts is None:
        if shares is not None:
            raise TwnccError("--shares are parts of a budget: give --device or --max-luts")
        if clock or fps or sample_rate is not None:
            rate = "--fps" if sample_rate is None else "--sample-rate"
            raise TwnccError(f"--clock and {rate} need --device, or --max-luts with --shares")
    budget = BudgetOptions(device, clock, fps, sample_rate, sized_luts).read()
    if budget and input_interval > 1:
        raise TwnccError("with a budget, give the rate by --fps and not by --input-interval")
    limits.check_seed(seed)
    refuse_overwrite(folder, force=True)
    table, plot = folder / "sweep.csv", folder / "sweep.png"
    check_destination(table, TABLE, force=force)
    check_destination(plot, PLOT, force=force)
    whole, dataset = training_data(with_options(data, reading), arch=arch)
    test, synthetic = dataset.test, dataset.synthetic
    budget = for_stream(budget, dataset.spec, signal=whole.per_sample)
    with each_note_once():
        architectures = {
            name: read_architecture(
                arch,
                whole,
                test,
                nu=setting.nu,
                act_bits=setting.act_bits,
                epochs=epochs,
                budgeted=setting.share is not None,
                hop=dataset.spec.hop,
            )
            for name, setting in settings.items()
        }
    parts = {
        name: budget.part(setting.share)
        for name, setting in settings.items()
        if budget and setting.share
    }
    if budget and not parts:
        # A rate that no design reaches would otherwise be refused only after the training.
        first = next(iter(architectures.values()))
        frames = sample(whole, shape=first.shape)
        graph = thinned(untrained(first, frames, seed=seed), frames).exported()
        budget.quote(convert(graph, frames, name=first.name).network, effort="fast")
    splits = (*hold_out(whole, fraction=_VALIDATION_SHARE), test)
    source = (fingerprint(whole), fingerprint(test), seed)
    keys = {
        name: key_of(fitted.top, fitted.recipe, settings[name], parts.get(name), source)
        for name, fitted in architectures.items()
    }
    records = {
        name: record
        for name, key in keys.items()
        if (record := read_record(folder / name, training_key=key, force=force))
    }
    if records:
        log.info(f"{len(records)} of {len(keys)} networks are already trained in {folder}")

    def results(task: str, function: Callable[..., Any], calls: dict[str, Any]) -> Iterator[Any]:
        finished = run_jobs(function, calls.values(), cluster=cluster, jobs=jobs)
        if calls:
            progress(task, 0, len(calls))
        for done, (index, result) in enumerate(finished, 1):
            yield list(calls)[index], result
            progress(task, done, len(calls))

    # The shares of one setting are one training, whose budget falls from each to the next.
    falls: dict[str, list[str]] = {}
    for name in sorted(keys, key=lambda name: -(settings[name].share or 1)):
        if name not in records:
            falls.setdefault(settings[name]._replace(share=None).folder, []).append(name)
    trainings = {
        fall: (architectures[names[0]], *splits, seed, [parts.get(name) for name in names])
        for fall, names in falls.items()
    }
    refusals = {}
    for fall, outcomes in results("Training", _train_points, trainings):
        for name, outcome in zip(falls[fall], outcomes, strict=True):
            if isinstance(outcome, CheckFailed):
                refusals[name] = outcome
                continue
            network, scores = outcome
            records[name] = Record(keys[name], scores)
            write_record(folder / name, records[name], network=replace(network, data=dataset.spec))

    if not records:
        raise refusals[max(refusals, key=lambda name: settings[name].share or 0)]
    for name, refusal in refusals.items():
        log.warning(f"{name} is left out: {refusal}")

    design = (serial, input_interval, effort, budget)
    design_key = key_of(design, __version__)
    plans = {
        name: (load_network(folder / name), settings[name].share or 1, *design)
        for name in records
        if records[name].design_key != design_key
    }
    for name, area in results("Estimating area", _measure_area, plans):
        records[name] = replace(records[name], design_key=design_key, area=area)
        write_record(folder / name, records[name], network=None)

    points = make_points(
        {setting: records[name] for name, setting in settings.items() if name in records}
    )
    best = best_point(points, max_luts=max_luts)
    result = SweepResult(points, best, table, plot, synthetic)
    write_table(result.table, points)
    draw_front(result.plot, points, best=best, max_luts=max_luts)
    return result


def _settings(
    nu: Sequence[float] | None, act_bits: Sequence[int | None], shares: Sequence[float] | None
) -> dict[str, Setting]:
    """By the name of their folder."""
    for share in () if shares is None else shares:
        if not 0.01 <= share <= 1:
            raise TwnccError(f"a share is {share:g}; it must be from 0.01 to 1")
    nus, parts = ([None] if given is None else list(map(float, given)) for given in (nu, shares))
    settings = [Setting(*mix) for mix in product(nus, act_bits, parts)]
    if not settings:
        raise TwnccError("a sweep needs at least one value in each list")
    return {setting.folder: setting for setting in settings}


def _check_options(*, max_luts: int | None, input_interval: int, effort: str) -> None:
    """These are first used after the training, which is too late to refuse them."""
    limits.check_count(max_luts, what="max_luts")
    limits.check_count(input_interval, what="input_interval")
    limits.check(input_interval, limits.INPUT_INTERVAL, what="input_interval")
    check_effort(effort)


def _train_points(
    architecture: Architecture,
    data: DataSplit,
    validation: DataSplit,
    test: DataSplit,
    seed: int,
    budgets: Sequence[Budget | None],
) -> list[tuple[Network, PointScores] | CheckFailed]:
    outcomes: list[tuple[Network, PointScores] | CheckFailed] = []
    trained: Trained | None = None
    for budget in budgets:
        try:
            with each_note_once():
                if trained and budget:
                    trained = train_on(trained, budget)
                else:
                    trained = train(architecture, data, held_out=None, seed=seed, budget=budget)
            outcomes.append((trained.network, _scores(trained.network, validation, test)))
        except CheckFailed as refusal:
            outcomes.append(refusal)
    return outcomes


def _scores(network: Network, validation: DataSplit, test: DataSplit) -> PointScores:
    matrices = [layer.weights for layer in network.layers if isinstance(layer, Weighted)]
    zeros = sum(int(np.sum(matrix == 0)) for matrix in matrices) / sum(
        matrix.size for matrix in matrices
    )
    validated, tested = integer_scores(network, validation), integer_scores(network, test)
    return PointScores(validated.accuracy, tested.accuracy, zeros, validated.rmse, tested.rmse)


def _measure_area(
    network: Network,
    share: float,
    serial: bool,
    input_interval: int,
    effort: str,
    budget: Budget | None,
) -> Estimate:
    # Op lists lie beside the weight files, which a worker may not see.
    layers = (
        replace(layer, source=None) if isinstance(layer, Weighted) else layer
        for layer in network.layers
    )
    network = replace(network, layers=tuple(layers))
    if budget is None:
        # The default means the fastest rate, which a cell's loop may hold back.
        goal = Goal(serial=serial, input_interval=input_interval if input_interval > 1 else None)
        schedule = plan_design(network, goal, SearchOptions(effort, jobs=1))
        return Estimate(schedule.adders, schedule.estimated_luts)
    # Given the whole device, the scheduler would fill its block RAM to save logic.
    part, whole = (budget.part(size).quote(network, effort=effort) for size in (share, 1))
    design, usage = whole.design, part.usage
    return Estimate(
        design.adders, design.estimated_luts, usage.resource, usage.share * share, whole.usage.fits
    )
