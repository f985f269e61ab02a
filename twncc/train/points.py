"""The points of a sweep: each is a network in a folder, with a record of how it scored."""

import csv
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields, replace
from math import inf
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from twncc.errors import TwnccError
from twncc.io.destination import marked
from twncc.io.files import replacing, staging
from twncc.ir.graph import Network
from twncc.ir.save import staging_network
from twncc.ir.saved import checksum, number_files
from twncc.ir.schema import FILE_NAME

_RECORD = "point.json"
TABLE = marked("a table from twncc sweep", "validation_accuracy,accuracy,")


@dataclass(frozen=True)
class PointScores:
    """Of the integer model. `accuracy` is on the test split; `sparsity` counts every layer."""

    validation_accuracy: float | None
    accuracy: float | None
    sparsity: float
    validation_rmse: float | None = None
    rmse: float | None = None


@dataclass(frozen=True)
class Estimate:
    adders: int
    estimated_luts: int
    resource: str | None = None
    utilization: float | None = None
    fits: bool = True


class Setting(NamedTuple):
    """What one point is trained with. None leaves it to the architecture or to the budget."""

    nu: float | None
    act_bits: int | None
    share: float | None = None

    @property
    def folder(self) -> str:
        parts = {"share": self.share, "nu": self.nu, "act": self.act_bits}
        return "_".join(f"{key}{value}" for key, value in parts.items() if value is not None)


@dataclass(frozen=True)
class Record:
    """What a point's folder holds. Each key is a digest of the settings behind the next field."""

    training_key: str
    scores: PointScores
    design_key: str | None = None
    area: Estimate | None = None
    checksum: str = ""
    """Of the network's files, which `write_record` fills in."""


@dataclass(frozen=True)
class SweepPoint:
    """One trained network, in the folder `network` of the sweep.

    `nu` and `act_bits` are None where the architecture or the budget decides, and `share` is the
    part of the budget that it was sized for. The accuracies, or a regression's RMSEs, are the
    integer model's; `accuracy` and `rmse` are on the test split. `on_front` says that no other
    point is as small and as good on the validation split, and better in one of the two.
    `utilization` is the part that it takes of the budget's tightest `resource`.
    """

    network: str
    nu: float | None
    act_bits: int | None
    validation_accuracy: float | None
    accuracy: float | None
    sparsity: float
    adders: int
    estimated_luts: int
    on_front: bool
    share: float | None = None
    resource: str | None = None
    utilization: float | None = None
    fits: bool = True
    validation_rmse: float | None = None
    rmse: float | None = None

    @property
    def size(self) -> float:
        return self.estimated_luts if self.utilization is None else self.utilization


def key_of(*settings: object) -> str:
    return hashlib.sha256(repr(settings).encode()).hexdigest()


def read_record(folder: Path, *, training_key: str, force: bool) -> Record | None:
    """The record of the same training, or None if there is training to do.

    Without `force`, a folder that holds some other network is refused.
    """
    if not (folder / FILE_NAME).exists():
        # The names of a network's files are not known until it has been trained.
        if not force and (strays := [*folder.glob("*.csv"), *folder.glob(_RECORD)]):
            raise TwnccError(f"{min(strays)} exists; pass --force to let the sweep replace it")
        return None
    try:
        record = TypeAdapter(Record).validate_json((folder / _RECORD).read_bytes())
    except (OSError, ValueError):
        record = None
    if record is None or record.training_key != training_key:
        problem = "was not trained with this data, architecture, epochs, seed and budget"
    elif record.checksum != _checksum(folder):
        problem = "has changed since the sweep scored it"
    else:
        return record
    if force:
        return None
    raise TwnccError(
        f"{folder} holds a network that {problem}; "
        "pass --force to replace it, or -o to choose another folder"
    )


def write_record(folder: Path, record: Record, *, network: Network | None) -> None:
    with (
        staging(folder, last=_RECORD)
        if network is None
        else staging_network(network, folder, last=_RECORD)
    ) as scratch:
        record = replace(record, checksum=_checksum(folder if network is None else scratch))
        (scratch / _RECORD).write_text(json.dumps(asdict(record), indent=2) + "\n")


def _checksum(folder: Path) -> str:
    return checksum(folder, [FILE_NAME, *number_files(folder)])


def make_points(records: dict[Setting, Record]) -> tuple[SweepPoint, ...]:
    """A point for each setting, whose area must be known."""
    points = []
    for setting, record in records.items():
        assert record.area is not None
        figures = asdict(record.scores) | asdict(record.area)
        points.append(SweepPoint(setting.folder, **setting._asdict(), **figures, on_front=False))
    merits = {_merit(point) for point in points}

    def on_front(merit: tuple[float, float]) -> bool:
        return not any(other[0] >= merit[0] and other[1] >= merit[1] for other in merits - {merit})

    return tuple(replace(point, on_front=on_front(_merit(point))) for point in points)


def _merit(point: SweepPoint) -> tuple[float, float]:
    return point.validation_accuracy or -(point.validation_rmse or 0), -point.size


def best_point(points: Sequence[SweepPoint], *, max_luts: int | None) -> SweepPoint | None:
    """The most accurate on the validation split of those that fit; of equals, the smallest."""
    fitting = (
        point for point in points if point.fits and point.estimated_luts <= (max_luts or inf)
    )
    return max(fitting, key=_merit, default=None)


def write_table(path: Path, points: Sequence[SweepPoint]) -> None:
    with replacing(path) as draft, draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in fields(SweepPoint))
        for point in points:
            writer.writerow(
                round(value, 6) if isinstance(value, float) else value for value in astuple(point)
            )
