"""A real Dask scheduler and two worker processes, on loopback."""

from contextlib import contextmanager

from distributed import LocalCluster


@contextmanager
def loopback_cluster(folder):
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(folder),
    ) as cluster:
        yield cluster
