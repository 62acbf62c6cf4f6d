# Sound kernels of Liger-Kernel and flash-linear-attention, which triton_kernels.py runs with and without their mutants.
name: geglu
op: real.run('geglu', a, b)
dtype: [fp32, fp16, bf16]
inputs: {a: {shape: [12, 330], normal: [0, 1.5]}, b: [12, 330]}
golden: gelu(a, approximate='tanh') * b
grad: [a, b]
---
name: gate_up
op: real.run('gate_up', y)
dtype: [fp32, fp16, bf16]
inputs: {y: [12, 400]}
golden: silu(y[:, :200]) * y[:, 200:]
grad: [y]
---
name: relu_squared
op: real.run('relu_squared', x)
dtype: [fp32, fp16, bf16]
inputs: {x: [12, 330]}
golden: relu(x).square()
grad: [x]
---
name: dyt
op: real.run('dyt', x, alpha, gamma, beta)
dtype: [fp32, fp16, bf16]
inputs: {x: [60, 200], alpha: {shape: [1], uniform: [0.4, 0.8]}, gamma: {shape: [200], normal: [1, 0.2]}, beta: [200]}
golden: tanh(alpha * x) * gamma + beta
grad: [x, alpha, gamma, beta]
---
name: group_norm
op: real.run('group_norm', x, w, b, 12, 3, 1e-5)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [3, 12, 30], normal: [0.2, 1]}, w: {shape: [12], normal: [1, 0.2]}, b: [12]}
golden: group_norm(x, 3, w, b, 1e-5)
grad: [x, w, b]
---
name: gemma_norm
op: real.run('gemma_norm', x, w, 1e-6, 1.0, 'gemma', False, True)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [48, 200], normal: [0, 0.05]}, w: {shape: [200], normal: [0, 0.2]}}
golden: x * rsqrt(x.square().mean(-1, True) + 1e-6) * (1 + w)
grad: [x, w]
---
name: add_rms_norm
op: real.run('add_rms_norm', x, r, w, 1e-6)
dtype: [fp32, fp16, bf16]
inputs: {x: [48, 250], r: [48, 250], w: {shape: [250], normal: [1, 0.2]}}
golden:
  total: x + r
  y: total * rsqrt(total.square().mean(-1, True) + 1e-6) * w
  both: (y, total)
grad: [x, r, w]
---
name: poly_norm
op: real.run('poly_norm', x, w, b, 1e-6)
dtype: [fp32, fp16, bf16]
inputs: {x: [12, 200], w: {shape: [3], uniform: [0.2, 0.5]}, b: []}
golden:
  terms: "[t * rsqrt(t.square().mean(-1, True) + 1e-6) for t in (x**3, x**2, x)]"
  out: w[0] * terms[0] + w[1] * terms[1] + w[2] * terms[2] + b
grad: [x, w, b]
---
name: sparsemax
op: real.run('sparsemax', x, -1)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [24, 50], normal: [0, 0.3]}}
golden:
  ordered: x.sort(-1, descending=True).values
  tau: ((ordered.cumsum(-1) - 1) / arange(1, 51)).amax(-1, True)
  out: relu(x - tau)
grad: [x]
---
name: mrope
op: real.run('mrope', q, k, c, s, [4, 10, 10])
dtype: [fp32, fp16, bf16]
inputs:
  q: [2, 4, 7, 48]
  k: [2, 2, 7, 48]
  angle: {shape: [3, 2, 7, 24], dtype: fp32, uniform: [0, 6.28]}
  c: {values: "cat([angle, angle], -1).cos()"}
  s: {values: "cat([angle, angle], -1).sin()"}
golden:
  mixed: "[cat([part[i % 3] for i, part in enumerate(t.split([4, 10, 10] * 2, -1))], -1)[:, None] for t in (c, s)]"
  both: "[t * mixed[0] + cat([-t[..., 24:], t[..., :24]], -1) * mixed[1] for t in (q, k)]"
grad: [q, k]
---
name: tvd
op: real.run('tvd', p, q, None, 'batchmean')
dtype: [fp32, fp16, bf16]
inputs:
  p: {shape: [12, 100], values: "softmax(normal(), -1)"}
  q: {shape: [12, 100], values: "softmax(normal(), -1)"}
golden: (p - q).abs().sum() / 2 / 12
outputs: {out: {dtype: fp32}}
grad: [p]
---
name: jsd
op: real.run('jsd', x, y, None, 0.3)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [12, 200], values: "log_softmax(normal(), -1)"}
  y: {shape: [12, 200], values: "log_softmax(normal(), -1)"}
golden:
  middle: log(0.3 * y.exp() + 0.7 * x.exp())
  out: (0.3 * y.exp() * (y - middle) + 0.7 * x.exp() * (x - middle)).sum() / 12
grad: [x]
---
name: capped_loss
op: real.run('capped_loss', x, t, None, -100, 0.0, 0.1, 'none', 20.0)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [16, 300], normal: [0, 3]}, t: {shape: [16], dtype: int64, integers: [0, 299]}}
golden: cross_entropy(20 * tanh(x / 20), t, label_smoothing=0.1, reduction='none')
grad: [x]
---
name: z_loss
op: real.run('z_loss', x, t, logit_scale=0.5, lse_square_scale=0.002)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [16, 300], normal: [0, 3]}, t: {shape: [16], dtype: int64, integers: [0, 299]}}
golden: cross_entropy(x * 0.5, t, reduction='none') + 0.002 * logsumexp(x * 0.5, -1).square()
outputs: {out: {dtype: fp32}}
grad: [x]
---
name: logsigmoid
op: real.run('logsigmoid', x, 16.0)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [12, 200], normal: [0, 2]}}
golden: logsigmoid(x) / 16
grad: [x]
---
name: powglu
op: real.run('powglu', x, y, 3.0)
dtype: [fp32, fp16, bf16]
inputs: {x: [12, 200], y: [12, 200]}
golden:
  positive: where(x > 0, x, 1)
  out: where(x > 0, positive ** (3 / (positive.sqrt() + 1)), x) * sigmoid(x) * y
grad: [x, y]
---
name: gated_rms_norm
op: real.run('gated_rms_norm', x, g, w, None, 'swish')
dtype: [fp32, fp16, bf16]
inputs: {x: [40, 100], g: [40, 100], w: {shape: [100], normal: [1, 0.2]}}
golden: x * rsqrt(x.square().mean(-1, True) + 1e-6) * w * silu(g)
grad: [x, g, w]
---
name: gated_group_norm
op: real.run('gated_group_norm', x, w, b, z, 1e-5, 60, False)
dtype: [fp32, fp16, bf16]
inputs: {x: [24, 120], w: {shape: [120], normal: [1, 0.2]}, b: [120], z: [24, 120]}
golden: layer_norm((x * silu(z)).view(24, 2, 60), [60], eps=1e-5).view(24, 120) * w + b
grad: [x, w, b, z]
---
name: window_attention
op: real.run('window_attention', q, k, v, window_size=24)
dtype: [fp32, fp16, bf16]
inputs: {q: [1, 70, 2, 32], k: [1, 70, 1, 32], v: [1, 70, 1, 32]}
golden:
  distance: arange(70)[:, None] - arange(70)
  scores: q.transpose(1, 2) @ k.permute(0, 2, 3, 1) / sqrt(32)
  weights: softmax(scores.masked_fill((distance < 0) | (distance >= 24), -inf), -1)
  out: (weights @ v.transpose(1, 2)).transpose(1, 2)
grad: [q, k, v]
---
name: forgetting_attention
op: real.run('forgetting_attention', q, k, v, g)
dtype: [fp32, fp16, bf16]
inputs:
  q: [1, 70, 1, 32]
  k: [1, 70, 1, 32]
  v: [1, 70, 1, 32]
  g: {shape: [1, 70, 1], dtype: fp32, values: "logsigmoid(normal(3, 1))"}
golden:
  decay: g.cumsum(1).mT
  scores: q.transpose(1, 2) @ k.permute(0, 2, 3, 1) / sqrt(32) + decay[..., None] - decay[..., None, :]
  weights: softmax(scores.masked_fill(arange(70)[:, None] < arange(70), -inf), -1)
  out: (weights @ v.transpose(1, 2)).transpose(1, 2)
grad: [q, k, v, g]
---
name: retention
op: real.run('retention', q, k, v, output_final_state=True)
dtype: [fp32, fp16, bf16]
inputs: {q: [1, 90, 2, 32], k: [1, 90, 2, 32], v: [1, 90, 2, 32]}
golden:
  gamma: (1 - 2 ** (-5 - wide(arange(2))))[:, None, None]
  decay: tril(gamma ** (arange(90)[:, None] - arange(90)).abs())
  scores: q.transpose(1, 2) @ k.permute(0, 2, 3, 1) / sqrt(32) * decay
  out: (scores @ v.transpose(1, 2)).transpose(1, 2)
  state: (k.permute(0, 2, 3, 1) * decay[:, -1:]) @ v.transpose(1, 2)
  both: (out, state)
outputs: {out: {}, state: {dtype: fp32}}
grad: [q, k, v]
---
name: recurrent_hgrn
op: real.run('recurrent_hgrn', x, g)
dtype: [fp32, fp16, bf16]
inputs: {x: [1, 48, 30], g: {shape: [1, 48, 30], values: "logsigmoid(normal(3, 1))"}}
golden:
  h: zeros(1, 30)
  rows:
    for: {t: range(48)}
    do:
      h: g[:, t].exp() * h + x[:, t]
  out: stack(rows, 1)
grad: [x, g]
---
name: recurrent_gla
op: real.run('recurrent_gla', q, k, v, g)
dtype: [fp32, fp16, bf16]
inputs:
  q: [1, 32, 1, 16]
  k: [1, 32, 1, 16]
  v: [1, 32, 1, 16]
  g: {shape: [1, 32, 1, 16], values: logsigmoid(normal()) / 16}
golden:
  h: zeros(16, 16)
  rows:
    for: {t: range(32)}
    do:
      h: g[0, t].mT.exp() * h + k[0, t].mT * v[0, t]
      row: q[0, t] @ h / 4
  out: stack(rows)[None]
grad: [q, k, v, g]
---
name: recurrent_delta
op: real.run('recurrent_delta', q, k, v, beta)
dtype: [fp32, fp16, bf16]
inputs:
  q: [1, 24, 1, 16]
  k: {shape: [1, 24, 1, 16], values: "normalize(normal(), dim=-1)"}
  v: [1, 24, 1, 8]
  beta: {shape: [1, 24, 1], uniform: [0.1, 0.9]}
golden:
  h: zeros(16, 8)
  rows:
    for: {t: range(24)}
    do:
      h: h + k[0, t].mT * (beta[0, t] * (v[0, t] - k[0, t] @ h))
      row: q[0, t] @ h / 4
  out: stack(rows)[None]
grad: [q, k, v, beta]
