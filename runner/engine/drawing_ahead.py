"""Draws the inputs of many small cases in one go.

A small case's time goes mostly to fetching its code into the processor's caches, which cannot hold that of all its
phases. Drawn together, inputs take far less time, and the other phases then fit.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable

from runner.engine.checks.variants import drawn
from runner.engine.task import Task
from runner.reference.inputs import Inputs
from runner.spec.case import Case

_SMALL = 1 << 14  # A case with up to this many elements is small.


class DrawingAhead:
    """Gives each case the inputs that it would draw alone."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._coming: deque[Case] = deque()
        self._ready: dict[Case, Inputs] = {}

    def expect(self, tasks: Iterable[Task]) -> None:
        """Notes the tasks that will be run next, in order."""
        self._coming = deque(task.case for task in tasks if not (task.inputs or task.case.variant))
        self._ready.clear()

    def inputs_of(self, case: Case, will_run: Callable[[Case], bool]) -> Inputs:
        """Returns a case's inputs, and draws ahead for the next cases. Only an error in this case's draw is raised."""
        if ready := self._ready.pop(case, None):
            return ready
        inputs = last = drawn(case, self._seed)
        while case in self._coming:
            self._coming.popleft()
        while self._coming and self._coming[0].template is case.template and last.elements <= _SMALL:
            following = self._coming.popleft()
            with contextlib.suppress(Exception):  # The error is raised again when that case's turn comes.
                if will_run(following):
                    self._ready[following] = last = drawn(following, self._seed)
        return inputs
