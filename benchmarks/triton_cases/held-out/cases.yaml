# Other sound kernels of the two packages. They, their goldens and their mutants were written without sight of `derived`.
name: attention_residual
op: real.run('attention_residual', v, query, w, 1e-6)
dtype: [fp32, fp16, bf16]
inputs: {v: [3, 2, 6, 100], query: {shape: [100], normal: [0, 0.1]}, w: {shape: [100], normal: [1, 0.2]}}
golden:
  keys: v * rsqrt(v.square().mean(-1, True) + 1e-6) * w
  weights: softmax((keys * query).sum(-1, True), 0)
  out: (weights * v).sum(0)
grad: [v, query, w]
---
name: distillation
op: real.run('distillation', x, y, t)
dtype: [fp32, fp16, bf16]
inputs:
  x: {shape: [16, 300], normal: [0, 2]}
  y: {shape: [16, 300], normal: [0, 2]}
  t: {shape: [16], dtype: int64, integers: [0, 299]}
golden:
  loss: cross_entropy(x, t, reduction='none')
  distance: (softmax(x, -1) - softmax(y, -1)).abs().sum(-1) / 2
  both: (loss, distance)
outputs: {loss: {dtype: fp32}, distance: {dtype: fp32}}
grad: [x]
---
name: llama4_rope
op: real.run('llama4_rope', q, k, turn)
dtype: [fp32, fp16, bf16]
inputs:
  q: [1, 9, 4, 40]
  k: [1, 9, 2, 40]
  angle: {shape: [9, 20], dtype: fp32, uniform: [0, 6.28]}
  turn: {dtype: fp32, values: "stack([angle.cos(), angle.sin()], -1)"}
golden:
  c: turn[:, None, :, 0]
  s: turn[:, None, :, 1]
  pairs: "[(t[..., ::2], t[..., 1::2]) for t in (q, k)]"
  both: "[stack([a * c - b * s, a * s + b * c], -1).flatten(-2) for a, b in pairs]"
grad: [q, k]
---
name: modulated_norm
op: real.run('modulated_norm', x, w, scale, shift, 1e-6)
dtype: [fp32, fp16, bf16]
inputs:
  x: [2, 18, 200]
  w: {shape: [200], normal: [1, 0.2]}
  scale: {shape: [2, 200], normal: [0, 0.3]}
  shift: [2, 200]
golden: x * rsqrt(x.square().mean(-1, True) + 1e-6) * w * (1 + scale[:, None]) + shift[:, None]
grad: [x, w, scale, shift]
---
name: mhc_coefficients
op: real.run('mhc_coefficients', x, phi, b, a_pre, a_post, a_res, dtype == fp32, 6, 1e-6, 1e-6, 1e-6, 2.0)
dtype: [fp32, fp16, bf16]
inputs:
  x: [10, 4, 40]
  phi: {shape: [160, 24], normal: [0, 0.08]}
  b: {shape: [24], dtype: fp32, normal: [0, 0.3]}
  a_pre: {shape: [], dtype: fp32, uniform: [0.5, 1]}
  a_post: {shape: [], dtype: fp32, uniform: [0.5, 1]}
  a_res: {shape: [], dtype: fp32, uniform: [0.5, 1]}
golden:
  flat: x.flatten(1)
  mix: flat @ phi * rsqrt(flat.square().mean(-1, True) + 1e-6)
  pre: sigmoid(mix[:, :4] * a_pre + b[:4]) + 1e-6
  post: 2 * sigmoid(mix[:, 4:8] * a_post + b[4:8])
  rows: softmax((mix[:, 8:] * a_res + b[8:]).view(10, 4, 4), -1) + 1e-6
  res: rows / (rows.sum(-2, True) + 1e-6)
  rounds:
    for: {i: range(5)}
    do:
      rows: res / (res.sum(-1, True) + 1e-6)
      res: rows / (rows.sum(-2, True) + 1e-6)
  three: (pre, post, res)
outputs: {pre: {dtype: fp32}, post: {dtype: fp32}, res: {dtype: fp32}}
grad: [x, phi, b, a_pre, a_post, a_res]
---
name: mhc_merge
op: real.run('mhc_merge', x, f, post, res)
dtype: [fp32, fp16, bf16]
inputs:
  x: [20, 4, 150]
  f: [20, 150]
  post: {shape: [20, 4], dtype: fp32, uniform: [0, 2]}
  res: {shape: [20, 4, 4], dtype: fp32, values: "softmax(normal(), -1)"}
golden: res @ x + post[..., None] * f[:, None]
grad: [x, f, post, res]
---
name: neighborhood_attention
op: real.run('neighborhood_attention', q, k, v, 7, 2)
dtype: [fp32, fp16, bf16]
inputs: {q: [1, 2, 30, 32], k: [1, 2, 30, 32], v: [1, 2, 30, 32]}
golden:
  distance: (arange(30)[:, None] - arange(30)).abs()
  scores: q @ k.mT / sqrt(32)
  weights: softmax(scores.masked_fill((distance > 6) | (distance % 2 == 1), -inf), -1)
  out: weights @ v
grad: [q, k, v]
---
name: grpo
op: real.run('grpo', x, old, ref, t, advantage, None, 0.9, 0.04, 0.2, 0.2, False, 'grpo', None, False)
dtype: [fp32, fp16, bf16]
inputs:
  x: [4, 7, 200]
  t: {shape: [4, 6], dtype: int64, integers: [0, 199]}
  chosen: {dtype: fp32, values: "log_softmax(wide(x[:, :-1]) / 0.9, -1).gather(-1, t[..., None])[..., 0]"}
  old: {shape: [4, 6], dtype: fp32, values: "chosen + normal(0, 0.2)"}
  ref: {shape: [4, 6], dtype: fp32, values: "chosen + normal(0, 0.5)"}
  advantage: {shape: [4], dtype: fp32}
golden:
  logp: log_softmax(x[:, :-1] / 0.9, -1).gather(-1, t[..., None])[..., 0]
  ratio: exp(logp - old)
  gain: minimum(ratio * advantage[:, None], ratio.clamp(0.8, 1.2) * advantage[:, None])
  out: 0.04 * (exp(ref - logp) - (ref - logp) - 1) - gain
outputs: {out: {dtype: fp32}}
grad: [x]
---
name: residual_layer_norm
op: real.run('residual_layer_norm', x, w, b, r, prenorm=True)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [50, 200], normal: [0.2, 1]}, w: {shape: [200], normal: [1, 0.2]}, b: [200], r: [50, 200]}
golden:
  total: x + r
  y: layer_norm(total, [200], w, b, 1e-5)
  both: (y, total)
grad: [x, w, b, r]
---
name: sigmoidglu
op: real.run('sigmoidglu', x, y)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [12, 330], normal: [0, 2]}, y: [12, 330]}
golden: sigmoid(x) * y
grad: [x, y]
---
name: swiglu_linear
op: real.run('swiglu_linear', x, y, w, b)
dtype: [fp32, fp16, bf16]
inputs: {x: [20, 150], y: [20, 150], w: {shape: [40, 150], normal: [0, 0.1]}, b: [40]}
golden: linear(silu(x) * y, w, b)
grad: [x, y, w, b]
---
name: linear_kl
op: real.run('linear_kl', x, y, w, u)
dtype: [fp32, fp16, bf16]
inputs: {x: [16, 48], y: [16, 48], w: {shape: [200, 48], normal: [0, 0.15]}, u: {shape: [200, 48], normal: [0, 0.15]}}
golden:
  student: log_softmax(x @ w.T, -1)
  teacher: log_softmax(y @ u.T, -1)
  out: (teacher.exp() * (teacher - student)).sum() / 16
outputs: {out: {dtype: fp32}}
grad: [x, w]
---
name: dynamic_conv
op: real.run('dynamic_conv', x, h, w1, w2, b, activation='silu')
dtype: [fp32, fp16, bf16]
inputs:
  x: [1, 40, 24]
  h: [1, 40, 24]
  w1: {shape: [16, 24], normal: [0, 0.2]}
  w2: {shape: [96, 16], normal: [0, 0.1]}
  b: {shape: [96], normal: [0, 0.3]}
golden:
  taps: linear(linear(h, w1), w2, b).view(1, 40, 24, 4)
  windows: pad(x, [0, 0, 3, 0]).unfold(1, 4, 1)
  out: silu((taps * windows).sum(-1))
grad: [x, h, w1, w2, b]
---
name: global_cumsum
op: real.run('global_cumsum', x, scale=0.5)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [1, 300, 2, 20], values: logsigmoid(normal())}}
golden: x.cumsum(1) * 0.5
outputs: {out: {dtype: fp32}}
---
name: mean_pooling
op: real.run('mean_pooling', x, 32)
dtype: [fp32, fp16, bf16]
inputs: {x: [1, 126, 2, 40]}
golden: stack([part.mean(1) for part in x.split(32, 1)], 1)
grad: [x]
---
name: solve_tril
op: real.run('solve_tril', a)
dtype: [fp32, fp16, bf16]
inputs:
  k: {shape: [3, 32, 24], dtype: fp32, values: "normalize(normal(), dim=-1)"}
  a: {values: "tril(k @ k.mT, -1).view(1, 96, 1, 32)"}
golden: torch.linalg.inv(eye(32) + a.view(3, 32, 32)).reshape(1, 96, 1, 32)
outputs: {out: {dtype: fp32}}
---
name: logsumexp
op: real.run('logsumexp', x, 0.5)
dtype: [fp32, fp16, bf16]
inputs: {x: {shape: [24, 500], normal: [0, 3]}}
golden: logsumexp(x * 0.5, -1)
outputs: {out: {dtype: fp32}}
---
name: kda_gate
op: real.run('kda_gate', g, a, b)
dtype: [fp32, fp16, bf16]
inputs:
  g: {shape: [1, 70, 3, 24], normal: [0, 2]}
  a: {shape: [3], dtype: fp32, values: "log(uniform(1, 16))"}
  b: {shape: [72], dtype: fp32}
golden: -a.exp()[:, None] * softplus(g + b.view(3, 24))
outputs: {out: {dtype: fp32}}
grad: [g, a, b]
---
name: rwkv4
op: real.run('rwkv4', w, u, k, v, state)
dtype: [fp32, fp16, bf16]
inputs:
  w: {shape: [30], uniform: [-3, 0]}
  u: [30]
  k: [1, 24, 30]
  v: [1, 24, 30]
  state: {shape: [1, 3, 1, 30], values: 0}
golden:
  numerator: zeros(1, 30)
  denominator: zeros(1, 30)
  decay: exp(-w.exp())
  rows:
    for: {t: range(24)}
    do:
      bonus: exp(u + k[:, t])
      mean: (numerator + bonus * v[:, t]) / (denominator + bonus)
      numerator: decay * numerator + k[:, t].exp() * v[:, t]
      denominator: decay * denominator + k[:, t].exp()
      row: mean
  out: stack(rows, 1)
grad: [w, u, k, v]
---
name: rwkv6
op: real.run('rwkv6', r, k, v, w, u)
dtype: [fp32, fp16, bf16]
inputs:
  r: [1, 28, 1, 16]
  k: [1, 28, 1, 16]
  v: [1, 28, 1, 16]
  w: {shape: [1, 28, 1, 16], values: "logsigmoid(normal(2, 1))"}
  u: [1, 16]
golden:
  h: zeros(16, 16)
  rows:
    for: {t: range(28)}
    do:
      update: k[0, t].mT * v[0, t]
      seen: h + u.mT * update
      h: w[0, t].mT.exp() * h + update
      row: r[0, t] @ seen / 4
  out: stack(rows)[None]
grad: [r, k, v, w, u]
---
name: rwkv7
op: real.run('rwkv7', r, w, k, v, kk, a, output_final_state=True)
dtype: [fp32, fp16, bf16]
inputs:
  r: [1, 40, 1, 16]
  w: {shape: [1, 40, 1, 16], values: "-0.6065 * sigmoid(normal(-1, 1))"}
  k: [1, 40, 1, 16]
  v: [1, 40, 1, 16]
  kk: {shape: [1, 40, 1, 16], values: "normalize(normal(), dim=-1)"}
  a: {shape: [1, 40, 1, 16], values: sigmoid(normal())}
golden:
  h: zeros(16, 16)
  rows:
    for: {t: range(40)}
    do:
      h: w[0, t].mT.exp() * h - (kk[0, t] * a[0, t]).mT * (kk[0, t] @ h) + k[0, t].mT * v[0, t]
      row: r[0, t] @ h
  out: stack(rows)[None]
  state: h[None, None]
  both: (out, state)
outputs: {out: {}, state: {dtype: fp32}}
---
name: based
op: real.run('based', q, k, v)
dtype: [fp32, fp16, bf16]
inputs: {q: [1, 150, 1, 16], k: [1, 150, 1, 16], v: [1, 150, 1, 32]}
golden:
  scores: q.transpose(1, 2) @ k.permute(0, 2, 3, 1) / 4
  weights: tril(1 + scores + scores.square() / 2)
  out: (weights @ v.transpose(1, 2) / (weights.sum(-1, True) + 1e-6)).transpose(1, 2)
grad: [q, k, v]
---
name: stick_breaking
op: real.run('stick_breaking', q, k, v)
dtype: [fp32, fp16, bf16]
inputs: {q: [1, 40, 1, 32], k: [1, 40, 1, 32], v: [1, 40, 1, 32]}
golden:
  scores: q.transpose(1, 2) @ k.permute(0, 2, 3, 1) / sqrt(32)
  passed: tril(logsigmoid(-scores), -1)
  weights: tril(exp(logsigmoid(scores) + passed.flip(-1).cumsum(-1).flip(-1) - passed), -1)
  out: (weights @ v.transpose(1, 2)).transpose(1, 2)
  rest: passed.sum(-1).exp().mT
  both: (out, rest)
outputs: {out: {}, rest: {}}
grad: [q, k, v]
---
name: chunk_gated_delta
op: real.run('chunk_gated_delta', q, k, v, g, beta, output_final_state=True)
dtype: [fp32, fp16, bf16]
inputs:
  q: [1, 80, 1, 32]
  k: {shape: [1, 80, 1, 32], values: "normalize(normal(), dim=-1)"}
  v: [1, 80, 1, 32]
  g: {shape: [1, 80, 1], dtype: fp32, values: "logsigmoid(normal(3, 1))"}
  beta: {shape: [1, 80, 1], uniform: [0.1, 0.9]}
golden:
  h: zeros(32, 32)
  rows:
    for: {t: range(80)}
    do:
      decayed: g[0, t].exp() * h
      h: decayed + k[0, t].mT * (beta[0, t] * (v[0, t] - k[0, t] @ decayed))
      row: q[0, t] @ h / sqrt(32)
  out: stack(rows)[None]
  state: h[None, None]
  both: (out, state)
outputs: {out: {}, state: {dtype: fp32}}
grad: [q, k, v, g, beta]
