# yaml-language-server: $schema=../../../schemas/case.schema.json
name: forward
op: >-
  torch_npu.npu_moe_gating_top_k(x, k, bias=bias, k_group=keep, group_count=groups, group_select_mode=best_of - 1,
  norm_type=int(gate == 'sigmoid'), out_flag=True, routed_scaling_factor=2.5)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  routing:
    - {T: 333, E: 256, groups: 8, keep: 4, k: 8, best_of: 2, gate: sigmoid, spread: 0.1}
    - {T: 37, E: 60, groups: 4, keep: 2, k: 5, best_of: 1, gate: sigmoid, spread: 0.1}
    - {T: 37, E: 64, groups: 8, keep: 3, k: 6, best_of: 2, gate: softmax, spread: 0.01}
    - {T: 37, E: 384, groups: 1, keep: 1, k: 8, best_of: 1, gate: sigmoid, spread: 0}  # no bias, so ties in 16 bits
inputs:
  x: {shape: [T, E], uniform: [-2, 2]}
  bias: {shape: [E], uniform: [-spread, spread]}
---
name: backward
op: torch_npu.npu_moe_gating_top_k(x, k, norm_type=1, out_flag=True, routed_scaling_factor=2.5)
requires: {soc: [Ascend910B, Ascend910_93], functions: torch_npu.npu_moe_gating_top_k_backward}
dtype: [fp16, bf16, fp32]
let: {T: 37, E: 64, k: 6}
inputs:
  x: {shape: [T, E], values: "distinct(-100, 100, along=-1) / 64"}  # no ties, in any dtype
grad: {wrt: [x], of: weight}
