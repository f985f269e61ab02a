"""Build products, cached by the content of all that goes into them."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from twncc.io.files import staging
from twncc.io.scratch import cache_folder, shared_cache

_INDEX = "digests.json"
_KEPT_SECONDS = 14 * 24 * 3600


def cached_build(inputs: Iterable[str | Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for `inputs`, where a path stands for its file's content.

    Runs that share the cache each build apart, and then replace whole files by equivalent
    ones. An entry that does not match its digests is built again.
    """
    parts = [_digest(input) if isinstance(input, Path) else input for input in inputs]
    name = f"simulations/{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]}"
    entry = shared_cache(name)
    with suppress(OSError):
        if entry.is_file():
            entry.unlink()
        os.utime(entry)
    if _is_whole(entry):
        return entry
    entry = cache_folder(name)
    if not _is_whole(entry):
        with staging(
            entry, last=_INDEX, obsolete=[path.name for path in entry.iterdir()]
        ) as scratch:
            build(scratch)
            (scratch / _INDEX).write_text(_digests(scratch), encoding="utf-8")
        _forget_unused(entry.parent)
    return entry


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _INDEX).read_bytes() == _digests(entry).encode()
    except OSError:
        return False


def _digests(folder: Path) -> str:
    files = (path for path in sorted(folder.iterdir()) if path.is_file() and path.name != _INDEX)
    return json.dumps({path.name: [_digest(path), os.access(path, os.X_OK)] for path in files})


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _forget_unused(root: Path) -> None:
    for entry in root.iterdir():
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(entry)
