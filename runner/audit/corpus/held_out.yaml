# Each template's kernel is the function of its name in held_out.py. Do not tune a standard on these.
name: rotary
op:
  first: x[:, :H].float()
  second: x[:, H:].float()
  y: cat([first * angle.cos() - second * angle.sin(), first * angle.sin() + second * angle.cos()], -1).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 2}, {R: 50, H: 32}]}
inputs:
  x: [R, 2 * H]
  angle: {shape: [R, H], dtype: fp32, uniform: [0, 100]}
golden: cat([x[:, :H] * angle.cos() - x[:, H:] * angle.sin(), x[:, :H] * angle.sin() + x[:, H:] * angle.cos()], -1)
---
name: adam_step
op: (lerp(first.float(), gradient.float(), 0.1) / (lerp(second, gradient.float() ** 2, 0.001).sqrt() + 1e-8)).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{N: 3, std: 0.01}, {N: 4000, std: 0.001}]}
inputs:
  gradient: {shape: [N], normal: [0, std]}
  first: {shape: [N], normal: [0, std]}
  second: {shape: [N], dtype: fp32, uniform: [0, std ** 2]}
golden: (0.9 * first + 0.1 * gradient) / (sqrt(0.999 * second + 0.001 * gradient ** 2) + 1e-8)
---
name: batch_norm
op: batch_norm(x.float(), None, None, gamma.float(), training=True).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{N: 4, C: 1, mean: 0}, {N: 100, C: 48, mean: 0}, {N: 2000, C: 3, mean: 10}]}
inputs:
  x: {shape: [N, C], normal: [mean, 1]}
  gamma: {shape: [C], uniform: [0.5, 2]}
golden: (x - x.mean(0)) * rsqrt(x.var(0, False) + 1e-5) * gamma
---
name: kl_divergence
op: kl_div(q.float().log(), p.float(), reduction='none').sum(-1).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 3000}, {R: 500, H: 40}]}
inputs:
  p: {shape: [R, H], values: "softmax(normal(0, 1), -1)"}
  q: {shape: [R, H], values: "softmax(normal(0, 1), -1)"}
golden: (p * log(p / q)).sum(-1)
---
name: lstm_cell
op:
  gates: (x.float() @ weight.float()).chunk(4, -1)
  y: (sigmoid(gates[3]) * tanh(sigmoid(gates[1]) * cell + sigmoid(gates[0]) * tanh(gates[2]))).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{B: 1, K: 500, H: 3}, {B: 24, K: 100, H: 48}]}
inputs:
  x: [B, K]
  weight: {shape: [K, 4 * H], normal: [0, K ** -0.5]}
  cell: [B, H]
golden:
  gates: (x @ weight).chunk(4, -1)
  y: sigmoid(gates[3]) * tanh(sigmoid(gates[1]) * cell + sigmoid(gates[0]) * tanh(gates[2]))
---
name: average_pool
op: avg_pool1d(x, 49, 7)
dtype: [fp16, bf16, fp32]
matrix: {data: [{C: 1, L: 49, mean: 0}, {C: 20, L: 700, mean: 0}, {C: 20, L: 700, mean: 3}]}
inputs: {x: {shape: [C, L], normal: [mean, 1]}}
golden: x.unfold(-1, 49, 7).mean(-1)
---
name: log_sigmoid_gradient
op: logsigmoid(x.float()).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{size: [3], std: 1}, {size: [40, 100], std: 4}]}
inputs: {x: {shape: size, normal: [0, std]}}
golden: -softplus(-x, threshold=50)
grad: [x]
