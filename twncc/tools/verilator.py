"""Building a design with Verilator.

Verilator's own makefile compiles its runtime and parses its headers anew for each design, which is
most of a small build. So the makefile is only asked for its settings, and the compiler is run from
here: the runtime and a precompiled header are cached, and the design's files go in a few batches.
"""

import re
import shlex
import shutil
from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import joblib
from cocotb_tools import config

from twncc.emit.manifest import Manifest
from twncc.emit.templates import render
from twncc.errors import TwnccError
from twncc.fixed import Interval
from twncc.io.scratch import work_folder
from twncc.progress import Progress
from twncc.tools.build_cache import cached_build
from twncc.tools.programs import find_program, program_pool, run_program

_OLDEST = "5.036"
_PROGRAM = "simulation"
_RUNTIME = "runtime.h"
_HEADERS = ("verilated.h", "verilated_dpi.h", "verilated_syms.h", "verilated_vpi.h")
_BATCH_BYTES = Interval(500_000, 4_000_000)
_BATCHES_WORTH_A_HEADER = 8
_OUTSIDE_MAKE = {"MAKEFLAGS": "", "MAKELEVEL": "0"}
_MOST_JOBS = 8
_TASK = "Building with Verilator"


@dataclass(frozen=True)
class _Settings:
    """What Verilator's makefile would use."""

    compile: list[str]
    link: list[str]
    libraries: list[str]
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
    if cocotb:
        main = config.share_dir / "lib" / "verilator" / "verilator.cpp"
        libraries = [f"-L{config.libs_dir}", "-lcocotbvpi_verilator"]
        libraries += ["-Xlinker", "-rpath", "-Xlinker", str(config.libs_dir)]
    else:
        main, libraries = Path(str(files("twncc.sim") / "driver.cpp")), []
    program = verilate(
        folder,
        manifest.bench_sources,
        top=manifest.bench_top,
        main=main,
        optimise=optimise,
        control=render("ports.vlt", manifest=manifest),
        waves=waves,
        defines=[] if cocotb else _defines(manifest),
        libraries=libraries,
        alternative=", or use --simulator icarus",
        progress=progress,
    )
    return [program, *(["--trace", "--trace-file", "waves.vcd"] if waves else [])]


def _defines(manifest: Manifest) -> list[str]:
    """What tells the compiled driver which pins there are."""
    pins = "".join(f"PIN({name})" for names in manifest.bench_pins for name in names)
    return [f"-DTWNCC_PINS={pins}"]


def verilate(
    folder: Path,
    sources: Sequence[str],
    *,
    top: str,
    main: Path,
    optimise: bool,
    control: str = "`verilator_config\n",
    waves: bool = False,
    defines: Sequence[str] = (),
    libraries: Sequence[str] = (),
    alternative: str = "",
    progress: Progress,
) -> Path:
    """The program made of the Verilog `sources` in `folder` and the C++ in `main`. It is cached."""
    version = check_verilator(alternative=alternative)
    options = [
        *("--cc", "--vpi", "--prefix", "Vtop", "--top-module", top),
        *("--timescale", "1ns/1ps", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
        # These save a quarter of Verilator's own time, and change nothing in our designs.
        *("--x-initial", "fast", "--x-assign", "fast", "-fno-split"),
        # The compiler's time and memory grow faster than a function's length.
        *("--output-split", "10000", "--output-split-cfuncs", "2000", "--output-groups", "0"),
        *(["--trace"] if waves else []),
    ]
    level = "-O1" if optimise else "-O0"

    def build(entry: Path) -> None:
        progress(_TASK, 0, 1)
        with work_folder() as work:
            (work / "ports.vlt").write_text(control, encoding="utf-8")
            arguments = ["--Mdir", str(work), str(work / "ports.vlt"), *sources]
            run_program(["verilator", *options, *arguments], cwd=folder)
            shutil.copy(main, work / "main.cpp")
            settings = _settings(work)
            objects = _compile(work, settings, version, level, defines=defines, progress=progress)
            output = ["-o", str(entry / _PROGRAM)]
            run_program([*settings.link, *objects, *libraries, *settings.libraries, *output])
        progress(_TASK, 1, 1)

    inputs = [version, control, *options, level, *defines, *libraries]
    return cached_build([*inputs, main, *(folder / name for name in sources)], build) / _PROGRAM


def check_verilator(*, alternative: str = "") -> str:
    """Refuse unless Verilator can build a design here. Returns a text that identifies it."""
    text = run_program(["verilator", "--version"]).strip()
    found = re.search(r"Verilator (\d+\.\d+)", text)
    if found and float(found[1]) < float(_OLDEST):
        raise TwnccError(
            f"{find_program('verilator')} is Verilator {found[1]}, and {_OLDEST} or later is "
            f"needed: `conda install -c conda-forge verilator`{alternative}"
        )
    root = run_program(["verilator", "--getenv", "VERILATOR_ROOT"]).strip()
    rules = Path(root, "include", "verilated.mk").read_text(encoding="utf-8")
    find_program("make")
    for compiler in re.findall(r"^CXX = (\S+)", rules, re.MULTILINE):
        find_program(compiler, install="conda install -c conda-forge cxx-compiler")
    return f"{text} at {root}"


def _settings(work: Path) -> _Settings:
    lines = (
        "$(CXX) $(CXXFLAGS) $(filter-out -MMD,$(CPPFLAGS))",
        "$(LINK) $(LDFLAGS)",
        "$(LDLIBS)",
        "$(VM_GLOBAL_FAST) $(VM_GLOBAL_SLOW)",
        "$(VM_FAST)",
        "$(VM_SLOW)",
    )
    question = "".join(f"$(info setting: {line})\n" for line in lines)
    (work / "ask.mk").write_text(f"include Vtop.mk\n{question}ask:;\n", encoding="utf-8")
    # Setting CURDIR passes the makefile's test for spaces, which matter only to its own rules.
    answer = run_program(["make", "-f", "ask.mk", "CURDIR=.", "ask"], cwd=work, env=_OUTSIDE_MAKE)
    return _Settings(*map(shlex.split, re.findall(r"^setting:(.*)", answer, re.MULTILINE)))


def _compile(
    work: Path,
    settings: _Settings,
    version: str,
    level: str,
    *,
    defines: Sequence[str],
    progress: Progress,
) -> list[Path]:
    """Compile the design, its main program and the runtime, and return the object files."""
    compiler = [*settings.compile, "-w"]
    # Whether a design is traced makes no difference to the runtime.
    shared = [word for word in compiler if not word.startswith("-DVM_TRACE")]
    identity = [version, run_program([compiler[0], "--version"]), *shared]

    def precompile(names: Sequence[str], *, output: str, options: Sequence[str]) -> Path:
        def build(entry: Path) -> None:
            (entry / _RUNTIME).write_text(_including(names), encoding="utf-8")
            run_program([*shared, *options, "-c", _RUNTIME, "-o", output], cwd=entry)

        return cached_build([*identity, *options, *names], build)

    def runtime(names: Sequence[str]) -> Path:
        sources = [f"{name}.cpp" for name in names]
        return precompile(sources, output="runtime.o", options=["-O0", "-x", "c++"]) / "runtime.o"

    def header(level: str, *, uses: int) -> Path:
        options = [level, "-x", "c++-header"]
        if uses > _BATCHES_WORTH_A_HEADER:
            own = work / f"design{level}.h"
            own.write_text(_including([*_HEADERS, "Vtop__pch.h"]), encoding="utf-8")
            run_program([*compiler, *options, "-c", own.name, "-o", f"{own}.gch"], cwd=work)
            return own
        # The compiler cannot include a path with a quote in it.
        link = work / f"runtime{level}"
        link.symlink_to(precompile(_HEADERS, output=f"{_RUNTIME}.gch", options=options))
        return link / _RUNTIME

    def batch(names: Sequence[str], level: str, header: Path) -> Path:
        source = work / f"{names[0]}_batch.cpp"
        source.write_text(_including([f"{name}.cpp" for name in names]), encoding="utf-8")
        run_program([*compiler, level, *defines, "-include", header, "-c", source.name], cwd=work)
        return source.with_suffix(".o")

    # Code that runs only at the start is never worth optimising.
    groups = {level: [*settings.fast, "main"]}
    groups.setdefault("-O0", []).extend(settings.slow)
    tracing = [name for name in settings.runtime if "vcd" in name]
    basics = [name for name in settings.runtime if name not in tracing]
    jobs = min(joblib.cpu_count(), _MOST_JOBS)
    with program_pool(jobs) as pool:
        futures = [pool.submit(runtime, names) for names in (basics, tracing) if names]
        for level, names in groups.items():
            batches = _batches(work, names, jobs=jobs)
            included = header(level, uses=len(batches))
            futures += [pool.submit(batch, sources, level, included) for sources in batches]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress(_TASK, done, len(futures) + 1)
        return [future.result() for future in futures]


def _including(names: Sequence[str]) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def _batches(work: Path, names: Sequence[str], *, jobs: int) -> list[list[str]]:
    """`names` in groups that are worth a compiler's start, and still small in memory."""
    sizes = [(work / f"{name}.cpp").stat().st_size for name in names]
    full = _BATCH_BYTES.clip(sum(sizes) // jobs)
    batches: list[list[str]] = []
    filled = full
    for name, size in zip(names, sizes, strict=True):
        if filled >= full:
            batches.append([])
            filled = 0
        batches[-1].append(name)
        filled += size
    return batches
