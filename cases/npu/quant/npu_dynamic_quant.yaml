# yaml-language-server: $schema=../../../schemas/case.schema.json
name: int8
op: torch_npu.npu_dynamic_quant(x, smooth_scales=smooth if smoothed else None)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  data:
    - {shape: [37, 4096], view: contiguous}
    - {shape: [3, 5, 1001], view: strided}
    - {shape: [130, 7], view: contiguous}
  smoothed: [false, true]
inputs:
  x: {shape: shape, values: "outliers(normal(0, 1), 0.0002, 20)", layout: view}
  smooth: {shape: "shape[-1:]", uniform: [0.5, 2]}
---
name: zero-rows
op: torch_npu.npu_dynamic_quant(x)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  x: {shape: [9, 200], values: "normal(0, 1) * (arange(9) % 4 > 0)[:, None]"}
---
name: per-expert
op: torch_npu.npu_dynamic_quant(x, smooth_scales=smooth, group_index=ends)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{T: 67, H: 1024, E: 4}, {T: 9, H: 1001, E: 8}]
inputs:
  x: [T, H]
  smooth: {shape: [E, H], uniform: [0.5, 2]}
  ends: {shape: [E], dtype: int32, values: running_sum(partition(T - E) + 1)}  # documented as increasing
---
name: int4
op: torch_npu.npu_dynamic_quant(x, dst_type=torch.quint4x2)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  shape: [[33, 1024], [2, 5, 72]]
inputs:
  x: shape
---
name: fp8
op: torch_npu.npu_dynamic_quant(x, dst_type=target)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
matrix:
  target: [float8_e4m3fn, float8_e5m2]
inputs:
  x: [9, 200]
