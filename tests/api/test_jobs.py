import os
import socket
import sys

import numpy as np
import pytest

from tests.cluster import loopback_cluster
from twncc import limits
from twncc.api import jobs
from twncc.api.jobs import run_jobs
from twncc.errors import TwnccError


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["here", "local", "cluster"])
def place(request):
    if request.param == "cluster":
        return {"cluster": request.getfixturevalue("address")}
    return {"jobs": 1 if request.param == "here" else 2}


def test_each_result_comes_with_its_index(place):
    shared = np.arange(5)
    results = dict(run_jobs(np.multiply, [(shared, index) for index in range(6)], **place))
    assert {index: each.tolist() for index, each in results.items()} == {
        index: (shared * index).tolist() for index in range(6)
    }


def test_only_one_job_runs_in_this_process(place):
    processes = {result for _, result in run_jobs(os.getpid, [(), ()], **place)}
    assert (os.getpid() in processes) == (place == {"jobs": 1})


def test_a_jobs_error_reaches_the_caller(place):
    def check(value):
        limits.check(value, 5, what="the size")

    with pytest.raises(TwnccError, match="the size is 9"):
        list(run_jobs(check, [(1,), (9,)], **place))


def test_a_worker_that_dies_is_reported():
    with pytest.raises(TwnccError, match="a worker was killed"):
        list(run_jobs(os._exit, [(1,), (1,)], jobs=2))


def test_a_scheduler_that_does_not_answer_is_reported(monkeypatch):
    monkeypatch.setattr(jobs, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(TwnccError, match="no Dask scheduler answers"):
            list(run_jobs(abs, [(1,)], cluster=f"127.0.0.1:{deaf.getsockname()[1]}"))


def test_a_malformed_address_is_refused():
    with pytest.raises(TwnccError, match="must be like tcp://host:8786"):
        list(run_jobs(abs, [(1,)], cluster="127.0.0.1:port"))


def test_workers_with_another_version_are_refused(address, monkeypatch):
    monkeypatch.setattr(jobs, "__version__", "9.9")
    with pytest.raises(TwnccError, match=r"need twncc 9\.9"):
        list(run_jobs(abs, [(1,)], cluster=address))


def test_without_dask_the_extra_is_named(address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(TwnccError, match=r"pip install 'dask\[distributed\]'"):
        list(run_jobs(abs, [(1,)], cluster=address))
