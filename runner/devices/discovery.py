"""From what --device says to devices."""

from runner.devices.base import CPU, Accelerator, Cuda, Device
from runner.devices.names import DeviceSelection
from runner.devices.npu import Npu
from runner.errors import RunnerError, Unavailable, describe

ACCELERATORS: dict[str, type[Accelerator]] = {"npu": Npu, "cuda": Cuda}  # in order of preference


def find_devices(selection: DeviceSelection) -> list[str]:
    """The names of the devices asked for. One that is missing is an error, never a reason to take another."""
    for kind, device in ACCELERATORS.items():
        if selection.kind not in (kind, None):
            continue
        count = device.count()
        if count == 0 and selection.kind is None:
            continue
        indices = selection.indices or range(max(count, 1))
        if missing := [index for index in indices if index >= count]:
            cause = f"this machine has {count}" if count else "torch finds none here"
            cause = "torch_npu is not installed" if kind == "npu" and not count else cause
            raise Unavailable(f"there is no device {kind}:{missing[0]}: {cause}. --device cpu tests the CPU's kernels")
        return [f"{kind}:{index}" for index in indices]
    return ["cpu"]


def open_device(name: str) -> Device:
    kind, _, index = name.partition(":")
    try:
        return CPU if kind == "cpu" else ACCELERATORS[kind](int(index))
    except RunnerError:
        raise
    except Exception as error:
        raise Unavailable(f"{name} cannot start: {describe(error)}\n--device cpu tests the CPU's kernels") from None
