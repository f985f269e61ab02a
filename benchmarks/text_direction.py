"""PaddleOCR's MobileNetV3 against ONNX Runtime, on lines of text that are drawn here."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib
import numpy as np
import onnxruntime
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from tables import write_table

import twncc

HEIGHT, WIDTH = 48, 192
OWN_LINES, TEST_LINES, SIMULATED_LINES = 100, 1000, 2
FONTS = Path(matplotlib.get_data_path(), "fonts/ttf")
WORDS = " ".join(topics.values()).split()
WORDS = [word for word in WORDS if word.isascii() and word.strip(".,").isalnum()]
# The scored lines come from another half of the text than those that the import sees.
OWN_WORDS, TEST_WORDS = WORDS[: len(WORDS) // 2], WORDS[len(WORDS) // 2 :]


@dataclass(frozen=True)
class Style:
    fonts: Sequence[str]
    sizes: Sequence[int]


OWN = Style(["DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono"], range(20, 36))
OTHER = Style(
    ["STIXGeneral", "STIXGeneralItalic", "cmr10", "cmss10", "cmtt10"],
    [*range(14, 20), *range(36, 60, 4)],
)


def line(
    random: np.random.Generator, words: list[str], style: Style, *, turned: bool
) -> np.ndarray:
    """A few words, cut out and scaled as PaddleOCR does: to 48 rows, and grey to the right."""
    start = random.integers(len(words) - 4)
    text = " ".join(words[start : start + random.integers(2, 5)])
    face, size = random.choice(style.fonts), int(random.choice(style.sizes))
    font = ImageFont.truetype(FONTS / f"{face}.ttf", size)
    left, top, right, bottom = map(int, font.getbbox(text))
    margin = int(random.integers(2, 8))
    shades = [tuple(random.integers(low, low + 80, 3).tolist()) for low in (0, 176)]
    ink, paper = shades[:: -1 if random.random() < 0.2 else 1]
    image = Image.new("RGB", (right - left + 2 * margin, bottom - top + 2 * margin), paper)
    ImageDraw.Draw(image).text((margin - left, margin - top), text, ink, font)
    image = image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1))).rotate(180 * turned)
    width = min(-(-image.width * HEIGHT // image.height), WIDTH)
    pixels = np.asarray(image.resize((width, HEIGHT), Image.Resampling.BILINEAR))
    noisy = np.rint(pixels + random.normal(0, random.uniform(0, 5), pixels.shape)).clip(0, 255)
    return np.pad(noisy, [(0, 0), (0, WIDTH - width), (0, 0)], constant_values=128).astype(np.uint8)


def lines(count: int, words: list[str], style: Style, *, seed: int) -> dict[str, np.ndarray]:
    """Every other line is upside down, which is class 1."""
    random, y = np.random.default_rng(seed), np.arange(count) % 2
    return {"x": np.stack([line(random, words, style, turned=bool(label)) for label in y]), "y": y}


def reference(model: Path, frames: np.ndarray) -> np.ndarray:
    """ONNX Runtime's probabilities."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    x = np.moveaxis(frames, -1, 1).astype(np.float32) / 127.5 - 1
    return np.concatenate([session.run(None, {"x": frame[None]})[0] for frame in x])


def scores(model: Path, folder: Path, style: Style) -> tuple[str, ...]:
    test = lines(TEST_LINES, TEST_WORDS, style, seed=1)
    expected = reference(model, test["x"]).argmax(axis=1)
    found = twncc.run(folder, test).output.argmax(axis=1)
    accuracies = (f"{np.mean(classes == test['y']):.1%}" for classes in (expected, found))
    return f"{np.sum(found == expected):,} of {TEST_LINES:,}", *accuracies


def exact_lines(folder: Path) -> str:
    test = lines(SIMULATED_LINES, TEST_WORDS, OTHER, seed=1)
    result = twncc.simulate(
        folder / "rtl", data=test, frames=SIMULATED_LINES, driver="compiled", pauses="none"
    )
    exact = twncc.run(folder, {"x": test["x"][list(result.indices)]}).output
    return f"{(result.outputs == exact).all(axis=1).sum()} of {len(exact)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parts = ["import", "check", "gen", "sim"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--seed", type=int, default=0, help="of the lines that the import sees")
    parser.add_argument("--input-interval", type=int, default=8)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/text_direction"))
    options = parser.parse_args()
    model, folder = options.corpus / "vision/ppocr_cls.onnx", options.output
    if "import" in options.parts:
        data = lines(OWN_LINES, OWN_WORDS, OWN, seed=options.seed)
        twncc.import_model(model, folder, data=data, mean=127.5, scale=1 / 127.5, force=True)
    if "check" in options.parts:
        header = "Lines", "Get ONNX Runtime's class", "Its accuracy", "The network's"
        rows = [
            (f"Seed {options.seed}, {name} fonts and sizes", *scores(model, folder, style))
            for name, style in (("the same", OWN), ("other", OTHER))
        ]
        write_table("gates.md", "classes", header, rows)
    if "gen" in options.parts:
        rate = {"input_interval": options.input_interval}
        twncc.generate(folder, folder / "rtl", target="ecp5", effort="fast", jobs=1, **rate)
    if "sim" in options.parts:
        manifest = json.loads((folder / "rtl/manifest.json").read_text())
        clocks = manifest["cycles_per_frame"], manifest["latency"]
        header = "`--input-interval`", "Clocks a frame", "Latency", "Lines exact in Verilator"
        row = clocks[0] // (HEIGHT * WIDTH), *clocks, exact_lines(folder)
        write_table("gates.md", "hardware", header, [row])


if __name__ == "__main__":
    main()
