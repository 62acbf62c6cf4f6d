"""How the golden answers to small changes of its inputs, which tells how much rounding a sound kernel must show."""

import functools
import math
from collections.abc import Callable

import numpy as np

from runner.dtypes import FP32, FP64
from runner.engine.datum import Datum, labelled
from runner.engine.expectations import Expectation, Expectations
from runner.engine.golden import Golden
from runner.engine.record import Stop
from runner.engine.slots import Slot
from runner.spec.expand import seed_for
from runner.tensors.array import Array, as_array
from runner.tensors.bridge import torch
from runner.tensors.draws import Draws
from runner.tensors.formats import Numbers
from runner.tensors.library import widened

_DRAWS = 3
_STEP = 2.0**-40  # relative; far below any format's rounding, so that it seldom crosses a jump
_LARGER_STEP = 2.0**-30  # a slope is the same at both steps, while a jump looks 1024 times less steep at this one
_STEEP = 256
_PROBED_INPUTS = 3


class Probes:
    def __init__(self, expectations: Expectations, slots: list[Slot]) -> None:
        self.expectations, self.inputs, self.slots = expectations, expectations.inputs, slots

    def sensitivity(self, expectation: Expectation) -> Array | None:
        """For each element, its RMS change for each unit of relative change in all the float inputs."""
        found = self._sensitivities.get(expectation.slot)
        return None if found is None else Array(found, FP64)

    def fan_in(self, expectation: Expectation) -> float | None:
        """An estimate of how many elements of one input each element is made from."""
        return self._fan_ins.get(expectation.slot)

    def _values(self, change: Callable[[str, torch.Tensor], torch.Tensor] | None) -> dict[Slot, Numbers]:
        def convert(label: str, datum: Datum) -> torch.Tensor:
            tensor = widened(datum.values, torch.float64)
            return change(label, tensor) if change and datum.dtype.inexact else tensor

        golden, upstreams = self.expectations.golden, self.expectations.upstreams
        if change or self.expectations.working is not FP64:
            golden = Golden(self.inputs, golden.got, torch.float64, convert)
            if upstreams:
                golden.backward(upstreams)
        return {slot: as_array(golden.expected(slot)).values() for slot in self.slots}

    @functools.cached_property
    def _base(self) -> dict[Slot, Numbers]:
        return self._values(None)

    def _slopes(self, draw: int, step: float) -> dict[Slot, Numbers]:
        def nudge(label: str, tensor: torch.Tensor) -> torch.Tensor:
            seed = seed_for(self.inputs.seed, self.inputs.case.data_id, f"nudge {draw} of {label}")
            noise = torch.from_numpy(Draws(seed, tuple(tensor.shape), FP32).normal()).double()
            return tensor.mul_(noise.mul_(step).add_(1))

        moved = self._values(nudge)
        return {
            slot: np.abs(moved[slot] - base) / step if moved[slot].shape == base.shape else np.full(base.shape, np.nan)
            for slot, base in self._base.items()
        }

    @functools.cached_property
    def _sensitivities(self) -> dict[Slot, Numbers]:
        try:
            with np.errstate(all="ignore"):
                sizes = {slot: np.nan_to_num(np.abs(base), posinf=0) for slot, base in self._base.items()}
                steep = {slot: _STEEP * (size + size.sum() / max(size.size, 1)) for slot, size in sizes.items()}
                totals = {slot: np.zeros(size.shape) for slot, size in sizes.items()}
                for draw in range(_DRAWS):
                    wider = functools.cache(functools.partial(self._slopes, draw, _LARGER_STEP))
                    for slot, slope in self._slopes(draw, _STEP).items():
                        smooth = np.isfinite(slope)
                        if (suspect := slope > steep[slot]).any():
                            smooth = smooth & ~(suspect & ~(wider()[slot] > slope / 8))
                        totals[slot] = np.hypot(totals[slot], np.where(smooth, slope, sizes[slot]))
        except Stop:  # a golden that needs its inputs exactly as they are
            return {}
        return {slot: np.asarray(total / math.sqrt(_DRAWS), np.float64) for slot, total in totals.items()}

    @functools.cached_property
    def _fan_ins(self) -> dict[Slot, float]:
        """One element of an input is changed; the share of an output that moves tells how many feed each of its own."""
        data = dict(pair for name, item in self.inputs.data.items() for pair in labelled(name, item))
        data |= {f"upstream of {slot.name}": datum for slot, datum in self.expectations.upstreams.items()}
        sizes = {label: datum.values.size for label, datum in data.items() if datum.dtype.inexact and datum.values.size}
        found = dict.fromkeys(self.slots, 1.0)
        for probed in sorted(sizes, key=lambda label: -sizes[label])[:_PROBED_INPUTS]:
            try:
                moved = self._values(functools.partial(_change_one, probed))
            except Stop:
                return {}
            for slot, base in self._base.items():
                if base.size and moved[slot].shape == base.shape:
                    changed = np.count_nonzero((moved[slot] != base) & (base == base))
                    found[slot] = max(found[slot], changed * sizes[probed] / base.size)
        return found


def _change_one(probed: str, label: str, tensor: torch.Tensor) -> torch.Tensor:
    if label == probed:
        tensor = tensor.contiguous()
        flat = tensor.view(-1)
        place = int(flat[: len(flat) // 2 + 1].abs().nan_to_num(0, 0).argmax())
        flat[place] = flat[place] * (1 + 2**-10) if flat[place] != 0 else 2**-10
    return tensor
