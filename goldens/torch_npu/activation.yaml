# yaml-language-server: $schema=../../schemas/definition.schema.json
define: torch_npu.npu_swiglu(input, dim=-1)
source: op_plugin_functions.yaml; swi_glu.cpp, swi_glu_impl.hpp, swi_glu_bf16.hpp
covers: input.shape[dim] % 2 == 0
golden: gated_halves(input, True, dim)
---
define: >-
  torch_npu.npu_clipped_swiglu(x, *, group_index=None, dim=-1, alpha=1.702, limit=7.0, bias=1.0, interleaved=True)
source: op_plugin_functions.yaml; clipped_swiglu.hpp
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
source: op_plugin_functions.yaml; Ascend 950's gelu_v2_dag.h. A2's kernel is not published
golden: gelu(input, approximate=approximate)
---
define: torch_npu.npu_fast_gelu(input)
source: Ascend 950's fast_gelu_dag.h. A2's kernel is not published
golden: input * sigmoid(1.702 * input)
---
define: torch_npu.npu_gelu_mul(input, *, approximate='none')
source: op_plugin_functions.yaml; gelu_mul.h
covers: input.shape[-1] % 2 == 0
golden:
  halves: input.chunk(2, -1)
  out: gelu(halves[0], approximate=approximate) * halves[1]
---
define: torch_npu.npu_scaled_masked_softmax(x, mask, scale=1, fixed_triu_mask=False)
source: ScaledMaskedSoftmaxKernelNpuOpApi.cpp; scaled_masked_softmax_v2.h, which torch_npu calls only on Ascend 950
covers:
  - not fixed_triu_mask
  - not mask.all(-1).any()  # what a fully masked row gives is not documented
golden: softmax((x * scale).masked_fill(mask, -10000), -1)
