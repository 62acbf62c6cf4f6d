# yaml-language-server: $schema=../../schemas/case.schema.json
# These ops only move values, so every bit must arrive.
name: gather
op: (x.gather(1, index), x.index_select(1, index[0]), x[:, index[0] - 67], x.take(index))
dtype: [fp16, bf16, fp32, int64]
matrix:
  view: [contiguous, transposed, offset]
inputs:
  x: {shape: [9, 67], layout: view}
  index: {shape: [9, 33], dtype: int64, integers: [0, 66], special: [0, 66]}
golden:  # each place is picked by a mask, so that no indexing kernel vouches for itself
  picks: index[:, :, None] == arange(67)
  gather: where(picks, x[:, None], 1).prod(-1)  # a sum would lose the sign of -0
  index_select: where(picks[0], x[:, None], 1).prod(-1)
  negative_index: index_select
  take: where(picks, x[0], 1).prod(-1)
outputs: [gather, index_select, negative_index, take]
standard: bitwise
---
name: scatter
op: x.scatter(1, index, source)
dtype: [fp16, bf16, fp32]
inputs:
  x: [9, 67]
  index: {shape: [9, 33], dtype: int64, values: "distinct(0, 66, along=1)"}
  source: {shape: [9, 33], special: [nan, -inf, -0.0]}
standard: bitwise
---
name: cache-update
op: cache.index_copy_(0, slots, rows)
dtype: [fp16, bf16]
matrix:
  count: [0, 1, 17]
  view: [contiguous, strided]
inputs:
  cache: {shape: [33, 20], layout: view}
  slots: {shape: [count], dtype: int64, values: "distinct(0, 32)"}
  rows: [count, 20]
mutates: [cache]
standard: bitwise
---
name: masks
op: (x[mask], x.masked_fill(mask, -inf), where(mask, x, -x), mask.nonzero())
dtype: [fp16, fp32]
matrix:
  density: [0.1, 1]
inputs:
  x: [17, 33]
  mask: {shape: [17, 33], dtype: bool, values: bernoulli(density)}
outputs: [select, fill, where, nonzero]
standard: bitwise
---
name: concatenate
op: cat(parts, 1)
dtype: [fp16, fp32, int8]
inputs:
  parts: {for: {width: [3, 0, 33, 1]}, shape: [5, width]}
golden: stack([column for part in parts for column in part.unbind(1)], 1)
standard: bitwise
---
name: top-k-with-ties
description: Tied values may come in any order, so the indices are judged by what they select
op: x.topk(8)
dtype: [fp16, bf16, fp32]
matrix:
  n: [8, 259]
inputs:
  x: {shape: [33, n], integers: [-20, 20]}
golden:
  values: x.sort(1, descending=True).values[:, :8]
outputs:
  values:
  index: {dtype: int64, actual: "x.gather(1, got.index)", expect: values, judge_as: dtype}
assert:
  - (got.index.sort(1).values.diff() > 0).all()
standard: exact
---
name: stable-sort
op: x.sort(dim=1, stable=True)
dtype: [fp16, bf16, fp32]
let: {n: 259}
inputs:
  x: {shape: [5, n], integers: [-20, 20]}
golden:
  index: (x * n + arange(n)).argsort(1)
  values: x.gather(1, index)
outputs: [values, index]
standard: exact
