# The goldens of the kernels in fused.py. named_steps.py adds the axis `mistake` to each.
name: lightning_indexer
op: planting.run('lightning_indexer', mistake, q, k, key_scale, x, w)
dtype: [fp32, fp16, bf16]
inputs:
  q: [8, 36, 40]
  k: [52, 40]
  key_scale: {shape: [52], uniform: [0.5, 1.5]}
  x: [36, 72]
  w: {shape: [72, 8], normal: [0, 0.12]}
golden:
  head_weights: x @ w / sqrt(8)
  dots: q @ k.T / sqrt(40)
  rectified: relu(dots)
  weighted: rectified * head_weights.T[..., None]
  summed: weighted.sum(0)
  out: summed * key_scale
---
name: forgetting_attention
op: planting.run('forgetting_attention', mistake, q, k, v, f)
dtype: [fp32, fp16, bf16]
inputs: {q: [3, 44, 32], k: [3, 44, 32], v: [3, 44, 32], f: {shape: [3, 44], normal: [2.5, 1]}}
golden:
  log_forget: log(sigmoid(f))
  running: log_forget.cumsum(-1)
  decay: running[:, :, None] - running[:, None, :]
  scores: q @ k.mT / sqrt(32)
  masked: (scores + decay).masked_fill(arange(44)[:, None] < arange(44), -inf)
  weights: softmax(masked, -1)
  out: weights @ v
grad: [q, k, v, f]
---
name: soft_moe
op: planting.run('soft_moe', mistake, x, phi, w, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: [50, 48]
  phi: {shape: [48, 12], normal: [0, 0.2]}
  w: {shape: [4, 48, 40], normal: [0, 0.25]}
  b: {shape: [4, 40], normal: [0, 0.2]}
golden:
  logits: x @ phi
  dispatch: softmax(logits, 0)
  slots: dispatch.T @ x
  hidden: slots.view(4, 3, 48) @ w + b[:, None]
  act: gelu(hidden)
  combine: softmax(logits, 1)
  out: combine @ act.view(12, 40)
---
name: volume_rendering
op: planting.run('volume_rendering', mistake, raw, edges, colour)
dtype: [fp32, fp16, bf16]
inputs:
  raw: {shape: [96, 34], normal: [0, 1.2]}
  edges: {shape: [96, 35], values: "linspace(2, 6, 35) + uniform(-0.04, 0.04)"}
  colour: {shape: [96, 34, 3], normal: [0, 1.5]}
golden:
  density: relu(raw)
  spacing: edges[:, 1:] - edges[:, :-1]
  thickness: density * spacing
  alpha: 1 - exp(-thickness)
  transmittance: exp(-pad(thickness[:, :-1].cumsum(-1), (1, 0)))
  weights: alpha * transmittance
  rgb: sigmoid(colour)
  blended: (weights[..., None] * rgb).sum(1)
  out: blended + (1 - weights.sum(-1, True))
---
name: generalised_iou_loss
op: planting.run('generalised_iou_loss', mistake, boxes, targets)
dtype: [fp32, fp16, bf16]
inputs:
  boxes: {shape: [36, 4], uniform: [0.15, 0.7]}
  targets: {shape: [28, 4], uniform: [0.15, 0.7]}
golden:
  corners: cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], -1)[:, None]
  target_corners: cat([targets[:, :2] - targets[:, 2:] / 2, targets[:, :2] + targets[:, 2:] / 2], -1)
  overlap: (minimum(corners[..., 2:], target_corners[:, 2:]) - maximum(corners[..., :2], target_corners[:, :2])).clamp(min=0)
  intersection: overlap[..., 0] * overlap[..., 1]
  union: (boxes[:, 2] * boxes[:, 3])[:, None] + targets[:, 2] * targets[:, 3] - intersection
  hull: maximum(corners[..., 2:], target_corners[:, 2:]) - minimum(corners[..., :2], target_corners[:, :2])
  hull_area: hull[..., 0] * hull[..., 1]
  penalty: (hull_area - union) / hull_area
  out: 1 - intersection / union + penalty
---
name: wavenet_gated_layer
op: planting.run('wavenet_gated_layer', mistake, x, w, speaker, wo, bo)
dtype: [fp32, fp16, bf16]
inputs:
  x: [3, 20, 60]
  w: {shape: [40, 20, 3], normal: [0, 0.13]}
  speaker: {shape: [3, 40], normal: [0, 0.4]}
  wo: {shape: [20, 20], normal: [0, 0.3]}
  bo: {shape: [20], normal: [0, 0.2]}
golden:
  padded: pad(x, (8, 0))
  conv: conv1d(padded, w, dilation=4)
  conditioned: conv + speaker[..., None]
  content: tanh(conditioned[:, :20])
  gate: sigmoid(conditioned[:, 20:])
  gated: content * gate
  projected: wo @ gated + bo[:, None]
  out: (projected + x) * sqrt(0.5)
---
name: channel_energy_normalisation
op: planting.run('channel_energy_normalisation', mistake, energy, alpha, delta)
dtype: [fp32, fp16, bf16]
inputs:
  energy: {shape: [28, 2, 40], values: "exp(normal()) * linspace(2, 0.05, 40)"}
  alpha: {shape: [40], uniform: [0.8, 1.05]}
  delta: {shape: [40], uniform: [1.5, 2.5]}
golden:
  state: energy[0]
  states:
    for: {t: range(28)}
    do:
      state: 0.96 * state + 0.04 * energy[t]
  smooth: stack(states)
  exponent: alpha.clamp(max=1)
  gain: (smooth + 1e-6) ** -exponent
  levelled: energy * gain
  compressed: (levelled + delta).sqrt()
  out: compressed - delta.sqrt()
---
name: multistep_dpm_solver
op: planting.run('multistep_dpm_solver', mistake, x, velocity, earlier, sigmas)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [4, 4, 12, 12], normal: [0, 1.6]}
  velocity: [4, 4, 12, 12]
  earlier: {shape: [4, 4, 12, 12], normal: [0, 0.8]}
  sigmas: {shape: [3, 4, 1, 1, 1], values: "linspace(2.2, 0.8, 3).view(3, 1, 1, 1, 1) * uniform(0.92, 1.08)"}
golden:
  predicted: x / (sigmas[1].square() + 1) - velocity * sigmas[1] * rsqrt(sigmas[1].square() + 1)
  denoised: predicted.clamp(-1.5, 1.5)
  stride: log(sigmas[1] / sigmas[2])
  ratio: log(sigmas[0] / sigmas[1]) / stride
  slope: (denoised - earlier) / ratio
  corrected: denoised + 0.5 * slope
  kept: x * sigmas[2] / sigmas[1]
  out: kept - expm1(-stride) * corrected
---
name: preconditioned_denoising_loss
op: planting.run('preconditioned_denoising_loss', mistake, clean, noise, network, sigma, log_variance)
dtype: [fp32, fp16, bf16]
inputs:
  clean: {shape: [24, 3, 100], normal: [0, 0.5]}
  noise: [24, 3, 100]
  network: {shape: [24, 3, 100], normal: [0, 0.7]}
  sigma: {shape: [24, 1, 1], values: "exp(normal(-0.4, 0.8))"}
  log_variance: {shape: [24, 1, 1], normal: [0, 0.3]}
golden:
  noisy: clean + sigma * noise
  skip: 0.25 / (sigma.square() + 0.25)
  output_scale: 0.5 * sigma * rsqrt(sigma.square() + 0.25)
  denoised: skip * noisy + output_scale * network
  squared: (denoised - clean).square()
  error: squared.mean(-1, True)
  weight: (sigma.square() + 0.25) / (0.5 * sigma).square()
  out: weight * error * exp(-log_variance) + log_variance
---
name: low_rank_cross_layer
op: planting.run('low_rank_cross_layer', mistake, x0, x, v, c, u, b)
dtype: [fp32, fp16, bf16]
inputs:
  x0: [40, 104]
  x: [40, 104]
  v: {shape: [104, 24], normal: [0, 0.1]}
  c: {shape: [24, 24], normal: [0, 0.25]}
  u: {shape: [24, 104], normal: [0, 0.25]}
  b: {shape: [104], normal: [0, 0.2]}
golden:
  down: x @ v
  squashed: tanh(down)
  mixed: squashed @ c
  act: tanh(mixed)
  up: act @ u
  biased: up + b
  crossed: x0 * biased
  out: crossed + x
grad: [x, v, c, u]
---
name: embedding_bag_interaction
op: planting.run('embedding_bag_interaction', mistake, table, index, lengths, dense, w)
dtype: [fp32, fp16, bf16]
inputs:
  table: {shape: [200, 24], normal: [0, 0.6]}
  index: {shape: [20, 5, 6], dtype: int64, integers: [0, 39]}
  lengths: {shape: [20, 5, 1], dtype: int64, integers: [1, 6]}
  dense: [20, 13]
  w: {shape: [13, 24], normal: [0, 0.2]}
golden:
  rows: table[index + 40 * arange(5)[:, None]]
  live: rows * (arange(6) < lengths)[..., None]
  pooled: live.sum(2) / lengths
  bottom: dense @ w
  act: relu(bottom)
  features: cat([act[:, None], pooled], 1)
  dots: features @ features.mT
  out: cat([dots[:, i, :i] for i in range(1, 6)], -1)
---
name: lamb_step
op: planting.run('lamb_step', mistake, p, g, m, v)
dtype: [fp32, fp16, bf16]
inputs:
  p: {shape: [6, 520], values: "normal() * linspace(0.05, 0.4, 6)[:, None]"}
  g: {shape: [6, 520], normal: [0, 0.1]}
  m: {shape: [6, 520], normal: [0, 0.01]}
  v: {shape: [6, 520], uniform: [0.0001, 0.001]}
golden:
  clipped: g / g.square().sum().sqrt().clamp(min=1)
  first: 0.9 * m + 0.1 * clipped
  second: 0.99 * v + 0.01 * clipped.square()
  adaptive: first / (1 - 0.9**20) / ((second / (1 - 0.99**20)).sqrt() + 1e-6)
  update: adaptive + 0.1 * p
  weight_norm: p.square().sum(-1, True).sqrt()
  update_norm: update.square().sum(-1, True).sqrt()
  stepped: p - 0.05 * weight_norm / update_norm * update
  results: (stepped, first, second)
outputs: {stepped: {}, first: {}, second: {}}
---
name: sigmoid_focal_loss
op: planting.run('sigmoid_focal_loss', mistake, logits, labels)
dtype: [fp32, fp16, bf16]
inputs:
  logits: {shape: [64, 20], normal: [-1.5, 1.5]}
  labels: {shape: [64], dtype: int64, integers: [0, 20]}
golden:
  target: wide(labels[:, None] == arange(20))
  probability: sigmoid(logits)
  entropy: softplus(logits) - logits * target
  miss: probability * (1 - target) + (1 - probability) * target
  focus: miss.square()
  balance: 0.25 * target + 0.75 * (1 - target)
  terms: balance * focus * entropy
  out: terms.sum(-1)
grad: [logits]
---
name: angular_margin_loss
op: planting.run('angular_margin_loss', mistake, x, w, labels)
dtype: [fp32, fp16, bf16]
inputs:
  x: [40, 72]
  w: {shape: [150, 72], values: "normal() * linspace(0.08, 0.16, 150)[:, None]"}
  labels: {shape: [40, 1], dtype: int64, integers: [0, 149]}
golden:
  features: x * rsqrt(x.square().sum(-1, True))
  centres: w * rsqrt(w.square().sum(-1, True))
  cosine: features @ centres.T
  own: cosine.gather(1, labels)
  sine: (1 - own.square()).sqrt()
  margined: own * 0.8776 - sine * 0.4794
  logits: 30 * where(labels == arange(150), margined, cosine)
  lse: logsumexp(logits, -1)
  out: lse - logits.gather(1, labels)[:, 0]
