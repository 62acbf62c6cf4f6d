"""`verify` on operators that only CUDA has. CPU kernels stand in for them, in the forms of PyTorch's meta functions."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from replacing import replaced

import runner

pytestmark = pytest.mark.usefixtures("folder")
aten = torch.ops.aten
NOTHING = torch.empty(0)


def attend(q, k, v, bias, causal, scale):
    return aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, causal, attn_mask=bias, scale=scale)


def attend_backward(upstream, q, k, v, out, log_sum, bias, causal, scale):
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
    return backward(upstream, q, k, v, out, log_sum, 0.0, causal, attn_mask=bias, scale=scale)


def seeds(dtype=torch.int64):
    return torch.tensor(123, dtype=dtype), torch.tensor(456, dtype=dtype)


def flash(q, k, v, p=0.0, causal=False, debug=False, *, scale=None):
    return *attend(q, k, v, None, causal, scale), None, None, q.shape[2], k.shape[2], *seeds(torch.uint64), NOTHING


def flash_backward(upstream, q, k, v, out, log_sum, _q, _k, max_q, max_k, p, causal, seed, offset, *, scale=None):
    return attend_backward(upstream, q, k, v, out, log_sum, None, causal, scale)


def cudnn(q, k, v, bias, wants_log_sum, p=0.0, causal=False, debug=False, *, scale=None):
    out, log_sum = attend(q, k, v, bias, causal, scale)
    return out, log_sum[..., None] if wants_log_sum else None, None, None, q.shape[2], k.shape[2], *seeds(), None


def cudnn_backward(upstream, q, k, v, out, log_sum, seed, offset, bias, _q, _k, max_q, max_k, p, causal, *, scale=None):
    return attend_backward(upstream, q, k, v, out, log_sum[..., 0], bias, causal, scale)


def efficient(q, k, v, bias, wants_log_sum, p=0.0, causal=False, *, scale=None):
    out, log_sum = attend(q, k, v, bias, causal, scale)
    padded = F.pad(log_sum, (0, -q.shape[2] % 32), value=torch.inf)
    return out, padded if wants_log_sum else log_sum[..., :0], *seeds()


def efficient_backward(upstream, q, k, v, bias, out, log_sum, seed, offset, p, wanted, causal=False, *, scale=None):
    return *attend_backward(upstream, q, k, v, out, log_sum[..., : q.shape[2]], bias, causal, scale), None


def batch_norm(*args):
    return *aten.native_batch_norm(*args), NOTHING.byte()


def batch_norm_backward(x, upstream, weight, mean, variance, saved_mean, saved_scale, eps, reserve):
    gradients = aten.native_batch_norm_backward(
        upstream.float(), x.float(), weight, mean, variance, saved_mean, saved_scale, True, eps, [True] * 3
    )
    return gradients[0].to(x.dtype), *gradients[1:]


def rms_norm_backward(*args):
    return torch._decomp.decomposition_table[aten._fused_rms_norm_backward.default](*args)


KERNELS = {
    "_scaled_dot_product_flash_attention": flash,
    "_scaled_dot_product_flash_attention_backward": flash_backward,
    "_scaled_dot_product_cudnn_attention": cudnn,
    "_scaled_dot_product_cudnn_attention_backward": cudnn_backward,
    "_scaled_dot_product_efficient_attention": efficient,
    "_scaled_dot_product_efficient_attention_backward": efficient_backward,
    "cudnn_batch_norm": batch_norm,
    "cudnn_batch_norm_backward": batch_norm_backward,
    "_fused_rms_norm_backward": rms_norm_backward,
}


def model():
    torch.manual_seed(0)
    q, k, v, upstream = (torch.randn(2, 2, 20, 16).half().requires_grad_() for _ in range(4))
    bias = torch.randn(2, 2, 20, 20).half()
    bias[0, 0, 3] = -torch.inf
    aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)[0].backward(upstream)
    for operator in (aten._scaled_dot_product_cudnn_attention, aten._scaled_dot_product_efficient_attention):
        operator(q, k, v, bias, True, scale=0.2)[0].backward(upstream)
        operator(q.detach(), k.detach(), v.detach(), None, False, 0.0, True)
    weight, shift, mean, variance = torch.randn(2, requires_grad=True), torch.randn(2), torch.randn(2), torch.rand(2)
    aten.cudnn_batch_norm(q, weight, shift, mean, variance, True, 0.1, 1e-5)[0].backward(upstream)
    aten.cudnn_batch_norm(q, weight, shift, None, None, True, 0.1, 1e-5)
    aten.cudnn_batch_norm(q, weight, shift, mean, variance, False, 0.1, 1e-5)
    x, scale = q.detach(), q.detach().float().square().mean(-1, True).rsqrt()
    aten._fused_rms_norm_backward(upstream.detach(), x, [16], scale, torch.randn(16).half(), [True, True])
    aten._fused_rms_norm_backward(upstream.detach(), x, [16], scale, None, [True, False])


def verified(kernels):
    with contextlib.ExitStack() as stack:
        for name, kernel in kernels.items():
            stack.enter_context(replaced(name, kernel))
        with runner.verify() as run:
            model()
    assert run.gaps == []
    return run


def failed(run):
    return {record["op"].removeprefix("aten.") for record in run.failures}


def too_large(kernel, position):
    def faulty(*args, **kwargs):
        results = kernel(*args, **kwargs)
        return tuple(r * 1.01 if at == position and r is not None else r for at, r in enumerate(results))

    return faulty


def test_sound_kernels_pass():
    assert verified(KERNELS).passed


@pytest.mark.parametrize("position", [0, 1])
def test_a_wrong_result_fails(position):
    assert failed(verified({name: too_large(kernel, position) for name, kernel in KERNELS.items()})) == set(KERNELS)


def test_wrong_running_statistics_fail():
    def faulty(*args):
        return batch_norm(*args[:6], 1 - args[6], args[7])

    assert failed(verified(KERNELS | {"cudnn_batch_norm": faulty})) == {"cudnn_batch_norm"}
