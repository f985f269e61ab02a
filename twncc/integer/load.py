"""Loading a network that is fit to run."""

from twncc.files import PathLike
from twncc.integer.ranges import value_ranges
from twncc.network import load
from twncc.network.check import within
from twncc.network.layers import Network


def load_network(path: PathLike = "network.toml") -> Network:
    """Read a network, given its TOML file or the folder that holds its network.toml.

    Raises `TwnccError` if a file cannot be read, the layers do not fit together, a limit is
    passed, or any input could take the arithmetic past 64 bits.
    """
    network = load.load_network(path)
    with within(load.network_file(path)):
        value_ranges(network)
    return network
