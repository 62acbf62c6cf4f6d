"""Times `assert_op` beside what a test would otherwise do: the kernel, a float64 reference and torch's `assert_close`.

Both run in this process on one thread, in alternating turns. A turn repeats its check for a while, since a small one is
three times as quick once the processor's caches hold its code. The least CPU time of each counts.
"""

import re
import time

import torch
import torch.nn.functional as F

import runner

TURN = 0.2  # seconds


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def fused_rms_norm(x, weight):
    return F.rms_norm(x.float(), weight.shape, weight.float(), 1e-6).to(x.dtype)


def eager_rms_norm(x, weight):
    return weight * (x / (x.pow(2).mean(-1, keepdim=True) + 1e-6).sqrt())


def attention(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def scan(decay, x):
    states = [x[0]]
    for step in range(1, len(x)):
        states.append(decay[step].sigmoid() * states[-1] + x[step])
    return torch.stack(states)


def fused_scan(decay, x):
    gates, states = decay.float().sigmoid(), x.to(torch.float32, copy=True)
    for step in range(1, len(x)):
        states[step] += gates[step] * states[step - 1]
    return states.to(x.dtype)


# Each row has a kernel, its reference, the dtype and shapes of the arguments, and the ratio that we aim at.
WORK = {
    "small fp32 norm": (fused_rms_norm, rms_norm, torch.float32, [(32, 256), (256,)], 30),
    "small bf16 norm": (fused_rms_norm, rms_norm, torch.bfloat16, [(32, 256), (256,)], 30),
    "small bf16 norm that stores its steps": (eager_rms_norm, rms_norm, torch.bfloat16, [(32, 256), (256,)], 30),
    "small fp32 attention": (F.scaled_dot_product_attention, attention, torch.float32, [(1, 4, 64, 32)] * 3, 30),
    "small bf16 attention": (F.scaled_dot_product_attention, attention, torch.bfloat16, [(1, 4, 64, 32)] * 3, 30),
    "fp32 scan of 512 steps": (fused_scan, scan, torch.float32, [(512, 64)] * 2, 20),
    "bf16 scan of 512 steps": (fused_scan, scan, torch.bfloat16, [(512, 64)] * 2, 20),
    "large fp32 norm": (fused_rms_norm, rms_norm, torch.float32, [(2048, 4096), (4096,)], 3),
    "large bf16 norm": (fused_rms_norm, rms_norm, torch.bfloat16, [(2048, 4096), (4096,)], 3),
    "large bf16 attention": (F.scaled_dot_product_attention, attention, torch.bfloat16, [(1, 8, 1024, 64)] * 3, 3),
    "small bf16 norm, with gradients": (fused_rms_norm, rms_norm, torch.bfloat16, [(32, 256), (256,)], None),
    "large bf16 norm, with gradients": (fused_rms_norm, rms_norm, torch.bfloat16, [(1024, 4096), (4096,)], None),
    "small bf16 attention, with gradients": (
        F.scaled_dot_product_attention,
        attention,
        torch.bfloat16,
        [(1, 4, 64, 32)] * 3,
        None,
    ),
    "large bf16 attention, with gradients": (
        F.scaled_dot_product_attention,
        attention,
        torch.bfloat16,
        [(1, 4, 512, 64)] * 3,
        None,
    ),
}


def by_hand(kernel, reference, *arguments):
    wide = [argument.double() for argument in arguments]
    results, goldens = [kernel(*arguments)], [reference(*wide)]
    if results[0].requires_grad:
        upstream = torch.randn_like(results[0])
        results += torch.autograd.grad(results[0], arguments, upstream)
        goldens += torch.autograd.grad(goldens[0], wide, upstream.double())
    for result, golden in zip(results, goldens, strict=True):
        torch.testing.assert_close(result.double(), golden, rtol=0.05, atol=0.05)


def seconds(check, *arguments):
    times = []
    while sum(times) < TURN:
        started = time.process_time()
        check(*arguments)
        times.append(time.process_time() - started)
    return min(times)


def against_by_hand(pattern, rounds):
    threads, rows = torch.get_num_threads(), []
    torch.set_num_threads(1)
    for name, (kernel, reference, dtype, shapes, target) in WORK.items():
        if re.search(pattern, name):
            torch.manual_seed(0)
            tensors = [torch.randn(shape).to(dtype).requires_grad_("gradients" in name) for shape in shapes]
            checks = runner.assert_op, by_hand
            turns = [[seconds(check, kernel, reference, *tensors) for check in checks] for _ in range(rounds + 2)]
            ours, theirs = map(min, zip(*turns, strict=True))
            times = f"{1000 * ours:.1f} ms", f"by hand {1000 * theirs:.2f} ms", f"{ours / theirs:.1f} times the time"
            rows.append([f"`assert_op` on a {name}", *times, str(target or "")])
    torch.set_num_threads(threads)
    return rows
