# yaml-language-server: $schema=../../schemas/case.schema.json
# The kernels that PyTorch uses on a processor for which oneDNN has no half-precision convolution.
name: transposed
requires: {device: cpu}
op: torch.ops.aten.slow_conv_transpose2d(x, weight, [3, 3], None, [2, 2], [1, 1], [1, 1])
dtype: [fp16, bf16, fp32]
inputs:
  x: [2, 9, 7, 11]
  weight: [9, 5, 3, 3]
golden: conv_transpose2d(x, weight, stride=2, padding=1, output_padding=1)
xfail:
  reason: The kernel adds overlapping windows in the input's dtype
  when: dtype != fp32
---
name: gradients
requires: {device: cpu}
op: torch.ops.aten.thnn_conv2d(x, weight, [3, 3], None, [1, 1], [1, 1])
dtype: [fp16, bf16, fp32]
inputs:
  x: [3, 5, 11, 13]
  weight: [7, 5, 3, 3]
golden: conv2d(x, weight, padding=1)
grad: [x, weight]
xfail:
  - reason: The backward pass adds overlapping windows, and the items of the batch, in the input's dtype
    when: dtype != fp32
  - reason: The weight's gradient ignores the strides of x, and is wrong for a channels-last weight
    when: variant in ('x-permuted', 'x-transposed', 'x-pitched', 'x-strided', 'weight-channels-last')
