# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_anti_quant(packed if bits == 4 else x, scale, offset=offset if shifted else None, dst_dtype=dtype,
  src_dtype=torch.quint4x2 if bits == 4 else int8)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size:
    - {bits: 8, shape: [33, 1001], scales: 1001, shifted: true}
    - {bits: 8, shape: [3, 5, 67], scales: 1, shifted: false}
    - {bits: 4, shape: [33, 200], scales: 200, shifted: true}
inputs:
  x: {shape: shape, dtype: int8, integers: [-2 ** (bits - 1), 2 ** (bits - 1) - 1]}
  packed: {dtype: int32, values: pack_int4(x) if bits == 4 else 0}
  scale: {shape: [scales], dtype: fp32, uniform: [0.01, 0.1]}
  offset: {shape: [scales], dtype: fp32, uniform: [-3, 3]}
