"""Finding and running other programs."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from twncc.errors import OUT_OF_MEMORY, TwnccError
from twncc.io.scratch import temporary_root

_NO_MEMORY = re.compile(
    r"bad_alloc|[Oo]ut of memory|memory exhausted|Cannot allocate memory|MemoryError"
    r"|Killed signal terminated|threw signal 9\b|failed to map segment"
)
_thread = threading.local()
_PACKAGES = {"vvp": "iverilog"}


class ProgramFailed(TwnccError):
    """A program ended with an error. `output` is all that it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def search_path() -> str:
    """PATH with Python's own environment first, so that it need not be activated."""
    return os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])


def find_program(name: str, *, install: str | None = None) -> str:
    """The path of a program. If it is missing, the error suggests the command `install`."""
    # YoWASP's builds of the FPGA tools, which pip installs, have a prefix.
    paths = (shutil.which(program, path=search_path()) for program in (name, f"yowasp-{name}"))
    path = next(filter(None, paths), None)
    if path is None:
        install = install or f"conda install -c conda-forge {_PACKAGES.get(name, name)}"
        raise TwnccError(f"{name} is not on PATH; `{install}` installs it")
    return path


def run_program(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    check: bool = True,
    tick: Callable[[], None] | None = None,
) -> str:
    """Run a program and return all that it printed.

    `env` adds to the environment, and `tick` is called a few times a second meanwhile. With
    `check`, a failure is a `TwnccError` that quotes the program; lack of memory always is. Neither
    the program nor its children outlive this call or this process.
    """
    path = find_program(str(command[0]))
    temporary = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary_root()))
    with (
        _process_group() as group,
        subprocess.Popen(
            [path, *command[1:]],
            cwd=cwd,
            env={**os.environ, "PATH": search_path(), **temporary, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=group,
        ) as process,
    ):
        try:
            output = _wait(process, tick)
        finally:
            process.kill()
    name, status = Path(path).name, process.returncode
    if status < 0 and -status == signal.SIGKILL:
        raise TwnccError(f"{name} was killed, most likely because it ran {OUT_OF_MEMORY}")
    if status and _NO_MEMORY.search(output):
        raise TwnccError(f"{name} ran {OUT_OF_MEMORY}")
    if check and status:
        raise ProgramFailed(f"{name} failed with status {status}{complaint(output)}", output)
    return output


@contextmanager
def program_pool(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Threads for `run_program`. Leaving the block ends the programs that they still run."""
    stopped = threading.Event()
    pool = ThreadPoolExecutor(jobs, initializer=lambda: setattr(_thread, "stopped", stopped))
    try:
        yield pool
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def complaint(output: str) -> str:
    """A colon and the lines of a program's output that most likely say what went wrong."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if "error" in line.lower()][:3] or lines[-3:]
    return ":" + "".join(f"\n  {line[:300]}" for line in telling) if telling else ""


@contextmanager
def _process_group() -> Iterator[int | None]:
    """Yield a process group that is killed when the block ends, or when this process does.

    Its leader waits for the end of a pipe from here, which comes even after SIGKILL.
    """
    if os.name != "posix":
        yield None
        return
    command = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


def _wait(process: subprocess.Popen[str], tick: Callable[[], None] | None) -> str:
    stopped = getattr(_thread, "stopped", None)
    while not (stopped and stopped.is_set()):
        try:
            return process.communicate(timeout=0.25)[0]
        except subprocess.TimeoutExpired:
            if tick:
                tick()
    raise CancelledError
