"""This module tells which slices of a failing output are wrong, from the share of wrong elements along each axis."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from runner.results.types import OutputRecord

_MOST_SPANS = 4  # More spans than this are not listed.
_STANDS_OUT = 4  # A stretch stands out at this many times the usual share.


@dataclass(frozen=True)
class Axis:
    """This holds the percentage of wrong elements in each of the equal bins along one axis."""

    size: int
    percent: Sequence[float]

    @property
    def wrong(self) -> list[range]:
        """These are the runs of indices that hold wrong elements."""
        return self._spans(0)

    @property
    def is_confined(self) -> bool:
        return 0 < len(self.wrong) <= _MOST_SPANS and not all(self.percent)

    def in_words(self) -> str:
        if self.is_confined:
            return f"only {_listed(self.wrong)}"
        usual = sorted(self.percent)[(len(self.percent) - 1) // 2]
        peaks = self._spans(_STANDS_OUT * max(usual, 1))
        if 0 < len(peaks) <= _MOST_SPANS:
            return f"mostly {_listed(peaks)}"
        return "throughout" if all(self.percent) else "scattered"

    def as_slice(self) -> str:
        """Returns the narrowest subscript that holds all the wrong elements, if they are confined."""
        if not self.is_confined:
            return ":"
        start, stop = self.wrong[0].start, self.wrong[-1].stop
        if stop - start == self.size:
            return ":"
        return str(start) if stop - start == 1 else f"{start}:{stop}"

    def _spans(self, floor: float) -> list[range]:
        spans, first = [], 0
        for above, bins in itertools.groupby(self.percent, lambda share: share > floor):
            after = first + len(list(bins))
            if above:
                spans.append(range(self._start_of(first), self._start_of(after)))
            first = after
        return spans

    def _start_of(self, place: int) -> int:
        return -(-place * self.size // len(self.percent))


def axes_of(output: OutputRecord) -> list[Axis]:
    """Returns the output's axes, or none if the record does not say where its errors lie."""
    shape, shares = output.get("shape") or (), output.get("axes") or ()
    if len(shape) != len(shares) or not all(shares):
        return []
    return [Axis(size, percent) for size, percent in zip(shape, shares, strict=True)]


def wrong_slice(axes: Sequence[Axis]) -> str:
    """Returns a subscript such as `[:, 5, :, 32:35]`, or an empty text if no axis narrows the errors down."""
    parts = [axis.as_slice() for axis in axes]
    return f"[{', '.join(parts)}]" if set(parts) - {":"} else ""


def _listed(spans: Sequence[range]) -> str:
    return ", ".join(str(span[0]) if len(span) == 1 else f"{span.start} to {span.stop - 1}" for span in spans)
