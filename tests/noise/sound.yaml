name: a matrix unit cuts its sums toward zero
op: accelerator_kernels.matrix_unit(a, b, result)
dtype: fp16
matrix: {K: [256, 4096], lo: [0, -1], result: [fp16, fp32]}
inputs: {a: {shape: [16, K], uniform: [lo, 1]}, b: {shape: [K, 16], uniform: [lo, 1]}}
golden: a @ b
outputs: {out: {dtype: result}}
---
name: one for 8-bit floats keeps 13 bits
op: accelerator_kernels.matrix_unit(a, b, bf16)
inputs: {a: {shape: [16, 2048], dtype: float8_e4m3fn}, b: {shape: [2048, 16], dtype: float8_e4m3fn}}
golden: a @ b
outputs: {out: {dtype: bf16}}
---
name: flash attention and its gradients
op: accelerator_kernels.flash_attention(q, k, v, causal)
dtype: [fp16, bf16]
matrix: {causal: [false, true]}
inputs: {q: [1, 1, 96, 32], k: [1, 1, 96, 32], v: [1, 1, 96, 32]}
golden: scaled_dot_product_attention(q, k, v, is_causal=causal)
grad: [q, k, v]
---
name: a quantiser lands on either side of a boundary
op: accelerator_kernels.quantise_rows(x)
dtype: [bf16, fp32]
inputs: {x: [256, 1027]}
golden:
  y: rms_norm(x, [1027], eps=1e-6)
  scale: y.abs().amax(-1, True) / 127
  q: round(y / scale).to(int8)
outputs: {q: {dtype: int8}, scale: {dtype: fp32}}
---
name: eager code in 16 bits
op: linear(silu(linear(x, g)) * linear(x, u), d)
dtype: [fp16, bf16]
inputs:
  x: [16, 128]
  g: {shape: [256, 128], normal: [0, 0.06]}
  u: {shape: [256, 128], normal: [0, 0.06]}
  d: {shape: [128, 256], normal: [0, 0.04]}
grad: [x, g]
---
name: TF32 that is asked for
op: round_to(a, hifloat32) @ round_to(b, hifloat32)
switches: {tf32: true}
inputs: {a: [32, 512], b: [512, 32]}
golden: a @ b
---
name: split sums that are asked for
op: (a.float().view(32, 4, 256).transpose(0, 1) @ b.float().view(4, 256, 32)).to(dtype).float().sum(0).to(dtype)
dtype: bf16
switches: {reduced_accumulation: true}
inputs: {a: [32, 1024], b: [1024, 32]}
golden: a @ b
standard: derived-strict
---
name: float64 and complex
op: (a.flip(1) @ b.flip(0)).tanh()
dtype: [fp64, complex64]
inputs: {a: {shape: [16, 300], normal: [0, 0.02]}, b: [300, 16]}
golden: (a @ b).tanh()
---
name: a result in 8 bits
op: (x.float() * 3).to(float8_e4m3fn)
inputs: {x: [4096]}
golden: x * 3
outputs: {out: {dtype: float8_e4m3fn}}
---
name: a recurrence that corrects itself
op: accelerator_kernels.delta_rule(q, k, v, beta)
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
name: a norm that is folded into one multiply-add
op: batch_norm(x, mean, variance)
dtype: [bf16, fp32]
inputs:
  x: {shape: [4, 8, 12, 12], normal: [0, 0.02]}
  mean: {shape: [8], normal: [0, 0.02]}
  variance: {shape: [8], uniform: [0.9, 1]}
---
name: a list of tensors in place
op: torch.ops.aten._foreach_add_.List([a, b], [c, d], alpha=3)
inputs: {a: [30, 16], b: [16], c: [30, 16], d: [16]}
mutates: [a, b]
---
name: attention's gradients where the scores are large, or the values share a mean
op: scaled_dot_product_attention(q, k, v)
matrix: {data: [{dtype: fp32, std: 300, mean: 0}, {dtype: bf16, std: 1, mean: -100}]}
inputs: {q: {shape: [1, 2, 35, 32], normal: [0, std]}, k: [1, 2, 67, 32], v: {shape: [1, 2, 67, 32], normal: [mean, 1]}}
grad: [q, k, v]
allow: {wide-allowance: The gradients cancel almost wholly, vacuous: Likewise}
---
name: a bag of one token many times over
op: embedding_bag(token, table, starts, mode=how)
matrix: {how: [sum, mean]}
inputs:
  token: {shape: [600], dtype: int64, values: 0}
  table: {shape: [5, 19], uniform: [0.5, 1.5]}
  starts: {dtype: int64, values: [0, 0, 3]}
---
name: weights so small that their reciprocals overflow
op: softmax(x, 0)
dtype: bf16
inputs: {x: {shape: [1025, 19], normal: [0, 64]}}
---
name: a golden that casts to 8 bits itself
op: (ones(256, 256).triu() @ x / 64 * (1 + 4e-7)).to(float8_e4m3fn)
inputs: {x: {shape: [256, 1024], uniform: [0, 1]}}
golden: (ones(256, 256).triu() @ x / 64).to(float8_e4m3fn)
outputs: {out: {dtype: float8_e4m3fn}}
---
name: GELU spelt out, on values near zero
op: gelu(x)
golden: x / 2 * (1 + erf(x / sqrt(2)))
matrix: {reach: [3.0e-3, 5.0e-5]}
inputs: {x: {shape: [5, 413], uniform: [-reach, reach]}}
grad: [x]
---
name: nearly equal results that all round toward zero
op: log_softmax(x, 1)
dtype: bf16
matrix: {spread: [1.0e-3, 1.5e-5]}
inputs: {x: {shape: [67, 257], normal: [0, spread]}}
---
name: one value added a few times over
op: x.index_add(0, index, source)
seeds: 4
inputs:
  x: [17, 33]
  index: {shape: [300], dtype: int64, integers: [0, 16]}
  source: {shape: [300, 33], values: "normal().flatten()[0] * 1.3"}
---
name: a group norm of constant data
op: group_norm(x, 3)
seeds: 4
inputs: {x: {shape: [2, 6, 17, 19], values: "normal().flatten()[0]", layout: channels_last}}
---
name: inputs that pass through NumPy and a list unchanged
op: tanh(x * from_numpy(scale) + tensor(shift))
inputs: {x: {shape: [90, 5], normal: [0, 20]}, scale: {shape: [90, 5], as: numpy}, shift: {shape: [5], as: list}}
grad: [x]
---
name: the gradients of losses
op: huber_loss(x, y, delta=0.7) if huber else soft_margin_loss(x, y)
matrix: {huber: [true, false]}
dtype: bf16
inputs: {x: {shape: [25, 5], uniform: [-9, 9]}, y: {shape: [25, 5], uniform: [-9, 9]}}
grad: [x]
---
name: alpha scales the source alone
op: x.index_add(0, index, source, alpha=alpha)
matrix: {alpha: [0.5, 0.01, -3]}
inputs: {x: [64, 33], index: {shape: [100], dtype: int64, integers: [0, 63]}, source: [100, 33]}
---
name: an edge pixel is the weighted sum of itself and itself
op: interpolate(x, (50, 61), mode='bilinear')
seeds: 3
inputs: {x: [2, 3, 23, 37]}
---
name: a sum starts from its bias
op:
  total: b
  totals: {for: {column: a.T, row: w}, do: {total: "total + column[:, None] * row"}}
  out: totals[-1]
inputs: {a: [16, 256], w: [256, 32], b: {shape: [32], normal: [0, 1000]}}
golden: a @ w + b
---
name: a factor of 1 + scale is multiplied out
op: x * scale + x
inputs: {x: [33, 360], scale: [33, 360]}
golden: x * (1 + scale)
---
name: an iteration damps its errors
op:
  x: g / g.norm()
  xs: {for: {i: range(5)}, do: {square: x @ x.T, x: 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x}}
  out: xs[-1]
dtype: [fp16, bf16, fp32]
inputs: {g: [64, 160]}
allow: {wide-allowance: Five rounds in bf16 leave little}
---
name: a norm folds its mean into its bias
op: x * scale + (b - mean * scale)
seeds: 6
inputs: {x: [512, 3], mean: [3], scale: [3], b: {shape: [3], normal: [0, 1000]}}
golden: (x - mean) * scale + b
---
name: a gated gradient underflows before it grows
op: silu(x)
inputs: {x: {shape: [2000], uniform: [-88, -60]}}
grad: {wrt: [x], upstream: {normal: [0, 1e-9]}}
---
name: an integer product that is scaled may add in float32
op: round(a.float() @ b.float() * 0.3).to(int32)
inputs: {a: {shape: [8, 1024], dtype: uint8, integers: [200, 255]}, b: {shape: [1024, 16], dtype: int8, integers: [100, 127]}}
golden: round(wide(a) @ wide(b) * 0.3).to(int32)
---
name: resizing rounds its coordinates
op: interpolate(x, to, mode=mode, antialias=antialias)
matrix: {mode: [bilinear, bicubic], antialias: [false, true], to: [[17, 61], [70, 217]]}
inputs: {x: [1, 2, 33, 190]}
grad: [x]
---
name: resizing rounds both of its weights, and its last coordinate falls short of the corner
op: interpolate(x, (59, 112), mode='bilinear', align_corners=true), interpolate(y, (19, 15, 21), mode='trilinear')
dtype: [fp32, fp16]
inputs: {x: {shape: [1, 16, 16, 16], normal: [91, 21]}, y: {shape: [1, 4, 8, 8, 8], normal: [91, 21]}}
---
name: a whole coordinate may fall to the pixel before
op: conv2d(interpolate(x, (110, 53), mode=mode), w)
dtype: [fp32, bf16]
matrix: {mode: [nearest, nearest-exact]}
inputs: {x: [1, 2, 16, 16], w: [2, 2, 3, 3]}
---
name: and its gradient with it
op: interpolate(x, 110)
inputs: {x: [1, 2, 32]}
grad: [x]
---
name: the series of a Bessel function cancels
op: torch.special.i1e(x)
inputs: {x: {shape: [300], uniform: [7, 8]}}
---
name: an expanded result has a gradient
op: x.expand(40, 40)
inputs: {x: [40]}
grad: [x]
---
name: rounding to decimals scales back by a reciprocal
op: (x * 1000).round() * 0.001
inputs: {x: {shape: [64], integers: [-9, 9]}}
golden: torch.round(x, decimals=3)
---
name: a NaN in an input comes back with other bits
op: x.copy_(x.where(~x.isnan(), -x)).isnan()
inputs: {x: {shape: [64], special: [nan]}}
golden: x != x
---
name: a dense algorithm errs more as it grows
op: torch.linalg.eigvalsh(a + a.T), torch.fft.rfft(x + 3).real
inputs: {a: [150, 150], x: [4, 16384]}
grad: [a]
---
name: a table is exact only beside its large values
op: x * linspace(-1, 1, 501, dtype=x.dtype), x * torch.blackman_window(501, dtype=x.dtype)
inputs: {x: [501]}
---
name: a gradient is averaged over the uses of its row
op: embedding(tokens, table, scale_grad_by_freq=True)
inputs: {tokens: {shape: [4000], dtype: int64, integers: [0, 9]}, table: [10, 16]}
grad: [table]
---
name: a function's absolute error is the same in every element
op: gelu(x)
matrix: {width: [0, 0.5]}
inputs: {x: {shape: [50000], uniform: [-4, -4 + width]}}
---
name: a bias is equally far off the grid in every row
op: x @ w + b
dtype: [bf16, fp16]
inputs: {x: [32768, 16], w: {shape: [16, 8], normal: [0, 0.25]}, b: [8]}
---
name: a function rounds its whole arguments as it does floats
op: log_ndtr(x), bessel_y0(x.abs() + 1)
inputs: {x: {shape: [64], dtype: int32}}
---
name: a gradient starts from the stored result
op: sigmoid(x).T
dtype: fp16
matrix: {width: [9, 12]}
inputs: {x: {shape: [200, 100], uniform: [-width, width]}}
grad: [x]
---
name: a leading exponential swamps the small ones after it
op: log_softmax(x, 0)
inputs: {x: {shape: [1025, 67], values: "normal(0, 1) + 18.5 * (arange(1025) == 0)[:, None]"}}
---
name: a convolution takes Winograd's method, as cuDNN does in float32
op: accelerator_kernels.Winograd.apply(x, w)
matrix: {C: [3, 64, 256]}
inputs: {x: [2, C, 16, 16], w: {shape: [32, C, 3, 3], normal: [0, 0.05]}}
golden: conv2d(x, w, padding=1)
grad: [x, w]
---
name: a chain of additions may start at its largest term
op: sum((small / scale).unbind(), large)
golden: sum((small / scale).unbind()) + large
matrix: {count: [3, 7, 31], scale: [1, 16]}
inputs: {small: [count, 20000], large: [20000]}
