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
reason: a float that should be whole may round to either side before it is cut to an integer
operators: [linspace*, logspace*]
floats_only: true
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

# Results that are not unique.
---
reason: among equal values, the back end may choose any index, and the gradient follows its choice
operators: [sort, argsort, msort, topk, kthvalue, median, nanmedian, masked.median, cummax, cummin, quantile, nanquantile,
            "nn.functional.*max_pool?d", max_pool2d_with_indices_backward]
distinct: true
---
reason: the index may be that of any occurrence
operators: [mode]
backward: false
case:
  outputs: {out1: {ignore: true}}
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
operators: [linalg.lstsq]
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
