"""Serves `ranks.NAME` in a golden: an input, a step or a definition's parameter, as it is on every rank.

Every rank's inputs are at hand. For any other value, the golden is run as each other rank, up to the same place.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from runner.errors import BadInput

# The key is the expression, the name, and how often that name was read before.
Gathered = dict[tuple[str, str, int], list[Any]]


class _Reached(BaseException):
    """Ends another rank's golden once it has the value. It is no Exception, which a step would report as its error."""

    def __init__(self, place: tuple[str, str, int], value: Any) -> None:
        self.place, self.value = place, value


class Gathering:
    """Serves one evaluation of the golden's steps, or of an expression after them, whose code is `where`.

    `input_on` gives an input of a rank. `run_as` does this evaluation again as another rank, with the same `known`.
    An evaluation that is itself such a run has no `run_as`.
    """

    def __init__(
        self,
        count: int,
        where: str,
        known: Gathered,
        input_on: Callable[[int, str], Any],
        run_as: Callable[[int], Any] | None,
        rank: int,
    ) -> None:
        self._count, self._where, self._known, self._rank = count, where, known, rank
        self._input_on, self._run_as = input_on, run_as
        self._reads: Counter[str] = Counter()
        self._inputs: dict[str, list[Any]] = {}

    def __call__(self, value: Any, name: str, is_input: bool) -> list[Any]:
        if is_input:
            if name not in self._inputs:
                self._inputs[name] = [self._input_on(rank, name) for rank in range(self._count)]
            return list(self._inputs[name])
        place = self._where, name, self._reads[name]
        self._reads[name] += 1
        if place not in self._known:
            if self._run_as is None:
                raise _Reached(place, value)
            self._known[place] = [value if rank == self._rank else self._on(rank, place) for rank in range(self._count)]
        return list(self._known[place])

    def _on(self, rank: int, place: tuple[str, str, int]) -> Any:
        assert self._run_as
        try:
            self._run_as(rank)
        except _Reached as reached:
            if reached.place == place:
                return reached.value
        raise BadInput(f"rank {rank} does not read ranks.{place[1]} here; give it a step that every rank computes")
