"""The commands of the README and the tutorials, run as they are printed."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import twncc
from twncc.api import demo
from twncc.api.train import TrainResult
from twncc.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def shell(script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-ec", script]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def commands_of(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line.partition("#")[0].strip() for line in lines]


def test_the_demo(default_run, tmp_path, monkeypatch):
    def train(output, *, progress, **options):
        assert options == {"nu": 1.3}
        shutil.copytree(default_run[0], output, dirs_exist_ok=True)
        path = Path(output, "network.toml")
        return TrainResult(twncc.load_network(path), path, (), 1.0, 1.0, 1000, False)

    monkeypatch.setattr(demo, "train_network", train)
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, ["demo", "--json"])
    assert done.exit_code == 0, done.output
    result = json.loads(done.stdout)
    sim = result["sim"]
    assert (sim["simulator"], sim["driver"], sim["passed"]) == ("verilator", "cocotb", True)
    assert sim["frames"] >= 100
    assert sim["cycles_per_frame"] == 784
    assert (tmp_path / result["report"]).is_file()
    assert twncc.run(tmp_path / "demo", data="mnist5k").accuracy >= 0.97


def test_from_recordings_to_a_bitstream(tmp_path):
    (recorder,), commands = blocks("docs/tutorial.md", "python"), blocks("docs/tutorial.md", "sh")
    subprocess.run([sys.executable, "-c", recorder], cwd=tmp_path, check=True)
    assert (tmp_path / "motor.csv").read_text().startswith(*blocks("docs/tutorial.md", "text"))
    assert len(commands) == 3
    assert "worn bearing" in shell("".join(commands), tmp_path)
    assert twncc.run(tmp_path, tmp_path / "motor.csv").held_out.accuracy > 0.95
    built = json.loads((tmp_path / "build" / "board" / "build.json").read_text())
    assert built["clock_mhz"] >= built["system_clock_mhz"] == 12
    assert built["hop"] == 8 and built["fps"] * 8 >= 1000
    assert (tmp_path / "build" / "twn.bin").stat().st_size > 100_000


def test_the_readmes_commands_are_steps_of_the_page_on_digits():
    readme = commands_of("README.md")
    assert readme and readme == [step for step in commands_of("docs/digits.md") if step in readme]


def test_from_training_to_synthesis(default_run, tmp_path):
    training, *rest = commands_of("docs/digits.md")
    assert training == "twncc train --nu 1.3"
    shutil.copytree(default_run[0], tmp_path, dirs_exist_ok=True)
    printed = shell("\n".join(rest), tmp_path)
    assert "Every output equals the integer model's." in printed
    assert "Cycles per frame: 784" in printed
    fast, slow = (
        json.loads((tmp_path / name / "manifest.json").read_text()) for name in ("rtl", "slow")
    )
    luts = json.loads((tmp_path / "slow" / "synth.json").read_text())["total"]["luts"]
    assert slow["estimated_luts"] < fast["estimated_luts"] / 2
    assert slow["estimated_luts"] == pytest.approx(luts, rel=0.15)
    assert (tmp_path / "slow" / "report.html").is_file()


def test_the_example_of_a_kind_is_its_whole_file():
    source = (ROOT / "twncc" / "ir" / "ops" / "pad.py").read_text()
    assert source[source.index("class ") :] in (ROOT / "CONTRIBUTING.md").read_text()


def test_the_api_page_lists_the_public_names():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/api.md").read_text(), flags=re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(rows))) == twncc.__all__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        text = (page.parent / target if target else page).read_text("utf-8").lower()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
