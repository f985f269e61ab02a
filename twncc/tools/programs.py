"""Finding and running other programs."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from twncc.errors import TwnccError

_PACKAGES = {"vvp": "iverilog"}


def search_path() -> str:
    """PATH with Python's own environment first, so that it need not be activated."""
    return os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])


def find_program(name: str, *, install: str | None = None) -> str:
    """The path of a program. If it is missing, the error suggests the command `install`."""
    path = shutil.which(name, path=search_path())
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
    `check`, a failure is a `TwnccError` that quotes the program.
    """
    with subprocess.Popen(
        [find_program(str(command[0])), *command[1:]],
        cwd=cwd,
        env={**os.environ, "PATH": search_path(), **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        try:
            output = _wait(process, tick)
        finally:
            process.kill()
    if check and process.returncode:
        name = Path(command[0]).name
        raise TwnccError(f"{name} failed with status {process.returncode}{complaint(output)}")
    return output


def complaint(output: str) -> str:
    """A colon and the lines of a program's output that most likely say what went wrong."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if "error" in line.lower()][:3] or lines[-3:]
    return ":" + "".join(f"\n  {line[:300]}" for line in telling) if telling else ""


def _wait(process: subprocess.Popen[str], tick: Callable[[], None] | None) -> str:
    while True:
        try:
            return process.communicate(timeout=0.25 if tick else None)[0]
        except subprocess.TimeoutExpired:
            if tick:
                tick()
