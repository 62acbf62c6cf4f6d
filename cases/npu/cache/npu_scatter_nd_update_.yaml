# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_scatter_nd_update_(x, indices, updates)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32, int8, int64, bool]
matrix:
  size:  # an index names a place in `outer`; no place is named twice, as the winner is not defined
    - {outer: [64], inner: [1001], count: [17], index_dtype: int32, view: contiguous}
    - {outer: [9, 16], inner: [3, 11], count: [4, 5], index_dtype: int64, view: strided}
    - {outer: [5, 7, 33], inner: [], count: [200], index_dtype: int32, view: contiguous}
let:
  limit: 2 ** 62 if dtype == int64 else 127
inputs:
  x:
    shape: outer + inner
    values: &data >-
      bernoulli(0.5) if dtype == bool else integers(-limit, limit) if dtype in [int8, int64] else normal(0, 1)
    layout: view
  flat: {shape: count, dtype: int64, values: "distinct(0, prod(outer) - 1)"}
  indices: {dtype: index_dtype, values: "stack(unravel_index(flat, outer), -1)"}
  updates: {shape: count + inner, values: *data}
