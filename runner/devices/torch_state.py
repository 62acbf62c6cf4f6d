"""Saves and restores torch's settings for the whole process, which a user's code may change."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from runner.devices.precision import Precision, keep_float32_on_the_cpu
from runner.tensors.torch_bridge import torch

_AUTOCAST_KINDS = ("cpu", "cuda")


@dataclass(frozen=True)
class Settings:
    """Holds the settings that would reach a golden, the judge or a caller. The defaults are a new process's."""

    threads: int
    folder: str
    precision: Precision
    dtype: torch.dtype = torch.float32
    grad: bool = True
    autocast: tuple[bool, ...] = (False, False)
    flushes: bool = False

    @staticmethod
    def now() -> "Settings":
        return Settings(
            torch.get_num_threads(),
            os.getcwd(),
            Precision.now(),
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
            tuple(map(torch.is_autocast_enabled, _AUTOCAST_KINDS)),
            sys.float_info.min / 2 == 0,  # Torch can set this but not read it. It holds for Python's arithmetic too.
        )

    def apply(self) -> None:
        os.chdir(self.folder)
        torch.set_flush_denormal(self.flushes)
        torch.set_grad_enabled(self.grad)
        for kind, enabled in zip(_AUTOCAST_KINDS, self.autocast, strict=True):
            torch.set_autocast_enabled(kind, enabled)
        torch.set_default_dtype(self.dtype)
        if torch.get_num_threads() != self.threads:
            torch.set_num_threads(self.threads)
        self.precision.apply()

    @contextlib.contextmanager
    def for_a_reference(self) -> Iterator[None]:
        """Applies only the settings that decide what a function means: whether it has gradients, and autocast."""
        with torch.set_grad_enabled(self.grad), contextlib.ExitStack() as stack:
            for kind in itertools.compress(_AUTOCAST_KINDS, self.autocast):
                stack.enter_context(torch.autocast(kind, cache_enabled=False))
            yield


@contextlib.contextmanager
def settings_kept() -> Iterator[Settings]:
    """Undoes what the code inside does to the process."""
    before = Settings.now()
    try:
        yield before
    finally:
        before.apply()


@contextlib.contextmanager
def default_settings() -> Iterator[None]:
    """Inside, torch is as in a new process, whatever the caller has set. Afterwards it is as the caller had it."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    warns_only = torch.is_deterministic_algorithms_warn_only_enabled()
    on_host = torch.device("cpu") if torch.get_default_device().type != "cpu" else contextlib.nullcontext()
    with settings_kept() as before, torch.inference_mode(False), on_host:
        Settings(before.threads, before.folder, before.precision).apply()
        keep_float32_on_the_cpu()
        try:
            yield
        finally:
            if torch.are_deterministic_algorithms_enabled() != deterministic:  # Setting it is slow.
                torch.use_deterministic_algorithms(deterministic, warn_only=warns_only)
