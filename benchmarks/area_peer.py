"""Write one peer's design for benchmarks/area.py. Runs in the peers' own environment.

Usage: area_peer.py STEP SOURCE FOLDER [OPTION ...]. The design's top module is `core`.
"""

import shutil
import sys
import tempfile
from pathlib import Path


def twn_ops(matrix: str, folder: Path) -> None:
    import twn_generator as twn

    weights, inputs, outputs, unshared = twn.get_matrix(matrix)
    twn.write_output(str(folder / "ops.csv"), twn.bu_CSE(weights), unshared, inputs, outputs)


def twn_core(ops: str, folder: Path, bits: str, form: str) -> None:
    import twn_generator as twn

    adder = twn.create_serial_add_op if form == "serial" else twn.create_normal_add_op
    (folder / "core.sv").write_text(twn.SMM_generate(ops, "core", int(bits), int(bits), adder))
    if form == "serial":
        twn.write_serial_adder_module(str(folder / "serial_adder.sv"))


def alkaid_core(matrix: str, folder: Path, bits: str, sign: str, depth: str, operands: str) -> None:
    import numpy as np
    from alkaid.codegen import RTLModel
    from alkaid.trace import FVArray, to_pipeline, trace
    from alkaid.trace.passes import dead_code_elimin, fuse_ternary_adders

    weights = np.loadtxt(matrix, delimiter=",", ndmin=2)
    signed = int(sign == "signed")
    formats = [np.full(len(weights), field) for field in (signed, int(bits) - signed, 0)]
    options = {"hard_dc": 0} if depth == "minimum" else None
    x = FVArray.from_kif(*formats, solver_options=options)
    logic = trace(x, x @ weights)
    # alkaid's own option fuses within a stage, so here it is applied before the stages are cut.
    if operands == "3":
        logic = dead_code_elimin(fuse_ternary_adders(logic))
    # alkaid cuts stages by estimated delay. Giving each operation its level cuts after every one.
    levels: list[int] = []
    for op in logic.ops:
        levels.append(1 + max((levels[operand] for operand in op.input_ids), default=-1))
    ops = [op._replace(latency=level) for op, level in zip(logic.ops, levels, strict=True)]
    pipeline = to_pipeline(logic._replace(ops=ops), latency_cutoff=1, verbose=False, reg_inp=False)
    with tempfile.TemporaryDirectory() as project:
        RTLModel(pipeline, project, "core", ternary_fuse=False).write()
        for path in Path(project, "src").rglob("*.*v"):
            shutil.copy(path, folder)


if __name__ == "__main__":
    step, source, destination, *rest = sys.argv[1:]
    steps = {"twn-ops": twn_ops, "twn": twn_core, "alkaid": alkaid_core}
    steps[step](source, Path(destination), *rest)
