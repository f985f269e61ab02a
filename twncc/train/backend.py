"""Loading TensorFlow without its banners, which no setting turns off."""

import os
import threading
from importlib import import_module

from twncc.progress import Progress

# A Dask worker may start two trainings at once.
_LOADING = threading.Lock()


def load_tensorflow(progress: Progress) -> None:
    progress("Loading TensorFlow", 0, 1)
    load_quietly()
    progress("Loading TensorFlow", 1, 1)


def load_quietly() -> None:
    with _LOADING:
        standard_error, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
        try:
            os.dup2(nowhere, 2)
            import_module("tensorflow").config.list_physical_devices()
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
            os.close(nowhere)
