"""MTCNN's face detector, which has two outputs, against ONNX Runtime and fitted to an ECP5."""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
from devices import FITTED_HEADER, area_cells
from matplotlib import cbook
from PIL import Image
from scipy.special import softmax
from sklearn.datasets import load_sample_images
from tables import write_table

import twncc
from twncc.emit.manifest import NetworkManifest

HEIGHT, WIDTH, MEAN, SCALE = 240, 320, 127.5, 1 / 128
GOAL = {"device": "ecp5-85k", "clock": 50, "fps": 30}
FRAMES, SIMULATED_FRAMES = 16, 2


def views(scene: int, seed: int) -> np.ndarray:
    """Cuts from one of scikit-learn's two photos, each with matplotlib's portrait in it."""
    random, photo = np.random.default_rng(seed), Image.fromarray(load_sample_images().images[scene])
    portrait = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    frames = []
    for _ in range(FRAMES):
        size = np.array([WIDTH, HEIGHT]) * random.uniform(0.5, 1.75)
        corner = random.uniform(0, photo.size - size)
        frame = photo.resize((WIDTH, HEIGHT), box=(*corner, *(corner + size)))
        # The model finds faces of about 12 pixels.
        for width in [*random.integers(24, 48, 4), random.integers(48, 160)][::-1]:
            face = portrait.resize((width, width * portrait.height // portrait.width))
            frame.paste(face, tuple(random.integers(0, np.subtract(frame.size, face.size))))
        frames.append(np.asarray(frame))
    return np.array(frames)


def error(found: np.ndarray, expected: np.ndarray) -> str:
    """The rms difference, with each channel in units of its own spread."""
    spread = expected.std(axis=(0, 1, 2))
    return f"{np.sqrt(np.mean(np.square((found - expected) / spread))):.2%}"


def compare(model: Path, folder: Path, frames: np.ndarray) -> list[str]:
    session = onnxruntime.InferenceSession(model)
    boxes, faces = session.run(None, {"input_1": ((frames - MEAN) * SCALE).astype(np.float32)})
    twncc.run(folder, {"x": frames}, folder / "out.npz")
    with np.load(folder / "out.npz") as saved:
        ours = saved["real0"].reshape(boxes.shape), softmax(saved["real1"].reshape(faces.shape), -1)
    print(f"ONNX Runtime sees a face in {np.sum(faces[..., 1] > 0.6):,} windows", flush=True)
    return [error(ours[0], boxes), error(ours[1], faces)]


def import_both_ways(model: Path, output: Path, test: np.ndarray) -> None:
    for name, title, given in (
        ("shape", "`--input-shape 240,320,3`", {"input_shape": (HEIGHT, WIDTH, 3)}),
        ("data", "`--data`", {"data": {"x": views(0, 0)}}),
    ):
        twncc.import_model(model, output / name, mean=MEAN, scale=SCALE, force=True, **given)
        row = title, *compare(model, output / name, test)
        write_table("ports.md", "errors", ("Imported with", "Boxes", "Probabilities"), [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parts = ["import", "gen", "simulate", "synth", "place"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/pnet"))
    options, test = parser.parse_args(), views(1, 1)
    folder = options.output / "shape/rtl"
    if "import" in options.parts:
        import_both_ways(options.corpus / "vision/pnet.onnx", options.output, test)
    if "gen" in options.parts:
        twncc.generate(folder.parent, folder, **GOAL)
    if "simulate" in options.parts:
        run = {"data": {"x": test}, "frames": SIMULATED_FRAMES, "pauses": "none"}
        result = twncc.simulate(folder, driver="compiled", **run)
        print(
            f"{result.frames} frames are exact, {result.cycles_per_frame} clocks apart", flush=True
        )
    if "synth" in options.parts or "place" in options.parts:
        manifest = NetworkManifest.model_validate_json((folder / "manifest.json").read_bytes())
        result = twncc.synthesize(folder, place="place" in options.parts)
        clock = f"{result.placement.clock_mhz:.1f} MHz" if result.placement else "not routed"
        title = f"{manifest.frames_per_second:.1f} frames a second at {GOAL['clock']} MHz"
        row = title, *area_cells(manifest, result.total.resources), clock
        write_table("ports.md", "fitted", FITTED_HEADER, [row])


if __name__ == "__main__":
    main()
