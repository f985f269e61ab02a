"""WAV files as a recording: one file, a subfolder per class, or a subfolder of targets."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from twncc import limits
from twncc.datasets.checks import check_values
from twncc.datasets.folders import SOUNDS, SplitFolder, folder_classes, split_folders
from twncc.datasets.labels import with_labels
from twncc.datasets.spec import DataSpec, GivenData
from twncc.datasets.split import Array, DataSplit, Parts
from twncc.errors import TwnccError
from twncc.io.arrays import reading
from twncc.io.destination import marked
from twncc.io.files import replacing
from twncc.io.toml_file import suggest

_MOST_CHANNELS = 1024
_SOFTWARE = "twncc run"
WRITTEN_SOUND = marked("an output of twncc run", _SOFTWARE)
_ALIKE = 0.3
"""Two files that correlate more than this hold one sound."""


class _WavReader:
    """Reads files as values from -1 to 1, and refuses those at another rate than the first."""

    def __init__(self, spec: DataSpec, *, channels: int | None, picks: bool) -> None:
        """With `picks`, `spec.columns` are numbers of channels, and not a table's columns."""
        self.rate, self._rate_of = spec.sample_rate, "the network was trained"
        self._channels, self._values = channels, 0
        names = [name for column in spec.columns for name in column.split(",") if picks]
        self._picked = [int(name) - 1 for name in names if name.isdecimal()]

    def inputs(self, paths: list[Path]) -> list[Array]:
        sounds = [self._pick(self.read(path), path) for path in paths]
        return _alike(sounds, paths, channels=self._channels)

    def read(self, path: Path) -> Array:
        import soundfile

        with reading(path, "a WAV file"), path.open("rb") as raw:
            try:
                file = soundfile.SoundFile(raw)
            except soundfile.LibsndfileError as error:
                raise ValueError(error.error_string) from None
            with file:
                self._values += file.frames * file.channels
                limits.check(self._values, limits.SOUND_VALUES, what=f"{path}: the samples so far")
                sound: Array = file.read(dtype="float32", always_2d=True)
        if self.rate is None:
            self.rate, self._rate_of = file.samplerate, f"{path} is"
        if file.samplerate != self.rate:
            raise TwnccError(
                f"{path} is sampled at {file.samplerate:,} Hz, and {self._rate_of} at "
                f"{self.rate:,}; twncc does not resample, so convert it: "
                f"sox IN.wav -r {self.rate} OUT.wav"
            )
        if not len(sound):
            raise TwnccError(f"{path} holds no samples")
        check_values(sound, source=str(path))
        return sound

    def _pick(self, sound: Array, path: Path) -> Array:
        if not self._picked or (sound.shape[1] == len(self._picked) == 1):
            return sound
        if not all(0 <= channel < sound.shape[1] for channel in self._picked):
            raise TwnccError(f"{path} has {_count(sound)}, which --inputs numbers from 1")
        return sound[:, self._picked]


def wav_parts(given: GivenData, spec: DataSpec, *, shape: tuple[int, ...] | None) -> Parts:
    """Each file is a run of samples. `spec.label` may name a subfolder that holds the targets."""
    path = Path(given.data)
    if not all(name.replace(",", "").isdecimal() for name in given.options.get("inputs", ())):
        raise TwnccError(f"{path}: --inputs takes the channels of WAV files by number, as in 1,2")
    splits = {"all": SplitFolder(path, [("", path)])}
    if path.is_dir():
        splits = split_folders(path, SOUNDS)
    channels = shape[-1] if shape and len(shape) > 1 else None
    reader = _WavReader(
        spec, channels=channels, picks=bool(spec.sample_rate) or "inputs" in given.options
    )
    names = {name for split in splits.values() for name, _ in split.files}
    if "label" in given.options or names & {*spec.label}:
        return {part: partial(_pairs, split, spec.label, reader) for part, split in splits.items()}
    classes = folder_classes(path, splits.values())
    return {part: partial(_clips, split, classes, spec, reader) for part, split in splits.items()}


def write_wav(path: Path, signal: Array, *, rate: float) -> None:
    """As floats, so that nothing is clipped."""
    import soundfile

    if not 1 <= rate < 1 << 31 or rate % 1 or signal.shape[1] > _MOST_CHANNELS:
        raise TwnccError(
            f"{path}: a WAV file needs a whole number of answers a second, each of up to "
            f"{_MOST_CHANNELS:,} values, and here are {rate:,.10g} of {signal.shape[1]:,}; "
            "write an npz file"
        )
    with (
        replacing(path) as draft,
        draft.open("wb") as raw,
        soundfile.SoundFile(raw, "w", int(rate), signal.shape[1], "FLOAT", format="WAV") as file,
    ):
        file.software = _SOFTWARE
        file.write(signal)


def _clips(
    folder: SplitFolder, classes: dict[str, int], spec: DataSpec, reader: _WavReader
) -> DataSplit:
    sounds = reader.inputs([path for _, path in folder.files])
    if spec.per_sample and folder.files[0][0]:
        raise TwnccError(f"{folder.root}: name the subfolder that holds the targets with --label")
    if spec.regression is None and not spec.classes:
        _refuse_pairs_as_classes(folder, sounds)
    files = folder.labelled(np.arange(len(sounds)), classes)
    return _joined(with_labels(files, spec, outputs=None, learning=False), sounds, reader)


def _pairs(folder: SplitFolder, label: tuple[str, ...], reader: _WavReader) -> DataSplit:
    """The files of one subfolder, whose targets are the files of the same names in `label`."""
    root, sides = folder.root, _by_subfolder(folder)
    if len(label) > 1 or len(sides) != 2 or label[0] not in sides:
        advice = f"; {suggest(label[0], sides)}" if len(sides) == 2 else ""
        raise TwnccError(
            f"{root}: for WAV files, --label names one of two subfolders, in which each file is "
            f"the target for that of the same name in the other{advice}"
        )
    wanted = sides.pop(label[0])
    ((other, heard),) = sides.items()
    for name in sorted(heard.keys() ^ wanted.keys())[:1]:
        raise TwnccError(
            f"{(heard | wanted)[name]} has no file of that name in "
            f"{root / (label[0] if name in heard else other)}"
        )
    paths = [wanted[name] for name in heard]
    sounds = reader.inputs([*heard.values()])
    targets = _alike([*map(reader.read, paths)], paths, channels=None)
    for source, path, sound, target in zip(heard.values(), paths, sounds, targets, strict=True):
        if len(sound) != len(target):
            raise TwnccError(
                f"{source} has {len(sound):,} samples and {path} has {len(target):,}; each sample "
                "needs a target"
            )
    rows = _joined(DataSplit(np.arange(len(sounds)), None, str(root)), sounds, reader)
    return replace(rows, targets=np.concatenate(targets, dtype=np.float64), target_names=label)


def _joined(files: DataSplit, sounds: list[Array], reader: _WavReader) -> DataSplit:
    """`files`, which has a frame for each of `sounds`, with a frame for each sample."""
    runs = np.repeat(np.arange(len(sounds)), [len(sound) for sound in sounds])
    # Whole files are held out, unless that would take a class's only one.
    fewest = len(sounds) if files.y is None else np.unique(files.y, return_counts=True)[1].min()
    groups = runs if fewest > 1 else None
    rows = replace(files.take(runs), x=np.concatenate(sounds))
    return replace(rows, runs=runs, groups=groups, sample_rate=reader.rate)


def _alike(sounds: list[Array], paths: list[Path], *, channels: int | None) -> list[Array]:
    """Editors save one channel as two equal ones, which is mono unless more are needed."""
    widths = [1 if (sound == sound[:, :1]).all() else sound.shape[1] for sound in sounds]
    widest = int(np.argmax(widths))
    wanted = channels or widths[widest]
    for sound, width, path in zip(sounds, widths, paths, strict=True):
        if wanted not in (width, sound.shape[1]):
            other = "the network takes" if channels else f"{paths[widest]} has"
            raise TwnccError(
                f"{path} has {_count(sound)}, and {other} {wanted:,}; mix them alike, or choose "
                "channels by number, as with --inputs 1"
            )
    return [sound[:, :wanted] for sound in sounds]


def _refuse_pairs_as_classes(folder: SplitFolder, sounds: list[Array]) -> None:
    sides = _by_subfolder(folder)
    names = [*map(list, sides.values())]
    if len(sides) != 2 or names[0] != names[1]:
        return
    first, second = sounds[0][:, 0], sounds[len(names[0])][:, 0]
    varies = len(first) == len(second) and np.ptp(first) and np.ptp(second)
    if varies and np.corrcoef(first, second)[0, 1] > _ALIKE:
        raise TwnccError(
            f"{folder.root}: {' and '.join(sides)} hold the same sounds under the same names; give "
            "the one with the targets to --label, or pass --classification if they are classes"
        )


def _by_subfolder(folder: SplitFolder) -> dict[str, dict[Path, Path]]:
    """Each subfolder's files, by their names within it."""
    sides: dict[str, dict[Path, Path]] = {}
    for name, path in folder.files:
        inner = path.relative_to(folder.root / name)
        sides.setdefault(name, {})[inner.parent / inner.stem] = path
    return sides


def _count(sound: Array) -> str:
    return f"{sound.shape[1]:,} channel{'s' * (sound.shape[1] > 1)}"
