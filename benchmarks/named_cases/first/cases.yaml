# The goldens of the kernels in fused.py. named_steps.py adds the axis `mistake` to each.
name: swiglu_mlp
op: planting.run('swiglu_mlp', mistake, x, wg, wu, wd)
dtype: [fp32, fp16, bf16]
inputs:
  x: [40, 128]
  wg: {shape: [128, 176], normal: [0, 0.09]}
  wu: {shape: [128, 176], normal: [0, 0.09]}
  wd: {shape: [176, 96], normal: [0, 0.08]}
golden:
  gate: x @ wg
  up: x @ wu
  act: silu(gate)
  hidden: act * up
  out: hidden @ wd
grad: [x, wg, wu, wd]
---
name: rms_norm_linear
op: planting.run('rms_norm_linear', mistake, x, g, w, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [32, 200], values: "normal() * linspace(0.02, 0.2, 32)[:, None]"}
  g: {shape: [200], normal: [1, 0.2]}
  w: {shape: [200, 80], normal: [0, 0.07]}
  b: [80]
golden:
  power: x.square().mean(-1, True)
  inverse: rsqrt(power + 1e-6)
  normed: x * inverse
  scaled: normed * g
  product: scaled @ w
  out: product + b
grad: [x, g, w]
---
name: rope_attention
op: planting.run('rope_attention', mistake, q, k, v)
dtype: [fp32, fp16, bf16]
inputs: {q: [3, 40, 32], k: [3, 40, 32], v: [3, 40, 32]}
golden:
  angle: wide(arange(40))[:, None] * 10000 ** (-wide(arange(16)) / 16)
  qr: cat([q[..., :16] * cos(angle) - q[..., 16:] * sin(angle), q[..., 16:] * cos(angle) + q[..., :16] * sin(angle)], -1)
  kr: cat([k[..., :16] * cos(angle) - k[..., 16:] * sin(angle), k[..., 16:] * cos(angle) + k[..., :16] * sin(angle)], -1)
  scores: qr @ kr.mT / sqrt(32)
  masked: scores.masked_fill(arange(40)[:, None] < arange(40), -inf)
  weights: softmax(masked, -1)
  out: weights @ v
---
name: window_attention
op: planting.run('window_attention', mistake, q, k, v)
dtype: [fp32, fp16, bf16]
inputs: {q: {shape: [2, 56, 32], normal: [0, 1.5]}, k: [2, 56, 32], v: [2, 56, 32]}
golden:
  distance: arange(56)[:, None] - arange(56)
  scores: q @ k.mT / sqrt(32)
  capped: 8 * tanh(scores / 8)
  masked: capped.masked_fill((distance < 0) | (distance >= 16), -inf)
  raised: exp(masked - masked.amax(-1, True))
  total: raised.sum(-1, True)
  weights: raised / total
  out: weights @ v
grad: [q, k, v]
---
name: moe_combine
op: planting.run('moe_combine', mistake, logits, index, experts, shared)
dtype: [fp32, fp16, bf16]
inputs:
  logits: [36, 16]
  index: {shape: [36, 4], dtype: int64, values: "distinct(0, 15, along=1)"}
  experts: [36, 4, 96]
  shared: [36, 96]
golden:
  affinity: sigmoid(logits)
  chosen: affinity.gather(1, index)
  gates: chosen / chosen.sum(-1, True)
  weighted: experts * gates[..., None]
  routed: weighted.sum(1)
  out: 2.5 * routed + shared
---
name: adamw_step
op: planting.run('adamw_step', mistake, p, g, m, v)
dtype: [fp32, fp16, bf16]
inputs:
  p: {shape: [48, 64], normal: [0, 0.1]}
  g: {shape: [48, 64], normal: [0, 0.1]}
  m: {shape: [48, 64], normal: [0, 0.03]}
  v: {shape: [48, 64], uniform: [0.0005, 0.005]}
golden:
  first: 0.9 * m + 0.1 * g
  second: 0.95 * v + 0.05 * g.square()
  first_hat: first / (1 - 0.9**5)
  second_hat: second / (1 - 0.95**5)
  root: second_hat.sqrt() + 1e-3
  update: first_hat / root
  decayed: p * (1 - 0.05 * 0.1)
  stepped: decayed - 0.05 * update
  results: (stepped, first, second)
outputs: {stepped: {}, first: {}, second: {}}
---
name: group_norm_silu
op: planting.run('group_norm_silu', mistake, x, w, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [3, 16, 6, 6], normal: [0.5, 1]}
  w: {shape: [16], normal: [1, 0.2]}
  b: {shape: [16], normal: [0, 0.3]}
golden:
  grouped: x.view(3, 4, 144)
  centre: grouped.mean(-1, True)
  centred: grouped - centre
  variance: centred.square().mean(-1, True)
  normed: centred * rsqrt(variance + 1e-5)
  affine: normed.view(x.shape) * w[:, None, None] + b[:, None, None]
  out: silu(affine)
grad: [x, w]
---
name: conv_bias_act
op: planting.run('conv_bias_act', mistake, x, w, b)
dtype: [fp32, fp16, bf16]
inputs: {x: [2, 12, 11, 11], w: {shape: [16, 12, 3, 3], normal: [0, 0.1]}, b: [16]}
golden:
  padded: pad(x, (1, 1, 1, 1))
  conv: conv2d(padded, w)
  biased: conv + b[:, None, None]
  out: leaky_relu(biased, 0.1)
---
name: gated_scan
op: planting.run('gated_scan', mistake, x, a, z)
dtype: [fp32, fp16, bf16]
inputs: {x: [24, 96], a: {shape: [24, 96], normal: [1.5, 1]}, z: [24, 96]}
golden:
  decay: sigmoid(a)
  drive: (1 - decay) * x
  state: zeros(96)
  states:
    for: {t: range(24)}
    do:
      state: decay[t] * state + drive[t]
  history: stack(states)
  gate: silu(z)
  out: history * gate
---
name: linear_cross_entropy
op: planting.run('linear_cross_entropy', mistake, x, w, target)
dtype: [fp32, fp16, bf16]
inputs:
  x: [48, 64]
  w: {shape: [300, 64], normal: [0, 0.2]}
  target: {shape: [48], dtype: int64, integers: [0, 299]}
golden:
  logits: x @ w.T
  lse: logsumexp(logits, -1)
  picked: logits.gather(1, target[:, None])[:, 0]
  penalty: 0.01 * lse.square()
  out: lse - picked + penalty
grad: [x, w]
---
name: lora
op: planting.run('lora', mistake, x, w, a, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: [40, 136]
  w: {shape: [136, 96], normal: [0, 0.09]}
  a: {shape: [136, 8], normal: [0, 0.09]}
  b: {shape: [8, 96], normal: [0, 0.1]}
golden:
  base: x @ w
  down: x @ a
  up: down @ b
  delta: up * 2
  out: base + delta
grad: [x, a, b]
---
name: temperature_softmax
op: planting.run('temperature_softmax', mistake, logits, counts)
dtype: [fp32, fp16, bf16]
inputs: {logits: [16, 268], counts: {shape: [16, 268], dtype: int32, integers: [0, 3]}}
golden:
  penalised: logits - 0.5 * wide(counts)
  scaled: penalised / 0.7
  shifted: scaled - scaled.amax(-1, True)
  raised: exp(shifted)
  total: raised.sum(-1, True)
  out: raised / total
---
name: residual_layer_norm
op: planting.run('residual_layer_norm', mistake, x, bias, keep, residual, w, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: [32, 160]
  bias: {shape: [160], normal: [0, 0.3]}
  keep: {shape: [32, 160], dtype: bool, values: bernoulli(0.9)}
  residual: {shape: [32, 160], values: "normal() * linspace(0.3, 3, 32)[:, None]"}
  w: {shape: [160], normal: [1, 0.2]}
  b: {shape: [160], normal: [0, 0.3]}
golden:
  biased: x + bias
  dropped: biased * keep / 0.9
  total: dropped + residual
  centred: total - total.mean(-1, True)
  variance: centred.square().mean(-1, True)
  inverse: rsqrt(variance + 1e-5)
  normed: centred * inverse
  out: normed * w + b
grad: [x, w, b]
---
name: quantised_linear_gelu
op: planting.run('quantised_linear_gelu', mistake, x, codes, scales, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: [32, 128]
  codes: {shape: [128, 64], dtype: int8, integers: [0, 15]}
  scales: {shape: [4, 64], uniform: [0.01, 0.03]}
  b: {shape: [64], normal: [0, 0.3]}
golden:
  levels: wide(codes) - 8
  weight: (levels.view(4, 32, 64) * scales[:, None]).view(128, 64)
  product: x @ weight
  biased: product + b
  out: gelu(biased)
