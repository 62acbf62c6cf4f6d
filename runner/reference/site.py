"""Decides where a case's golden runs: on the host, or on the device under test."""

import contextlib
from collections.abc import Iterator

from runner.devices.base import Device
from runner.devices.spot_check import SpotCheck
from runner.devices.takeover import TAKEOVER
from runner.reference.inputs import Inputs
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.resident import resident
from runner.tensors.torch_functions import HOST, Library

_WORTH_MOVING = 1 << 21  # From this many input elements on, a golden is worth moving to the device.


class GoldenSite:
    """Runs a golden on the host."""

    name = "cpu"
    library = HOST

    def running(self) -> contextlib.AbstractContextManager[None]:
        """Returns the context in which the golden's own calls run."""
        return TAKEOVER.kept_out()

    def array(self, value: object) -> Array:
        """Returns a value of the golden, or of its noise, as an array for the judge."""
        return as_array(value)


class OnDevice(GoldenSite):
    """Runs a golden on the device, with its switches off.

    Each call is sampled on the host, and the values stay on the device.
    """

    def __init__(self, device: Device, inputs: Inputs) -> None:
        self.device, self.name, self.library = device, device.name, Library(device.name)
        self._switches = inputs.switches

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.device.switch({})
        try:
            with SpotCheck():  # type: ignore[no-untyped-call]
                yield
        finally:
            self.device.switch(self._switches)

    def array(self, value: object) -> Array:
        return resident(value)


ON_HOST = GoldenSite()


def site_for(choice: str, device: Device, inputs: Inputs) -> GoldenSite:
    """Returns the site that `choice`, the value of `--golden-device`, asks for."""
    template = inputs.case.template
    if choice == "auto":
        in_torch = not any(step.may_leave_torch for _, step in template.golden)
        suits = in_torch and template.golden_dtype == "fp64" and inputs.elements >= _WORTH_MOVING
        choice = "device" if suits and device.kind != "cpu" and device.has_float64 and not TAKEOVER else "cpu"
    return OnDevice(device, inputs) if choice == "device" and not template.follows else ON_HOST
