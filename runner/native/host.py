"""Keeps a native op's tensors on the host when torch cannot reach the device that runs it, and names that device."""

from typing import Any

from runner.devices.base import Device
from runner.errors import CaseStopped
from runner.native.handles import ROW_MAJOR_FORMATS
from runner.native.runtime import runtime
from runner.spec.case import Template
from runner.spec.native import calls_aclnn
from runner.tensors.torch_bridge import torch


class Host(Device):
    """Uses the CPU only as a place for tensors. A call that leaves it unfit leaves the worker's own device unfit."""

    def __init__(self, worker: Device) -> None:
        self.worker, unfit = worker, worker.needs_restart
        super().__init__()
        self.needs_restart = unfit

    @property
    def needs_restart(self) -> bool:
        return self.worker.needs_restart

    @needs_restart.setter
    def needs_restart(self, unfit: bool) -> None:
        self.worker.needs_restart = unfit

    def cast_format(self, tensor: torch.Tensor, name: str) -> torch.Tensor:
        if name not in ROW_MAJOR_FORMATS:
            raise CaseStopped(f"only torch_npu can put a tensor in the format {name}", "skip")
        return tensor


def environment_of(template: Template, device: Device) -> dict[str, Any]:
    """Returns what differs from the worker's environment for this case. Raises CaseStopped if it cannot run here.

    An aclnn operator runs on an NPU wherever the tensors are.
    """
    if not calls_aclnn(template.op) or device.kind == "npu":
        return {}
    if device.kind != "cpu":
        said = f"an aclnn operator needs an NPU, and this run is on {device.kind}"
        raise CaseStopped(f"{said}; with no torch_npu, pass --device cpu", "skip")
    cann = runtime()
    cann.open_card()
    return {"device": "npu:0", "soc": cann.soc()}
