"""Finds and opens the devices that --device names."""

import importlib.metadata
from collections.abc import Sequence

from runner.devices.base import CPU, Accelerator, Cuda, Device, OtherAccelerator
from runner.devices.names import DeviceSelection
from runner.devices.npu import Npu
from runner.devices.takeover import TAKEOVER
from runner.devices.torch_state import settings_kept
from runner.errors import BadInput, RunnerError, Unavailable, describe, nearest, origin
from runner.imports import Import
from runner.tensors.torch_bridge import torch

ACCELERATORS: dict[str, type[Accelerator]] = {"npu": Npu, "cuda": Cuda}  # They are in order of preference.


def find_devices(selection: DeviceSelection, imports: Sequence[Import] = ()) -> list[str]:
    """Returns the names of the devices asked for. A missing device is an error, never a reason to take another."""
    if selection.kind == "cpu":
        return ["cpu"]
    for kind in [selection.kind] if selection.kind else ACCELERATORS:
        count = _accelerator(kind, imports).count()
        if count == 0 and selection.kind is None:
            continue
        indices = selection.indices or range(max(count, 1))
        if missing := [index for index in indices if index >= count]:
            cause = f"this machine has {count}" if count else "torch finds none here"
            cause = "torch_npu is not installed" if kind == "npu" and not count else cause
            raise Unavailable(f"there is no device {kind}:{missing[0]}: {cause}. --device cpu tests the CPU's kernels")
        return [f"{kind}:{index}" for index in indices]
    return ["cpu"]


def open_device(name: str, imports: Sequence[Import] = ()) -> Device:
    kind, _, index = name.partition(":")
    try:
        if kind == "cpu":
            return CPU
        accelerator = _accelerator(kind, imports)
        with TAKEOVER.for_transfers():
            return accelerator(int(index))
    except RunnerError:
        raise
    except Exception as error:
        said = f"{describe(error)} (at {origin(error)})"
        raise Unavailable(f"{name} cannot start: {said}\n--device cpu tests the CPU's kernels") from None


def load_imports(imports: Sequence[Import]) -> None:
    """Loads the user's imports. Their changes to torch's settings are undone, and their kernels kept from goldens."""
    if imports:
        with settings_kept(), TAKEOVER.noting():
            for module in imports:
                module.load()


def _accelerator(kind: str, imports: Sequence[Import]) -> type[Accelerator]:
    """Returns the class for a kind of device. A kind that torch does not know may come from an import or a plug-in."""
    if kind in ACCELERATORS:
        return ACCELERATORS[kind]
    load_imports(imports)
    if not _is_known(kind):
        with settings_kept():
            _load_plug_in(kind)
    if not _is_known(kind):
        meant = nearest(kind, [*ACCELERATORS, "cpu", "xpu"])
        hint = f" (did you mean '{meant}'?)" if meant else ""
        raise BadInput(f"--device {kind}: torch has no such accelerator{hint}; --import can load one's back end")
    return type(kind.title(), (OtherAccelerator,), {"kind": kind})


def _is_known(kind: str) -> bool:
    try:
        torch.device(kind)
    except RuntimeError:
        return False
    return hasattr(getattr(torch, kind, None), "is_available")


def _load_plug_in(kind: str) -> None:
    """Loads the installed back end that is named for this kind. Workers turn off torch's own loading of them all."""
    for entry in importlib.metadata.entry_points(group="torch.backends"):
        if kind in (*entry.name.split("_"), *entry.module.partition(".")[0].split("_")):
            try:
                entry.load()()
            except Exception as error:
                raise Unavailable(f"{entry.module} is installed but cannot start: {describe(error, 400)}") from None
