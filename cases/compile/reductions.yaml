# yaml-language-server: $schema=../../schemas/case.schema.json
name: numpy
op: (np.sum(x, axis), np.mean(x, axis), np.std(x, axis), np.max(x, axis), np.argmin(x, axis), np.cumsum(x, axis))
dtype: fp32
mode: compile
compile: {backend: aot_eager, graphs: 1}
matrix:
  axis: [0, -1, null]
inputs:
  x: {shape: [17, 33], normal: [1, 1], as: numpy}
outputs: [sum, mean, std, max, argmin, cumsum]
reduction: 17 * 33 if axis is None else x.shape[axis]
---
name: counts
description: NumPy widens a sum of small integers to int64
op: (x.sum(axis=1), np.count_nonzero(x, axis=0), x.any(axis=0), x.all(axis=0))
dtype: [bool, int8]
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  x: {shape: [3, 515], integers: [0, 1], as: numpy}
outputs: [sum, count_nonzero, any, all]
---
name: gradients
op: (x.sum(0), x.mean(1), x.var(1), x.logsumexp(1))
dtype: fp32
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  x: [17, 33]
outputs: [sum, mean, var, logsumexp]
grad: [x]
reduction: 33
