"""The annealing schedule: how many moves each effort gets, and how their chances fall."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from math import isqrt

from twncc.adders.anneal import CERTAIN, Rule
from twncc.adders.digits import Digits
from twncc.adders.replica import COLD, Replica
from twncc.progress import Progress

_HIGH_CANDIDATES = 8
_ROUNDS = 200
_SMALL_DIGITS = 4000


def _moves(digit_count: int, effort: str) -> int:
    """The moves that one replica gets, for a matrix with so many digits other than zero."""
    default = min(8 * digit_count**2, max(250_000 * isqrt(digit_count), 200 * digit_count))
    high = max(2 * default, min(8 * default, 80_000_000))
    return {"fast": 0, "default": default, "high": high}[effort]


class Cooling:
    """Replicas that cool side by side. After each round the better half replaces the worse."""

    def __init__(self, start: Replica, digits: Digits, *, effort: str, seed: int) -> None:
        self._digit_count, self._shifted = len(digits.rows), bool(digits.shifts.any())
        self._moves = _moves(self._digit_count, effort)
        if self._shifted or start.operands == 3:
            # These moves take longer.
            self._moves = min(self._moves, self._moves // 3 + 5_000_000)
        self._seeds = (
            int.from_bytes(hashlib.sha256(f"{seed} {index}".encode()).digest()[:8])
            for index in count()
        )
        self._start = start.branch(seed=next(self._seeds))
        size = {"fast": 0, "default": 1, "high": _HIGH_CANDIDATES}[effort]
        self._replicas = [start.branch(seed=next(self._seeds)) for _ in range(size)]

    def best(self) -> Replica:
        return min([*self._replicas, self._start], key=lambda replica: replica.cost)

    def run(self, progress: Progress) -> None:
        if not self._moves:
            if self._start.operands == 3:
                # The greedy pass makes pairs. A few cold sweeps turn many into triples.
                self._start.anneal(moves=10 * self._digit_count, rule=COLD)
            return
        rounds = min(max(self._moves // 20_000, 8), _ROUNDS)
        # The chance falls to a fifth. Then come cold rounds, and as many that tidy.
        cold = max(rounds // 40, 1)
        for done in range(rounds):
            progress("Annealing", done, rounds)
            left = rounds - done - 2 * cold
            uphill, warmth = self._chances(left, rounds) if left > 0 else (0, 0)
            wider = CERTAIN * 3 // 10
            self._round(self._moves // rounds, Rule(uphill, wider, warmth, left <= -cold))
        progress("Annealing", rounds, rounds)

    def _chances(self, left: int, rounds: int) -> tuple[int, int]:
        """The rule's `uphill` and `warmth`, with so many warm rounds left."""
        count = self._digit_count
        # Shifts give a term many more partners, and a large matrix has too few moves to settle.
        percent = min(100 * _SMALL_DIGITS // count, 100) if self._shifted else 100
        if self._start.operands == 3:
            hottest = min(CERTAIN * 22 // isqrt(count), CERTAIN * 35 // 100)
            warmth = CERTAIN * ((40 + percent // 5) * rounds + 20 * left) // (100 * rounds)
        else:
            # A peel stays apart for a pass over all the sums, so larger matrices need less chance.
            hottest, warmth = CERTAIN * 7 // (10 * isqrt(count) + 20) * percent // 100, 0
        if len(self._replicas) > 1:
            # Keeping the better half cools too, and the smaller the matrix the more.
            hottest += hottest * 40_000 // (count + 40_000)
        return hottest * (rounds + 4 * left) // (5 * rounds), warmth

    def quench(self) -> None:
        """Merge again what the best replica has peeled apart, in a second or so."""
        self._replicas.sort(key=lambda replica: replica.cost)
        self._replicas[0].anneal(moves=min(20 * self._digit_count, 5_000_000), rule=COLD)

    def _round(self, moves: int, rule: Rule) -> None:
        def advance(replica: Replica) -> None:
            replica.anneal(moves=moves, rule=rule)

        if len(self._replicas) == 1:
            advance(self._replicas[0])
            return
        import joblib

        # Compiled code releases the GIL. joblib's count of cores heeds a container's limit.
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            list(pool.map(advance, self._replicas))
        ranked = sorted(self._replicas, key=lambda replica: replica.cost)
        better = ranked[: len(ranked) // 2]
        self._replicas = better + [replica.branch(seed=next(self._seeds)) for replica in better]
