# The goldens of the kernels in fused.py. named_steps.py adds the axis `mistake` to each.
name: multimodal_rope
op: planting.run('multimodal_rope', mistake, x, g, ids)
dtype: [fp32, fp16, bf16]
inputs:
  x: [3, 20, 48]
  g: {shape: [48], normal: [1, 0.2]}
  ids: {shape: [20, 3], dtype: int64, integers: [0, 90]}
golden:
  power: x.square().mean(-1, True)
  normed: x * rsqrt(power + 1e-6)
  scaled: normed * g
  position: wide(ids[:, arange(24) // 8])
  frequency: 10000 ** (-wide(arange(24)) / 24)
  angle: position * frequency
  partner: cat([-scaled[..., 24:], scaled[..., :24]], -1)
  out: scaled * cos(angle).repeat(1, 2) + partner * sin(angle).repeat(1, 2)
---
name: mlstm_parallel
op: planting.run('mlstm_parallel', mistake, q, k, v, i, f)
dtype: [fp32, fp16, bf16]
inputs:
  q: [2, 32, 24]
  k: [2, 32, 24]
  v: [2, 32, 24]
  i: [2, 32]
  f: {shape: [2, 32], normal: [3, 1]}
golden:
  forget: logsigmoid(f)
  elapsed: forget.cumsum(-1)
  logits: elapsed[:, :, None] - elapsed[:, None, :] + i[:, None, :]
  masked: logits.masked_fill(arange(32)[:, None] < arange(32), -inf)
  peak: masked.amax(-1, True)
  decay: exp(masked - peak)
  scores: q @ k.mT / sqrt(24)
  mixed: scores * decay
  total: mixed.sum(-1, True)
  lowest: exp(-peak)
  divisor: maximum(total.abs(), lowest)
  numerator: mixed @ v
  out: numerator / divisor
---
name: rwkv_channel_mix
op: planting.run('rwkv_channel_mix', mistake, x, cache, mk, mr, wk, wv, wr)
dtype: [fp32, fp16, bf16]
inputs:
  x: [3, 14, 40]
  cache: [3, 1, 40]
  mk: {shape: [40], uniform: [0, 1]}
  mr: {shape: [40], uniform: [0, 1]}
  wk: {shape: [40, 140], normal: [0, 0.16]}
  wv: {shape: [140, 40], normal: [0, 0.08]}
  wr: {shape: [40, 40], normal: [0, 0.16]}
golden:
  previous: cat([cache, x[:, :-1]], 1)
  delta: previous - x
  xk: x + delta * mk
  xr: x + delta * mr
  key: xk @ wk
  act: relu(key).square()
  value: act @ wv
  receptance: xr @ wr
  gate: sigmoid(receptance)
  out: gate * value
grad: [x, wk]
---
name: adafactor_step
op: planting.run('adafactor_step', mistake, p, g, rows, columns)
dtype: [fp32, fp16, bf16]
inputs:
  p: {shape: [36, 56], normal: [0, 0.1]}
  g: {shape: [36, 56], normal: [0, 0.2]}
  rows: {shape: [36, 1], uniform: [0.01, 0.05]}
  columns: {shape: [1, 56], uniform: [0.01, 0.05]}
golden:
  beta: 1 - wide(tensor(5)) ** -0.8
  squared: g.square()
  rowmean: squared.mean(1, True)
  columnmean: squared.mean(0, True)
  newrows: beta * rows + (1 - beta) * rowmean
  newcolumns: beta * columns + (1 - beta) * columnmean
  rowfactor: rsqrt(newrows / newrows.mean())
  columnfactor: rsqrt(newcolumns)
  update: g * rowfactor * columnfactor
  size: update.square().mean().sqrt()
  clipped: update / size.clamp(min=1.0)
  decayed: p * (1 - 0.05 * 0.1)
  out: decayed - 0.05 * clipped
---
name: dpo_loss
op: planting.run('dpo_loss', mistake, logits, reference, tokens, lengths)
dtype: [fp32, fp16, bf16]
inputs:
  logits: {shape: [2, 200, 8, 28], normal: [0, 1.5]}
  tokens: {shape: [2, 200, 9], dtype: int64, integers: [0, 27]}
  lengths: {shape: [2, 200], dtype: int64, integers: [3, 8]}
  reference: {shape: [2, 200], values: "normal(0, 2) - 4.3 * lengths"}
golden:
  normaliser: logits.logsumexp(-1)
  picked: logits.gather(-1, tokens[..., 1:, None])[..., 0]
  logprob: picked - normaliser
  live: arange(8) < lengths[..., None]
  kept: logprob * live
  sequence: kept.sum(-1)
  reward: sequence - reference
  margin: 0.1 * (reward[0] - reward[1])
  out: -0.9 * logsigmoid(margin) - 0.1 * logsigmoid(-margin)
---
name: modulated_conv
op: planting.run('modulated_conv', mistake, x, style, w, noise, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: [3, 12, 8, 8]
  style: {shape: [3, 12], normal: [1, 0.4]}
  w: {shape: [10, 12, 3, 3], normal: [0, 0.1]}
  noise: [3, 1, 8, 8]
  b: {shape: [10], normal: [0, 0.3]}
golden:
  styled: x * style[:, :, None, None]
  features: conv2d(styled, w, padding=1)
  energy: style.square() @ w.square().sum((2, 3)).mT
  inverse: rsqrt(energy + 1e-8)[:, :, None, None]
  demodulated: features * inverse
  noisy: demodulated + 0.1 * noise
  biased: noisy + b[:, None, None]
  act: leaky_relu(biased, 0.2)
  out: act * sqrt(2)
grad: [x, w]
---
name: conformer_relative_attention
op: planting.run('conformer_relative_attention', mistake, q, k, v, table, cb, pb, lengths)
dtype: [fp32, fp16, bf16]
inputs:
  q: [2, 2, 23, 16]
  k: [2, 2, 23, 16]
  v: [2, 2, 23, 16]
  table: {shape: [2, 45, 16], normal: [0, 0.5]}
  cb: {shape: [2, 1, 16], normal: [0, 0.2]}
  pb: {shape: [2, 1, 16], normal: [0, 0.2]}
  lengths: {shape: [2], dtype: int64, values: "tensor([23, 18])"}
golden:
  qc: q + cb
  qp: q + pb
  content: qc @ k.mT
  relative: qp @ table.mT
  index: (22 - arange(23)[:, None] + arange(23)).expand(2, 2, 23, 23)
  shifted: relative.gather(-1, index)
  scores: (content + shifted) / 4
  masked: scores.masked_fill(arange(23) >= lengths[:, None, None, None], -inf)
  weights: softmax(masked, -1)
  context: weights @ v
  out: context.transpose(1, 2).reshape(2, 23, 32)
---
name: hyper_connection_mix
op: planting.run('hyper_connection_mix', mistake, x, y, w, b)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [14, 4, 48], normal: [0, 0.05]}
  y: {shape: [14, 48], normal: [0, 0.05]}
  w: {shape: [192, 20], normal: [0, 0.07]}
  b: {shape: [20], normal: [0, 0.5]}
golden:
  power: x.flatten(1).square().mean(-1, True)
  inverse: rsqrt(power + 1e-5)
  projected: x.flatten(1) @ w
  logits: projected * inverse + b
  post: 2 * sigmoid(logits[:, :4])
  first: softmax(logits[:, 4:].reshape(14, 4, 4), 2)
  second: first / first.sum(1, True)
  third: second / second.sum(2, True)
  mixing: third / third.sum(1, True)
  carried: mixing @ x
  written: post[:, :, None] * y[:, None, :]
  out: carried + written
---
name: istft_head
op: planting.run('istft_head', mistake, level, phase)
dtype: [fp32, fp16, bf16]
inputs:
  level: {shape: [4, 12, 33], values: "normal(0, 0.7) + linspace(1, -1, 33)"}
  phase: {shape: [4, 12, 33], uniform: [-3.14, 3.14]}
golden:
  magnitude: exp(level).clamp(max=100.0)
  real: magnitude * cos(phase)
  imaginary: magnitude * sin(phase)
  weight: (2 - wide(arange(33) % 32 == 0)) / 64
  angle: wide(arange(33)[:, None] * arange(64) % 64) * (pi / 32)
  even: (real * weight) @ cos(angle)
  odd: (imaginary * weight) @ sin(angle)
  frames: even - odd
  window: 0.5 - 0.5 * cos(wide(arange(64)) * (pi / 32))
  windowed: frames * window
  summed: fold(windowed.mT, (1, 240), (1, 64), stride=(1, 16))[:, 0, 0]
  envelope: fold(window.square().expand(1, 12, 64).mT, (1, 240), (1, 64), stride=(1, 16))[:, 0, 0]
  out: summed[:, 24:-24] / envelope[:, 24:-24]
---
name: ssim_map
op: planting.run('ssim_map', mistake, x, y)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [3, 1, 20, 26], uniform: [0, 1]}
  y: {shape: [3, 1, 20, 26], values: "(x + normal(0, 0.15)).clamp(0, 1)"}
golden:
  bell: exp(-(wide(arange(7)) - 3).square() / (2 * 1.5 ** 2))
  window: (bell[:, None] * bell / bell.sum().square())[None, None]
  mx: conv2d(x, window, padding=3)
  my: conv2d(y, window, padding=3)
  xx: conv2d(x * x, window, padding=3)
  yy: conv2d(y * y, window, padding=3)
  xy: conv2d(x * y, window, padding=3)
  vx: xx - mx.square()
  vy: yy - my.square()
  covariance: xy - mx * my
  luminance: (2 * mx * my + 1e-4) / (mx.square() + my.square() + 1e-4)
  structure: (2 * covariance + 9e-4) / (vx + vy + 9e-4)
  out: luminance * structure
grad: [x]
