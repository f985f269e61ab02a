"""One HTML page about a design."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

from twncc.files import PathLike, replacing
from twncc.progress import Progress, silent
from twncc.tools.folder import read_manifest


@dataclass(frozen=True)
class Report:
    path: Path


def write_report(
    folder: PathLike = ".",
    output: PathLike | None = None,
    *,
    data: PathLike | None = None,
    progress: Progress = silent,
) -> Report:
    """Write the manifest of the design in `folder` as a page."""
    folder = Path(folder)
    manifest = read_manifest(folder / "rtl" if (folder / "rtl").is_dir() else folder)
    path = folder / "report.html" if output is None else Path(output)
    with replacing(path) as draft:
        text = f"<!doctype html><pre>{escape(manifest.model_dump_json(indent=2))}</pre>"
        draft.write_text(text, encoding="utf-8")
    return Report(path)
