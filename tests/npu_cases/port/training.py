import torch

from .common import held, wide


class Loss(torch.autograd.Function):
    """Each row's loss, with a backward pass that starts from the rounded log-probabilities."""

    @staticmethod
    def forward(ctx, x, shares):
        shifted = wide(x) - wide(x).max(1, keepdim=True).values
        log_prob = shifted - shifted.exp().sum(1, keepdim=True).log()
        ctx.saved = held(log_prob, x).clone(), shares
        return -(shares * log_prob).sum(1), log_prob.to(x.dtype)

    @staticmethod
    def backward(ctx, upstream, _):
        log_prob, shares = ctx.saved
        return upstream[:, None] * (log_prob.exp() - shares), None


def npu_cross_entropy_loss(x, target, weight=None, *, reduction, ignore_index=-100, label_smoothing=0.0):
    weight, shares, total = torch.ones(x.shape[1]) if weight is None else weight, torch.zeros(x.shape), 0
    for row, label in enumerate(target.tolist()):
        if label != ignore_index:
            shares[row] = weight * label_smoothing / x.shape[1]
            shares[row, label] += weight[label] * (1 - label_smoothing)
            total += float(weight[label])
    losses, log_prob = Loss.apply(x, shares)
    loss = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction]
    return loss.view(-1).to(x.dtype), log_prob.detach(), torch.empty(0), torch.empty(0)


def npu_apply_adam_w(power1, power2, lr, weight_decay, beta1, beta2, epsilon, grad, _, amsgrad, maximize, *, out):
    numbers = torch.tensor([power1, power2, lr, weight_decay, beta1, beta2, epsilon], dtype=torch.float64)
    power1, power2, lr, weight_decay, beta1, beta2, epsilon = wide(numbers.to(getattr(grad, "given_as", grad.dtype)))
    weights, m, v, grad = map(wide, (*out, grad))
    m, v = m.lerp(-grad if maximize else grad, 1 - beta1), v.lerp(grad * grad, 1 - beta2)
    spread = v.sqrt() / (1 - power2 * beta2).sqrt() + epsilon
    weights = weights * (1 - lr * weight_decay) - m / spread * (lr / (1 - power1 * beta1))
    return [old.copy_(new) for old, new in zip(out, (weights, m, v), strict=True)]
