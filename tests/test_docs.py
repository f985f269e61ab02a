"""The README's and the tutorial's commands, run as they are printed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import twncc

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


def test_the_readme(tmp_path):
    (script,) = blocks("README.md", "sh")
    printed = shell(script, tmp_path)
    assert "Every output equals the integer model's." in printed
    assert "Cycles per frame: 784" in printed


def test_the_demo(tmp_path):
    result = json.loads(shell("twncc demo --json", tmp_path))
    sim = result["sim"]
    assert (sim["simulator"], sim["driver"], sim["passed"]) == ("verilator", "cocotb", True)
    assert sim["frames"] >= 100
    assert sim["cycles_per_frame"] == 784
    assert (tmp_path / result["report"]).is_file()
    assert twncc.run(tmp_path / "demo", data="mnist5k").accuracy >= 0.97


def test_the_tutorial(tmp_path):
    shell("".join(blocks("docs/tutorial.md", "sh")), tmp_path)
    fast, slow = (
        json.loads((tmp_path / name / "manifest.json").read_text()) for name in ("rtl", "slow")
    )
    luts = json.loads((tmp_path / "slow" / "synth.json").read_text())["total"]["luts"]
    assert slow["estimated_luts"] < fast["estimated_luts"] / 2
    assert slow["estimated_luts"] == pytest.approx(luts, rel=0.15)
    assert (tmp_path / "slow" / "report.html").is_file()


def test_the_api_page_lists_the_public_names():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/api.md").read_text(), flags=re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(rows))) == twncc.__all__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
