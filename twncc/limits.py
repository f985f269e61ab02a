"""The largest inputs that twncc takes. Past them it refuses before doing the work."""

from math import inf

from twncc.errors import TwnccError

MATRIX_ENTRIES = 1 << 24
MATRIX_ROWS = 1 << 18
LINE_LENGTH = 1 << 22
NETWORK_WEIGHTS = 1 << 26
CHANNELS = 1 << 16
FRAME_POSITIONS = 4096 * 2160
FRAME_VALUES = 1 << 30
CORE_PORT_BITS = 1 << 20
LAYERS = 1024
PORTS = 32
KERNEL_SIZE = 1024
GRAPH_DEPTH = 1024
OP_ROWS = 1 << 23
DRAWN_PORTS = 256
DRAWN_WEIGHTS = 1024
FORMAT_BITS = 62
WEIGHT_BITS = 16
FRACTION_BITS = 128
# Weights and table entries are read as doubles, which hold integers exactly up to here.
CONSTANT_BITS = 53
ARITHMETIC_BITS = 64
NAME_LENGTH = 200
TOML_BYTES = 1 << 22
DATA_BYTES = 1 << 31
TABLE_BYTES = 1 << 29
MODEL_BYTES = 1 << 30
DATA_FRAMES = 1 << 24
SOUND_VALUES = 1 << 26
CLASSES = 1 << 16
TABLE_ENTRIES = 1 << 16
INPUT_INTERVAL = 1 << 20
HOP_VALUES = 1 << 20
CLOCK_MHZ = 2000
SEED = (1 << 31) - 1
SIMULATED_VALUES = 1 << 27
# Verilog tools need not support a wider vector.
PORT_BITS = 1 << 16
# Vivado refuses a larger vector or memory.
VARIABLE_BITS = 1_000_000


def check(value: int, limit: int, *, what: str) -> None:
    """Refuse `value` above `limit`. `what` names the file or layer, then the quantity."""
    if value > limit:
        raise TwnccError(f"{what} is {value:,}; the limit is {limit:,}")


def check_count(value: int | None, *, what: str) -> None:
    """Refuse `value` below 1. None, which leaves an option to its default, passes."""
    if value is not None and value < 1:
        raise TwnccError(f"{what} is {value}; it must be at least 1")


def check_clock(mhz: float | None) -> None:
    if mhz is not None and not 0 < mhz <= CLOCK_MHZ:
        raise TwnccError(f"--clock is {mhz:g}; it is in MHz, above 0 and at most {CLOCK_MHZ:,}")


def check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps < inf:
        raise TwnccError(f"--fps is {fps:g}; it must be a number above 0")


def check_seed(seed: int) -> None:
    if not 0 <= seed <= SEED:
        raise TwnccError(f"the seed is {seed}; it must be from 0 to {SEED:,}")
