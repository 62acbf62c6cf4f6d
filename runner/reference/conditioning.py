"""Measures how the golden answers to small changes of its inputs, and so how much rounding a kernel must show."""

import functools
import math
from collections.abc import Callable

import numpy as np

from runner.dtypes import FP64
from runner.errors import CaseStopped
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.long_sums import Scatters, drift_of
from runner.reference.outputs import OutputRef
from runner.spec.seeds import seed_for
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.host_tensor import HostTensor
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import widened

Values = dict[OutputRef, Numbers]

# This relative step is far below any format's rounding, so it crosses only the jumps that an input is on.
_STEP = 2.0**-40
_REACH = 2.0**-20  # A few float32 roundings may carry a value this far.
_PER_JUMP = 2.0**21  # This sensitivity lets a float32 kernel land on either side of a jump of 1.
_STEEP = 256
_SMALL = 1 << 18  # Up to this many elements in all, twice the draws are cheap.
_PROBED_INPUTS = 3
_MOST_TERMS = 1 << 20  # A longer sum is taken to be made in blocks.


class Conditioning:
    """Holds what `calibrated` learns by running the golden, as a black box, on slightly changed inputs.

    Each figure takes several more runs of the golden, so it is computed when first read, for all outputs at once.
    """

    def __init__(self, expectations: ExpectedOutputs) -> None:
        self.expectations, self.inputs = expectations, expectations.inputs
        self.refs = [output.ref for output in expectations.outputs]
        self._inward = False

    def sensitivity(self, expectation: Expected) -> Array | None:
        """Returns each element's RMS change for each unit of relative change in all the float inputs."""
        found = self._sensitivities.get(expectation.ref)
        return None if found is None else Array(found, FP64)

    def fan_in(self, expectation: Expected) -> float | None:
        """Estimates how many terms each element sums."""
        return self._fan_ins.get(expectation.ref)

    def drift(self, expectation: Expected) -> float:
        return drift_of(max(expectation.k, self.fan_in(expectation) or 1), list(self._probed.values()))

    def _values(self, change: Callable[[str, torch.Tensor], torch.Tensor] | None, narrow: bool = False) -> Values:
        working = torch.float32 if narrow else torch.float64

        def convert(label: str, host: HostTensor) -> torch.Tensor:
            tensor = widened(host.values, working)
            return change(label, tensor) if change and host.dtype.inexact else tensor

        golden, upstreams = self.expectations.golden, self.expectations.upstreams
        if change or narrow or self.expectations.working is not FP64:
            golden = Golden(self.inputs, golden.got, working, convert)
            if upstreams:
                golden.backward(upstreams)
        return {ref: as_array(golden.expected(ref)).values() for ref in self.refs}

    @functools.cached_property
    def _base(self) -> Values:
        return self._values(None)

    @functools.cached_property
    def _data(self) -> dict[str, Array]:
        data = dict(self.inputs.tensors)
        data |= {f"upstream of {ref.name}": host for ref, host in self.expectations.upstreams.items()}
        return {label: host.values for label, host in data.items() if host.values.size}

    @functools.cached_property
    def _probed(self) -> dict[str, Array]:
        """Returns the largest float inputs, the largest first."""
        floats = [(label, array) for label, array in self._data.items() if array.dtype.inexact]
        return dict(sorted(floats, key=lambda pair: -pair[1].size)[:_PROBED_INPUTS])

    def _distances(self, moved: Values) -> Values:
        return {
            ref: np.abs(moved[ref] - base) if moved[ref].shape == base.shape else np.full(base.shape, np.nan)
            for ref, base in self._base.items()
        }

    def _slopes(self, draw: int, step: float) -> Values:
        """Returns each output's slope under one random nudge.

        A negative step goes the opposite way, and no element is nudged by less than half a step.
        """

        def nudge(label: str, tensor: torch.Tensor) -> torch.Tensor:
            seed = seed_for(self.inputs.seed, self.inputs.case.data_id, f"nudge {draw} of {label}")
            parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor
            noise = torch.from_numpy(np.random.default_rng(seed).random(tuple(parts.shape))).mul_(2).sub_(1)
            noise.add_(noise.sign(), alpha=0.5).mul_(step)
            parts.mul_((noise.abs_().neg_() if self._inward else noise).add_(1))
            return tensor

        return {ref: distance / abs(step) for ref, distance in self._distances(self._values(nudge)).items()}

    @functools.cached_property
    def _sensitivities(self) -> Values:
        for inward in (False, True):  # A golden may refuse a probability just above 1.
            self._inward = inward
            try:
                with np.errstate(all="ignore"):
                    sizes = {ref: np.nan_to_num(np.abs(base), posinf=0) for ref, base in self._base.items()}
                    smooth = self._smooth(sizes)
                    jumps = self._jumps({ref: sizes[ref] + smooth[ref] for ref in sizes})
                    return {ref: np.asarray(np.fmax(smooth[ref], jumps[ref] * _PER_JUMP), float) for ref in sizes}
            except CaseStopped:
                continue
        return {}

    def _smooth(self, sizes: Values) -> Values:
        """Returns the RMS slope. If it shrinks as the step grows, the golden jumps there, and abs(golden) is used."""
        elements = sum(array.size for array in self._data.values()) + sum(size.size for size in sizes.values())
        draws = 8 if elements <= _SMALL or min(size.size for size in sizes.values()) < 16 else 4
        steep = {ref: _STEEP * (size + size.sum() / max(size.size, 1)) for ref, size in sizes.items()}
        totals = {ref: np.zeros(size.shape) for ref, size in sizes.items()}
        for draw in range(draws):
            wider = functools.cache(functools.partial(self._slopes, draw, _STEP * 1024))
            for ref, slope in self._slopes(draw, _STEP).items():
                smooth = np.isfinite(slope)
                if (suspect := slope > steep[ref]).any():
                    smooth = smooth & ~(suspect & ~(wider()[ref] > slope / 8))
                totals[ref] = np.hypot(totals[ref], np.where(smooth, slope, sizes[ref]))
        return {ref: total / math.sqrt(draws) for ref, total in totals.items()}

    def _jumps(self, scales: Values) -> Values:
        """Returns the height of any jump that float32 rounding may cross.

        An input that is exactly on one, such as a tie, takes no rounding to get there. It has one right answer, unless
        the golden itself gives the other in float32.
        """
        heights = {ref: np.zeros(scale.shape) for ref, scale in scales.items()}
        exactly_on = {ref: np.zeros(scale.shape, bool) for ref, scale in scales.items()}
        for draw, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
            closer = functools.cache(functools.partial(self._slopes, draw, sign * _STEP))
            for ref, slope in self._slopes(draw, sign * _REACH).items():
                if (crossed := np.isfinite(slope) & (slope > 16 * scales[ref])).any():
                    heights[ref] = np.maximum(heights[ref], np.where(crossed, slope * _REACH, 0))
                    exactly_on[ref] |= crossed & ~(closer()[ref] < 8 * slope)
        if not any(on.any() for on in exactly_on.values()):
            return heights
        try:
            shown = self._distances(self._values(None, narrow=True))
        except CaseStopped:
            shown = dict.fromkeys(heights, np.zeros(()))
        return {
            ref: np.where(exactly_on[ref] & ~(shown[ref] > height / 4), 0, height) for ref, height in heights.items()
        }

    @functools.cached_property
    def _fan_ins(self) -> dict[OutputRef, float]:
        """Changes one element of an input. The share of an output that moves tells how many terms each element has."""
        floats, labels = self._probed, list(self._probed)
        found = dict.fromkeys(self.refs, 1.0)
        try:
            for label, central in [*((label, False) for label in labels), *((label, True) for label in labels[:1])]:
                moved = self._values(functools.partial(_change_one, label, central))
                for ref, base in self._base.items():
                    if base.size and moved[ref].shape == base.shape:
                        changed = np.count_nonzero((moved[ref] != base) & (base == base))
                        found[ref] = max(found[ref], changed * floats[label].size / base.size)
            scattered = min(self._most_scattered(), floats[labels[0]].size) if labels else 1
        except CaseStopped:
            return {}
        return {ref: min(max(terms, scattered), _MOST_TERMS) for ref, terms in found.items()}

    def _most_scattered(self) -> int:
        if not any(array.dtype.name in ("int32", "int64") for array in self._data.values()):
            return 1
        with Scatters() as scatters:  # type: ignore[no-untyped-call]
            self._values(lambda label, tensor: tensor)
        return int(scatters.most)


def _change_one(probed: str, central: bool, label: str, tensor: torch.Tensor) -> torch.Tensor:
    """Changes the largest element, which is seldom masked out, or the central one, which feeds half a running sum."""
    if label == probed:
        largest = np.unravel_index(int(tensor.real.nan_to_num(0, 0, 0).argmax()), tuple(tensor.shape))
        place = tuple(size // 2 for size in tensor.shape) if central else tuple(map(int, largest))
        tensor[place] = tensor[place] * (1 - 2**-10) if tensor[place] != 0 else 2**-10
    return tensor
