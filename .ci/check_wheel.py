"""Build the wheel, and use it as a user would: alone in a new venv, outside the checkout."""

import os
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from importlib.metadata import distribution, requires
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = (
    "--help",
    "train --nu 1.3 --epochs 1",
    "cse conv1.csv --effort fast",
    "gen conv1.csv --bw 8 -o core",
    "gen --serial --bw 4 --effort fast",
    "run --data mnist5k",
)
WITH_SIMULATORS = ("sim core --simulator icarus", "report")


def run(*command: str | Path, cwd: Path, path: str = os.defpath) -> str:
    print("+", *command, flush=True)
    env = {**os.environ, "PATH": path, "TWNCC_CACHE": str(cwd / "cache")}
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        env.pop(name, None)
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}failed with status {done.returncode}")
    return done.stdout


def check_contents(wheel: Path) -> None:
    """A package or a data file that pyproject.toml leaves out is missed only in a wheel."""
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    expected = set()
    for package, folder in folders["package-dir"].items():
        for name in run("git", "ls-files", cwd=ROOT / folder, path=os.environ["PATH"]).splitlines():
            if not name.endswith(".md"):
                expected.add(f"{package.replace('.', '/')}/{name}")
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    if missing := sorted(expected - found):
        sys.exit(f"the wheel lacks {', '.join(missing)}")
    if stray := sorted(name for name in found if not name.startswith("twncc/")):
        sys.exit(f"the wheel installs files outside twncc: {', '.join(stray)}")


def link_dependencies(site: Path) -> None:
    """Lend a venv what twncc needs without its extras. A second install would take a minute."""
    needed = [("twncc", "")]
    for name, extra in needed:
        for wanted in map(Requirement, requires(name) or ()):
            if not wanted.marker or wanted.marker.evaluate({"extra": extra}):
                needed += {(wanted.name, extra) for extra in ("", *wanted.extras)} - {*needed}
    for package in (distribution(name) for name, _ in needed[1:]):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="twncc-wheel-") as name:
        scratch = Path(name)
        run(sys.executable, "-m", "build", "--outdir", scratch, ROOT, cwd=scratch)
        (wheel,) = scratch.glob("*.whl")
        check_contents(wheel)
        run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=scratch)
        link_dependencies(*scratch.glob("venv/lib/*/site-packages"))
        programs = scratch / "venv" / "bin"
        pip = sys.executable, "-m", "pip", "--python", programs / "python"
        run(*pip, "install", "--no-index", wheel, cwd=scratch)
        work = scratch / "empty folder"
        work.mkdir()
        for command in COMMANDS:
            run(programs / "twncc", *command.split(), cwd=work)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        for command in WITH_SIMULATORS:
            run(programs / "twncc", *command.split(), cwd=work, path=path)
    print("The wheel is whole, and its commands work.")


if __name__ == "__main__":
    main()
