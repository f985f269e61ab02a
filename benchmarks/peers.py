"""The peers, in an environment of their own: they are GPL and LGPL, so twncc never imports them."""

import subprocess
import venv
from pathlib import Path

PEERS = ("alkaid==0.8.2", "twn-generator==0.1.5")
_UNDECLARED = ("scipy", "scikit-image")  # twn_generator imports these without requiring them.
_FOLDER = Path(__file__).resolve().parents[1] / ".bench"


def peer_python() -> Path:
    """The Python that has the peers, installed on first use."""
    python, stamp = _FOLDER / "bin" / "python", _FOLDER / "installed.txt"
    wanted = "\n".join(PEERS)
    if not python.exists() or not stamp.exists() or stamp.read_text() != wanted:
        venv.create(_FOLDER, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEERS, *_UNDECLARED], check=True)
        stamp.write_text(wanted)
    return python
