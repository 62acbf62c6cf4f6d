name: a matrix unit with a fault
op: accelerator_kernels.matrix_unit(a, b, result, fault)
dtype: fp16
matrix: {lo: [0, -1], result: [fp16, fp32], fault: [last block, narrow sum]}
inputs: {a: {shape: [16, 2048], uniform: [lo, 1]}, b: {shape: [2048, 16], uniform: [lo, 1]}}
golden: a @ b
outputs: {out: {dtype: result}}
---
name: flash attention with a fault
op: accelerator_kernels.flash_attention(q, k, v, fault=fault)
dtype: [fp16, bf16]
matrix: {fault: [scale, last key]}
inputs: {q: [1, 1, 96, 64], k: [1, 1, 96, 64], v: [1, 1, 96, 64]}
golden: scaled_dot_product_attention(q, k, v)
---
name: a quantiser that truncates
op: accelerator_kernels.quantise_rows(x, 'truncates')
dtype: [bf16, fp32]
inputs: {x: [64, 1027]}
golden:
  y: rms_norm(x, [1027], eps=1e-6)
  scale: y.abs().amax(-1, True) / 127
  q: round(y / scale).to(int8)
outputs: {q: {dtype: int8}, scale: {dtype: fp32}}
---
name: a product that truncates
op: accelerator_kernels.truncated(a.float() @ b.float(), dtype)
dtype: [fp16, bf16]
inputs: {a: [32, 512], b: [512, 32]}
golden: a @ b
---
name: TF32 that is not asked for
op: round_to(a, hifloat32) @ round_to(b, hifloat32)
inputs: {a: [32, 512], b: [512, 32]}
golden: a @ b
---
name: split sums that are not asked for
op: (a.float().view(32, 4, 256).transpose(0, 1) @ b.float().view(4, 256, 32)).to(dtype).float().sum(0).to(dtype)
dtype: bf16
inputs: {a: [32, 1024], b: [1024, 32]}
golden: a @ b
---
name: float64 that goes by way of float32
op: (a.float() @ b.float()).double()
dtype: fp64
inputs: {a: [16, 300], b: [300, 16]}
golden: a @ b
---
name: a complex product that loses a little of one part
op: a * b + 1e-5j * a.real * b.imag
dtype: complex64
inputs: {a: [512], b: [512]}
golden: a * b
---
name: small probabilities set to zero
op: threshold(softmax(x.float(), -1), 1e-7, 0).to(dtype)
dtype: [fp32, bf16]
inputs: {x: {shape: [8, 1024], normal: [0, 5]}}
golden: softmax(x, -1)
---
name: the data's units hide nothing
op: x * 1.0001
matrix: {std: [0.001, 1000000]}
inputs: {x: {shape: [1024], normal: [0, std]}}
golden: x * 1
---
name: a recurrence that skips a step
op: accelerator_kernels.delta_rule(q, k, v, beta, 'skips a step')
dtype: [bf16, fp32]
inputs:
  q: [160, 8]
  k: {shape: [160, 8], values: "normalize(normal(), dim=-1)"}
  v: [160, 8]
  beta: {shape: [160], uniform: [0, 1]}
golden:
  state: zeros(8, 8)
  outputs:
    for: {t: range(160)}
    do:
      state: state + outer(k[t], beta[t] * (v[t] - k[t] @ state))
      read: q[t] @ state
  out: stack(outputs)
---
name: a sum of whole numbers that is off by one
op: a.int() @ b.int() + (a.int() @ b.int() % 97 == 0)
inputs: {a: {shape: [16, 2048], dtype: int8, integers: [-128, 127]}, b: {shape: [2048, 64], dtype: int8, integers: [-128, 127]}}
golden: (wide(a) @ wide(b)).to(int32)
---
name: a large mean does not hide a fault in a variance
op: x.var(-1) * 1.0002
inputs: {x: {shape: [50, 1000], normal: [200, 1]}}
golden: x.var(-1)
---
name: weights that underflow in fp16 do not excuse a constant factor
op: (softmax(x.float(), -1) @ v.float() * 1.002).to(dtype)
golden: softmax(x, -1) @ v
dtype: fp16
inputs: {x: {shape: [256, 64], normal: [0, 6]}, v: [64, 64]}
---
name: an iteration that damps its errors lacks its last round
op:
  x: g / g.norm()
  xs: {for: {i: range(4)}, do: {square: x @ x.T, x: 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x}}
  out: xs[-1]
dtype: [fp16, bf16]
inputs: {g: [64, 160]}
golden:
  x: g / g.norm()
  xs: {for: {i: range(5)}, do: {square: x @ x.T, x: 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x}}
  out: xs[-1]
---
name: a group norm takes its variance in one pass
op:
  rows: x.reshape(2, 4, -1)
  mean: rows.mean(-1, True)
  y: (rows - mean) * rsqrt((rows * rows).mean(-1, True) - mean * mean + 1e-5)
  out: y.reshape(x.shape) * w[:, None]
seeds: 4
inputs: {x: {shape: [2, 8, 50], normal: [1000, 1]}, w: [8]}
golden: group_norm(x, 4, w)
---
name: an integer product adds in float32
op: (a.float() @ b.float()).to(int32)
inputs: {a: {shape: [8, 1024], dtype: uint8, integers: [200, 255]}, b: {shape: [1024, 16], dtype: int8, integers: [100, 127]}}
golden: (wide(a) @ wide(b)).to(int32)
---
name: resizing has its coordinates off by a thousandth of a pixel
op: interpolate(x, scale_factor=1.50001, mode='bilinear', antialias=true)
inputs: {x: [1, 2, 34, 190]}
golden: interpolate(x, scale_factor=1.5, mode='bilinear', antialias=true)
---
name: resizing takes the nearest pixel's neighbour, where no coordinate is in doubt
op: interpolate(x, 110, mode='nearest-exact')
inputs: {x: [1, 2, 16]}
golden: interpolate(x, 110)
---
name: resizing stretches an image by a twentieth of a pixel
op: interpolate(x, scale_factor=1.503, mode='bilinear')
dtype: bf16
inputs: {x: [1, 2, 32, 32]}
golden: interpolate(x, scale_factor=1.5, mode='bilinear')
---
name: a quantile takes the midpoint of its neighbours
op: quantile(x.float(), 0.9, 1, interpolation='midpoint').to(dtype)
dtype: fp16
inputs: {x: [50, 365]}
golden: quantile(x, 0.9, 1)
---
name: a float32 convolution that could take Winograd's method keeps 10 bits of a factor, or is 0.01 % too large
op: conv2d(x.half().float(), w, padding=1) if narrow else conv2d(x, w, padding=1) * 1.0001
matrix: {C: [3, 256], narrow: [false, true]}
inputs: {x: [1, C, 48, 48], w: {shape: [8, C, 3, 3], normal: [0, 0.05]}}
golden: conv2d(x, w, padding=1)
