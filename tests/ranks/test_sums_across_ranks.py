"""A sum across ranks may run in the dtype that travels, however the golden spells it. No process is started."""

import pytest
import torch

from runner.audit.reference import AuditReference
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.tensors.torch_bridge import from_tensor, to_tensor

INPUTS = "inputs: {x: [65, 64], w: [64, 33]}"


def reference_for(write, golden, ranks):
    text = f"op: x\nranks: {ranks}\ndtype: bf16\nstandard: derived-strict\n{INPUTS}\ngolden: {golden}"
    (case,) = load([write("a.yaml", text)], Catalogue([]), LoadOptions()).cases
    reference = AuditReference(case, 0)
    data = [reference.inputs.on_rank(rank).data for rank in range(ranks)]
    return reference, *([to_tensor(each[name].values).float() for each in data] for name in "xw")


def status(reference, result):
    return reference.verdict_on_a_device(reference.expected.outputs[0], from_tensor(result)).status


def ring(parts):
    """Each chunk starts at another rank, and is rounded at every step."""
    chunks = [part.bfloat16().flatten().tensor_split(len(parts)) for part in parts]
    sums = [sum(each[start] for each in chunks[start:] + chunks[:start]) for start in range(len(parts))]
    return torch.cat(sums).view(parts[0].shape)


@pytest.mark.parametrize(
    ("golden", "ranks"),
    [
        ("sum([a @ b for a, b in zip(ranks.x, ranks.w)])", 8),
        ("(stack(ranks.x) @ stack(ranks.w)).sum(0)", 3),
        ("cat(ranks.x, 1) @ cat(ranks.w)", 2),
        ("einsum('rmk,rkn->mn', stack(ranks.x), stack(ranks.w))", 4),
        ("{part: x @ w, out: 'stack(ranks.part).mean(0) * world_size'}", 4),
    ],
)
def test_a_ring_passes_and_an_error_of_one_ulp_fails(write, golden, ranks):
    reference, xs, ws = reference_for(write, golden, ranks)
    parts = [x @ w for x, w in zip(xs, ws, strict=True)]
    assert status(reference, ring(parts)) == "pass"
    assert status(reference, ring([part * (1 + 2**-7) for part in parts])) == "fail"


def test_a_product_of_gathered_rows_is_no_sum_across_ranks(write):
    reference, xs, ws = reference_for(write, "cat(ranks.x) @ w", 2)
    rows, weight = torch.cat(xs), ws[0]
    assert status(reference, (rows @ weight).bfloat16()) == "pass"
    assert status(reference, ring([rows[:, :32] @ weight[:32], rows[:, 32:] @ weight[32:]])) == "fail"
