"""Kernels, right and wrong, and the references that they are held to."""

import torch


def exact_exp(x):
    return torch.exp(x)


def exp(x):
    return x.float().exp().half()


def exp_a_little_large(x):
    return (x.float().exp() * 1.01).half()


def exp_a_fifth_low(x):
    return (x.float().exp() * 0.8).half()


def exp_with_a_nan(x):
    return exp(x).index_put((torch.tensor(3), torch.tensor(5)), x.new_tensor(torch.nan))


def exp_flat(x):
    return exp(x).flatten()


def exp_in_fp8(x):
    return x.float().exp().to(torch.float8_e5m2)


def exp_with_no_gradient(x):
    return exp(x.detach()) + x * 0


def destroys_its_input(x):
    result = exp(x)
    x.zero_()
    return result


def overruns(x):
    result = torch.empty_like(x).copy_(exp(x))
    result.as_strided([x.numel() + 8], [1])[-8:] = x.as_strided([x.numel() + 8], [1])[-8:].exp()
    return result


def raises(x):
    raise RuntimeError("no kernel for this dtype")


def sigmoid(x):
    return x.sigmoid()


def is_positive(x):
    return x > 0


def root_of_a_negative(x):
    return x.sqrt().cumsum(-1).flip(-1).cumsum(-1)


def nans(x):
    return torch.full_like(x, torch.nan)


def vast(x):
    return (x + 30).exp()


def infs(x):
    return torch.full_like(x, torch.inf)


def tiny(x):
    return x * 1e-9


def zeros(x):
    return torch.zeros_like(x)


def saturated(x):
    return (x + 100).tanh()


def ones(x):
    return torch.ones_like(x)


def not_gelu(x):
    return x * 0.5 + 7


def wraps_not_gelu(x):
    return not_gelu(x.double().contiguous())


def _ramp(x):
    return torch.arange(x.shape[-1]) % 4 + 1


def scaled(x):
    return (x.float() * _ramp(x)).half()


def exactly_scaled(x):
    return x * _ramp(x)


def moments(x):
    return {"mean": x.mean(-1), "var": x.var(-1)}


def moments_reordered(x):
    return {"var": x.float().var(-1).half(), "mean": x.float().mean(-1).half()}


def moments_swapped(x):
    return dict(zip(("mean", "var"), moments_reordered(x).values(), strict=True))


def moments_renamed(x):
    return dict(zip(("average", "var"), list(moments_reordered(x).values())[::-1], strict=True))


def halves(x):
    x.div_(2)


def exactly_halves(x):
    x *= 0.5


def does_nothing(x):
    pass


def add_seven(a, b):
    return a + b + 7
