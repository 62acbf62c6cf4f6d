# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu._npu_flash_attention(q, k, v, mask, lengths.cpu(), 0.125, 4, 2, result)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
let: {lens: [5, 33, 17], T: sum(lens)}
inputs:
  q: [T, 4, 64]
  k: [T, 2, 64]
  v: [T, 2, 64]
  lengths: {dtype: int32, values: lens}
  result: [T, 4, 64]
  mask: {values: "ones(48, 48).triu(1) * (1 if dtype == bf16 else -10000)"}
