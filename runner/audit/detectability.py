"""This module decides whether a planted fault shows in a result at all.

Only the sound kernels have a say in that, and no standard does.
"""

from collections.abc import Sequence

import numpy as np

from runner.tensors.array import Array, of_values
from runner.tensors.formats import Numbers, ulp


class SoundRange:
    """This records how far the sound results of one case, and the correctly rounded one, are from the golden."""

    def __init__(self, golden: Array, sound: Sequence[Array]) -> None:
        self.golden = golden.values().reshape(-1)
        self.ulp = ulp(self.golden, sound[0].dtype)
        self.rounded = of_values(self.golden, sound[0].dtype).values()
        self.distinct = np.unique(self.golden, return_index=True)[1]
        self.sound = [self.rounded, *(result.values().reshape(-1) for result in sound)]
        self.ulps, self.excess, self.misrounded = np.max([self._measures(other) for other in self.sound], axis=0)

    def role_of(self, result: Array) -> str:
        """Says whether a result is `identical` to a sound one, `within` their reach by every measure, or `faulty`."""
        values = result.values().reshape(-1)
        if any(np.array_equal(values, known) for known in self.sound):
            return "identical"
        _, _, misrounded = self._measures(values)
        error = np.abs(values - self.golden)
        near = error <= 2 * self.ulp + 4 * np.minimum(self.ulps * self.ulp, self.excess)
        return "within" if near.all() and misrounded <= 16 + 1.5 * self.misrounded else "faulty"

    def _measures(self, values: Numbers) -> tuple[float, float, float]:
        """Returns the largest error beyond correct rounding, in ulps and absolute, and how many are misrounded."""
        excess = np.abs(values - self.golden) - np.abs(self.rounded - self.golden)
        return np.max(excess / self.ulp), excess.max(), int(np.count_nonzero(excess[self.distinct] > 0))
