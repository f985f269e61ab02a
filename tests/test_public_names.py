import ast
from pathlib import Path

import twncc


def test_type_checkers_see_the_names_that_load_lazily():
    module = ast.parse(Path(twncc.__file__).read_text(encoding="utf-8"))
    (block,) = (node for node in module.body if isinstance(node, ast.If))
    seen = {name.asname: line.module for line in block.body for name in line.names}
    assert seen == {name: f"twncc.{home}" for name, home in twncc._HOMES.items()}
