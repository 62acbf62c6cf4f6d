# The goldens of the kernels in fused.py, whose mistakes are model-labelled. The driver adds the axis `mistake`.
name: split_kv_decode
op: planting.run('split_kv_decode', mistake, q, k, v)
dtype: [fp32, fp16, bf16]
inputs:
  q: {shape: [12, 32], normal: [0, 1.5]}
  k: [12, 5, 20, 32]
  v: [12, 5, 20, 32]
golden:
  scores: (k @ q[:, None, :, None])[..., 0] * 32**-0.5
  peak: scores.amax(-1)
  raised: (scores - peak[..., None]).exp()
  total: raised.sum(-1)
  partial: (raised[:, :, None] @ v)[:, :, 0] / total[..., None]
  lse: peak + total.log()
  share: lse.softmax(-1)
  weighted: partial * share[..., None]
  out: weighted.sum(1)
---
name: absorbed_latent_attention
op: planting.run('absorbed_latent_attention', mistake, q, q_rope, latent, k_rope, wk, wv)
dtype: [fp32, fp16, bf16]
inputs:
  q: [3, 8, 24]
  q_rope: [3, 8, 8]
  latent: [3, 52, 40]
  k_rope: [3, 52, 8]
  wk: {shape: [8, 24, 40], normal: [0, 0.16]}
  wv: {shape: [8, 40, 24], normal: [0, 0.16]}
golden:
  absorbed: einsum('bhd,hdc->bhc', q, wk)
  content: absorbed @ latent.mT
  positional: q_rope @ k_rope.mT
  scores: (content + positional) * 32**-0.5
  weights: scores.softmax(-1)
  context: weights @ latent
  out: einsum('bhc,hcd->bhd', context, wv)
---
name: gru_cell
op: planting.run('gru_cell', mistake, x, h, wx, wh, bx, bh)
dtype: [fp32, fp16, bf16]
inputs:
  x: [20, 56]
  h: {shape: [20, 40], uniform: [-1, 1]}
  wx: {shape: [56, 120], normal: [0, 0.13]}
  wh: {shape: [40, 120], normal: [0, 0.2]}
  bx: {shape: [120], normal: [0, 0.2]}
  bh: {shape: [120], normal: [0, 0.2]}
golden:
  from_input: x @ wx + bx
  from_state: h @ wh + bh
  reset: (from_input[:, :40] + from_state[:, :40]).sigmoid()
  update: (from_input[:, 40:80] + from_state[:, 40:80]).sigmoid()
  mixed: from_input[:, 80:] + reset * from_state[:, 80:]
  candidate: mixed.tanh()
  out: (1 - update) * candidate + update * h
grad: [x, h]
---
name: batch_norm_pool
op: planting.run('batch_norm_pool', mistake, x, w, b, running)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [4, 14, 6, 6], values: "(normal() + 0.5) * linspace(0.05, 2, 14)[:, None, None]"}
  w: {shape: [14], normal: [1, 0.2]}
  b: {shape: [14], normal: [0, 0.3]}
  running: {shape: [14], uniform: [0.5, 1.5]}
golden:
  centre: x.mean((0, 2, 3))
  centred: x - centre[:, None, None]
  variance: centred.square().mean((0, 2, 3))
  inverse: rsqrt(variance + 1e-5)
  affine: centred * (inverse * w)[:, None, None] + b[:, None, None]
  act: affine.clamp(0, 6)
  pooled: avg_pool2d(act, 3, 2, 1)
  unbiased: variance * 144 / 143
  tracked: 0.9 * running + 0.1 * unbiased
  results: (pooled, tracked)
outputs: {pooled: {}, tracked: {}}
---
name: deformable_sampling
op: planting.run('deformable_sampling', mistake, table, cell, fraction, logits, w)
dtype: [fp32, fp16, bf16]
inputs:
  table: [12, 12, 24]
  cell: {shape: [30, 6, 2], dtype: int64, integers: [0, 10]}
  fraction: {shape: [30, 6, 2], uniform: [0, 1]}
  logits: [30, 6]
  w: {shape: [24, 32], normal: [0, 0.2]}
golden:
  row: cell[..., 0]
  column: cell[..., 1]
  top: lerp(table[row, column], table[row, column + 1], fraction[..., 1:])
  bottom: lerp(table[row + 1, column], table[row + 1, column + 1], fraction[..., 1:])
  sampled: top + (bottom - top) * fraction[..., :1]
  attention: logits.softmax(-1)
  gathered: (sampled * attention[..., None]).sum(1)
  out: gathered @ w
---
name: clipped_policy_loss
op: planting.run('clipped_policy_loss', mistake, new, old, reference, reward, lengths)
dtype: [fp32, fp16, bf16]
inputs:
  new: {shape: [24, 45], normal: [-2, 0.2]}
  old: {shape: [24, 45], normal: [-2, 0.2]}
  reference: {shape: [24, 45], normal: [-2, 0.4]}
  reward: {shape: [4, 6], uniform: [0, 1]}
  lengths: {shape: [24], dtype: int64, integers: [15, 44]}
golden:
  centred: reward - reward.mean(-1, True)
  spread: (centred.square().sum(-1, True) / 5).sqrt()
  advantage: (centred / (spread + 1e-4)).view(24, 1)
  ratio: (new - old).exp()
  clipped: ratio.clamp(0.8, 1.28)
  surrogate: minimum(ratio * advantage, clipped * advantage)
  divergence: (reference - new).exp() - (reference - new) - 1
  token_loss: 0.04 * divergence - surrogate
  masked: token_loss * (arange(45) < lengths[:, None])
  out: masked.sum(-1) / lengths
---
name: clamped_expert_ffn
op: planting.run('clamped_expert_ffn', mistake, x, expert, w1, b1, w2, route)
dtype: [fp32, fp16, bf16]
inputs:
  x: [26, 48]
  expert: {shape: [26], dtype: int64, integers: [0, 3]}
  w1: {shape: [4, 48, 64], normal: [0, 0.45]}
  b1: {shape: [4, 64], normal: [0, 0.3]}
  w2: {shape: [4, 32, 40], normal: [0, 0.05]}
  route: {shape: [26], uniform: [0.1, 0.9]}
golden:
  product: (x[:, None] @ w1[expert])[:, 0]
  biased: product + b1[expert]
  gate: biased[:, ::2].clamp(max=7)
  up: biased[:, 1::2].clamp(-7, 7)
  act: gate * (1.702 * gate).sigmoid()
  hidden: act * (up + 1)
  down: (hidden[:, None] @ w2[expert])[:, 0]
  out: down * route[:, None]
---
name: global_response_norm
op: planting.run('global_response_norm', mistake, x, w, gamma, beta)
dtype: [fp32, fp16, bf16]
inputs:
  x: [2, 42, 24]
  w: {shape: [24, 68], normal: [0, 0.2]}
  gamma: {shape: [68], normal: [0.5, 0.3]}
  beta: {shape: [68], normal: [0, 0.2]}
golden:
  expanded: x @ w
  act: gelu(expanded)
  energy: act.square().sum(1, True)
  norm: energy.sqrt()
  average: norm.mean(-1, True)
  response: norm / (average + 1e-6)
  scaled: gamma * act * response
  out: scaled + beta + act
grad: [x, gamma]
---
name: cosine_window_attention
op: planting.run('cosine_window_attention', mistake, q, k, v, log_scale, table, region)
dtype: [fp32, fp16, bf16]
inputs:
  q: [3, 25, 20]
  k: [3, 25, 20]
  v: [3, 25, 20]
  log_scale: {shape: [3], uniform: [1, 2.3]}
  table: {shape: [3, 81], normal: [0, 0.3]}
  region: {shape: [25], dtype: int64, integers: [0, 1]}
golden:
  qn: q / q.square().sum(-1, True).sqrt()
  kn: k / k.square().sum(-1, True).sqrt()
  cosine: qn @ kn.mT
  scaled: cosine * log_scale.exp()[:, None, None]
  place: arange(25) // 5 * 9 + arange(25) % 5
  looked_up: table[:, place[:, None] - place + 40]
  bias: 16 * looked_up.sigmoid()
  masked: (scaled + bias).masked_fill(region[:, None] != region, -inf)
  weights: masked.softmax(-1)
  out: weights @ v
---
name: selective_state_update
op: planting.run('selective_state_update', mistake, state, x, dt, dt_bias, a_log, b, c, d)
dtype: [fp32, fp16, bf16]
inputs:
  state: [3, 28, 16]
  x: [3, 28]
  dt: {shape: [3, 28], normal: [-1, 1]}
  dt_bias: {shape: [28], normal: [0, 0.4]}
  a_log: {shape: [28, 16], uniform: [-1, 1.5]}
  b: [3, 16]
  c: [3, 16]
  d: {shape: [28], normal: [1, 0.2]}
golden:
  shifted: dt + dt_bias
  delta: softplus(shifted)
  rate: -a_log.exp()
  decay: (delta[..., None] * rate).exp()
  drive: (delta * x)[..., None] * b[:, None]
  updated: state * decay + drive
  read: (updated * c[:, None]).sum(-1)
  y: read + d * x
  results: (y, updated)
outputs: {y: {}, updated: {}}
