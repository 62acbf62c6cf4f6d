# What `@aten` must know of single operators. schemas/opinfo.schema.json describes the keys.
# A sample that draws random numbers is left out without a rule.

# Operators and samples that are left out.

reason: it is random, and OpInfo's samples are too small to test a distribution; @generators does that
operators: [bernoulli, cauchy, exponential, geometric, log_normal, multinomial, normal*, rand*, uniform, "*_lowrank",
            "nn.functional.*dropout*", nn.functional.rrelu, nn.functional.fractional_*]
left_out: true
---
reason: its result is memory that nothing has written
operators: [empty*, new_empty*, resize_, resize_as_]
left_out: true
---
reason: it is for sparse tensors, which a case cannot hold
operators: [sparse.*, to_sparse]
left_out: true
---
reason: it is for CUDA alone
operators: [jiterator_*, torch._scaled_mm*, torch.ops.aten._*_attention_forward, "*.without_cudnn", bmm.triton_optimized]
left_out: true
---
reason: it is another spelling of an operator that is tested
operators: [__r*__, to]
left_out: true
---
reason: it does no work on a device
operators: [broadcast_shapes]
left_out: true
---
reason: its result depends on the dtype's bits, so float64 is no golden for it
operators: [nextafter, hash_tensor]
left_out: true
---
reason: it reads storage outside its input
operators: [as_strided.partial_views]
left_out: true
---
reason: a negative float has no defined value as an unsigned integer
operators: [byte]
left_out: true
---
reason: the noise model has no 16-bit steps for a range's points, and as integers they may be cut to either side
operators: [linspace*, logspace*]
dtypes: [fp32]
---
reason: the bin of a value near an edge depends on how that edge is rounded
operators: [histc]
dtypes: [fp32]
---
reason: a tensor of split points must stay on the host
operators: [tensor_split]
without: \bx1\b
---
reason: the order of the result is the back end's choice
operators: [unique]
without: sorted=False
---
reason: the order of the result is the back end's choice
operators: [topk]
without: (True|False), False\)

# Samples that would check nothing as they are.
---
reason: random values are finite, and neither zero nor equal to each other
operators: [isnan, isinf, isposinf, isneginf, isfinite, nan_to_num]
special: [nan, inf, -inf, 0]
---
reason: an infinity becomes the largest value of the operator's dtype, and not of the golden's
operators: [nan_to_num]
dtypes: [fp32, fp16, bf16]
case:
  golden:
    out: round_to(plain, dtype, saturate=True)
---
reason: zeros are the right result
operators: [zero_, zeros_like]
case:
  allow: {vacuous: zeros are the right result}
---
reason: random values are neither zero nor equal to each other
operators: [eq, ne, ge, gt, le, lt, isclose, isin, logical_*]
special: [0, 1]

# Results that are not unique.
---
reason: among equal values, the back end may choose any index, and the gradient follows its choice
operators: [sort, argsort, msort, topk, kthvalue, median, nanmedian, masked.median, cummax, cummin, quantile, nanquantile,
            "nn.functional.*max_pool?d", max_pool2d_with_indices_backward]
distinct: true
---
reason: the index may be that of any occurrence, so it is judged by what it selects along an axis that fits
operators: [mode]
backward: false
case:
  golden:
    x: atleast_1d(x0)
    fitting: "[(d, x.narrow(d, 0, 1).shape) for d in range(x.ndim) if x.numel() == x.shape[d] * plain[0].numel()]"
    out0: plain[0]
  outputs: {out1: {ignore: true}}
  assert: any([(x.take_along_dim(got.out1.reshape(s), d) == got.out0.reshape(s)).all() for d, s in fitting])
---
reason: each pair of singular vectors has either sign, and those beyond the rank are any orthonormal ones
operators: [linalg.svd]
case:
  golden:
    k: plain[1].shape[-1]
    signs: (plain[0][..., :k] * got.out0[..., :k]).sum(-2).sign()
    out0: cat([plain[0][..., :k] * signs[..., None, :], plain[0][..., k:]], -1)
    out1: plain[1]
    out2: cat([plain[2][..., :k, :] * signs[..., None], plain[2][..., k:, :]], -2)
  outputs:
    out0: {valid: "arange(plain[0].shape[-1]) < k"}
    out2: {valid: "arange(plain[2].shape[-2])[:, None] < k"}
  assert:
    - (got.out0.mT @ got.out0 - eye(got.out0.shape[-1])).abs() < 1e-5
    - (got.out2 @ got.out2.mT - eye(got.out2.shape[-2])).abs() < 1e-5
---
reason: the same holds for the older function, which gives V where the newer gives its transpose
operators: [svd]
case:
  golden:
    k: plain[1].shape[-1]
    signs: (plain[0][..., :k] * got.out0[..., :k]).sum(-2, True).sign()
    out0: cat([plain[0][..., :k] * signs, plain[0][..., k:]], -1)
    out1: plain[1]
    out2: cat([plain[2][..., :k] * signs, plain[2][..., k:]], -1)
  outputs:
    out0: {valid: "arange(plain[0].shape[-1]) < k"}
    out2: {valid: "arange(plain[2].shape[-1]) < k"}
  assert:
    - (got.out0.mT @ got.out0 - eye(got.out0.shape[-1])).abs() < 1e-5
    - (got.out2.mT @ got.out2 - eye(got.out2.shape[-1])).abs() < 1e-5
---
reason: each eigenvector has either sign
operators: [linalg.eigh]
case:
  golden:
    out0: plain[0]
    out1: plain[1] * (plain[1] * got.out1).sum(-2, True).sign()
---
reason: each column of Q has either sign, which its row of R shares
operators: [qr, linalg.qr]
case:
  golden:
    k: min(x0.shape[-2], x0.shape[-1])
    signs: (plain[0][..., :k] * got.out0[..., :k]).sum(-2).sign()
    out0: cat([plain[0][..., :k] * signs[..., None, :], plain[0][..., k:]], -1)
    out1: cat([plain[1][..., :k, :] * signs[..., None], plain[1][..., k:, :]], -2)
  outputs:
    out0: {valid: "arange(plain[0].shape[-1]) < k"}
  assert: (got.out0.mT @ got.out0 - eye(got.out0.shape[-1])).abs() < 1e-5
---
reason: the eigenvalues come in any order, and each eigenvector has any phase, so that its gradient is not defined
operators: [linalg.eig]
backward: false
case:
  golden:
    order: (got.out0[..., None] - plain[0][..., None, :]).abs().argsort(-1)[..., :1].flatten(-2)
    vectors: plain[1].take_along_dim(order[..., None, :], -1)
    out0: plain[0].take_along_dim(order, -1)
    out1: vectors * (vectors.conj() * got.out1).sum(-2, True).sgn()
  assert: order.sort(-1).values == arange(order.shape[-1])
---
reason: the eigenvalues come in any order
operators: [linalg.eigvals]
case:
  golden:
    order: (got.out[..., None] - plain[..., None, :]).abs().argsort(-1)[..., :1].flatten(-2)
    out: plain.take_along_dim(order, -1)
  assert: order.sort(-1).values == arange(order.shape[-1])
---
reason: all but the solution depends on the driver, and only the CPU has drivers other than gels
operators: [linalg.lstsq*]
without: driver='gels[yds]'
case:
  outputs: {out1: {ignore: true}, out2: {ignore: true}, out3: {ignore: true}}
---
reason: what is saved for the backward pass is the back end's choice
operators: [native_batch_norm, _native_batch_norm_legit, _batch_norm_with_update]
case:
  outputs: {out1: {ignore: true}, out2: {ignore: true}, out3: {ignore: true}}
---
reason: a back end may save the statistics of 16-bit inputs in float32
operators: [native_layer_norm, native_group_norm]
case:
  outputs: {out1: {ignore: dtype != fp32}, out2: {ignore: dtype != fp32}}

# Faults of PyTorch's CPU kernels, seen in 2.13.0 on x86-64. In fp16, 2048 + 1 is 2048.
---
reason: where oneDNN does not take the call, it keeps a sum in 16 bits
operators: ["nn.functional.conv_transpose?d"]
xfail:
  proofs:
    - op: conv_transpose1d(x, w)
      inputs: {x: {shape: [1, 1, 3], values: 1}, w: {shape: [1, 1, 3], values: [2048, 1, -2048]}}
    - op: conv_transpose2d(x, w)
      inputs: {x: {shape: [1, 1, 1, 3], values: 1}, w: {shape: [1, 1, 1, 3], values: [2048, 1, -2048]}}
    - op: conv_transpose3d(x, w)
      inputs: {x: {shape: [1, 1, 1, 1, 3], values: 1}, w: {shape: [1, 1, 1, 1, 3], values: [2048, 1, -2048]}}
---
reason: where oneDNN does not take the call, it keeps a sum in 16 bits
operators: ["nn.functional.conv?d"]
xfail:
  only_backward: true
  proofs:
    - op: conv1d(x, w)
      inputs: {x: {shape: [1, 1, 5], values: 1}, w: {shape: [1, 1, 3], values: [2048, 1, -2048]}}
      grad: {wrt: [x], upstream: {values: 1}}
    - op: conv2d(x, w)
      inputs: {x: {shape: [1, 1, 1, 5], values: 1}, w: {shape: [1, 1, 1, 3], values: [2048, 1, -2048]}}
      grad: {wrt: [x], upstream: {values: 1}}
    - op: conv3d(x, w)
      inputs: {x: {shape: [1, 1, 1, 1, 5], values: 1}, w: {shape: [1, 1, 1, 1, 3], values: [2048, 1, -2048]}}
      grad: {wrt: [x], upstream: {values: 1}}
---
reason: it keeps a sum in 16 bits
operators: [nn.functional.adaptive_avg_pool3d, nn.functional.interpolate.area]
xfail:
  proofs:
    - op: adaptive_avg_pool3d(x, (1, 1, 2))
      inputs: {x: {shape: [1, 1, 16, 16, 32], values: 1}}
---
reason: it keeps a sum in 16 bits
operators: [addbmm]
xfail:
  proofs:
    - op: addbmm(x[0], x, x)
      inputs: {x: {shape: [4096, 1, 1], values: 1}}
---
reason: it keeps a sum in 16 bits
operators: [_unsafe_masked_index_put_accumulate, index_put]
xfail:
  proofs:
    - op: x[:1].index_put((at,), x, accumulate=True)
      inputs: {x: {shape: [8192], values: 1}, at: {shape: [8192], dtype: int64, values: 0}}
---
reason: it keeps a sum in 16 bits
operators: [_unsafe_masked_index]
xfail:
  only_backward: true
  proofs:
    - op: torch._unsafe_masked_index(x, at == 0, [at], 0)
      inputs: {x: {shape: [1], values: 1}, at: {shape: [8192], dtype: int64, values: 0}}
      grad: {wrt: [x], upstream: {values: 1}}
---
reason: it keeps a sum in 16 bits
operators: [nn.functional.embedding]
xfail:
  only_backward: true
  proofs:
    - op: embedding(at, x)
      inputs: {x: {shape: [1, 1], values: 1}, at: {shape: [8192], dtype: int64, values: 0}}
      grad: {wrt: [x], upstream: {values: 1}}
---
reason: it keeps a sum in 16 bits
operators: [as_strided, as_strided_copy]
xfail:
  only_backward: true
  proofs:
    - op: x.as_strided([2] * 15, [1] * 15)
      inputs: {x: {shape: [16], values: 1}}
      grad: {wrt: [x], upstream: {values: 1}}
---
reason: it keeps a sum in 16 bits
operators: [unfold, unfold_copy]
xfail:
  only_backward: true
  proofs:
    - op: x.unfold(0, 3, 1)
      inputs: {x: {shape: [5], values: 1}}
      grad: {wrt: [x], upstream: {values: "tensor([[0, 0, 2048], [0, 1, 0], [-2048, 0, 0]])"}}
---
reason: it keeps a sum in 16 bits
operators: [nn.functional.unfold]
xfail:
  only_backward: true
  proofs:
    - op: F.unfold(x, (1, 3))
      inputs: {x: {shape: [1, 1, 1, 5], values: 1}}
      grad: {wrt: [x], upstream: {values: "tensor([[0, 0, 2048], [0, 1, 0], [-2048, 0, 0]])"}}
---
reason: it keeps a sum in 16 bits
operators: [nn.functional.pad.replicate*]
xfail:
  only_backward: true
  proofs:
    - op: pad(x, (4096, 0), 'replicate')
      inputs: {x: {shape: [1, 1], values: 1}}
      grad: {wrt: [x], upstream: {values: 1}}
---
reason: it keeps a sum in 16 bits
operators: [nn.functional.pad.reflect]
xfail:
  only_backward: true
  proofs:
    - op: pad(x, (1, 1), 'reflect')
      inputs: {x: {shape: [1, 3], values: 1}}
      grad: {wrt: [x], upstream: {values: [2048, 0, 1, 0, -2048]}}
---
reason: it keeps a sum in 16 bits
operators: [nn.functional.max_pool2d, nn.functional.max_pool3d, max_pool2d_with_indices_backward]
xfail:
  only_backward: true
  proofs:
    - op: max_pool2d(x, 3, 1)
      inputs: {x: {shape: [1, 3, 5], values: [0, 0, 1, 0, 0]}}
      grad: {wrt: [x], upstream: {values: [2048, 1, -2048]}}
    - op: max_pool3d(x, 3, 1)
      inputs: {x: {shape: [1, 3, 3, 5], values: [0, 0, 1, 0, 0]}}
      grad: {wrt: [x], upstream: {values: [2048, 1, -2048]}}
---
reason: it works out coordinates in 16 bits
operators: ["grid_sampler_?d", nn.functional.grid_sample]
xfail:
  proofs:
    - op: grid_sample(x, at, align_corners=False)
      inputs: {x: {shape: [1, 1, 1, 4096], values: "arange(4096) == 2049"}, at: {shape: [1, 1, 1, 2], values: [3 / 4096, 0]}}
    - op: grid_sample(x, at, align_corners=False)
      inputs: {x: {shape: [1, 1, 1, 1, 4096], values: "arange(4096) == 2049"}, at: {shape: [1, 1, 1, 1, 3], values: [3 / 4096, 0, 0]}}
---
reason: it gives NaN or Inf for ordinary matrices in 16 bits
operators: [matrix_exp]
xfail:
  proofs:
    - op: matrix_exp(x)
      inputs: {x: {shape: [2, 2], values: 1}}
---
reason: a step overflows in fp16, though the answer is in range
operators: [nn.functional.cosine_embedding_loss]
xfail:
  dtypes: [fp16]
  proofs:
    - op: cosine_embedding_loss(x, x, y)
      inputs: {x: {values: [[10, 10, 10, 10]]}, y: {values: [-1]}}
---
reason: a step overflows in fp16, though the answer is in range
operators: [nn.functional.soft_margin_loss]
xfail:
  dtypes: [fp16]
  proofs:
    - op: soft_margin_loss(x, y)
      inputs: {x: {values: [12]}, y: {values: [-1]}}
---
reason: a step overflows in fp16, though the answer is in range
operators: [logaddexp, logaddexp2, masked.logaddexp]
xfail:
  dtypes: [fp16]
  only_backward: true
  proofs:
    - op: logaddexp(x, y)
      inputs: {x: {values: [0]}, y: {values: [12]}}
      grad: {wrt: [x], upstream: {values: 1000}}
    - op: logaddexp2(x, y)
      inputs: {x: {values: [0]}, y: {values: [17]}}
      grad: {wrt: [x], upstream: {values: 1000}}
---
reason: a step overflows in fp16, though the answer is in range
operators: [linalg.vector_norm]
xfail:
  dtypes: [fp16]
  only_backward: true
  proofs:
    - op: torch.linalg.vector_norm(x, 6)
      inputs: {x: {values: [9, 9]}}
      grad: {wrt: [x], upstream: {values: 1}}
---
reason: a step overflows in fp16, though the answer is in range
operators: [pow]
xfail:
  dtypes: [fp16]
  only_backward: true
  proofs:
    - op: x ** y
      inputs: {x: {values: [8]}, y: {values: [6]}}
      grad: {wrt: [x], upstream: {values: 0.01}}
---
reason: a step overflows in fp16, though the answer is in range
operators: [tan]
xfail:
  dtypes: [fp16]
  only_backward: true
  proofs:
    - op: tan(x)
      inputs: {x: {values: [1.5703125]}}
      grad: {wrt: [x], upstream: {values: 0.001}}
---
reason: a step overflows or underflows in fp16, though the answer is in range
operators: [polygamma.*, special.polygamma.*]
xfail:
  dtypes: [fp16]
  proofs:
    - op: polygamma(10, x)
      inputs: {x: {values: [8]}}
    - op: polygamma(3, x)
      inputs: {x: {values: [0.125]}}
      grad: {wrt: [x], upstream: {values: 0.01}}
