# yaml-language-server: $schema=../../schemas/case.schema.json
name: conv2d
op: conv2d(x, weight, None, stride, padding, dilation, groups)
dtype: [fp16, bf16, fp32]
matrix:
  window:
    - {side: 1, stride: 1, padding: 0, dilation: 1, groups: 1}
    - {side: 3, stride: 1, padding: 1, dilation: 1, groups: 1}
    - {side: 3, stride: 2, padding: 2, dilation: 2, groups: 3}
    - {side: 5, stride: 1, padding: 2, dilation: 1, groups: 18}
  view: [contiguous, channels_last]
inputs:
  x: {shape: [2, 18, 13, 17], layout: view}
  weight: [36, 18 // groups, side, side]
---
name: with-bias
description: A library may add the bias in a second kernel, after the sums have been rounded
op: conv2d(x, weight, bias, padding=1)
dtype: [fp16, bf16, fp32]
inputs:
  x: [2, 3, 19, 21]
  weight: [17, 3, 3, 3]
  bias: [17]
golden:
  sums: conv2d(x, weight, padding=1)
  out: sums + bias[:, None, None]
---
name: many-channels
description: Data of one sign stalls a narrow accumulator
op: conv1d(x, weight)
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [1, 1027, 19], uniform: [0, 1]}
  weight: {shape: [9, 1027, 3], uniform: [0, 1]}
---
name: conv3d
op: conv3d(x, weight, stride=(1, 2, 1), padding=1)
dtype: [fp16, bf16, fp32]
inputs:
  x: [1, 5, 5, 9, 7]
  weight: [7, 5, 3, 3, 3]
---
name: transposed
op: conv_transpose2d(x, weight, stride=2, padding=1, output_padding=1)
dtype: [fp16, bf16, fp32]
inputs:
  x: [2, 9, 7, 11]
  weight: [9, 5, 3, 3]
skip:
  reason: PyTorch picks a kernel by processor features that a case cannot see; fallback.yaml tests the faulty one
  when: device == 'cpu' and (dtype == fp16 or dtype == bf16 and cpu_capability != 'AVX512')
---
name: gradients
op: conv2d(x, weight, padding=1)
dtype: [fp16, bf16, fp32]
inputs:
  x: [3, 5, 11, 13]
  weight: [7, 5, 3, 3]
grad: [x, weight]
xfail:
  reason: cuDNN stores the sum over the first 128 pixels in fp16, and then adds the rest to it
  when: soc.startswith('NVIDIA H100') and dtype == fp16
skip:
  reason: PyTorch picks a kernel by processor features that a case cannot see; fallback.yaml tests the faulty one
  when: device == 'cpu' and (dtype == fp16 or dtype == bf16 and cpu_capability != 'AVX512')
