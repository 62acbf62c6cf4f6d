"""These faults can be planted in any result, with no knowledge of the operator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from runner.dtypes import DType
from runner.tensors.array import Array, of_values
from runner.tensors.formats import Numbers, round_to


@dataclass(frozen=True)
class FaultSite:
    """A site is where a fault is planted: a right result before its last rounding, or one part of a complex one."""

    values: Numbers
    judged: Numbers  # This masks the elements that are valid and finite.
    dtype: DType  # Its precision sets the size of a fault.

    @property
    def slip(self) -> float:
        """This is a relative error that is small, yet several times what rounding explains."""
        return min(0.75, max(8 * self.dtype.eps, 2.0**-12))

    def spoilt(self, where: Numbers) -> Numbers:
        """Makes the values under a mask slightly wrong. Integers move by one, toward zero so as to stay in range."""
        values = self.values
        wrong = values * (1 - self.slip) if self.dtype.inexact else np.where(values > 0, values - 1, values + 1)
        return np.where(where, wrong, values)

    def index(self, axis: int) -> Numbers:
        shape = self.values.shape
        return np.arange(shape[axis]).reshape(-1, *[1] * (-1 - axis))

    def typical_element(self) -> Numbers:
        """Returns a mask of the element of median size, among those that do not round to zero."""
        sizes = np.abs(self.values).reshape(-1)
        visible = sizes >= self.dtype.tiny if self.dtype.inexact else True
        places = np.flatnonzero(self.judged.reshape(-1) & visible)
        places = places if len(places) else np.flatnonzero(self.judged)
        chosen = np.zeros(sizes.shape, bool)
        if len(places):
            chosen[places[np.argpartition(sizes[places], len(places) // 2)[len(places) // 2]]] = True
        return chosen.reshape(self.values.shape)


def _last_columns(site: FaultSite) -> Numbers | None:
    width = site.values.shape[-1] if site.values.ndim else 0
    return np.where(site.index(-1) >= width - (width % 16 or 8), 0, site.values) if width >= 32 else None


def _last_row(site: FaultSite) -> Numbers | None:
    height = site.values.shape[-2] if site.values.ndim > 1 else 0
    return site.spoilt(site.index(-2) == height - 1) if height >= 2 else None


def _tile_edge(site: FaultSite) -> Numbers | None:
    return site.spoilt(site.index(-1) % 16 == 15) if site.values.ndim and site.values.shape[-1] >= 64 else None


def _truncated(site: FaultSite) -> Numbers | None:
    """Rounds toward zero, but only below 32 bits: a float32 kernel's own roundings hide a truncation at its end."""
    return round_to(site.values, site.dtype, "zero") if site.dtype.bits < 32 else None


def _fewer_bits(site: FaultSite) -> Numbers | None:
    bits = {52: 23, 23: 10}.get(site.dtype.mantissa, site.dtype.mantissa - 3)
    return round_to(site.values, replace(site.dtype, mantissa=bits)) if bits > 0 else None


def _one_nan(site: FaultSite) -> Numbers | None:
    return np.where(site.typical_element(), np.nan, site.values) if site.dtype.has_nan else None


@dataclass(frozen=True)
class Fault:
    """A fault is one way to spoil a right result."""

    name: str
    plant: Callable[[FaultSite], Numbers | None]  # It returns None where the fault does not apply.
    kind: str = ""  # This is the diagnosis that the fault should get.
    also: tuple[str, ...] = ()  # These diagnoses may be true of it too.
    floats_only: bool = True


GENERIC = (
    Fault("zeros", lambda site: np.zeros_like(site.values), "zeros", ("flushed",), False),
    Fault("one bad element", lambda site: site.spoilt(site.typical_element()), floats_only=False),
    Fault("one NaN", _one_nan),
    Fault("last columns", _last_columns, "tail", floats_only=False),
    Fault("last row", _last_row, "tail", floats_only=False),
    Fault("tile edge", _tile_edge, "periodic", floats_only=False),
    Fault("constant factor", lambda site: site.values * (1 - site.slip / 2), "factor"),
    Fault("truncation", _truncated, "truncated"),
    Fault("fewer bits", _fewer_bits, "bits"),
    Fault("flush to zero", lambda site: site.values * (np.abs(site.values) >= site.dtype.tiny), "flushed", ("zeros",)),
)


def planted(values: Numbers, judged: Numbers, dtype: DType, judge_as: DType) -> Iterator[tuple[Fault, Array]]:
    """Yields each fault that applies, with the result that it makes of `values`."""
    for fault in GENERIC:
        if fault.floats_only and not dtype.inexact:
            continue
        real, *imaginary = (
            fault.plant(FaultSite(part, judged, judge_as.real))
            for part in ((values.real, values.imag) if dtype.is_complex else (values,))
        )
        if real is not None:
            yield fault, of_values(real + 1j * np.asarray(imaginary[0]) if imaginary else real, dtype)
