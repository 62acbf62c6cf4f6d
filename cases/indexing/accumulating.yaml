# yaml-language-server: $schema=../../schemas/case.schema.json
# Many updates of one row stall a sum that is kept in bf16 (at 256 ones) or in fp16 (at 2048).
name: embedding-gradient
op: embedding(token, table)
dtype: [fp16, bf16, fp32]
matrix:
  repeats: [100, 1024, 4096]
inputs:
  token: {dtype: int64, values: arange(2 * repeats) % 2}
  table: [3, 9]
grad: {wrt: [table], upstream: {values: 1}}
outputs:
  out: {standard: bitwise}
xfail:
  reason: PyTorch's CPU kernel adds the gradients of a token in the table's dtype
  when: device == 'cpu' and (dtype == bf16 and repeats > 256 or dtype == fp16 and repeats > 2048)
---
name: repeated-index
op: >-
  x.index_add(0, index, ones) if how == 'index_add'
  else x.index_put((index,), ones, accumulate=True) if how == 'index_put'
  else x.scatter_add(0, index.view([-1] + [1] * len(row)).expand_as(ones), ones)
dtype: [fp16, bf16, fp32]
matrix:
  how: [index_add, index_put, scatter_add]
  row: [[], [32]]
  repeats: [100, 4096]
let:
  stalls: dtype == bf16 and repeats > 256 or dtype == fp16 and repeats > 2048
inputs:
  x: {shape: "[3] + row", values: 0}
  index: {dtype: int64, values: arange(2 * repeats) % 2}
  ones: {shape: "[2 * repeats] + row", values: 1}
xfail:
  - reason: PyTorch's CPU kernels for index_put, and for index_add on a vector, add in the tensor's dtype
    when: device == 'cpu' and stalls and (how == 'index_put' or how == 'index_add' and row == [])
  - reason: PyTorch's CUDA kernels for index_add and scatter_add add in the tensor's dtype
    when: device == 'cuda' and stalls and how != 'index_put'
---
name: index-add
op: x.index_add(0, index, source, alpha=0.5)
matrix:
  index_type: [int32, int64]
inputs:
  x: [17, 33]
  index: {shape: [300], dtype: index_type, integers: [0, 16]}
  source: [300, 33]
---
name: embedding-bag
description: Some bags are empty, and must be written as zeros
op: embedding_bag(token, table, starts, mode=how)
dtype: [fp16, bf16, fp32]
matrix:
  how: [sum, mean, max]
let: {lengths: [3, 0, 600, 1, 0, 40]}
inputs:
  token: {shape: [sum(lengths)], dtype: int64, integers: [0, 49]}
  table: {shape: [50, 19], uniform: [0.5, 1.5]}
  starts: {dtype: int64, values: "running_sum([0] + lengths[:-1])"}
