# yaml-language-server: $schema=../../schemas/case.schema.json
name: by-chunks
description: The chunked form that kernels use, in float32, against the recurrence. Put your own kernel under `op`
dtype: [bf16, fp32]
matrix:
  T: [15, 16, 17, 35]
let: {chunk_size: 16, H: 2, K: 16, V: 8}
inputs:
  q: {shape: [H, T, K], values: "normalize(normal(), dim=-1)"}
  k: {shape: [H, T, K], values: "normalize(normal(), dim=-1)"}
  v: [H, T, V]
  g: {shape: [H, T], dtype: fp32, values: "logsigmoid(normal(2, 1))"}
  beta: {shape: [H, T], values: sigmoid(normal())}
  state: {shape: [H, K, V], dtype: fp32}
op:
  chunks:
    for:
      qc: wide(q).split(chunk_size, 1)
      kc: wide(k).split(chunk_size, 1)
      vc: wide(v).split(chunk_size, 1)
      gc: g[..., None].split(chunk_size, 1)
      rate: wide(beta)[..., None].split(chunk_size, 1)
    do:
      total: gc.cumsum(1)
      # Each span is summed by itself. With `total - total.mT`, the gradient of g cancels, and fails under --plan stress.
      decay: (gc * ones_like(gc).mT).tril(-1).cumsum(1).exp().tril()
      mixing: (rate * (kc @ kc.mT) * decay).tril(-1)
      due: rate * (vc - total.exp() * (kc @ state))
      new: torch.linalg.solve_triangular(mixing, due, upper=False, unitriangular=True)
      part: total.exp() * (qc @ state) + (qc @ kc.mT * decay) @ new
      state: state * total[:, -1:].exp() + kc.mT @ (new * decay[:, -1:].mT)
      rounded: part.to(dtype)
  results: cat(chunks, 1), state
golden: gated_delta_rule(q, k, v, g, beta, state)
grad: [q, k, v, g, beta, state]
