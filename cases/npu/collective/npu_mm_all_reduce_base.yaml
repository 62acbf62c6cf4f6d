# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_mm_all_reduce_base(x, w, group_name, bias=bias if added else None, x3=x3 if added else None)
requires: {soc: Ascend910B}
ranks: [2, 8]
dtype: [fp16, bf16]
matrix:
  size:
    - {rows: [33], K: 512, N: 64, added: false, view: contiguous}
    - {rows: [2, 17], K: 257, N: 80, added: true, view: transposed}
inputs:
  x: "[*rows, K]"
  w: {shape: [K, N], normal: [0, K ** -0.5], layout: view}
  bias: [N]
  x3: "[*rows, N]"
---
name: int8-weight
op: torch_npu.npu_mm_all_reduce_base(x, w, group_name, antiquant_scale=scale, antiquant_offset=shift, antiquant_group_size=G)
requires: {soc: Ascend910B}
ranks: 2
dtype: [fp16, bf16]
matrix: {G: [0, 64]}
let: {scales: "[ceil_div(200, G), 64] if G else [64]"}
inputs:
  x: [17, 200]
  w: {shape: [200, 64], dtype: int8, integers: [-128, 127]}
  scale: {shape: scales, uniform: [0.0005, 0.002]}
  shift: {shape: scales, uniform: [-2, 2]}
---
name: int8
op: torch_npu.npu_mm_all_reduce_base(x, w, group_name, bias=bias, dequant_scale=scale, pertoken_scale=per_token)
requires: {soc: Ascend910B}
ranks: 2
dtype: [fp16, bf16]
inputs:
  x: {shape: [2, 17, 256], dtype: int8, integers: [-128, 127]}
  w: {shape: [256, 64], dtype: int8, integers: [-128, 127]}
  bias: {shape: [64], dtype: int32, integers: [-20000, 20000]}
  scale: {shape: [64], dtype: bf16 if dtype == bf16 else fp32, uniform: [0.001, 0.004]}
  per_token: {shape: [34], dtype: fp32, uniform: [0.005, 0.02]}
