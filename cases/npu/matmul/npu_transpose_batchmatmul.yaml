# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_transpose_batchmatmul(x, weight, perm_x1=perm, perm_x2=[0, 1, 2], perm_y=[1, 0, 2],
  batch_split_factor=parts)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  perm: [[0, 1, 2], [1, 0, 2]]
  size:
    - {B: 4, M: 32, K: 512, N: 128, parts: 1}
    - {B: 3, M: 37, K: 48, N: 80, parts: 1}
    - {B: 4, M: 1, K: 128, N: 128, parts: 1}
    - {B: 4, M: 7, K: 128, N: 128, parts: 2}
skip:
  reason: needs CANN 9.0.0 or later, as earlier ones take only multiples of 128 for K and N
  when: device == 'npu' and cann_version < '9.0' and (K % 128 > 0 or N % 128 > 0)
inputs:
  x: "[[B, M, K][axis] for axis in perm]"
  weight: [B, K, N]
