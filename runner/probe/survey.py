"""Takes each measurement in turn, and sorts the answers into a chip's facts, a library's faults and what is unknown."""

import contextlib
from collections.abc import Iterator
from typing import Any

from runner.dtypes import BF16, FP16, FP32, DType, dtype_named
from runner.engine.functions import FunctionCase
from runner.load.chips import chip_of
from runner.probe import functions
from runner.probe.library import LibraryFault, ProbedLibrary, Unmeasured
from runner.probe.matrix_unit import MatrixProbe
from runner.spec.chip import Chip, Operands, Part
from runner.tensors.torch_bridge import torch, torch_dtype

_OPERANDS: dict[Operands, tuple[DType, ...]] = {
    "fp16": (FP16,),
    "bf16": (BF16,),
    "fp32": (FP32,),
    "tf32": (FP32,),
    "fp8": (dtype_named("float8_e4m3fn"), dtype_named("float8_e4m3fnuz")),  # A chip has one or the other.
}
_SOURCE = "Measured by runner probe"


class Survey:
    """Measures a library. `facts` has the keys of a chip's file, and what it leaves out is taken from `base`."""

    def __init__(self, library: ProbedLibrary, base: Chip) -> None:
        self.library, self.base = library, base
        self.facts: dict[str, list[dict[str, Any]]] = {"matrix_unit": [], "flushes": [], "functions": []}
        self.faults: list[str] = []
        self.unmeasured = ["casts: no plain function shows how a quantising kernel casts"]
        for operands in _OPERANDS:
            with self._measuring(f"the matrix unit for {operands}"):
                self._matrix_unit(operands)
        library.device.switch({})
        for name in functions.RANGES:
            with self._measuring(f"{name} in fp32"):
                ulps = functions.ulps_of(library, name)
                if name in functions.INSTRUCTIONS:
                    self.facts["functions"].append({"names": [name], "ulps": ulps, "source": _SOURCE})
        for part, names in functions.FLUSHING.items():
            for dtype in (FP16, FP32):
                with self._measuring(f"subnormal {dtype} numbers in {part}"):
                    self._flushing(part, names, dtype)

    @contextlib.contextmanager
    def _measuring(self, what: str) -> Iterator[None]:
        try:
            yield
        except Unmeasured as reason:
            self.unmeasured.append(f"{what}: {reason}")
        except LibraryFault as fault:
            self.faults.append(f"{what}: {fault}")

    def _matrix_unit(self, operands: Operands) -> None:
        is_tf32 = operands == "tf32"
        if self.library.device.switch({"hf32": is_tf32}).get("hf32", False) != is_tf32:
            raise Unmeasured("this device has no such switch")
        first, *others = (MatrixProbe(self.library, dtype) for dtype in _OPERANDS[operands])
        try:
            probe, unit = first, first.unit()
        except Unmeasured:
            if not others:
                raise
            probe, unit = others[0], others[0].unit()
        if probe.dtype is FP32 and (bits := probe.operand_bits()) < (10 if is_tf32 else FP32.mantissa):
            raise LibraryFault(
                f"matmul keeps only {bits} fraction bits of its operands, with TF32 {'on' if is_tf32 else 'off'}"
            )
        if is_tf32 and bits < FP32.mantissa:
            unit["operand_bits"] = bits
        entry = {"operands": [operands], **unit, "source": _SOURCE}
        flushes = operands in ("fp16", "bf16", "fp32") and probe.flushes()
        self._check(entry, probe.dtype, is_tf32)
        self.facts["matrix_unit"].append(entry)
        if flushes:
            self._add_flush("matrix_unit", probe.dtype)

    def _check(self, entry: dict[str, Any], dtype: DType, is_tf32: bool) -> None:
        """Raises LibraryFault unless the measured unit explains the error of an ordinary product.

        The crafted sums say how the hardware adds only if that explains an ordinary product too.
        """
        source = torch.Generator().manual_seed(0)
        a, b = (torch.rand(shape, generator=source).to(torch_dtype(dtype)) for shape in ((32, 1024), (1024, 32)))
        result = self.library.matmul(a, b)
        keys = {"outputs": {"out": {"dtype": str(result.dtype).removeprefix("torch.")}}, "switches": {"tf32": is_tf32}}
        chip = chip_of("measured", {"matrix_unit": [entry]}, self.base)
        case = FunctionCase(lambda a, b: result, lambda a, b: a.double() @ b.double(), (a, b), {}, keys)
        (record,) = case.run(chips=(chip,))
        if record["status"] == "fail":
            raise LibraryFault(
                f"an ordinary product errs by more than the unit's way of adding explains: {record['message']}"
            )

    def _flushing(self, part: Part, names: tuple[str, ...], dtype: DType) -> None:
        """Notes a flush if any one function shows it, since the others may have been mended in software."""
        present = [name for name in names if self.library.has(name)] or names[:1]
        if any(functions.flushes(self.library, name, dtype) for name in present):
            self._add_flush(part, dtype)

    def _add_flush(self, part: Part, dtype: DType) -> None:
        self.facts["flushes"].append({"in": part, "dtypes": [dtype.name], "source": _SOURCE})
