"""Writing results so that a failed or interrupted run leaves earlier ones whole."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

PathLike = str | os.PathLike[str]


def cache_folder(name: str) -> Path:
    """The folder for one kind of cached result, under `TWNCC_CACHE` or the user's cache."""
    folder = Path(os.environ.get("TWNCC_CACHE") or platformdirs.user_cache_dir("twncc")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".twncc-", dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.replace(path)


@contextmanager
def staging(folder: Path, *, last: str, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` when the block ends without an error.

    The file named `last` is the index of the others and moves after them. Files named in
    `obsolete` are then removed, unless they were just written again.
    """
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".twncc-", dir=folder) as name:
            scratch = Path(name)
            yield scratch
            written = [path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()]
            for path in sorted(written, key=lambda path: path == Path(last)):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (scratch / path).replace(folder / path)
    except BaseException:
        if created:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    for path in set(map(Path, obsolete)) - set(written):
        if (folder / path).resolve().is_relative_to(folder.resolve()):
            (folder / path).unlink(missing_ok=True)
