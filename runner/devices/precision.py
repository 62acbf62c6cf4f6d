"""Reads and sets torch's flags that let float32 products be computed in TF32 or bf16.

Torch 2.9 added the `fp32_precision` flags to the older ones. Kernels follow the new flags, an old flag does not always
set them, and torch refuses to read an old one that disagrees with them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import PRECISION_FLAGS, precision_of, set_precision

T = TypeVar("T")

_FLOAT32 = ("ieee", "none")


@dataclass(frozen=True)
class Precision:
    """Holds all the flags. An old flag is None where torch refuses to say."""

    matmul: str | None
    cudnn: bool | None
    flags: tuple[str, ...]

    @staticmethod
    def now() -> "Precision":
        matmul, cudnn = _read(torch.get_float32_matmul_precision), _read(lambda: torch.backends.cudnn.allow_tf32)
        return Precision(matmul, cudnn, tuple(map(precision_of, PRECISION_FLAGS)))

    def apply(self) -> None:
        """Sets torch's flags to these, and touches only what differs."""
        before = Precision.now()
        if self == before:
            return
        self._apply_new_flags(before)
        now = Precision.now()
        if now.matmul != self.matmul:
            torch.set_float32_matmul_precision(self.matmul or "highest")
        if now.cudnn != self.cudnn:
            torch.backends.cudnn.allow_tf32 = self.cudnn is not False
        self._apply_new_flags(before)  # Setting the old flags has written into the new ones.

    def _apply_new_flags(self, before: "Precision") -> None:
        for flag, value, old in zip(PRECISION_FLAGS, self.flags, before.flags, strict=True):
            if value != old or value != precision_of(flag):
                _follow_or_set(flag, value)


def cuda_matmul_has_tf32() -> bool:
    if PRECISION_FLAGS:
        return precision_of(("cuda", "matmul")) == "tf32"
    return bool(torch.backends.cuda.matmul.allow_tf32)


def set_cuda_tf32(on: bool) -> None:
    """Turns TF32 on or off for matmuls, convolutions and recurrent layers alike."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = on
    for flag in _operators_of("cuda"):
        _follow_or_set(flag, *(("tf32",) if on else _FLOAT32))


def keep_float32_on_the_cpu() -> None:
    """Keeps float32 products in float32. Some CPUs would otherwise use bf16 or TF32, and spoil a baseline too."""
    if _read(torch.get_float32_matmul_precision) == "medium":
        torch.set_float32_matmul_precision("highest")
    for flag in _operators_of("mkldnn"):
        if precision_of(flag) not in _FLOAT32:
            set_precision(flag, "ieee")


def _operators_of(backend: str) -> list[tuple[str, str]]:
    return [flag for flag in PRECISION_FLAGS if flag[0] == backend and flag[1] != "all"]


def _follow_or_set(flag: tuple[str, str], *wanted: str) -> None:
    """Lets the flag follow the one above it if that has a wanted value, and otherwise sets it to the first."""
    set_precision(flag, "none")
    if precision_of(flag) not in wanted:
        set_precision(flag, wanted[0])


def _read(old_flag: Callable[[], T]) -> T | None:
    try:
        return old_flag()
    except RuntimeError:
        return None
