"""Calls of aclnn operators on the pretend CANN, and of C functions."""

import ctypes

import numpy as np
import pytest
import torch

from runner.devices.base import CPU
from runner.devices.placement import Placed
from runner.dtypes import DTYPES
from runner.errors import BadInput, CaseStopped
from runner.native.aclnn import AclnnOperator
from runner.native.c_function import CFunction
from runner.native.context import Context, Named
from runner.native.host import Host
from runner.native.runtime import AclError
from runner.native.values import Typed
from runner.tensors.array import of_values
from runner.tensors.host_tensor import HostTensor


def typed(name, value):
    return Typed(DTYPES[name], value)


@pytest.fixture
def context():
    return Context(CPU, guarded=True)


@pytest.fixture
def aclnn(cann, context):
    """Calls an operator. Every test must leave no handle and no device memory behind."""
    yield lambda name, *values, **keywords: AclnnOperator(name, context)(*values, **keywords)
    assert ctypes.c_int.in_dll(ctypes.CDLL(cann / "lib64/libascendcl.so"), "alive").value == 0


def named(context, label, values, dtype="fp32", format=None, is_output=False):
    host = HostTensor(of_values(np.array(values), DTYPES[dtype]), format=format)
    tensor = Placed(label, host, Host(CPU), guarded=True).value
    context.named.append(Named(label, tensor, host, is_output, is_output))
    return tensor


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64, torch.int32])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)])
def test_add(aclnn, context, cann, dtype, shape):
    a, b = (torch.randint(-20, 20, shape, generator=torch.Generator().manual_seed(n)).to(dtype) for n in (1, 2))
    out = torch.full_like(a, 99)
    aclnn("Add", a, b, 3, out)
    assert torch.equal(out, a + 3 * b)
    assert (context.damage, list(context.libraries)) == ([], [str(cann / "lib64/libopapi.so")])


def test_views_of_one_storage_stay_views(aclnn):
    x = torch.arange(24.0).view(4, 6)
    expected = x.clone()
    expected[:2, ::2] += 0.5 * expected[1:, 3::2].T
    aclnn("InplaceAdd", x[:2, ::2], x[1:, 3::2].T, 0.5)
    assert torch.equal(x, expected)
    expected[2] += expected[3]
    aclnn("InplaceAdd", x[2], x[3], 1)
    assert torch.equal(x, expected)


def test_a_workspace_and_lists_of_tensors(aclnn, context):
    x, sums = torch.arange(24.0).view(2, 3, 4), torch.empty(3, dtype=torch.float64)
    aclnn("ReduceSum", x, [0, 2], False, torch.float64, sums)
    assert sums.tolist() == [60, 92, 124]
    parts, whole = [torch.empty(2), torch.empty(1)], torch.empty(3)
    aclnn("Split", sums, parts)
    aclnn("Cat", parts[::-1], whole)
    assert (whole.tolist(), context.damage) == ([124, 60, 92], [])


ECHO = {
    "tiny": -3,
    "single": 0.1,
    "word": -(2**31),
    "wide": 0.1,
    "flag": True,
    "plain": 7.0,
    "large": 2**63,
    "whole": -(2**40),
    "text": "42",
    "dtype": torch.bfloat16,
    "scalar": 2.5,
    "wholes": [2**35, -1],
    "singles": [0.5, 2],
    "flags": [True, False],
    "scalars": [1, 0.25, typed("bf16", 1.001)],
}


def echo(aclnn, **changes):
    out = torch.empty(22, dtype=torch.float64)
    aclnn("Echo", **ECHO | changes, out=out)
    return out.tolist()


def test_every_kind_of_argument_arrives(aclnn):
    numbers = [-3, float(np.float32(0.1)), -(2**31), 0.1, 1, 7, 2**63, -(2**40), 42, 27, 11, 2.5]
    assert echo(aclnn) == [*numbers, 2**35, -1, 0.5, 2, 1, 0, 1, 0.25, 1, 0]
    others = {"wholes": torch.tensor([4, 5]), "scalars": torch.tensor([6.0, 7, 8]), "biasOptional": torch.ones(1)}
    assert echo(aclnn, **others)[12:] == [4, 5, 0.5, 2, 1, 0, 6, 7, 8, 1]


@pytest.mark.parametrize(
    ("scalar", "seen"),
    [(3, [9, 3]), (True, [12, 1]), (typed("fp32", 1.5), [0, 1.5]), (torch.tensor(4, dtype=torch.int32), [3, 4])],
)
def test_a_scalar_keeps_its_type(aclnn, scalar, seen):
    assert echo(aclnn, scalar=scalar)[10:12] == seen


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"tiny": 128}, "int8_t tiny: 128 does not fit int8"),
        ({"large": -1}, "does not fit uint64"),
        ({"whole": 1.5}, "a whole number is needed"),
        ({"whole": None}, "not null"),
        ({"flag": 2}, "does not fit bool"),
        ({"single": "1"}, "a number of the type fp32"),
        ({"text": 1}, "text is needed"),
        ({"dtype": "fp17"}, "unknown dtype"),
        ({"dtype": "uint4"}, "CANN has no dtype uint4"),
        ({"scalar": torch.ones(2)}, "one number is needed, not a tensor of shape [2]"),
        ({"wholes": [[1]]}, "not a list of 1"),
        ({"biasOptional": 1.0}, "a tensor is needed"),
        ({"wholse": [1]}, "did you mean 'wholes'"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(aclnn, changes, said):
    with pytest.raises(BadInput) as refusal:
        echo(aclnn, **changes)
    assert said in str(refusal.value)


@pytest.mark.parametrize(("count", "said"), [(3, "'out' is missing"), (5, "5 arguments are too many")])
def test_a_wrong_count_shows_the_signature(aclnn, count, said):
    with pytest.raises(BadInput, match=rf"{said}: aclnnAdd takes \(aclTensor\* self, .*aclScalar\* alpha"):
        aclnn("Add", *[torch.ones(1)] * count)


def described(aclnn, tensor):
    out = torch.empty(20, dtype=torch.int64)
    aclnn("Describe", tensor, out)
    return [number for number in out.tolist() if number != -1]


def test_a_tensor_is_described_as_cann_expects(aclnn, context):
    assert described(aclnn, named(context, "x", np.ones((2, 3)))) == [0, 0, 2, 0, 2, 3, 3, 1, 2, 3]
    assert described(aclnn, torch.ones(4, 6, dtype=torch.half)[1:, ::2]) == [0, 1, 2, 6, 3, 3, 6, 2, 24]
    assert described(aclnn, torch.ones(1, 1, 1, 1))[2] == 0
    assert described(aclnn, named(context, "y", np.ones((1, 1, 1, 1)), format="NHWC"))[2] == 1
    assert described(aclnn, named(context, "z", [1.0], "hifloat8"))[1] == 34


def test_four_bit_codes_are_counted_one_by_one(aclnn, context):
    x, out = named(context, "x", [[1, -2, 3, -8], [7, 0, 5, 6]], "int4"), torch.empty(8)
    assert described(aclnn, x) == [0, 29, 2, 0, 2, 4, 4, 1, 2, 4]
    aclnn("Cat", [x], out)
    assert out.tolist() == [1, -2, 3, -8, 7, 0, 5, 6]
    with pytest.raises(BadInput, match="even last dimension"):
        described(aclnn, named(context, "odd", [1, 2, 3], "int4"))


def test_the_deterministic_switch_reaches_the_context(aclnn, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
        assert described(aclnn, torch.ones(1))[0] == 1
    assert described(aclnn, torch.ones(1))[0] == 0


def test_a_shape_that_depends_on_the_data_is_read_back(aclnn, context):
    x, out = torch.tensor([1.0, -2, 3]), named(context, "out", np.zeros(3), is_output=True)
    aclnn("MaskedSelect", x, x > 0, out)
    assert (context.shapes, out.tolist()) == ({"out": (2,)}, [1, 3, 0])


@pytest.mark.parametrize(
    ("fault", "evidence"),
    [
        ("overrun", "the op wrote 4 byte(s) past the end of 'out'"),
        ("underrun", "the op wrote 4 byte(s) before the start of 'out'"),
        ("workspace", "the op wrote 4 byte(s) past the end of its workspace of 12 bytes"),
    ],
)
def test_a_stray_write_is_seen(aclnn, context, fault, evidence):
    aclnn("Copy", torch.ones(3), fault, named(context, "out", np.zeros(3), is_output=True))
    assert context.damage == [("bounds", evidence)]


@pytest.mark.parametrize("size", [1, 7, 8, 67])
def test_a_write_that_is_rounded_up_may_fill_the_allocation_but_no_more(aclnn, context, size):
    out = named(context, "out", np.zeros(size), is_output=True)
    aclnn("Copy", torch.ones(size), "rounds up", out)
    assert context.damage == []
    aclnn("Copy", torch.ones(size), "a block more", out)
    assert context.damage[0] == ("bounds", f"the op wrote {-4 * size % 32 + 32} byte(s) past the end of 'out'")


def test_a_write_that_is_rounded_up_is_found_in_a_views_neighbour(aclnn, context):
    whole = named(context, "whole", np.full((2, 5), 0.1), is_output=True)
    aclnn("Copy", torch.ones(5), "", whole[0])
    assert context.damage == []
    aclnn("Copy", torch.ones(5), "rounds up", whole[0])
    assert context.damage == [("bounds", "the op wrote 12 byte(s) of 'whole' outside the view that it was given")]


def test_what_the_kernel_did_to_memory_comes_back(aclnn):
    x, out = torch.ones(9), torch.full((9,), 5.0)
    aclnn("Copy", x, "tail", out)
    assert out.tolist() == [1] * 8 + [5]
    aclnn("Copy", x, "input", out)
    assert x[0] == 77
    aclnn("Copy", x, "trusts the workspace", out)
    assert out.isnan().all()


def test_a_status_is_said_in_words(aclnn):
    x = torch.ones(3)
    with pytest.raises(AclError, match=r"WorkspaceSize gave the status 161002 \(an argument is invalid") as raised:
        aclnn("Add", x, torch.ones(2), 1, x)
    assert str(raised.value).endswith("CANN says: EZ1001: self and other cannot broadcast.")
    with pytest.raises(AclError, match=r"161001 \(an argument that it needs is null\)$"):
        aclnn("Add", x, None, 1, x)
    with pytest.raises(AclError, match=r"^aclnnCopy gave the status 361001 .*EZ9903"):
        aclnn("Copy", x, "launch", x)
    with pytest.raises(AclError, match=r"^the kernel of aclnnCopy gave the status 507015 .*EZ9999"):
        aclnn("Copy", x, "exception", x)
    with pytest.raises(CaseStopped, match=r"aclrtMalloc gave the status 207001 \(the device is out of memory"):
        aclnn("Copy", x, "greedy", x)


@pytest.fixture
def function(built, context):
    return lambda name: CFunction(built / "libkernels.so", name, context)


def test_a_c_function_gets_addresses_and_numbers(function, context, built):
    x = torch.arange(6.0)
    function("scale")(x[2:], typed("int32", 3), typed("fp32", 1.5), context.stream())
    assert (x.tolist(), list(context.libraries)) == ([0, 1, 3, 4.5, 6, 5], [str(built / "libkernels.so")])

    out = np.zeros(13)
    numbers = [-(2**40), 0.1, typed("int8", -3), typed("fp32", 0.5), typed("fp16", 1.0), typed("uint64", 2**63), True]
    function("echo")(out, *numbers, "42", (1, 2**35), [1, 2.5], typed("int32", [1, -7]), [x, x[5:]], None)
    assert out.tolist() == [-(2**40), 0.1, -3, 0.5, 0x3C00, 2**63, 1, 42, 2**35, 2.5, -7, 5, 1]


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (typed("int32", 2**31), "does not fit int32"),
        (2**63, "does not fit int64"),
        (typed("int32", 1.5), "whole number"),
        (1j, "complex"),
        (torch.float32, "not torch.float32"),
        ([typed("int32", 1), typed("fp32", 1)], "a list has one type"),
    ],
)
def test_a_c_function_is_not_called_with_a_changed_number(function, value, said):
    with pytest.raises(BadInput, match=f"argument 1 of crash: .*{said}"):
        function("crash")(value)


@pytest.mark.parametrize("name", ["missing", "puts"])
def test_only_the_librarys_own_functions_can_be_called(function, name):
    with pytest.raises(BadInput, match=f"exports no function '{name}'"):
        function(name)
