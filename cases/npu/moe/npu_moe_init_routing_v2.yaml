# yaml-language-server: $schema=../../../schemas/case.schema.json
name: copy
op: >-
  torch_npu.npu_moe_init_routing_v2(x, expert, scale=token_scale, active_num=T * K, expert_num=E,
  active_expert_range=[lo, hi], expert_tokens_num_flag=True, expert_tokens_num_type=int(as_counts),
  row_idx_type=int(scatter))
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32, int8]
matrix:
  size:
    - {T: 333, H: 64, K: 4, E: 16, lo: 0, hi: 16}
    - {T: 37, H: 1001, K: 8, E: 256, lo: 64, hi: 192}  # idle experts, and picks out of range
  form: [{scatter: false, as_counts: true}, {scatter: true, as_counts: false}]
inputs:
  x: {shape: [T, H], values: "integers(-128, 127) if dtype == int8 else normal(0, 1)"}
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
  token_scale: {shape: [T], dtype: fp32, uniform: [0.5, 2]}
---
name: quantise
op: >-
  torch_npu.npu_moe_init_routing_v2(x, expert, scale=smooth if smoothed else None, active_num=T * K, expert_num=E,
  active_expert_range=[lo, hi], quant_mode=1, expert_tokens_num_flag=True, expert_tokens_num_type=1)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{T: 37, H: 256, lo: 0, hi: 16}, {T: 19, H: 1001, lo: 4, hi: 12}]
  smoothed: [false, true]
let: {K: 4, E: 16}
inputs:
  x: [T, H]
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
  smooth: {shape: [hi - lo, H], dtype: fp32, uniform: [0.5, 2]}
---
name: drop-and-pad
op: >-
  torch_npu.npu_moe_init_routing_v2(x, expert, active_num=T * K, expert_capacity=C, expert_num=E, drop_pad_mode=1,
  active_expert_range=[0, E], expert_tokens_num_flag=True, expert_tokens_num_type=1)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  C: [3, 9, 30]  # most experts overflow, about half do, none does
let: {T: 37, H: 200, K: 4, E: 16}
inputs:
  x: [T, H]
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
---
name: to-mx
op: >-
  torch_npu.npu_moe_init_routing_v2(x, expert, active_num=T * K, expert_num=E, active_expert_range=[2, 6],
  quant_mode=quant_mode, expert_tokens_num_flag=True, expert_tokens_num_type=1)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
matrix:
  quant_mode: [2, 3, 9]  # e5m2, e4m3fn, fp4
let: {T: 9, H: 96, K: 2, E: 8}
inputs:
  x: [T, H]
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
---
name: copy-mx
op: >-
  torch_npu.npu_moe_init_routing_v2(x, expert, scale=exponents, active_num=T * K, expert_num=E,
  active_expert_range=[2, 6], expert_tokens_num_flag=True, expert_tokens_num_type=1,
  x_dtype=torch_npu.float4_e2m1fn_x2 if bits == 4 else None)
requires: {soc: Ascend950}
matrix:
  bits: [8, 4]
let: {T: 9, H: 128, K: 2, E: 8}
inputs:
  x: {shape: [T, H * bits // 8], dtype: float8_e4m3fn if bits == 8 else uint8, integers: [0, 255]}
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
  exponents: {shape: [T, H // 64, 2], dtype: uint8, integers: [120, 130]}
