import json
from pathlib import Path

import pytest

from tests import toy_design
from twncc import TwnccError, simulate
from twncc.tools.folder import read_manifest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"


@pytest.mark.parametrize(("kind", "top", "latency"), [("network", "toy", 7), ("matrix", "toy", 1)])
def test_format_1_manifests_always_load(tmp_path, kind, top, latency):
    text = (FIXTURES / f"{kind}_manifest.json").read_text()
    for name in json.loads(text)["files"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "manifest.json").write_text(text)
    manifest = read_manifest(tmp_path)
    assert (manifest.kind, manifest.top, manifest.latency) == (kind, top, latency)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "has format 2; this twncc reads format 1"),
        ({"kind": "c"}, "holds only the C model"),
        ({"latency": "soon"}, "latency: Input should be a valid integer"),
        ({"latency": -1}, "latency is -1"),
        ({"cycles_per_frame": 0}, "cycles_per_frame is 0"),
        ({"top": "toy; rm"}, "not a Verilog name"),
        ({"sources": ["../outside.v"]}, "not a plain path inside the folder"),
        ({"sources": ["-f.v"]}, "not a plain path inside the folder"),
        ({"sources": ["absent.v"]}, "absent.v is missing"),
        ({"network": "/etc/passwd"}, "not a plain path inside the folder"),
        (
            {"input": {"beats": 5, "lanes": 2, "lane_bits": 8, "signed": True, "frac": 0}},
            "does not fit",
        ),
        (
            {"input": {"beats": 6, "lanes": 2, "lane_bits": 0, "signed": True, "frac": 0}},
            "lane_bits is 0",
        ),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, changes, message):
    path = toy_design.write_network(tmp_path) / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(TwnccError, match=message):
        simulate(tmp_path, simulator="icarus")


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff\xfe\x00", b"[" * 100_000])
def test_what_is_no_manifest_is_refused(tmp_path, content):
    (tmp_path / "manifest.json").write_bytes(content)
    with pytest.raises(TwnccError, match=r"manifest\.json"):
        read_manifest(tmp_path)
