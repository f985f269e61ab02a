import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from twncc.tools.build_cache import cached_build


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TWNCC_CACHE", str(tmp_path / "cache"))


def build(folder):
    (folder / "product").write_text("whole")


def fail(folder):
    (folder / "product").write_text("half")
    raise KeyboardInterrupt


def test_the_key_is_a_files_content_and_not_its_place(tmp_path):
    for name, text in {"a": "same", "b": "same", "c": "other"}.items():
        (tmp_path / name).write_text(text)
    entry = cached_build(["-O0", tmp_path / "a"], build)
    assert cached_build(["-O0", tmp_path / "b"], fail) == entry
    assert cached_build(["-O0", tmp_path / "c"], build) != entry
    assert cached_build(["-O1", tmp_path / "a"], build) != entry


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "product").write_text("wh0le"),
        lambda entry: (entry / "product").unlink(),
        lambda entry: (entry / "product").chmod(0o755),
        lambda entry: (entry / "digests.json").write_text("{"),
        lambda entry: (entry / "stray").touch(),
    ],
)
def test_a_damaged_entry_is_built_again_once(damage):
    damage(cached_build(["key"], build))
    with pytest.raises(KeyboardInterrupt):
        cached_build(["key"], fail)
    cached_build(["key"], build)
    assert (cached_build(["key"], fail) / "product").read_text() == "whole"


def test_runs_that_build_the_same_entry_at_once_all_get_it():
    everyone = threading.Barrier(4, timeout=60)

    def together(folder):
        everyone.wait()
        build(folder)

    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(
            lambda _: (cached_build(["key"], together) / "product").read_text(), range(4)
        )
        assert list(texts) == ["whole"] * 4
    cached_build(["key"], fail)


def test_entries_long_unused_are_removed():
    unused, used = cached_build(["unused"], build), cached_build(["used"], build)
    for entry in (unused, used):
        os.utime(entry, (0, 0))
    cached_build(["used"], fail)
    cached_build(["new"], build)
    assert used.exists()
    assert not unused.exists()
