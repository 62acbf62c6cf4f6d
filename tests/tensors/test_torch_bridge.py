import numpy as np
import pytest
from numpy.testing import assert_array_equal

from runner.dtypes import DTYPES
from runner.errors import BadInput
from runner.tensors.array import of_values, reinterpret
from runner.tensors.coerce import as_array
from runner.tensors.torch_bridge import from_tensor, to_tensor, torch

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
@pytest.mark.parametrize("shape", [(2, 4), (0, 2)])
def test_every_format_travels_through_torch_and_back(dtype, shape):
    values = np.resize([1, 1, 0.5 if dtype.inexact else 0], shape) * (1 - 2j if dtype.is_complex else 1)
    tensor = to_tensor(of_values(values, dtype))
    assert_array_equal(reinterpret(from_tensor(tensor), dtype).values(), values)
    if dtype.torch:
        assert_array_equal(tensor.to(torch.complex128).numpy(), values)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e5m2, torch.float32, torch.int16])
def test_views_are_read_in_their_own_order(dtype):
    tensor = torch.arange(8).reshape(2, 4).to(dtype)
    for view in (tensor.T, tensor[:, 1::2], tensor[1, 2], tensor[:1].expand(3, 4)):
        assert_array_equal(from_tensor(view).values(), view.double().numpy())


def test_lazy_and_sparse_tensors_give_their_values():
    z = torch.tensor([1 + 2j], requires_grad=True)
    assert from_tensor(z.conj()).values().tolist() == [1 - 2j]
    assert from_tensor(z.conj().imag).values().tolist() == [-2]
    assert from_tensor(torch.eye(2).to_sparse()).values().tolist() == [[1, 0], [0, 1]]


def test_a_host_tensor_is_not_copied():
    tensor = torch.ones(4, dtype=torch.bfloat16)
    assert from_tensor(tensor).codes.ctypes.data == tensor.data_ptr()


def test_only_the_usual_carrier_is_taken_for_a_format():
    assert reinterpret(as_array(np.ones(2, "u2")), DTYPES["bf16"]) is None
    assert reinterpret(as_array(np.ones(2, "f4")), DTYPES["hifloat8"]) is None


@pytest.mark.parametrize("value", [None, "text", [[1], [1, 2]], torch.empty(2, device="meta")])
def test_what_is_not_a_tensor_of_numbers_is_refused(value):
    with pytest.raises(BadInput):
        as_array(value)
