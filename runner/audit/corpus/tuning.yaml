# Each template's kernel is the function of its name in tuning.py. No case states a `reduction` or a `baseline`.
# `op` is judged as one more sound kernel. Where PyTorch's own keeps 16-bit intermediate results, it is widened.
name: matmul
op: torch.matmul(a, b)
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {M: 1, K: 4096, N: 1, mean: 0, std: 1}
    - {M: 40, K: 200, N: 72, mean: 0, std: 1}
    - {M: 8, K: 4100, N: 16, mean: 1, std: 0.3}
    - {M: 4, K: 2000, N: 4, mean: 0.3, std: 0}
    - {M: 16, K: 40, N: 64, mean: 0, std: 0.002}
inputs:
  a: {shape: [M, K], normal: [mean, std]}
  b: {shape: [K, N], normal: [mean, std]}
golden: a @ b
---
name: row_sum
op: torch.sum(x, -1)
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {R: 1, K: 30000, mean: 0, std: 1}
    - {R: 3, K: 30000, mean: 0.5, std: 0.2}
    - {R: 3, K: 3000, mean: 0.1, std: 0}
    - {R: 3, K: 5000, mean: 1, std: 0}
    - {R: 300, K: 500, mean: 100, std: 0.1}
    - {R: 2000, K: 70, mean: 0, std: 1}
inputs: {x: {shape: [R, K], normal: [mean, std]}}
golden: x.sum(-1)
---
name: cumsum
op: torch.cumsum(x, -1)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, K: 3, mean: 0}, {R: 1, K: 5000, mean: 0}, {R: 9, K: 600, mean: 2}]}
inputs: {x: {shape: [R, K], normal: [mean, 1]}}
golden: x.cumsum(-1)
---
name: variance
tags: [wrong-baseline]
op: torch.var(x, -1, correction=0)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, K: 1000, mean: 0}, {R: 200, K: 300, mean: 0}, {R: 100, K: 1000, mean: 200}]}
inputs: {x: {shape: [R, K], normal: [mean, 1]}}
golden: (x * x).mean(-1) - x.mean(-1) ** 2  # right in float64, but a wrong baseline in float32
---
name: softmax
op: torch.softmax(x, -1)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 3, std: 1}, {R: 33, H: 130, std: 1}, {R: 2, H: 4100, std: 1}, {R: 16, H: 300, std: 20}]}
inputs: {x: {shape: [R, H], normal: [0, std]}}
golden: x.softmax(-1)
---
name: softmax_gradient
op: torch.softmax(x, -1)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 3}, {R: 33, H: 130}]}
inputs: {x: {shape: [R, H], normal: [0, 2]}}
golden: x.softmax(-1)
grad: [x]
---
name: cross_entropy
op: cross_entropy(x.float(), target, reduction='none').to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 5000, std: 1}, {R: 400, H: 50, std: 4}]}
inputs:
  x: {shape: [R, H], normal: [0, std]}
  target: {shape: [R], dtype: int64, integers: [0, H - 1]}
golden: x.logsumexp(-1) - x.gather(-1, target[:, None])[:, 0]
---
name: layer_norm
op: layer_norm(x, [H], gamma, beta)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 3, mean: 0}, {R: 33, H: 200, mean: 0}, {R: 3, H: 4096, mean: 0}, {R: 16, H: 300, mean: 100}]}
inputs:
  x: {shape: [R, H], normal: [mean, 1]}
  gamma: {shape: [H], uniform: [0.5, 2]}
  beta: [H]
golden: (x - x.mean(-1, True)) / sqrt(x.var(-1, False, True) + 1e-5) * gamma + beta
---
name: layer_norm_gradient
op: layer_norm(x.float(), [H]).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 5}, {R: 24, H: 200}]}
inputs: {x: [R, H]}
golden: layer_norm(x, [H])
grad: [x]
---
name: rms_norm
op: rms_norm(x, [H], gamma, 1e-6)
dtype: [fp16, bf16, fp32]
matrix: {data: [{R: 1, H: 3, std: 1}, {R: 40, H: 250, std: 1}, {R: 2, H: 4096, std: 0.02}]}
inputs:
  x: {shape: [R, H], normal: [0, std]}
  gamma: {shape: [H], uniform: [0.5, 2]}
golden: x * rsqrt(x.square().mean(-1, True) + 1e-6) * gamma
---
name: attention
op: scaled_dot_product_attention(q.float(), k.float(), v.float()).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{Q: 1, S: 1000, D: 3}, {Q: 40, S: 100, D: 48}]}
inputs: {q: [Q, D], k: [S, D], v: [S, D]}
golden: softmax(q @ k.T / D ** 0.5, -1) @ v
---
name: gelu
op: gelu(x)
dtype: [fp16, bf16, fp32]
matrix: {data: [{size: [], std: 1}, {size: [50, 100], std: 1}, {size: [3000], std: 10}]}
inputs: {x: {shape: size, normal: [0, std]}}
golden: x / 2 * erfc(-x / 2 ** 0.5)
---
name: silu
op: silu(x)
dtype: [fp16, bf16, fp32]
matrix: {data: [{size: [3], std: 1}, {size: [4, 100, 130], std: 3}]}
inputs: {x: {shape: size, normal: [0, std]}}
golden: x * sigmoid(x)
---
name: exp
op: torch.exp(x)
dtype: [fp16, bf16, fp32]
matrix: {data: [{size: [], low: -2, high: 2}, {size: [3000], low: -100, high: 10}, {size: [100], low: 1.3, high: 1.3}]}
inputs: {x: {shape: size, uniform: [low, high]}}
golden: x.exp()
---
name: multiply_add
op: addcmul(c.float(), a.float(), b.float()).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [plain, cancelling, subnormal]}
let: {scale: "(1e-5 if dtype == fp16 else 2e-39) if data == 'subnormal' else 1"}
inputs:
  a: {shape: [30, 70], values: "normal(0, 1) * scale"}
  b: [30, 70]
  c: {shape: [30, 70], values: "normal(0, 0.001) - a * b if data == 'cancelling' else normal(0, 1) * scale"}
golden: a * b + c
---
name: quantise
op: (round(x.float() / 0.0123) * 0.0123).to(dtype)
dtype: [fp16, bf16, fp32]
matrix: {data: [{size: [3], std: 1}, {size: [30000], std: 20}]}
inputs: {x: {shape: size, normal: [0, std]}}
golden: round(x / 0.0123) * 0.0123
