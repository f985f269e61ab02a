"""The op list that a user left beside a matrix."""

from pathlib import Path

from twncc.adders.graph import AdderGraph
from twncc.adders.oplist import ops_path, read_ops
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.progress import log


def listed_graph(source: Path, matrix: Ints) -> AdderGraph | None:
    """The graph in the op list beside `source`, if there is one and it computes `matrix`."""
    path = ops_path(source)
    if not path.is_file():
        return None
    try:
        graph = read_ops(path)
    except TwnccError as error:
        log.warning("%s; searching instead", error)
        return None
    if not graph.computes(matrix):
        log.warning("%s does not compute %s; searching instead", path, source.name)
        return None
    return graph


def note_use(source: Path) -> None:
    log.info("using the op list %s", ops_path(source))
