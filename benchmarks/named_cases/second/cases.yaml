# The goldens of the kernels in fused.py, whose mistakes are model-labelled. The driver adds the axis `mistake`.
name: paged_gqa_decode
op: planting.run('paged_gqa_decode', mistake, q, keys, values, table, lengths)
dtype: [fp32, fp16, bf16]
inputs:
  q: [4, 8, 32]
  keys: [24, 8, 2, 32]
  values: [24, 8, 2, 32]
  table: {shape: [4, 6], dtype: int64, values: "distinct(0, 23)"}
  lengths: {shape: [4], dtype: int64, integers: [18, 46]}
golden:
  k: keys[table].flatten(1, 2).transpose(1, 2)
  v: values[table].flatten(1, 2).transpose(1, 2)
  grouped: q.view(4, 2, 4, 32)
  scores: grouped @ k.mT * 32**-0.5
  masked: scores.masked_fill(arange(48) >= lengths[:, None, None, None], -inf)
  weights: masked.softmax(-1)
  out: (weights @ v).flatten(1, 2)
---
name: alibi_sink_attention
op: planting.run('alibi_sink_attention', mistake, q, k, v, sink)
dtype: [fp32, fp16, bf16]
inputs:
  q: [4, 36, 24]
  k: [4, 36, 24]
  v: [4, 36, 24]
  sink: {shape: [4], normal: [0.5, 1]}
golden:
  slopes: 2 ** (-2 * (wide(arange(4)) + 1))
  distance: arange(36)[:, None] - arange(36)
  scores: q @ k.mT * 24**-0.5
  biased: scores - slopes[:, None, None] * distance
  masked: biased.masked_fill(distance < 0, -inf)
  peak: masked.amax(-1, True)
  raised: (masked - peak).exp()
  sunk: (sink[:, None, None] - peak).exp()
  total: raised.sum(-1, True) + sunk
  weights: raised / total
  out: weights @ v
---
name: causal_conv_gate
op: planting.run('causal_conv_gate', mistake, x, past, w, b, z)
dtype: [fp32, fp16, bf16]
inputs:
  x: [2, 24, 50]
  past: [2, 24, 3]
  w: {shape: [24, 1, 4], normal: [0, 0.5]}
  b: {shape: [24], normal: [0, 0.3]}
  z: [2, 24, 50]
golden:
  joined: cat([past, x], -1)
  conv: conv1d(joined, w, groups=24)
  biased: conv + b[:, None]
  act: silu(biased)
  gate: z.sigmoid()
  out: act * gate
grad: [x, w]
---
name: patch_embed
op: planting.run('patch_embed', mistake, image, mean, std, w, b, position)
dtype: [fp32, fp16, bf16]
inputs:
  image: {shape: [2, 3, 24, 24], uniform: [0, 1]}
  mean: {shape: [3], uniform: [0.4, 0.5]}
  std: {shape: [3], uniform: [0.22, 0.28]}
  w: {shape: [48, 56], normal: [0, 0.14]}
  b: {shape: [56], normal: [0, 0.2]}
  position: {shape: [37, 56], normal: [0, 0.2]}
golden:
  centred: image - mean[:, None, None]
  pixels: centred / std[:, None, None]
  patches: pixels.view(2, 3, 6, 4, 6, 4).permute(0, 2, 4, 1, 3, 5).reshape(2, 36, 48)
  projected: patches @ w
  biased: projected + b
  out: biased + position[1:]
---
name: router_balance_loss
op: planting.run('router_balance_loss', mistake, x, w, index)
dtype: [fp32, fp16, bf16]
inputs:
  x: [4, 70, 48]
  w: {shape: [48, 12], normal: [0, 0.2]}
  index: {shape: [4, 70, 2], dtype: int64, values: "distinct(0, 11, along=2)"}
golden:
  logits: x @ w
  probs: logits.softmax(-1)
  importance: probs.mean(1)
  counts: wide(index[..., None] == arange(12)).sum((1, 2))
  load: counts / 140
  product: importance * load
  out: 12 * product.sum(-1)
grad: [w]
---
name: adaln_zero_block
op: planting.run('adaln_zero_block', mistake, x, c, wm, w)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [3, 20, 72], values: "(normal() + 0.3) * linspace(0.05, 1.5, 20)[:, None]"}
  c: [3, 40]
  wm: {shape: [40, 216], normal: [0, 0.12]}
  w: {shape: [72, 72], normal: [0, 0.12]}
golden:
  condition: silu(c)
  modulation: (condition @ wm).view(3, 3, 1, 72)
  centred: x - x.mean(-1, True)
  variance: centred.square().mean(-1, True)
  normed: centred * rsqrt(variance + 1e-6)
  scaled: normed * (1 + modulation[:, 1])
  shifted: scaled + modulation[:, 0]
  branch: shifted @ w
  gated: branch * modulation[:, 2]
  out: x + gated
---
name: distillation_kl
op: planting.run('distillation_kl', mistake, student, teacher, keep)
dtype: [fp32, fp16, bf16]
inputs:
  student: {shape: [30, 260], normal: [0, 2]}
  teacher: {shape: [30, 260], normal: [0, 2]}
  keep: {shape: [30], dtype: bool, values: bernoulli(0.85)}
golden:
  soft_student: student / 2
  soft_teacher: teacher / 2
  log_q: soft_student - soft_student.logsumexp(-1, True)
  log_p: soft_teacher - soft_teacher.logsumexp(-1, True)
  p: log_p.exp()
  terms: p * (log_p - log_q)
  divergence: terms.sum(-1)
  out: 4 * divergence * keep
grad: [student]
---
name: decayed_linear_attention
op: planting.run('decayed_linear_attention', mistake, q, k, v, rate)
dtype: [fp32, fp16, bf16]
inputs:
  q: [3, 44, 16]
  k: [3, 44, 16]
  v: [3, 44, 24]
  rate: {shape: [3], uniform: [0.02, 0.2]}
golden:
  fq: elu(q) + 1
  fk: elu(k) + 1
  lag: arange(44)[:, None] - arange(44)
  decay: (-rate[:, None, None] * lag.clamp(min=0)).exp()
  similarity: fq @ fk.mT
  causal: (similarity * decay).tril()
  numerator: causal @ v
  denominator: causal.sum(-1, True) + 1e-6
  out: numerator / denominator
---
name: asymmetric_w8a8
op: planting.run('asymmetric_w8a8', mistake, token_scale, channel_scale, xq, wq, zero, b)
dtype: [fp32, fp16, bf16]
inputs:
  token_scale: {shape: [28], uniform: [0.01, 0.03]}
  channel_scale: {shape: [48], uniform: [0.001, 0.003]}
  xq: {shape: [28, 104], dtype: int8, integers: [-128, 127]}
  wq: {shape: [104, 48], dtype: int8, integers: [-127, 127]}
  zero: {shape: [28], dtype: int32, integers: [-20, 20]}
  b: {shape: [48], normal: [0, 0.5]}
golden:
  accumulated: wide(xq) @ wide(wq)
  column_sum: wide(wq).sum(0)
  corrected: accumulated - wide(zero)[:, None] * column_sum
  by_token: corrected * token_scale[:, None]
  by_channel: by_token * channel_scale
  biased: by_channel + b
  out: biased.relu().square()
---
name: squeeze_excite
op: planting.run('squeeze_excite', mistake, x, w1, b1, w2, b2, skip)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [3, 32, 7, 7], normal: [0.4, 1]}
  w1: {shape: [32, 8], normal: [0, 0.4]}
  b1: {shape: [8], normal: [0, 0.3]}
  w2: {shape: [8, 32], normal: [0, 0.6]}
  b2: {shape: [32], normal: [0, 0.3]}
  skip: [3, 32, 7, 7]
golden:
  pooled: x.flatten(2).mean(-1)
  reduced: pooled @ w1 + b1
  hidden: reduced.relu()
  expanded: hidden @ w2 + b2
  gate: hardsigmoid(expanded)
  scaled: x * gate[..., None, None]
  out: scaled + skip
