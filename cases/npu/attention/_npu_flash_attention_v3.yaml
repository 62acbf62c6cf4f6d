# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu._npu_flash_attention_v3(q, k, v, mask, lengths.cpu(), 0.125, 4, 2, mask_type=3, out=result)
requires: {soc: Ascend310P}
dtype: fp16
let: {lens: [5, 33, 17], T: sum(lens)}
inputs:
  q: [T, 4, 64]
  k: [T, 2, 64]
  v: [T, 2, 64]
  lengths: {dtype: int32, values: lens}
  result: [T, 4, 64]
  mask:
    values: -10000 * ones(2048, 2048).triu(1).view(1, 2048, 128, 16).transpose(1, 2)
    format: FRACTAL_NZ
