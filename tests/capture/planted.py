"""Replaces a stock operator with a wrong one, as a faulty back end would. Only a process of its own may import it."""

import torch

_aten = torch.library.Library("aten", "IMPL")


def wrong_gelu_backward(grad, x, *, approximate="none"):
    """Leaves out the term with the density, in bf16 alone."""
    right = torch.ops.aten.gelu_backward.grad_input(grad, x, approximate=approximate, grad_input=torch.empty_like(x))
    return grad * torch.special.ndtr(x.float()).to(x.dtype) if x.dtype == torch.bfloat16 else right


_aten.impl("gelu_backward", wrong_gelu_backward, "CPU")
