"""Finding a data set by its name or path, and choosing its splits."""

from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twncc.datasets import published, synthetic
from twncc.datasets.checks import checked_split
from twncc.datasets.columns import Columns
from twncc.datasets.folders import holds_sound
from twncc.datasets.header import read_table
from twncc.datasets.holdout import divide, new_frames
from twncc.datasets.idx import idx_parts
from twncc.datasets.labels import check_class_count, check_spellings, with_labels
from twncc.datasets.masks import by_pixel
from twncc.datasets.memory import memory_parts, memory_tables
from twncc.datasets.npz import npz_parts
from twncc.datasets.recording import PER_SAMPLE_WINDOW, as_recording, covered, windows
from twncc.datasets.spec import Data, DataSpec, GivenData, flag, is_path
from twncc.datasets.split import (
    DIGEST_LENGTH,
    REPEATS_MARK,
    Dataset,
    DataSplit,
    Parts,
    sampled_digest,
)
from twncc.datasets.table import table_split
from twncc.datasets.wav import wav_parts
from twncc.errors import TwnccError
from twncc.io.arrays import read_npy
from twncc.io.files import PathLike
from twncc.progress import log

DEFAULT = "mnist5k"
_PUBLISHED = {
    DEFAULT: published.mnist5k,
    "mnist": published.mnist,
    "fashion-mnist": published.fashion_mnist,
    "cifar10": published.cifar10,
}
_TABLES = (".csv", ".tsv", ".txt")
NAMES = (*_PUBLISHED, synthetic.NAME)


def load_dataset(
    data: Data = DEFAULT,
    *,
    training: bool = False,
    labelled: bool = True,
    shape: tuple[int, ...] | None = None,
    outputs: int | None = None,
    spec: DataSpec | None = None,
    cut: bool = True,
    images: bool = False,
) -> Dataset:
    """A data set in memory, at a path, or by one of `NAMES`. A file of that name comes first.

    With `training` there is a training split, with labels if `labelled`, and a set with no test
    split has a fifth of its frames held out as one. Otherwise only the test split is read, and
    such a set is all test split, in order. `shape`, `outputs` and `spec` are those of a network
    that exists; `shape` also sets the length of synthetic frames. Without `cut`, a recording
    stays whole, with a frame for each sample. `images` says that frames of two axes are images.
    """
    source = data if isinstance(data, GivenData) else GivenData(data)
    stored = spec or DataSpec()
    spec = source.over(stored)
    if source.options.get("per_sample"):
        if spec.regression is False or spec.classes:
            raise TwnccError("--per-sample is for targets; classes are given for each window")
        spec = replace(spec, regression=True)
    tables, generated = _tables(source, inputs=spec.columns), False
    parts: Parts = {}
    if tables and spec.per_sample and not shape:
        spec = replace(spec, window=spec.window or PER_SAMPLE_WINDOW)
    if not tables:
        # Frames of another size are refused before they are unpacked.
        fits = None if training or spec.window or not cut else shape
        parts, generated = _find(source, spec, shape=shape, fits=fits)

    def read(part: str, spec: DataSpec, *, learning: bool = False) -> tuple[DataSplit, DataSpec]:
        if tables:
            split, found = _table(
                tables[part], spec, shape=shape, outputs=outputs, learning=learning
            )
        else:
            # What is read of a sound depends on the network.
            split = source.once((part, spec, shape) if _is_sound(source) else part, parts[part])
            _refuse_table_options(source, is_sound=split.sample_rate is not None)
            if split.input_shapes and (learning or spec.window):
                what = "--window" if spec.window else "training"
                raise TwnccError(
                    f"{split.source} has frames for several inputs; {what} takes only x"
                )
            split = with_labels(split, spec, outputs=outputs, learning=learning)
            split = by_pixel(split, spec, shape=shape, images=images, learning=learning)
            split, found = as_recording(split, source, spec, shape=shape)
        if spec.regression is None and not spec.classes:
            check_spellings(split)
        return windows(split, found) if cut and split.runs is not None else split, found

    offered = {*tables, *parts}
    undivided = next((part for part in ("train", "all") if part in offered), None)
    if not training:
        if "test" in offered or undivided is None:
            test = read("test", spec)[0]
            # Training leaves this fingerprint where the test split repeats its frames.
            if undivided and stored.fingerprint and stored.fingerprint == sampled_digest(test):
                new = new_frames(test, after=read(undivided, spec)[0])
                return Dataset(None, test, spec=spec, seen=len(new) < len(test), held_out=new)
            return Dataset(None, test, generated, spec)
        if "all" in offered:
            return _whole(*read("all", spec), stored)
        log.warning(f"{source} has no test split, so its training frames are used")
        return replace(_whole(*read("train", spec), stored), seen=True)
    if undivided is None:
        raise TwnccError(
            f"{source} has only a test split; training and calibration need frames of their own"
        )
    train, spec = read(undivided, spec, learning=labelled)
    if labelled and train.labels is None:
        raise TwnccError(f"{train.source} has no labels, which training needs")
    if labelled and spec.regression is None:
        check_class_count(train)
    spec = replace(spec, classes=train.classes, regression=train.is_regression)
    if "test" not in offered:
        kept, held, has_repeats = divide(train)
        fingerprint = (spec.fingerprint or sampled_digest(train)) + REPEATS_MARK * has_repeats
        return Dataset(
            train.take(kept), train.take(held), spec=replace(spec, fingerprint=fingerprint)
        )
    test, _ = read("test", spec)
    if train.x.shape[1:] != test.x.shape[1:]:
        raise TwnccError(
            f"{source}: training frames have shape {list(train.x.shape[1:])} "
            f"and test frames {list(test.x.shape[1:])}; they must be alike"
        )
    if train.masks and test.labels is not None and not test.masks:
        raise TwnccError(
            f"{test.source}: the labels must be a class for each pixel, as in training"
        )
    new = new_frames(test, after=train)
    if len(new) == len(test):
        return Dataset(train, test, generated, replace(spec, fingerprint=None))
    spec = replace(spec, fingerprint=sampled_digest(test))
    return Dataset(train, test, generated, spec, seen=True, held_out=new)


def frame_shapes(source: GivenData) -> tuple[tuple[int, ...], ...]:
    """The shape of each input's frames. Arrays and images show it with no more than reading."""
    spec = source.over(DataSpec())
    if spec.window or _is_sound(source) or _tables(source, inputs=spec.columns):
        split = load_dataset(source, training=True, labelled=False).test
    else:
        split = source.once(*next(iter(_find(source, spec, shape=None, fits=None)[0].items())))
    return split.input_shapes or (split.x.shape[1:],)


def _is_sound(source: GivenData) -> bool:
    return is_path(source.data) and Path(source.data).exists() and holds_sound(Path(source.data))


def _refuse_table_options(source: GivenData, *, is_sound: bool) -> None:
    taken = ("window", "hop", "per_sample", *(("label", "inputs") if is_sound else ()))
    for key in source.table_options:
        if key not in taken:
            raise TwnccError(
                f"{flag(key)} is for a table, and {source} is no CSV file or DataFrame"
            )


def _whole(split: DataSplit, spec: DataSpec, trained: DataSpec) -> Dataset:
    """A set with no test split, which may be the one that training divided."""
    dataset = Dataset(None, split, spec=spec)
    if not trained.fingerprint:
        return dataset
    fingerprint = spec.fingerprint or sampled_digest(split)
    if fingerprint[:DIGEST_LENGTH] != trained.fingerprint[:DIGEST_LENGTH]:
        return dataset
    cuts = (spec.window, spec.hop, spec.group), (trained.window, trained.hop, trained.group)
    if cuts[0] == cuts[1] or not (spec.window or spec.columns):  # A hop cuts no ready frames.
        with suppress(TwnccError):  # With too few different frames, none was honestly held out.
            frames = split if split.runs is None else windows(split, spec, quiet=True)
            _, held, has_repeats = divide(frames)
            if split.runs is not None and frames.starts is not None:
                held = covered(frames.starts[held], frames.x.shape[1], rows=len(split))
            if trained.fingerprint == fingerprint + REPEATS_MARK * has_repeats:
                return replace(dataset, seen=True, held_out=np.sort(held))
    return replace(dataset, seen=True)


def _tables(source: GivenData, *, inputs: tuple[str, ...]) -> dict[str, GivenData]:
    """The table of each split, or nothing if `source` holds no tables."""
    if not is_path(source.data):
        return memory_tables(source, inputs=inputs)
    path = Path(source.data)
    return {"all": source} if path.suffix.lower() in _TABLES and path.is_file() else {}


def _table(source: GivenData, spec: DataSpec, **context: Any) -> tuple[DataSplit, DataSpec]:
    spec = source.over(spec)
    if is_path(source.data):
        read = partial(read_table, Path(source.data), spec, header=source.options.get("header"))
        columns = source.once(spec, read)
    else:
        columns = Columns.of(source.data, source=str(source))
    return table_split(columns, source, spec, **context)


def _find(
    given: GivenData, spec: DataSpec, *, shape: tuple[int, ...] | None, fits: tuple[int, ...] | None
) -> tuple[Parts, bool]:
    """What `given` offers, and whether that is synthetic."""
    source = given.data
    if not is_path(source):
        return memory_parts(source), False
    if source == "":
        raise TwnccError(f"the data set's name is empty; the names are {', '.join(NAMES)}")
    path = Path(source)
    name = next((name for name in NAMES if _plain(name) == _plain(str(source))), None)
    # A folder named after a set may well be where its network was saved.
    is_network = name is not None and (path / "network.toml").exists()
    if path.exists() and not is_network:
        parts = wav_parts(given, spec, shape=shape) if holds_sound(path) else _parts(path, fits)
        if parts:
            return parts, False
    if name is None:
        raise TwnccError(_not_found(source))
    if name != synthetic.NAME:
        return _PUBLISHED[name](), False
    log.info(f"{name}: these frames are synthetic; accuracy on them says little of real signals")
    length = shape[0] if shape and shape[1:] == (2,) else synthetic.LENGTH
    return synthetic.synthetic_parts(length), True


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _parts(path: Path, fits: tuple[int, ...] | None) -> Parts:
    """What lies at `path`. Pillow and h5py load only for their own files."""
    if path.is_dir():
        if parts := idx_parts(path):
            return parts
        from twncc.datasets.images import image_parts

        return image_parts(path)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return npz_parts(path, fits=fits)
    if suffix == ".npy":
        return {"all": lambda: checked_split(read_npy(path), None, source=str(path))}
    if suffix in (".h5", ".hdf5", ".hdf"):
        from twncc.datasets.hdf5 import hdf5_split

        return {"all": lambda: hdf5_split(path)}
    return {}


def _not_found(source: PathLike) -> str:
    path = Path(source)
    if path.is_dir():
        return (
            f"{path} holds no data; a folder needs IDX files, named like "
            "train-images-idx3-ubyte.gz, or images or WAV files in a subfolder per class"
        )
    if path.suffix.lower() in (".pkl", ".pickle", ".pt", ".joblib") and path.exists():
        return f"{path} is a pickle, which is never loaded; save its arrays with numpy.savez"
    if path.exists():
        return (
            f"{path}: data must be an .npz, .npy, .csv, .wav or .hdf5 file, "
            "or a folder of IDX files, images or WAV files; save a spreadsheet as CSV, and unpack "
            "an archive"
        )
    if path.suffix:
        return f"{path}: no such file"
    nearest = get_close_matches(str(source).lower(), NAMES, n=1)
    advice = f"did you mean {nearest[0]}?" if nearest else f"the names are {', '.join(NAMES)}"
    return f"{source}: no such file, folder or data set; {advice}"
