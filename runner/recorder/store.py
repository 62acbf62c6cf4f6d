"""Stores a capture's real values in files, under a cap on their size."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import torch

from runner.storage import write_atomically
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import from_tensor

_SMALL = 1 << 20  # A tensor of up to this many bytes is small.
# Bulk may take this share of the cap. The rest is for small integer tensors, without which a case may be invalid.
_FOR_BULK = 0.9


def codes_of(tensor: torch.Tensor) -> Numbers:
    """Brings a model's tensor to the host. NumPy gets a second storage, as one that it has seen cannot be resized."""
    host = tensor.detach().cpu().resolve_conj().resolve_neg()
    twin = torch.empty(0, dtype=host.dtype, device="cpu")
    if not host.numel():
        return from_tensor(twin.view(host.shape)).codes
    return from_tensor(twin.set_(host.untyped_storage()[:], host.storage_offset(), host.shape, host.stride())).codes


class TensorStore:
    """Keeps each distinct tensor once, in a subfolder. `refused` counts those for which there was no room."""

    def __init__(self, folder: Path, subfolder: str, cap: float) -> None:
        self.size = self.refused = 0
        self._folder, self._subfolder, self._cap = folder, subfolder, cap

    def keep(self, tensor: torch.Tensor, compress: bool) -> str | None:
        """Stores a tensor and returns the file's name as a case gives it, or None if it would pass the cap."""
        size = tensor.numel() * tensor.element_size()
        is_bulk = size > _SMALL or tensor.is_floating_point() or tensor.is_complex()
        # The 512 bytes leave room for the file's header.
        if self.size + size + 512 > self._cap * (_FOR_BULK if is_bulk else 1):
            self.refused += 1
            return None
        codes = np.asarray(codes_of(tensor), order="C")
        digest = hashlib.sha256(repr((codes.shape, tensor.dtype)).encode())
        digest.update(codes.reshape(-1).view(np.uint8).data)
        name = f"{self._subfolder}/{digest.hexdigest()[:16]}.{'npz' if compress else 'npy'}"
        path = self._folder / name
        if not path.exists():
            with write_atomically(path) as stream:
                (np.savez_compressed if compress else np.save)(stream, codes)
            self.size += path.stat().st_size
        return name

    def clear(self) -> None:
        shutil.rmtree(self._folder / self._subfolder, ignore_errors=True)
        self.size = self.refused = 0
