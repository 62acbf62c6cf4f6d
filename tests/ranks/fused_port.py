"""torch_npu's fused collectives over gloo, written from their pages. They share nothing with the definitions.

A group's name that ends in a `!` plants a fault.
"""

import torch
import torch.distributed as dist


def _is_faulty(hcom):
    assert hcom.removesuffix("!") == dist.group.WORLD.group_name
    return hcom.endswith("!")


def _gathered(tensor):
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor.contiguous())
    return parts


def npu_mm_all_reduce_base(
    x1, x2, hcom, *, bias=None, antiquant_scale=None, antiquant_offset=None, x3=None, dequant_scale=None,
    pertoken_scale=None, antiquant_group_size=0,
):  # fmt: skip
    weight, dtype = x2.float(), x1.dtype
    if antiquant_scale is not None:
        shift, scale = (
            table.repeat_interleave(antiquant_group_size, 0)[: len(x2)] if antiquant_group_size else table
            for table in (antiquant_offset, antiquant_scale)
        )
        weight = ((x2.to(dtype) + shift) * scale).float()
    part = x1.flatten(0, -2).float() @ weight
    if bias is not None and not (_is_faulty(hcom) and dist.get_rank()):
        part += bias
    if dequant_scale is not None:
        part = part * dequant_scale * pertoken_scale[:, None]
        dtype = torch.bfloat16 if dequant_scale.dtype == torch.bfloat16 else torch.float16
    part = part.to(dtype).view(*x1.shape[:-1], -1) + (0 if x3 is None else x3)
    dist.all_reduce(part)
    return part


def npu_all_gather_base_mm(
    x, x2, hcom, world_size, *, x1_scale=None, x2_scale=None, gather_output=True, output_dtype=None, comm_mode=None
):
    rows = torch.cat(_gathered(x))
    out = rows.float() @ x2.float()
    if x2_scale is not None:
        out *= x2_scale * torch.cat([x1_scale] * world_size if _is_faulty(hcom) else _gathered(x1_scale))
    return out.to(output_dtype or x.dtype), rows if gather_output else rows.new_empty(0)


def npu_mm_reduce_scatter_base(
    x, x2, hcom, world_size, *, reduce_op="sum", x1_scale=None, x2_scale=None, output_dtype=None, comm_mode=None
):
    part = x.float() @ x2.float() * (1 if x2_scale is None else x1_scale * x2_scale)
    part = part.to(output_dtype or x.dtype)
    dist.all_reduce(part)
    return part.view(world_size, -1, part.shape[1])[0 if _is_faulty(hcom) else dist.get_rank()]
