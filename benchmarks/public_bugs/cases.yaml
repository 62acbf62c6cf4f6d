name: rms_norm
op: kernels.rms_norm(x, w, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {x: [32, 1024], w: [1024]}
golden: x * rsqrt(x.square().mean(-1, True) + 1e-6) * w
---
name: layer_norm
op: kernels.layer_norm(x, w, b, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {x: [32, 768], w: [768], b: [768]}
golden: layer_norm(x, x.shape[-1:], w, b)
---
name: softmax
op: kernels.softmax(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {x: [32, 1024]}
golden: softmax(x, -1)
---
name: cross_entropy
op: kernels.cross_entropy(logits, target, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {logits: [32, 1000], target: {shape: [32], dtype: int64, integers: [0, 999]}}
golden: cross_entropy(logits, target, reduction='none')
---
name: rope
op: kernels.rope(x, c, s, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {x: [2, 32, 4, 64], c: {shape: [32, 1, 32], uniform: [-1, 1]}, s: {shape: [32, 1, 32], uniform: [-1, 1]}}
golden:
  halves: x.chunk(2, -1)
  out: cat([halves[0] * c - halves[1] * s, halves[1] * c + halves[0] * s], -1)
---
name: swiglu
op: kernels.swiglu(gate, up, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {gate: [32, 512], up: [32, 512]}
golden: silu(gate) * up
---
name: gelu
op: kernels.gelu(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {x: [32, 512]}
golden: gelu(x, approximate='tanh')
---
name: causal_attention
op: kernels.causal_attention(q, k, v, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {q: [2, 2, 128, 32], k: [2, 2, 128, 32], v: [2, 2, 128, 32]}
golden: scaled_dot_product_attention(q, k, v, is_causal=True)
---
name: cache_write
op: kernels.cache_write(cache, rows, slots, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {cache: [256, 4, 32], rows: [16, 4, 32], slots: {shape: [16], dtype: int64, values: 'distinct(0, 255)'}}
golden: cache.index_copy(0, slots, rows)
---
name: matmul
op: kernels.matmul(a, b, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {a: [64, 256], b: [256, 128]}
golden: a @ b
---
name: int8_quant
op: kernels.int8_quant(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {x: [32, 512]}
golden:
  scale: x.abs().amax(-1, True) / 127
  q: round(x / scale).nan_to_num(0).clamp(-128, 127)
outputs: {q: {dtype: int8}, scale: {dtype: fp32}}
---
name: topk
op: kernels.topk(x, 8, faulty)
matrix: {faulty: [true, false]}
dtype: fp32
inputs: {x: [32, 1024]}
golden: x.topk(8)
outputs: [values, indices]
---
name: moe_gate
op: kernels.moe_gate(logits, 2, faulty)
matrix: {faulty: [true, false]}
dtype: fp32
inputs: {logits: [32, 8]}
golden: softmax(logits, -1).topk(2)
outputs: [weights, experts]
---
name: cumsum
op: kernels.cumsum(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp32
inputs: {x: [32, 1024]}
golden: x.cumsum(-1)
---
name: argmax
op: kernels.argmax(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {x: [32, 1024]}
golden: x.argmax(-1)
---
name: embedding
op: kernels.embedding(table, index, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {table: [1000, 64], index: {shape: [4, 32], dtype: int64, integers: [0, 999]}}
golden: table[index]
---
name: causal_conv1d
op: kernels.causal_conv1d(x, w, b, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {x: [2, 64, 128], w: [64, 4], b: [64]}
golden: conv1d(pad(x, (w.shape[1] - 1, 0)), w[:, None], b, groups=len(w))
---
name: group_norm
op: kernels.group_norm(x, 8, w, b, faulty)
matrix: {faulty: [true, false]}
dtype: fp32
inputs: {x: [2, 32, 16, 16], w: [32], b: [32]}
golden: group_norm(x, 8, w, b)
---
name: scatter_add
op: kernels.scatter_add(x, index, source, faulty)
matrix: {faulty: [true, false]}
dtype: fp32
inputs: {x: [64, 32], index: {shape: [128, 32], dtype: int64, integers: [0, 63]}, source: [128, 32]}
golden: x.scatter_add(0, index, source)
---
name: avg_pool
op: kernels.avg_pool(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp32
inputs: {x: [2, 8, 32, 32]}
golden: avg_pool2d(x, 3, 2, 1)
