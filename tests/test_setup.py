"""The Makefile's set-up, with stand-ins for the conda clients and Verilator."""

import shutil
import subprocess

import pytest

from twncc.tools.programs import find_program

CLIENT = """#!/bin/sh
echo "${0##*/} $1 $2" >> calls
mkdir -p .env/bin .env/conda-meta
for name in python twncc; do
    printf '#!/bin/sh\\necho "%s $*" >> calls\\n' $name > .env/bin/$name
    chmod +x .env/bin/$name
done
"""


@pytest.fixture
def clone(tmp_path, pytestconfig):
    for name in ("Makefile", "environment.yml", "pyproject.toml"):
        shutil.copy(pytestconfig.rootpath / name, tmp_path)
    shutil.copytree(pytestconfig.rootpath / ".ci", tmp_path / ".ci")
    (tmp_path / "bin").mkdir()
    for name in ("sh", "awk", "touch", "mkdir", "chmod", "make"):
        (tmp_path / "bin" / name).symlink_to(find_program(name))
    return tmp_path


def install(clone, name, text):
    (clone / "bin" / name).write_text(text)
    (clone / "bin" / name).chmod(0o755)


def make(clone, *arguments):
    env = {"PATH": str(clone / "bin")}
    return subprocess.run(["make", *arguments], cwd=clone, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("client", ["micromamba", "mamba", "conda"])
def test_demo_sets_up_once_and_again_after_a_change(clone, client):
    install(clone, client, CLIENT)
    for arguments in ([], [], ["--what-if", "environment.yml"]):
        assert make(clone, "demo", *arguments).returncode == 0
    pip, demo = "python -m pip install --quiet --editable .", "twncc demo -o demo"
    calls = (clone / "calls").read_text().splitlines()
    assert calls == [f"{client} env create", pip, demo, demo, f"{client} env update", pip, demo]


@pytest.mark.parametrize("version", [None, "5.006"])
def test_without_a_client_or_a_recent_verilator_one_line_says_what_to_get(clone, version):
    if version:
        install(clone, "verilator", f"#!/bin/sh\necho Verilator {version} 2023-01-22\n")
    done = make(clone, "demo")
    assert done.returncode == 2
    assert done.stderr.startswith("error: Verilator 5.036 or later is not on PATH; install it, or")
    assert not (clone / ".env").exists()


def test_without_a_client_a_venv_uses_the_verilator_on_path(clone):
    install(clone, "verilator", "#!/bin/sh\necho Verilator 5.036 2025-04-27\n")
    install(clone, "python3", CLIENT)
    assert make(clone, "demo").returncode == 0
    assert "python3 -m venv" in (clone / "calls").read_text().splitlines()
