"""One layer's module: its scheduled stages in a row."""

from collections.abc import Callable, Sequence
from typing import Any

from amaranth.hdl import Module
from amaranth.lib import wiring

from twncc.hw.accumulators import Accumulators
from twncc.hw.activations import LookupTable, Rectifier
from twncc.hw.affine import Scaler, Thresholds
from twncc.hw.columns import ColumnConvolution
from twncc.hw.extremes import Comparators
from twncc.hw.fifo import Fifo
from twncc.hw.products import MatrixProducts
from twncc.hw.regroup import Gatherer, Holder, Splitter, Throttler
from twncc.hw.stream import StreamComponent
from twncc.hw.window import SlidingWindow
from twncc.schedule import stages

_COMPONENTS: dict[type[stages.Stage], Callable[[Any], StreamComponent]] = {
    stages.Accumulate: Accumulators,
    stages.Buffer: lambda stage: Fifo(stage.input.bits, depth=stage.depth),
    stages.ColumnProducts: ColumnConvolution,
    stages.Extremes: Comparators,
    stages.Gather: Gatherer,
    stages.Lookup: LookupTable,
    stages.Products: MatrixProducts,
    stages.Rectify: Rectifier,
    stages.Register: Holder,
    stages.Scale: Scaler,
    stages.Split: Splitter,
    stages.Threshold: Thresholds,
    stages.Throttle: Throttler,
    stages.Window: SlidingWindow,
}


class LayerModule(StreamComponent):
    def __init__(self, chain: Sequence[stages.Stage]) -> None:
        super().__init__(chain[0].input.bits, chain[-1].output.bits)
        self.chain = chain

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        source: Any = wiring.flipped(self.i)
        for stage in self.chain:
            m.submodules[stage.name] = component = _COMPONENTS[type(stage)](stage)
            wiring.connect(m, source, component.i)
            source = component.o
        wiring.connect(m, source, wiring.flipped(self.o))
        return m
