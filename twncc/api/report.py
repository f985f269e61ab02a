"""One HTML page about a design or a network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from twncc.datasets.spec import Data, DataOptions, with_options
from twncc.emit.ownership import REPORT
from twncc.errors import TwnccError
from twncc.io.destination import check_destination
from twncc.io.files import PathLike, replacing
from twncc.ir.graph import Network
from twncc.progress import Progress, log, silent
from twncc.report.page import render_page
from twncc.report.subject import find_subject
from twncc.report.survey import survey, survey_as_simulated

FILE_NAME = "report.html"


@dataclass(frozen=True)
class Report:
    """The page at `path`.

    `saturation` is the share of values that saturate in each `affine` layer, by name. It is
    measured on `frames` frames of `data`, or on random ones where that is None.
    """

    path: Path
    data: str | None
    frames: int
    saturation: dict[str, float]


def write_report(
    folder: PathLike = ".",
    output: PathLike | None = None,
    *,
    data: Data = None,
    force: bool = False,
    progress: Progress = silent,
    **reading: Unpack[DataOptions],
) -> Report:
    """Write a self-contained page about the design in `folder` or in its rtl/.

    Where there is no design, the page is about the network in `folder`. It goes to `output`, by
    default report.html in `folder`, and includes what `simulate` and `synthesize` have saved.
    Values are measured on the test split of `data`, or else of the data that was simulated, or
    else on random frames. `force` lets the page replace a file that is no report.
    """
    folder, data = Path(folder), with_options(data, reading)
    subject = find_subject(folder)
    path = Path(output or (folder if folder.is_dir() else folder.parent) / FILE_NAME)
    check_destination(path, REPORT, force=force)
    if subject.stale:
        log.warning(
            f"{folder / 'network.toml'} is not the network in {subject.folder}, which the report "
            "describes; run `twncc gen` again"
        )

    found = None
    if not isinstance(subject.model, Network):
        if data is not None:
            raise TwnccError(f"--data is for a network, and {subject.folder} holds a matrix core")
    elif data is not None:
        found = survey(subject.model, data, progress=progress)
    else:
        simulated = subject.simulated.data if subject.simulated else None
        found = survey_as_simulated(
            subject.model, simulated, design=subject.folder, progress=progress
        )

    with replacing(path) as draft:
        page = render_page(subject, found)
        draft.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    if found is None:
        return Report(path, None, 0, {})
    saturation = {tally.name: tally.saturation for tally in found.values if tally.kind == "affine"}
    return Report(path, found.data, found.frames, saturation)
