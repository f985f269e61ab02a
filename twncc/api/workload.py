"""Spreading jobs of very different sizes over workers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from twncc.api.jobs import run_jobs
from twncc.progress import Progress

Result = TypeVar("Result")


def run_by_size(
    function: Callable[..., Result],
    calls: Sequence[Sequence[Any]],
    *,
    sizes: Sequence[int],
    jobs: int | None,
    cluster: str | None = None,
    task: str,
    progress: Progress,
) -> list[Result]:
    """The result of each call. The largest start first, so that none is left to run alone."""
    order = sorted(range(len(calls)), key=lambda index: -sizes[index])
    results: dict[int, Result] = {}
    progress(task, 0, sum(sizes))
    for place, result in run_jobs(function, [calls[n] for n in order], cluster=cluster, jobs=jobs):
        results[order[place]] = result
        progress(task, sum(sizes[index] for index in results), sum(sizes))
    return [results[index] for index in range(len(calls))]
