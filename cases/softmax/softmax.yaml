# yaml-language-server: $schema=../../schemas/case.schema.json
name: widths
op: softmax(x, axis)
dtype: [fp16, bf16, fp32]
matrix:
  n: [2, 17, 65, 1025]
  axis: [0, 1]
inputs:
  x: {shape: "[n, 19] if axis == 0 else [19, n]", normal: [0, 2]}
---
name: large-logits
description: Without the maximum taken off first, exp overflows or every term vanishes
op: softmax(x, -1)
dtype: [fp16, bf16, fp32]
matrix:
  centre: [-200, 200]
inputs:
  x: {shape: [9, 131], normal: [centre, 4]}
---
name: masked
op: softmax(x, -1)
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [35, 35], values: "normal(0, 2).masked_fill(ones(35, 35).triu(1) > 0, -inf)"}
---
name: vocabulary
description: Nearly equal logits, so that the sum of exponentials is about the row's length
op: softmax(x, -1)
dtype: [fp16, bf16, fp32]
matrix:
  n: [32000, 151936]
inputs:
  x: {shape: [n], normal: [0, 0.1]}
---
name: gradient
op: softmax(x, -1)
dtype: [fp16, bf16, fp32]
matrix:
  n: [17, 1025]
inputs:
  x: {shape: [9, n], normal: [0, 2]}
grad: [x]
