import fcntl
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.cpu_time import CpuTime
from tests.quick_tier import QuickTier

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run the tests of `make check`")
    parser.addoption("--cpu-time", action="store_true", help="give durations in CPU seconds")


def pytest_configure(config):
    # Each full pass of the collector walks all of TensorFlow's objects, so make them rare.
    gc.set_threshold(50_000, 20, 20)
    # The tests write tens of thousands of files, and none has to outlast a power cut.
    os.fsync = lambda descriptor: None
    if config.getoption("numprocesses", None):
        # Workers fill the cores already, and a library's idle threads spin.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, "1")
    config.addinivalue_line("markers", "quick: runs with --quick, though it starts programs")
    config.addinivalue_line("markers", "slow: never runs with --quick")
    if config.getoption("cpu_time"):
        config.pluginmanager.register(CpuTime())
    if config.getoption("quick"):
        config.pluginmanager.register(QuickTier())


def pytest_collection_modifyitems(items):
    # The docs have the longest tests. At the end of a run, each would leave the other cores idle.
    items.sort(key=lambda item: item.path.name != "test_docs.py")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """A new folder for each run of pytest, which all its workers share."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(run_folder):
    # Workers share it, so that Verilator's runtime and the demo's graphs are built once.
    os.environ["TWNCC_CACHE"] = str(run_folder / "cache")


@pytest.fixture(scope="session")
def default_run(run_folder):
    """The folder, output and errors of `twncc train --nu 1.3 --json`, which runs only once."""
    folder, output, errors = (run_folder / f"default_run{end}" for end in ("", ".out", ".err"))
    with (run_folder / "default_run.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            folder.mkdir(exist_ok=True)
            command = [sys.executable, "-m", "twncc", "train", "--nu", "1.3", "--json"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            errors.write_text(done.stderr)
            output.write_text(done.stdout)
    return folder, output.read_text(), errors.read_text()


@pytest.fixture(scope="session")
def corpus():
    folder = Path(__file__).parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("needs the published networks in ../shared/corpus")
    return folder
