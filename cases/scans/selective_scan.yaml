# yaml-language-server: $schema=../../schemas/case.schema.json
name: by-chunks
description: Each chunk at once, in float32, against the recurrence. Put your own kernel under `op`
dtype: [bf16, fp32]
matrix:
  T: [15, 16, 17, 35]
let: {chunk_size: 16, D: 12, N: 4}
inputs:
  x: [T, D]
  delta: {shape: [T, D], values: "softplus(normal(-2, 1))"}
  a: {shape: [D, N], dtype: fp32, uniform: [-2, -0.1]}
  b: [T, N]
  c: [T, N]
  d: {shape: [D], dtype: fp32}
  state: {shape: [D, N], dtype: fp32}
op:
  chunks:
    for:
      xc: wide(x).split(chunk_size)
      step: wide(delta).split(chunk_size)
      bc: wide(b).split(chunk_size)
      cc: wide(c).split(chunk_size)
    do:
      rate: step.T[:, None] * a[..., None]
      total: rate.cumsum(-1)
      decay: (rate[..., None] * ones(len(step))).tril(-1).cumsum(-2).exp().tril()  # differences of `total` would cancel
      states: einsum('dnts,sd,sn->dnt', decay, step * xc, bc) + total.exp() * state[..., None]
      state: states[..., -1]
      part: (einsum('dnt,tn->td', states, cc) + d * xc).to(dtype)
  results: cat(chunks), state
golden: selective_scan(x, delta, a, b, c, d, state)
grad: [x, delta, a, b, c, d, state]
