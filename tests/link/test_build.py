"""`twncc build` and `twncc run` on its result."""

import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import twncc
from tests.networks import network, ternary
from twncc import CheckFailed, TwnccError
from twncc.cli import main
from twncc.ir.ops import Dense
from twncc.link import sizing
from twncc.link.protocol import identity
from twncc.link.sizing import narrowed
from twncc.progress import silent
from twncc.targets.boards import load_board
from twncc.targets.devices import DEVICES
from twncc.targets.families.ice40 import ICE40
from twncc.tools.programs import run_program
from twncc.tools.virtual_board import virtual_board
from twncc.tools.yosys import count_cells

BOARD = """
device = "up5k"
package = "sg48"
oscillator_mhz = 12
clock_pin = 35
rx_pin = 6
tx_pin = "9"
load = "iceprog"
"""


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def here(tiny, examples, tmp_path, monkeypatch):
    """The current folder holds the network, and data whose labels are right but for two."""
    monkeypatch.chdir(tmp_path)
    twncc.save_network(tiny, tmp_path)
    labels = np.argmax(examples[1][:20], axis=1)
    labels[:2] = (labels[:2] + 1) % 9
    np.savez("data.npz", x=examples[0][:20], y=labels)
    return tmp_path


def test_the_bitstream_is_for_the_device_and_its_pins(built, tmp_path):
    folder, result = built
    assert shlex.split(result.load) == ["iceprog", str(folder / "net.bin")]
    assert result.clock_mhz > result.system_clock_mhz == 12
    assert 3000 == result.fps < result.link_fps
    assert "ICESTORM_RAM" not in result.utilization
    pins = (folder / "board" / "pins.pcf").read_text()
    assert all(pin in pins for pin in ("clk 35\n", "rx 6\n", "tx 9\n"))
    shutil.copy(result.bitstream, tmp_path)
    run_program(["iceunpack", "net.bin", "net.asc"], cwd=tmp_path)
    assert ".device 5k" in (tmp_path / "net.asc").read_text()


def test_the_link_takes_no_more_than_was_set_aside(built, tiny):
    folder, flow = built[0], ICE40.flow
    link = sorted(folder.glob("board/*.v"))
    cells = count_cells(link, top="board", flow=flow, black_boxes=[folder / "net.v"])
    area = flow.area(cells)
    estimate = sizing.reserved(tiny, sizing.queue(DEVICES["up5k"], 16)[1])
    assert (
        0.8 < (area.luts + area.lone_flip_flops) / (estimate.luts + estimate.lone_flip_flops) <= 1
    )
    assert area.spram == estimate.spram == 1


def test_a_frame_may_take_several_block_rams():
    assert sizing.queue(DEVICES["hx8k"], 3072)[1].resources.block_ram == 8
    with pytest.raises(CheckFailed, match="hx1k has no room for one of 9,000 bytes"):
        sizing.queue(DEVICES["hx1k"], 9000)


def test_the_whole_design_passes_lint(built):
    sources = [path.relative_to(built[0]) for path in built[0].rglob("*.v")]
    run_program(["verilator", "--lint-only", "-Wall", *sources], cwd=built[0])


def test_a_board_file_gives_the_same_bitstream(built, here, throttled):
    (here / "mine.toml").write_text(BOARD)
    with throttled():
        result = json.loads(cli("build", "--board", "mine.toml", "--json").stdout)
        done = cli("build", "--board", "icebreaker")
    assert (here / result["bitstream"]).read_bytes() == (built[0] / "net.bin").read_bytes()
    assert result["clock_mhz"] == built[1].clock_mhz
    assert "  iceprog build/net.bin\n" in done.stdout


def test_a_board_file_can_fix_pins(tiny, here, throttled):
    (here / "mine.toml").write_text(
        BOARD + 'fixed_pins = {11 = "high", 37 = "low", 10 = "pull-up"}'
    )
    with throttled():
        twncc.build(tiny, board="mine.toml")
    ports = json.loads((here / "build/board/netlist.json").read_text())["modules"]["board"]["ports"]
    assert ports["pin_11"] == {"direction": "output", "bits": ["1"]}
    assert ports["pin_37"] == {"direction": "output", "bits": ["0"]}
    assert ports["pin_10"]["direction"] == "input"
    assert "set_io -pullup yes pin_10 10\n" in (here / "build/board/pins.pcf").read_text()


def test_run_checks_the_board_on_a_port(built, here):
    with virtual_board(built[0], frames=20, progress=silent) as board:
        done = cli("run", "--data", "data.npz", "--port", board.port, "--json")
    result = json.loads(done.stdout)
    assert (result["frames"], result["accuracy"]) == (20, 0.9)
    assert (result["board"]["limit"], result["board"]["resent"]) == ("network", 0)


def test_one_command_simulates_the_board(built, here):
    done = cli("run", "--data", "data.npz", "--simulate", built[0])
    assert "Ran 10 frames" in done.stdout
    assert "Every answer from the simulated board equals the integer model's." in done.stdout
    assert "The network is the limit" in done.stdout
    measured = twncc.run(".", "data.npz", simulate=built[0], frames=20).board.fps
    assert measured == pytest.approx(built[1].fps, rel=0.15)


def test_a_stale_bitstream_is_noticed(built, tiny, examples):
    (layer,) = tiny.layers
    other = replace(tiny, layers=(replace(layer, weights=-layer.weights),))
    with pytest.raises(CheckFailed, match="the board holds another network"):
        twncc.run(other, examples[0], simulate=built[0])


def test_a_wrong_answer_is_found(built, tiny, examples, monkeypatch):
    (layer,) = tiny.layers
    weights = layer.weights.copy()
    weights[:, 2] *= -1
    monkeypatch.setattr("twncc.api.board_run.identity", lambda network: identity(tiny))
    other = replace(tiny, layers=(replace(layer, weights=weights),))
    right = examples[1][5][2]
    with pytest.raises(CheckFailed, match=f"frame 0, output 2: .* gives {right}, .* {-right}$"):
        twncc.run(other, examples[0][5:], simulate=built[0])


def test_names_and_files_are_no_part_of_the_identity(tiny, here):
    renamed = replace(tiny, name="other", layers=(replace(tiny.layers[0], name="first"),))
    assert identity(renamed) == identity(twncc.load_network(here)) == identity(tiny)


def test_a_long_vector_enters_a_value_at_a_time(tmp_path):
    wide = network((300,), Dense("dense", ternary(300, 2)))
    narrow = narrowed(wide)
    assert identity(narrow) == identity(wide)
    assert twncc.generate(narrow, tmp_path, device="up5k", fps=9).manifest.input.lanes == 1
    x = np.random.default_rng(0).integers(-16, 16, (3, 300))
    assert twncc.run(tmp_path / "network", x).output.tolist() == (x @ ternary(300, 2)).tolist()


def test_a_vector_of_reversed_colours_keeps_its_channels():
    net = network((3,), Dense("dense", ternary(3, 2)))
    net = replace(net, inputs=(replace(net.input, channel_order="bgr"),))
    assert narrowed(net).input.shape == (3,)


def test_a_ulx3s_with_its_pll_and_a_fractional_baud_divisor(tiny, examples, tmp_path):
    result = twncc.build(tiny, tmp_path, board="ulx3s-25f", clock=45, fps=50_000, effort="fast")
    assert result.clock_mhz > result.system_clock_mhz == 45
    assert b"LFE5U-25F" in (tmp_path / "net.bit").read_bytes()[:100]
    assert result.fps >= 50_000
    assert result.utilization["EHXPLLL"][0] == 1
    run_program(["ecpunpack", "net.bit", "net.config"], cwd=tmp_path)
    unpacked = (tmp_path / "net.config").read_text()
    # The serial input, and the ESP32's GPIO0 on either revision, and the pin that reloads.
    assert unpacked.count("PULLMODE UP") == 4
    pins = (tmp_path / "board" / "pins.lpf").read_text()
    for site in ("L2", "F1", "M4"):
        assert f'SITE "{site}";\nIOBUF PORT "pin_{site}" IO_TYPE=LVCMOS33 PULLMODE=UP;' in pins
    ran = twncc.run(tiny, examples[0], simulate=tmp_path, frames=40)
    assert ran.output.tolist() == examples[1][:40]
    assert ran.board.limit == "link"
    assert ran.board.fps == pytest.approx(2_000_000 / 10 / (18 + 5), rel=0.1)


def test_missed_timing_is_a_failed_check_that_keeps_the_earlier_build(built, here, throttled):
    shutil.copytree(built[0], "build")
    with throttled():
        done = cli("build", "--board", "icebreaker", "--clock", 150)
    assert done.exit_code == 1
    assert "timing is not met: the design must run at 150 MHz" in done.stderr
    assert (here / "build" / "net.bin").read_bytes() == (built[0] / "net.bin").read_bytes()


def test_the_device_that_would_do_has_room_for_the_link_too(tmp_path):
    (board := tmp_path / "stick.toml").write_text(BOARD.replace("up5k", "hx1k"))
    net = network((2, 2, 1), Dense("dense", ternary(4, 90)))
    with pytest.raises(CheckFailed, match=r"beside the network takes these: LUTs 1,232") as error:
        twncc.build(net, tmp_path / "build", board=board, fps=10, clock=12, effort="fast")
    larger = str(error.value).removesuffix(".").split()[-1]
    assert DEVICES[larger].luts > 1280


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("rx_pin", "rxpin"), "unknown key 'rxpin'; did you mean 'rx_pin'"),
        (('"9"', '"9\\nset_io x"'), "tx_pin is .* one word"),
        (('"9"', "6"), "pin 6 is used twice"),
        (("load", "fixed_pins.6 = 'high'\nload"), "pin 6 is used twice"),
        (("load", "fixed_pins.'a b' = 'high'\nload"), "a pin is one word"),
        (
            ("load", "fixed_pins.2 = 'pull-down'\nload"),
            "on up5k it must be one of high, low, pull-up",
        ),
        (("load", "usb_bridge = 'FT999'\nload"), "must be one of FT232R"),
        (("up5k", "up6k"), "unknown device 'up6k'"),
        (("= 12", "= 12e6"), "oscillator_mhz is .* less than or equal to 400"),
    ],
)
def test_a_wrong_board_file(tmp_path, edit, message):
    (tmp_path / "mine.toml").write_text(BOARD.replace(*edit))
    with pytest.raises(TwnccError, match=f"mine.toml: .*{message}"):
        load_board(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build --board icebraker", "did you mean 'icebreaker'"),
        ("build --board icebreaker --fps nan", "--fps is nan"),
        ("build --board icebreaker --clock 12e6", "it is in MHz"),
        ("build --board icebreaker --baud 6000000", "it can be 3,000,000 at most"),
        ("build --board ulx3s-25f --baud 2500000", "the board's FT231X cannot make"),
        ("build --board tangnano9k --baud 11000", "means another rate to the board's BL702"),
        ("build --board tangnano9k --script-only", "so it has no script"),
        ("run --data data.npz --port absent", "the serial port absent"),
        ("run --data data.npz --port data.npz", "the serial port data.npz"),
        ("run --data data.npz --simulate .", "holds no design for a board"),
        ("run --data data.npz --simulate . --port absent", "choose one"),
    ],
)
def test_bad_input(here, arguments, message):
    done = cli(*arguments.split())
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert not (here / "build").exists()
