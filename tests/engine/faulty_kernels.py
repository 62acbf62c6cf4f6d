"""Kernels for the engine's tests."""

import ctypes
import itertools

import torch

calls = itertools.count()
SHARED = torch.zeros(8)


def poke(x, elements):
    ctypes.memset(x.data_ptr() + elements * x.element_size(), 0, x.element_size())


def writes_before(x):
    poke(x, -1)
    return x.clone()


def writes_between(x):
    poke(x, 1)
    return x.clone()


def overruns_its_result(x):
    result = torch.empty_like(x).copy_(x)
    poke(result, x.numel())
    return result


def reads_past_the_end(x):
    return x + 0 * x.as_strided([x.numel() + 1], [1]).sum()


def flips_a_zero(x):
    x[x == 0] = -0.0
    return x.clone()


def transposes_its_input(x):
    result = x.clone()
    x.t_()
    return result


def leaves_integers_unwritten(x):
    return torch.empty(x.shape, dtype=torch.int32)


def is_ordinary(x):
    fresh = torch.empty_like(x)
    return torch.tensor(
        [one.is_contiguous() and not one.storage_offset() and not one.data_ptr() % 64 for one in (x, fresh)]
    )


def flushes(x):
    torch.set_flush_denormal(True)
    torch.set_grad_enabled(False)
    return x * 1


def compiles_itself(x):
    return torch.compile(lambda x: torch.empty_like(x).copy_(x), backend="eager", fullgraph=True)(x)


def sorts_a_list(sizes):
    sizes.sort()
    return torch.tensor(len(sizes))


def reuses_its_result(x):
    return SHARED.copy_(x + next(calls) * 1e-6)


@torch.library.custom_op("faulty::forgets", mutates_args=())
def forgets(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(x)


torch.library.custom_op("faulty::overruns", overruns_its_result, mutates_args=(), schema="(Tensor x) -> Tensor")


def raises_by_turns(x):
    if next(calls) % 2:
        raise ValueError("its turn")
    return x


def refuses(x):
    raise ValueError("never")


class _ScribblesOnUpstream(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, upstream):
        return upstream.mul_(2)


scribbles_on_upstream = _ScribblesOnUpstream.apply


def runs_as_traced(graph, examples):
    return graph.forward


def wraps_the_graph(graph, examples):
    return lambda *arguments: graph(*arguments)


def adds_one(graph, examples):
    interpreter = torch.fx.Interpreter(graph)
    return lambda *arguments: [result + 1 for result in interpreter.run(*arguments)]
