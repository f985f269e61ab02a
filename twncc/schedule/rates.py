"""The rates at which a design's input port can run."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from twncc import limits
from twncc.errors import TwnccError
from twncc.ir.graph import Network
from twncc.ir.ops import Weighted
from twncc.schedule.context import Settings, divisors
from twncc.schedule.ends import paced
from twncc.schedule.operation_graph import OperationGraph


@dataclass(frozen=True, eq=False)
class Rates:
    """`settings` at every input interval and, if `widen`, at every width of port."""

    network: Network
    settings: Settings
    widen: bool

    @property
    def least_period(self) -> int:
        return min(graph.period for graph in self._at_full_rate)

    @cached_property
    def longest_period(self) -> int:
        """Past this, nothing gets smaller: every layer has time to do one thing a clock."""
        tensors = self.network.tensors
        work = [tensor.size * limits.FORMAT_BITS for tensor in tensors]
        for number, layer in enumerate(self.network.layers):
            if isinstance(layer, Weighted):
                work.append(layer.products(*self.network.inputs_of(number)))
        return max(2 * max(work), self.least_period)

    def within(self, period: float) -> Settings | None:
        """The narrowest port and the longest interval that take at most `period` clocks a frame."""
        for graph in self._at_full_rate:
            if graph.period <= period:
                interval = int(min(period, self.longest_period) // graph.beats)
                return replace(graph.settings, input_interval=min(interval, limits.INPUT_INTERVAL))
        return None

    @cached_property
    def _at_full_rate(self) -> list[OperationGraph]:
        def graph(count: int) -> OperationGraph:
            settings = replace(self.settings, input_interval=1, parallel_inputs=count)
            return OperationGraph(self.network, paced(self.network, settings))

        graphs = [graph(self.settings.parallel_inputs)]
        bits = sum(port.beat.bits for port in graphs[0].sources)
        widest = limits.PORT_BITS // bits if self.widen else 1
        for count in [count for count in divisors(graphs[0].row_beats)[1:] if count <= widest]:
            with suppress(TwnccError):
                graphs.append(graph(count))
        return graphs
