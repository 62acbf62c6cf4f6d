"""Torch's settings for the whole process, which a user's code may change."""

import contextlib
import os
import sys
from collections.abc import Iterator

from runner.tensors.torch_bridge import torch

_AUTOCAST_KINDS = ("cpu", "cuda")


@contextlib.contextmanager
def settings_kept() -> Iterator[None]:
    """Undoes what the code inside does to the process, where that would reach a golden, the judge or a caller."""
    folder, threads, default, grad = (
        os.getcwd(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
    )
    autocast = [torch.is_autocast_enabled(kind) for kind in _AUTOCAST_KINDS]
    flushes, precision = _flushes_subnormals(), _matmul_precision()
    try:
        yield
    finally:
        os.chdir(folder)
        torch.set_flush_denormal(flushes)
        torch.set_grad_enabled(grad)
        for kind, enabled in zip(_AUTOCAST_KINDS, autocast, strict=True):
            torch.set_autocast_enabled(kind, enabled)
        torch.set_default_dtype(default)
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        if precision and _matmul_precision() not in (precision, None):
            torch.set_float32_matmul_precision(precision)


@contextlib.contextmanager
def default_settings() -> Iterator[None]:
    """Inside, torch is as in a new process, whatever the caller has set. Afterwards it is as the caller had it."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    warns_only = torch.is_deterministic_algorithms_warn_only_enabled()
    elsewhere = torch.get_default_device().type != "cpu"
    with settings_kept(), torch.inference_mode(False), torch.device("cpu") if elsewhere else contextlib.nullcontext():
        torch.set_flush_denormal(False)
        torch.set_grad_enabled(True)
        for kind in _AUTOCAST_KINDS:
            torch.set_autocast_enabled(kind, False)
        torch.set_default_dtype(torch.float32)
        if _matmul_precision() == "medium":  # which turns float32 into bf16 on some CPUs
            torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            if torch.are_deterministic_algorithms_enabled() != deterministic:  # the call is slow
                torch.use_deterministic_algorithms(deterministic, warn_only=warns_only)


def _flushes_subnormals() -> bool:
    """Torch can set this but not read it. It holds for Python's arithmetic too."""
    return sys.float_info.min / 2 == 0


def _matmul_precision() -> str | None:
    """None once each backend has a precision of its own, when torch refuses to say."""
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:
        return None
