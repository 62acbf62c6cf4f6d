"""Joins this process to a torch.distributed group, all of whose ranks are on one machine."""

import contextlib
import datetime
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from runner.devices.base import Device
from runner.errors import CaseStopped, describe
from runner.tensors.torch_bridge import torch

T = TypeVar("T")
dist = torch.distributed

_NEVER = datetime.timedelta(days=7)  # The supervisor keeps the time, and can say which rank was late.


class ProcessGroup:
    """Holds the default group, for the op, and one more on the host, in which the ranks agree on what to do next.

    The ranks find each other through the file `store`, and then talk over the loopback interface alone.
    """

    def __init__(self, device: Device, rank: int, size: int, store: Path) -> None:
        os.environ.update({f"{library}_SOCKET_IFNAME": "lo" for library in ("GLOO", "NCCL", "HCCL")})
        os.environ.pop("HCCL_IF_IP", None)
        backend = dist.get_default_backend_for_device(device.kind)
        meeting = dist.FileStore(str(store), size)  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=meeting, rank=rank, world_size=size, timeout=_NEVER)
        self.device, self.rank, self.size = device, rank, size
        self._world, self._own = dist.group.WORLD, dist.new_group(backend="gloo", timeout=_NEVER)
        self._is_open = True
        self.name = device.name_of_group(self._world, rank)

    def open_to_cases(self, is_open: bool) -> None:
        """Shows or hides the default group.

        A golden runs at other times on each rank, so a collective in it must raise rather than hang.
        """
        # The process is unfit if the op has destroyed the group.
        self.device.needs_restart |= self._is_open and dist.group.WORLD is not self._world
        dist.group.WORLD, self._is_open = self._world if is_open else None, is_open

    def from_all(self, value: T) -> list[T]:
        """Returns each rank's value, once every rank has come here."""
        values = [value] * self.size
        with self._talking():
            dist.all_gather_object(values, value, self._own)
        return values

    def from_one(self, rank: int, values: list[Any] | None) -> Any:
        """Returns this rank's item of the `values` that the given rank has."""
        own = [None]
        with self._talking():
            dist.scatter_object_list(own, values, rank, self._own)
        return own[0]

    def check_step(self) -> None:
        """Checks that the ranks have all made the same collective calls.

        A collective that only some ranks have started would meet one of the next case. It meets this one instead.
        """
        with self._talking():
            dist.all_reduce(count := torch.ones(1, device=self.device.name))
            is_in_step = count.item() == self.size
        if not is_in_step:
            raise CaseStopped("the ranks did not all make the same collective calls", "fail")

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        self.open_to_cases(True)
        try:
            yield
        except Exception as error:
            raise CaseStopped(f"the other ranks can no longer be reached: {describe(error, 300)}") from error
