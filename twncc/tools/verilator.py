"""Building a design with Verilator.

Verilator's own makefile compiles its runtime and parses its headers anew for each design, which is
most of a small build. So the makefile is only asked for its settings, and the compiler is run from
here: the runtime and a precompiled header are cached, and the design's files go in a few batches.
"""

import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import joblib
from cocotb_tools import config

from twncc.emit.manifest import Manifest, NetworkManifest
from twncc.emit.templates import render
from twncc.errors import TwnccError
from twncc.progress import Progress
from twncc.tools.build_cache import cached_build
from twncc.tools.programs import find_program, run_program

_OLDEST = "5.036"
_PROGRAM = "simulation"
_HEADER = "runtime.h"
_BATCH_BYTES = 3_000_000
_MOST_JOBS = 8
_TASK = "Building with Verilator"


@dataclass(frozen=True)
class _Settings:
    """What Verilator's makefile would use."""

    compile: list[str]
    link: list[str]
    libraries: list[str]
    include: Path
    runtime: list[str]
    fast: list[str]
    slow: list[str]


def build_verilator(
    folder: Path,
    manifest: Manifest,
    *,
    cocotb: bool,
    optimise: bool,
    waves: bool,
    progress: Progress,
) -> list[str | Path]:
    """Build the design in `folder`, and return the command that runs it.

    The program loads cocotb if `cocotb` is set, and is the compiled driver if not. With `optimise`
    it takes longer to build, and runs faster.
    """
    version = _version()
    control = render("ports.vlt", manifest=manifest)
    options = [
        *("--cc", "--vpi", "--prefix", "Vtop", "--top-module", manifest.top),
        *("--timescale", "1ns/1ps", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
        # The compiler's time and memory grow faster than a function's length.
        *("--output-split", "10000", "--output-split-cfuncs", "2000", "--output-groups", "0"),
        *(["--trace"] if waves else []),
    ]
    if cocotb:
        main = config.share_dir / "lib" / "verilator" / "verilator.cpp"
        libraries = [f"-L{config.libs_dir}", "-lcocotbvpi_verilator"]
        libraries += ["-Xlinker", "-rpath", "-Xlinker", str(config.libs_dir)]
    else:
        main, libraries = Path(str(files("twncc.sim") / "driver.cpp")), []
    defines = ["-DTWNCC_NETWORK"] if isinstance(manifest, NetworkManifest) else []
    level = "-O1" if optimise else "-O0"

    def build(entry: Path) -> None:
        progress(_TASK, 0, 1)
        with tempfile.TemporaryDirectory(prefix="twncc-") as name:
            work = Path(name)
            (work / "ports.vlt").write_text(control, encoding="utf-8")
            arguments = ["--Mdir", name, str(work / "ports.vlt"), *manifest.sources]
            run_program(["verilator", *options, *arguments], cwd=folder)
            shutil.copy(main, work / "main.cpp")
            settings = _settings(work)
            objects = _compile(work, settings, version, level, defines=defines, progress=progress)
            output = ["-o", str(entry / _PROGRAM)]
            run_program([*settings.link, *objects, *libraries, *settings.libraries, *output])
        progress(_TASK, 1, 1)

    sources = [folder / source for source in manifest.sources]
    inputs = [version, control, *options, level, *defines, *libraries]
    entry = cached_build([*inputs, main, *sources], build)
    return [entry / _PROGRAM, *(["--trace", "--trace-file", "waves.vcd"] if waves else [])]


def _version() -> str:
    text = run_program(["verilator", "--version"]).strip()
    found = re.search(r"Verilator (\d+\.\d+)", text)
    if found and float(found[1]) < float(_OLDEST):
        raise TwnccError(
            f"{find_program('verilator')} is Verilator {found[1]}, and {_OLDEST} or later is "
            "needed: `conda install -c conda-forge verilator`, or use --simulator icarus"
        )
    return f"{text} at {find_program('verilator')}"


def _settings(work: Path) -> _Settings:
    lines = (
        "$(CXX) $(CXXFLAGS) $(filter-out -MMD,$(CPPFLAGS))",
        "$(LINK) $(LDFLAGS)",
        "$(LDLIBS)",
        "$(VERILATOR_ROOT)",
        "$(VM_GLOBAL_FAST) $(VM_GLOBAL_SLOW)",
        "$(VM_FAST)",
        "$(VM_SLOW)",
    )
    question = "".join(f"$(info setting: {line})\n" for line in lines)
    (work / "ask.mk").write_text(f"include Vtop.mk\n{question}ask:;\n", encoding="utf-8")
    # Setting CURDIR passes the makefile's test for spaces, which matter only to its own rules.
    answer = run_program(["make", "-f", "ask.mk", "CURDIR=.", "ask"], cwd=work, env=_NO_MAKE)
    compile, link, libraries, root, *classes = re.findall(r"^setting:(.*)", answer, re.MULTILINE)
    find_program(compile.split()[0], install="conda install -c conda-forge cxx-compiler")
    commands = (shlex.split(line) for line in (compile, link, libraries))
    runtime, fast, slow = (line.split() for line in classes)
    compile, link, libraries = commands
    return _Settings(compile, link, libraries, Path(root.strip(), "include"), runtime, fast, slow)


_NO_MAKE = {"MAKEFLAGS": "", "MAKELEVEL": "0"}


def _compile(
    work: Path,
    settings: _Settings,
    version: str,
    level: str,
    *,
    defines: list[str],
    progress: Progress,
) -> list[Path]:
    """Compile the design, its main program and the runtime, and return the object files."""
    compiler = [*settings.compile, "-w"]
    identity = [version, run_program([compiler[0], "--version"]), *compiler]

    def runtime(name: str) -> Callable[[], Path]:
        def build(entry: Path) -> None:
            source = settings.include / f"{name}.cpp"
            run_program([*compiler, "-O0", "-c", source, "-o", entry / "runtime.o"], cwd=work)

        return lambda: cached_build([*identity, name], build) / "runtime.o"

    def header(level: str) -> Path:
        def build(entry: Path) -> None:
            (entry / _HEADER).write_text(text, encoding="utf-8")
            command = [*compiler, level, "-x", "c++-header", _HEADER, "-o", f"{_HEADER}.gch"]
            run_program(command, cwd=entry)

        text = "".join(f'#include "verilated{part}.h"\n' for part in ("", "_syms", "_vpi", "_dpi"))
        return cached_build([*identity, level, text], build) / _HEADER

    def batch(names: Sequence[str], level: str) -> Callable[[], Path]:
        source = work / f"{names[0]}_batch.cpp"
        source.write_text("".join(f'#include "{name}.cpp"\n' for name in names), encoding="utf-8")

        def build() -> Path:
            options = [level, *defines, "-include", str(headers[level])]
            run_program([*compiler, *options, "-c", source.name], cwd=work)
            return source.with_suffix(".o")

        return build

    # Code that runs only at the start is never worth optimising.
    groups = {"-O0": list(settings.slow)}
    groups.setdefault(level, []).extend([*settings.fast, "main"])
    headers = {level: header(level) for level in groups}
    jobs = [batch(names, level) for level in groups for names in _batches(work, groups[level])]
    jobs += map(runtime, settings.runtime)
    pool = ThreadPoolExecutor(min(joblib.cpu_count(), _MOST_JOBS))
    try:
        futures = [pool.submit(job) for job in jobs]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress(_TASK, done, len(jobs) + 1)
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(work: Path, names: Sequence[str]) -> list[list[str]]:
    """`names` in groups large enough to outweigh the design's header, which each must parse."""
    batches: list[list[str]] = []
    size = _BATCH_BYTES
    for name in names:
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(name)
        size += (work / f"{name}.cpp").stat().st_size
    return batches
