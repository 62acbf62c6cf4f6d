# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_group_quant(x, scale, ends, offset=offset, dst_dtype=torch.quint4x2 if bits == 4 else torch.qint8)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size: [{bits: 8, T: 37, H: 1001, E: 4}, {bits: 4, T: 9, H: 200, E: 8}]
inputs:
  x: [T, H]
  scale: {shape: [E, H], uniform: [2 ** bits / 12, 2 ** bits / 4]}
  ends: {shape: [E], dtype: int64, values: running_sum(partition(T))}
  offset: {shape: [1], uniform: [1, 2]}
