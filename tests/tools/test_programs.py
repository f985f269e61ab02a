import sys

import pytest

from tests import toy_design
from twncc import TwnccError, simulate
from twncc.tools import programs


@pytest.mark.parametrize(("simulator", "name"), [("verilator",) * 2, ("icarus", "iverilog")])
def test_a_missing_simulator_gets_one_line(tmp_path, monkeypatch, simulator, name):
    monkeypatch.setattr(programs, "search_path", lambda: str(tmp_path))
    with pytest.raises(TwnccError, match=rf"\A{name} is not on PATH; `conda .* {name}` [^\n]*\Z"):
        simulate(toy_design.write_network(tmp_path / "rtl"), simulator=simulator)


def test_an_old_verilator_is_refused(tmp_path, monkeypatch):
    (tmp_path / "verilator").write_text("#!/bin/sh\necho Verilator 5.006 2023-01-22\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setattr(programs, "search_path", lambda: str(tmp_path))
    with pytest.raises(TwnccError, match=r"is Verilator 5\.006, and 5\.036 or later is needed"):
        simulate(toy_design.write_network(tmp_path / "rtl"))


def test_a_failure_quotes_the_programs_errors():
    script = "print('Error: the cause'); print('noise'); exit(3)"
    with pytest.raises(TwnccError, match=r"failed with status 3:\n  Error: the cause\Z"):
        programs.run_program([sys.executable, "-c", script])
    assert "noise" in programs.run_program([sys.executable, "-c", script], check=False)


def test_an_interrupt_ends_the_program():
    def interrupt():
        raise KeyboardInterrupt

    # This returns only once the program has ended, and the program never ends by itself.
    with pytest.raises(KeyboardInterrupt):
        programs.run_program(
            [sys.executable, "-c", "import signal; signal.pause()"], tick=interrupt
        )
