# The goldens of the kernels in fused.py. named_steps.py adds the axis `mistake` to each.
name: log_mel_spectrogram
op: planting.run('log_mel_spectrogram', mistake, audio, bank)
dtype: [fp32, fp16, bf16]
inputs:
  audio: {shape: [3, 480], values: "normal() * logspace(-2.5, 0, 480) * linspace(0.3, 1, 3)[:, None]"}
  bank: {shape: [33, 12], values: "(1 - abs(arange(33)[:, None] - linspace(2.5, 30.5, 12)) / 2.5).clamp(min=0) / 2.5"}
golden:
  padded: F.pad(audio, (32, 32), 'reflect')
  frames: padded.unfold(-1, 64, 16)
  window: 0.5 - 0.5 * cos(2 * pi * wide(arange(64)) / 64)
  windowed: frames * window
  angle: wide(arange(64)[:, None] * arange(33) % 64) * (2 * pi / 64)
  real: windowed @ cos(angle)
  imaginary: windowed @ sin(angle)
  power: real.square() + imaginary.square()
  mel: power @ bank
  level: log10(mel.clamp(min=1e-10))
  floor: level.amax((1, 2), True) - 4
  clipped: maximum(level, floor)
  out: (clipped + 4) / 4
---
name: snake_residual_unit
op: planting.run('snake_residual_unit', mistake, x, alpha, beta, v, g, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: [2, 16, 72]
  alpha: {shape: [16, 1], normal: [0, 0.3]}
  beta: {shape: [16, 1], normal: [0, 0.3]}
  v: {shape: [16, 16, 7], normal: [0, 0.1]}
  g: {shape: [16, 1, 1], uniform: [0.5, 1.2]}
  b: {shape: [16, 1], normal: [0, 0.1]}
golden:
  phase: x * exp(alpha)
  ripple: sin(phase).square()
  amplitude: exp(beta)
  act: x + ripple / (amplitude + 1e-9)
  norm: sqrt(v.square().sum((1, 2), True))
  weight: g * v / norm
  conv: conv1d(act, weight, padding=6, dilation=2)
  out: x + conv + b
grad: [x, v]
---
name: gated_delta_step
op: planting.run('gated_delta_step', mistake, q, k, v, a, b, dt_bias, log_rate, state)
dtype: [fp32, fp16, bf16]
inputs:
  q: [3, 2, 16]
  k: [3, 2, 16]
  v: [3, 4, 24]
  a: [3, 4]
  b: [3, 4]
  dt_bias: {shape: [4], normal: [-1, 0.5]}
  log_rate: {shape: [4], uniform: [-2, 0]}
  state: {shape: [3, 4, 16, 24], normal: [0, 0.5]}
golden:
  qn: q * rsqrt(q.square().sum(-1, True) + 1e-6) / sqrt(16)
  kn: k * rsqrt(k.square().sum(-1, True) + 1e-6)
  queries: qn.repeat_interleave(2, 1)
  keys: kn.repeat_interleave(2, 1)
  interval: softplus(a + dt_bias)
  decay: exp(-exp(log_rate) * interval)
  decayed: state * decay[..., None, None]
  recalled: (keys[..., None, :] @ decayed)[..., 0, :]
  strength: sigmoid(b)[..., None]
  delta: strength * (v - recalled)
  updated: decayed + keys[..., None] * delta[..., None, :]
  out: (queries[..., None, :] @ updated)[..., 0, :]
outputs:
  out:
  updated:
---
name: differential_attention
op: planting.run('differential_attention', mistake, q, k, v, lq, lk, g)
dtype: [fp32, fp16, bf16]
inputs:
  q: [3, 2, 20, 16]
  k: [3, 2, 36, 16]
  v: [3, 36, 24]
  lq: {shape: [2, 16], normal: [0, 0.1]}
  lk: {shape: [2, 16], normal: [0, 0.1]}
  g: {shape: [24], normal: [1, 0.1]}
golden:
  scores: q @ k.mT / sqrt(16)
  masked: scores.masked_fill(arange(20)[:, None] + 16 < arange(36), -inf)
  weights: softmax(masked, -1)
  mix: exp(lq[0] @ lk[0]) - exp(lq[1] @ lk[1]) + 0.36
  difference: weights[:, 0] - mix * weights[:, 1]
  context: difference @ v
  power: context.square().mean(-1, True)
  normed: context * rsqrt(power + 1e-5)
  out: normed * g * 0.64
---
name: muon_step
op: planting.run('muon_step', mistake, p, gradient, momentum)
dtype: [fp32, fp16, bf16]
inputs:
  p: {shape: [24, 56], normal: [0, 0.02]}
  gradient: {shape: [24, 56], normal: [0, 0.1]}
  momentum: {shape: [24, 56], normal: [0, 0.03]}
golden:
  velocity: 0.95 * momentum + 0.05 * gradient
  direction: 0.05 * gradient + 0.95 * velocity
  norm: sqrt(direction.square().sum())
  unit: direction / (norm + 1e-7)
  gram1: unit @ unit.mT
  poly1: -4.775 * gram1 + 2.0315 * (gram1 @ gram1)
  first: 3.4445 * unit + poly1 @ unit
  gram2: first @ first.mT
  poly2: -4.775 * gram2 + 2.0315 * (gram2 @ gram2)
  second: 3.4445 * first + poly2 @ first
  shrunk: p * (1 - 0.02 * 0.1)
  out: shrunk - 0.02 * second
outputs:
  out:
  velocity:
---
name: siglip_pair_loss
op: planting.run('siglip_pair_loss', mistake, image, text, log_scale, bias)
dtype: [fp32, fp16, bf16]
inputs:
  text: [48, 72]
  image: {shape: [24, 72], values: "normal() + 0.6 * text[24:]"}
  log_scale: {shape: [1], uniform: [2.2, 2.4]}
  bias: {shape: [1], uniform: [-4, -3]}
golden:
  image_unit: image / sqrt(image.square().sum(-1, True))
  text_unit: text / sqrt(text.square().sum(-1, True))
  cosine: image_unit @ text_unit.mT
  logits: cosine * exp(log_scale) + bias
  sign: 2 * wide(arange(24)[:, None] + 24 == arange(48)) - 1
  signed: sign * logits
  pair: -logsigmoid(signed)
  out: pair / 24
grad: [image, text]
---
name: distribution_box_decode
op: planting.run('distribution_box_decode', mistake, logits)
dtype: [fp32, fp16, bf16]
inputs:
  logits: {shape: [2, 120, 64], normal: [0, 2]}
golden:
  bins: logits.unflatten(-1, (4, 16))
  shares: softmax(bins, -1)
  distance: shares @ wide(arange(16))
  anchor: wide(stack([arange(120) % 12, arange(120) // 12], -1)) + 0.5
  low: anchor - distance[..., :2]
  high: anchor + distance[..., 2:]
  centre: (low + high) / 2
  size: high - low
  out: cat([centre, size], -1) * 8
---
name: guided_ddim_step
op: planting.run('guided_ddim_step', mistake, x, prompted, plain, schedule, t)
dtype: [fp32, fp16, bf16]
inputs:
  x: [4, 4, 10, 10]
  plain: [4, 4, 10, 10]
  prompted: {shape: [4, 4, 10, 10], values: "plain + normal(0, 0.2)"}
  schedule: {shape: [50], dtype: fp32, values: "cos(linspace(0.05, 1.5, 50)).square()"}
  t: {shape: [4], dtype: int64, values: "45 - 14 * arange(4)"}
golden:
  guided: plain + 5 * (prompted - plain)
  target: prompted.std((1, 2, 3), keepdim=True)
  spread: guided.std((1, 2, 3), keepdim=True)
  ratio: target / spread
  rescaled: guided * ratio
  velocity: 0.7 * rescaled + 0.3 * guided
  now: schedule[t].view(-1, 1, 1, 1)
  before: schedule[(t - 5).clamp(min=0)].view(-1, 1, 1, 1)
  clean: sqrt(now) * x - sqrt(1 - now) * velocity
  noise: sqrt(now) * velocity + sqrt(1 - now) * x
  out: sqrt(before) * clean + sqrt(1 - before) * noise
---
name: grouped_int4_linear
op: planting.run('grouped_int4_linear', mistake, x, packed, zero_points, scales, group, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: [20, 128]
  packed: {shape: [128, 8], dtype: int32, integers: [-2147483648, 2147483647]}
  zero_points: {shape: [4, 64], dtype: int32, integers: [6, 9]}
  scales: {shape: [4, 64], uniform: [0.01, 0.03]}
  group: {shape: [128], dtype: int64, values: "distinct(0, 127) // 32"}
  b: {shape: [64], normal: [0, 0.1]}
golden:
  codes: wide((packed[..., None] >> (4 * arange(8))) & 15).flatten(-2)
  points: wide(zero_points[group])
  centred: codes - points
  steps: scales[group]
  weight: centred * steps
  product: x @ weight
  out: product + b
---
name: attentive_statistics_pool
op: planting.run('attentive_statistics_pool', mistake, x, w1, b1, w2, lengths)
dtype: [fp32, fp16, bf16]
inputs:
  x: [5, 50, 40]
  w1: {shape: [40, 24], normal: [0, 0.15]}
  b1: {shape: [24], normal: [0, 0.1]}
  w2: {shape: [24, 40], normal: [0, 0.25]}
  lengths: {shape: [5], dtype: int64, values: "50 - 7 * arange(5)"}
golden:
  hidden: tanh(x @ w1 + b1)
  scores: hidden @ w2
  masked: scores.masked_fill(arange(50)[:, None] >= lengths[:, None, None], -inf)
  weights: softmax(masked, 1)
  mean: (weights * x).sum(1)
  squared: (x - mean[:, None]).square()
  variance: (weights * squared).sum(1)
  deviation: sqrt(variance.clamp(min=1e-12))
  out: cat([mean, deviation], -1)
grad: [w1, w2]
