"""Run one peer for benchmarks/search.py, and print JSON last. Runs in the peers' own environment.

Usage: search_peer.py STEP MATRIX.csv ARGUMENT
"""

import json
import sys
from pathlib import Path


def alkaid(matrix: str, mode: str) -> dict[str, int]:
    import numpy as np
    from alkaid.trace import FVArray, HWConfig, trace

    options = {
        "defaults": None,
        "one-pass": {"search_all_decompose_dc": False},
        "least-depth": {"hard_dc": 0},
    }
    weights = np.loadtxt(matrix, delimiter=",", ndmin=2)
    formats = [np.full(len(weights), field) for field in (1, 15, 0)]
    x = FVArray.from_kif(*formats, hwconf=HWConfig(-1, -1, -1), solver_options=options[mode])
    return {"adders": sum(op.opcode in (0, 1) for op in trace(x, x @ weights).ops)}


def twn_search(matrix: str, ops: str) -> dict[str, int]:
    import twn_generator as twn

    weights, inputs, outputs, unshared = twn.get_matrix(matrix)
    twn.write_output(ops, twn.bu_CSE(weights), unshared, inputs, outputs)
    return {}


def twn_accept(matrix: str, ops: str) -> dict[str, bool]:
    """Verify an op list, and write its 24-bit core beside it."""
    import twn_generator as twn

    verified = twn.verify_tree(matrix, ops)
    core = twn.SMM_generate(ops, "core", 24, 24, twn.create_normal_add_op)
    Path(ops).with_suffix(".sv").write_text(core)
    return {"verified": verified}


if __name__ == "__main__":
    steps = {"alkaid": alkaid, "twn-search": twn_search, "twn-accept": twn_accept}
    print(json.dumps(steps[sys.argv[1]](*sys.argv[2:])))
