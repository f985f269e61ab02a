import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twncc.emit import names
from twncc.emit.names import identifier


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("conv1", "conv1"),
        ("_a__B_", "_a__B_"),
        ("module", "module_"),
        ("logic", "logic_"),
        ("float", "float_"),
        ("7up", "n7up"),
        ('my "net" <b>', "my_net_b"),
        ("../x", "x"),
        ("r\u00e9seau", "reseau"),
        ("", "unnamed"),
        ("\u7f51\u7edc", "unnamed"),
    ],
)
def test_examples(text, name):
    assert identifier(text) == name


@given(st.text())
def test_any_text_gives_a_name_that_stays_as_it_is(text):
    name = identifier(text)
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
    assert identifier(name) == name


def test_keywords_become_module_names_that_the_tools_accept(tmp_path):
    modules = (
        f"module {identifier(word)}(input a); endmodule\n" for word in sorted(names._KEYWORDS)
    )
    (tmp_path / "all.v").write_text("".join(modules))
    subprocess.run(["iverilog", "-g2012", "all.v"], cwd=tmp_path, check=True)
    subprocess.run(["yosys", "-q", "-p", "read_verilog -sv all.v"], cwd=tmp_path, check=True)
    subprocess.run(["verilator", "--lint-only", "-Wno-MULTITOP", "all.v"], cwd=tmp_path, check=True)
