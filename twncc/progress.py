"""How long-running work tells its caller what it is doing."""

import logging
from collections.abc import Callable

Progress = Callable[[str, float, float], None]
"""Called with a task's description, the work done so far and the total."""

log = logging.getLogger("twncc")
"""Notes and warnings for the user. The command line prints them on standard error."""


def silent(task: str, done: float, total: float) -> None:
    """The `Progress` that shows nothing."""
