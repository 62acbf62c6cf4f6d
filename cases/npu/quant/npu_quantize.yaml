# yaml-language-server: $schema=../../../schemas/case.schema.json
name: divide
op: torch_npu.npu_quantize(x, scales, zero if shifted else None, torch.qint8 if signed else torch.quint8, axis)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  types:
    - {dtype: fp16, scale_dtype: fp32, zero_dtype: int32}
    - {dtype: bf16, scale_dtype: bf16, zero_dtype: bf16}
    - {dtype: fp32, scale_dtype: fp32, zero_dtype: int32}
  size: [{shape: [33, 1001], axis: 1}, {shape: [5, 7, 67], axis: 1}]
  target: [{signed: true, shifted: false}, {signed: true, shifted: true}, {signed: false, shifted: true}]
let:
  lowest: -128 if signed else 0
inputs:
  x: shape
  scales: {shape: ["shape[axis]"], dtype: scale_dtype, uniform: [0.015, 0.05]}  # a few results saturate
  zero: {shape: ["shape[axis]"], dtype: zero_dtype, integers: [lowest + 118, lowest + 138]}
---
name: multiply
op: torch_npu.npu_quantize(x, scales, zero, torch.quint4x2 if bits == 4 else torch.qint8, -1, div_mode=False)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size: [{bits: 8, shape: [33, 1001]}, {bits: 4, shape: [3, 11, 200]}]
let:
  limit: 2 ** (bits - 1)
inputs:
  x: shape
  scales: {shape: "shape[-1:]", uniform: [limit / 6, limit / 2]}
  zero: {shape: "shape[-1:]", uniform: [-2, 2]}
---
name: multiply-along
description: Without div_mode, any axis above -2 means the last
op: torch_npu.npu_quantize(x, scales, None, torch.qint8, axis, div_mode=False)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: fp16
matrix:
  axis: [1, -2]
inputs:
  x: [2, 32, 32]
  scales: {shape: [32], uniform: [10, 40]}
