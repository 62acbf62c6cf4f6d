"""Matrix units as mmasim models them, bit for bit. Its own tables compile C++ when imported, so we retell them."""

import types

import pytest
import torch

fdpa = pytest.importorskip("mmasim.arithmetic.fdpa")
ftz_mul_add = pytest.importorskip("mmasim.arithmetic.ftz_mul_add")

FP8 = torch.float8_e4m3fn


def _nvidia(term_bits, block, rounding="RZ-FP32"):
    return fdpa.MMA_T_FDPA(term_bits, rounding, block, -133, "", "")


UNITS = {
    "v100": {torch.float16: _nvidia(23, 4)},
    "a100": dict.fromkeys((torch.float16, torch.bfloat16), _nvidia(24, 8)),
    "h100": dict.fromkeys((torch.float16, torch.bfloat16), _nvidia(25, 16)) | {FP8: _nvidia(13, 32, "RZ-E8M13")},
    "mi250": dict.fromkeys((torch.float16, torch.bfloat16), ftz_mul_add.MMA_FTZ_MUL_ADD(4)),
    "mi300": dict.fromkeys((torch.float16, torch.bfloat16), fdpa.MMA_TR_FDPA(24, 31, "RNE-FP32", 8)),
}


def product(chip, a, b, chain=None):
    """In float32, over any leading axes. With `chain`, the unit's sum is moved into a float32 one that often."""
    rows, columns = torch.broadcast_tensors(a[..., :, None, :], b.mT[..., None, :, :])
    rows, columns = (t.unflatten(-1, (-1, chain or a.shape[-1])) for t in (rows, columns))
    return UNITS[chip][a.dtype].dpa(rows, columns, torch.zeros(rows.shape[:-1])).sum(-1)


def library(chip, chain=None):
    """What `--map torch=...` would name. It has only `matmul`."""

    def matmul(a, b):
        used = a.float().any(0).nonzero()  # blocks of zeros leave the sum as it is, and take the model long
        kept = torch.isin(torch.arange(a.shape[1]) // (chain or 32), used // (chain or 32))
        a, b = a.float()[:, kept].to(a.dtype), b.float()[kept].to(b.dtype)
        result = product(chip, a, b, chain if a.dtype is FP8 else None)
        return result if a.dtype is FP8 else result.to(a.dtype)

    return types.SimpleNamespace(__name__=chip, matmul=matmul)
