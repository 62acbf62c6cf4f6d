"""`runner.check_op` and `runner.assert_op`, as an existing pytest calls them."""

import gc

import pytest
import torch
from accelerator_kernels import flash_attention
from torch.nn.functional import ctc_loss, scaled_dot_product_attention

import runner


@pytest.fixture
def qkv():
    return torch.randn(3, 1, 2, 64, 32, generator=torch.Generator().manual_seed(0)).bfloat16().unbind()


def test_a_sound_kernel_passes_and_says_how_it_rounds(qkv):
    runner.assert_op(flash_attention, scaled_dot_product_attention, *qkv)
    assert runner.check_op(flash_attention, scaled_dot_product_attention, *qkv).arithmetic == "steps"
    assert not runner.check_op(flash_attention, scaled_dot_product_attention, *qkv, standard="derived-strict")


def test_a_faulty_one_raises_with_the_evidence(qkv):
    with pytest.raises(AssertionError, match=r"the largest error is .* times what rounding can explain"):
        runner.assert_op(lambda *args: flash_attention(*args, fault="last key"), scaled_dot_product_attention, *qkv)


def test_keywords_reach_both_and_each_result_is_judged(qkv):
    def both(x, *, dim):
        return x.sum(dim), x.amax(dim)

    assert runner.check_op(lambda x, dim: (x.sum(dim), x.max(dim).values), both, qkv[0], dim=-1)
    verdict = runner.check_op(lambda x, dim: (x.sum(dim), x.amin(dim)), both, qkv[0], dim=-1)
    assert verdict.message.startswith("out1: ")


def test_the_reference_sees_the_inputs_as_they_were_before_the_kernel(qkv):
    assert runner.check_op(lambda x: x.mul_(3), lambda x: x * 3, qkv[0].clone(), case={"mutates": ["x"]})


def test_a_kernel_that_gives_nothing_does_not_pass(qkv):
    with pytest.raises(AssertionError, match="gave None"):
        runner.assert_op(lambda x: None, torch.exp, qkv[0])


def test_what_a_sampled_call_leaves_unwritten_is_not_noise():
    generator = torch.Generator().manual_seed(0)
    x, targets = torch.randn(50, 3, 15, generator=generator), torch.randint(1, 15, (3, 30), generator=generator)

    def gradient(x):
        x = x.detach().requires_grad_()
        loss = ctc_loss(x.log_softmax(2), targets, (50, 40, 30), (30, 12, 8), reduction="sum")
        return torch.autograd.grad(loss, x)[0]

    stock = {"allow": {"golden-is-op": "It only calls PyTorch"}}
    assert runner.check_op(gradient, gradient, x, case=stock).passed
    assert runner.check_op(lambda x: gradient(x) * 1.002, gradient, x, case=stock).status == "fail"
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("reference", [lambda a, b: a @ b, lambda a, b: (a[..., None] * b).sum(1)])
@pytest.mark.parametrize("later", [-1, 1e-5], ids=["cancelling", "swamped"])
def test_terms_that_come_sorted_may_be_added_in_that_order(reference, later):
    generator = torch.Generator().manual_seed(0)
    a, b = torch.rand(8, 2000, generator=generator), torch.rand(2000, 8, generator=generator)
    b[1000 if later < 0 else 200 :] *= later

    def in_order(a, b, dropped=0):
        total = torch.zeros(8, 8)
        for left, right in zip(a.T, b, strict=True):
            total += left[:, None] * right
            total = (total.view(torch.int32) >> dropped << dropped).view(torch.float32)
        return total

    case = {"chip": "ieee"}
    runner.assert_op(in_order, reference, a, b, case=case)
    assert not runner.check_op(lambda a, b: in_order(a, b, dropped=4), reference, a, b, case=case)


def test_a_pass_leaves_no_tensor_for_the_garbage_collector(qkv, request):
    gc.freeze()  # What earlier tests made may become garbage at any time.
    request.addfinalizer(gc.unfreeze)
    arguments = [t.detach().requires_grad_() for t in qkv]
    runner.assert_op(scaled_dot_product_attention, plain_attention, *arguments)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        runner.assert_op(scaled_dot_product_attention, plain_attention, *arguments)
        gc.collect()
        assert not [found.shape for found in gc.garbage if isinstance(found, torch.Tensor)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def plain_attention(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v
