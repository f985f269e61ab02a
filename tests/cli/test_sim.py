import json

from click.testing import CliRunner

from tests import toy_design
from twncc.cli import main


def sim(*arguments):
    return CliRunner().invoke(main, ["sim", "--simulator", "icarus", *map(str, arguments)])


def test_the_summary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_design.write_network(tmp_path / "rtl")
    result = sim("--frames", 5, "--pauses", "none, reset", "--pauses", "one-idle")
    assert result.exit_code == 0
    for text in ("5 random frames", "reset", "one-idle", "Cycles per frame: 6", "Latency: 7"):
        assert text in result.stdout


def test_a_mismatch_is_status_1_with_its_place_in_the_json(tmp_path):
    toy_design.write_network(tmp_path, edit=("a + b;", "a - b;"))
    result = sim(tmp_path, "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["passed"], printed["mismatch"]["layer"]) == (1, False, "mix")
    assert printed == json.loads((tmp_path / "sim.json").read_text())


def test_a_missing_folder_is_status_2(tmp_path):
    result = sim(tmp_path / "absent")
    assert result.exit_code == 2
    assert "`twncc gen` writes one" in result.stderr
