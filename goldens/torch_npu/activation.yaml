# yaml-language-server: $schema=../../schemas/definition.schema.json
define: torch_npu.npu_swiglu(input, dim=-1)
covers: input.shape[dim] % 2 == 0
golden: gated_halves(input, True, dim)
---
define: >-
  torch_npu.npu_clipped_swiglu(x, *, group_index=None, dim=-1, alpha=1.702, limit=7.0, bias=1.0, interleaved=True)
covers:
  - x.shape[dim] % 2 == 0
  - dim in [-1, x.dim() - 1] or (not interleaved and group_index is None)
golden:
  halves: (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, dim)
  gate: halves[0].clamp(max=limit)
  out: gate * sigmoid(alpha * gate) * (halves[1].clamp(-limit, limit) + bias)
  rows: arange(prod(x.shape[:-1])).view(*x.shape[:-1], 1)
outputs:
  out: {valid: "rows < (rows.numel() if group_index is None else group_index.sum())"}
---
define: torch_npu.npu_gelu(input, *, approximate='none')
golden: gelu(input, approximate=approximate)
---
define: torch_npu.npu_fast_gelu(input)
description: The form of Atlas A2 and A3
golden: input * sigmoid(1.702 * input)
---
define: torch_npu.npu_gelu_mul(input, *, approximate='none')
covers: input.shape[-1] % 2 == 0
golden:
  halves: input.chunk(2, -1)
  out: gelu(halves[0], approximate=approximate) * halves[1]
---
define: torch_npu.npu_scaled_masked_softmax(x, mask, scale=1, fixed_triu_mask=False)
covers:
  - not fixed_triu_mask
  - not mask.all(-1).any()  # what a fully masked row gives is not documented
golden: softmax((x * scale).masked_fill(mask, -10000), -1)
