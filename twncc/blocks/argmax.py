"""The number of the first largest channel."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from twncc.blocks.block import BlockComponent, Pipelined
from twncc.blocks.parts.counters import counter_resources
from twncc.blocks.parts.multiplexer import choose
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.parts.reduction import byes, is_less, less_luts, levels, winner_luts
from twncc.blocks.stream import Beat, StreamComponent, unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers

_Player = tuple[Value, Value]
"""A score, and its number among those that it has met."""


@dataclass(frozen=True, eq=False)
class Tournament(Pipelined):
    """A beat holds whole positions of `channels` scores, or a position is whole beats."""

    channels: int

    @property
    def players(self) -> int:
        """The scores of one position in a beat."""
        return min(self.input.lanes, self.channels)

    @property
    def turns(self) -> int:
        return self.channels // self.players

    @property
    def latency(self) -> int:
        return max(levels(self.players) + (self.turns > 1), 1)

    def beats_out(self, beats_in: int) -> int:
        return beats_in // self.turns

    @property
    def beats_joined(self) -> int:
        return self.turns

    def resources(self, family: Family) -> Resources:
        bits, players = self.input.interval.bits, self.players
        match = Resources(winner_luts(family, bits) + 1, bits + 2)
        total = (match * (players - 1) + registers(bits * byes(players))) * self.output.lanes
        if self.turns > 1:
            total += Resources(less_luts(family, bits) + 1) + registers(bits + self.output.bits)
            total += counter_resources(family, self.channels) + registers(levels(players))
        elif players > 1:
            # The last round keeps no score.
            total -= Resources(winner_luts(family, bits) - less_luts(family, bits), bits)
        return total + handshake_resources(self.latency)

    def summary(self) -> str:
        return f"numbers the first largest of {self.channels}, {self.players} a clock"

    def component(self, family: Family) -> StreamComponent:
        return TournamentTree(self, family)


class TournamentTree(BlockComponent[Tournament]):
    """Knocks out half of a beat's scores a clock. The winner meets that of the earlier beats."""

    def elaborate(self, platform: Any) -> Module:
        m, block = Module(), self.block
        pipeline, rounds = Pipeline(m, self), levels(block.players)
        pipeline.take()
        even = Beat(block.input.lanes, block.input.interval)
        scores = unpack(block.input.widened(Value.cast(self.i.payload)), even)
        winners = []
        for lane in range(block.output.lanes):
            entrants = scores[lane * block.players :][: block.players]
            players: list[_Player] = [(score, Const(0, 0)) for score in entrants]
            for level in range(rounds):
                players = [
                    _match(pipeline, f"lane{lane}_round{level}_{n // 2}", *players[n : n + 2])
                    for n in range(0, len(players), 2)
                ]
            winners += players
        if block.turns == 1:
            pipeline.give(block.output.pack(number for _, number in winners), after=block.latency)
            return m

        ((score, number),) = winners
        arrives = pipeline.flag("arrives", self.i.valid, clocks=rounds)
        first_channel = Signal(block.output.bits)
        leader = Signal(block.output.bits, reset_less=True)
        best = Signal(score.shape(), reset_less=True)
        opens = Signal(init=1)
        closes = first_channel == block.channels - block.players
        beaten = is_less(pipeline, best, score)
        with m.If(arrives & pipeline.advance):
            following = Mux(closes, 0, first_channel + block.players)
            m.d.sync += [opens.eq(closes), first_channel.eq(following)]
            with m.If(opens | beaten):
                m.d.sync += [best.eq(score), leader.eq(first_channel + number)]
        pipeline.give(leader, after=1, when=arrives & closes)
        return m


def _match(pipeline: Pipeline, name: str, first: _Player, second: _Player | None = None) -> _Player:
    """The winner, a clock later. A tie goes to the `first`."""
    m, (score, number) = pipeline.m, first
    second_wins: Value = Const(0)
    if second:
        second_wins = Signal(name=f"{name}_less")
        m.d.comb += second_wins.eq(is_less(pipeline, score, second[0]))
        score = choose(m, pipeline.family, f"{name}_winner", second_wins, [score, second[0]])
        number = Mux(second_wins, second[1], number) if len(number) else number
    numbered = Cat(number, second_wins)
    return pipeline.register(name, score), pipeline.register(f"{name}_number", numbered)
