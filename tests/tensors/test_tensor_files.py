import os
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from runner.dtypes import DTYPES, dtype_named
from runner.errors import BadInput
from runner.tensors import formats, masks
from runner.tensors.array import of_values
from runner.tensors.files import read_array
from runner.tensors.torch_bridge import torch

pytestmark = pytest.mark.usefixtures("folder")


def read(name, dtype=None, *layout):
    return read_array(Path(name), dtype and dtype_named(dtype), *layout)


def write_raw(name, values, dtype):
    codes = of_values(values, dtype).codes.reshape(-1)
    (formats.pack_nibbles(codes) if dtype.bits == 4 else codes).tofile(name)


def some_values(dtype, count):
    values = np.random.default_rng(0).uniform(0.1, 1.7 if dtype.inexact else min(dtype.largest, 99), count)
    return of_values(
        values.round() if dtype.kind == "bool" else values * (1 - 2j if dtype.is_complex else 1), dtype
    ).values()


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
class TestRawFilesOfEveryFormat:
    def test_an_odd_count(self, dtype):
        values = some_values(dtype, 15).reshape(3, 5)
        write_raw("x.bin", values, dtype)
        assert_array_equal(read("x.bin", dtype, (3, 5)).values(), values)

    @pytest.mark.parametrize(
        ("shape", "strides", "offset"),
        [
            ((4,), (2,), None),
            ((3, 5), (1, 3), 1),
            ((2, 3), None, 7),
            ((3, 2), (0, 5), 3),
            ((), (), 19),
            ((0,), (1,), 0),
        ],
    )
    def test_a_view_of_a_larger_storage(self, dtype, shape, strides, offset):
        values = some_values(dtype, 20)
        write_raw("x.bin", values, dtype)
        places = torch.arange(20).as_strided(shape, strides or torch.empty(shape).stride(), offset).numpy()
        array = read("x.bin", dtype, shape, strides, offset)
        assert_array_equal(array.values(), values[places])
        assert_array_equal(array.read(1, array.size), values[places].reshape(-1)[1:])

    def test_a_wrong_size_gives_both_byte_counts(self, dtype):
        write_raw("x.bin", some_values(dtype, 8), dtype)
        for count in (6, 10):
            with pytest.raises(
                BadInput, match=rf"x.bin: expected {count * dtype.bits // 8} bytes.* {dtype.bits} bytes"
            ):
                read("x.bin", dtype, (count,))
        with pytest.raises(BadInput, match=rf"leaves its storage.* {10 * dtype.bits // 8} bytes.* {dtype.bits} bytes"):
            read("x.bin", dtype, (4,), (3,), 0)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ((None, (1,)), "strides need a shape"),
        (((2, 2), (1,)), "one for each dimension"),
        ((None, None, 9), "leaves its storage"),
        (((2**40, 2**40), (0, 0)), "no tensor can have"),
        (((1,), (2**62,)), "no tensor can have"),
    ],
)
def test_an_impossible_view_is_refused(layout, message):
    np.ones(4, "f4").tofile("x.bin")
    with pytest.raises(BadInput, match=message):
        read("x.bin", "fp32", *layout)


def test_a_raw_file_without_a_shape_is_flat_and_must_hold_whole_elements():
    Path("x.bin").write_bytes(bytes(6))
    assert read("x.bin", "fp16").shape == (3,)
    with pytest.raises(BadInput, match="6 bytes"):
        read("x.bin", "fp32")


def test_npy_files_in_any_byte_order_and_memory_order():
    values = np.arange(6.0).reshape(2, 3)
    for stored in (values.astype(">f2"), values.astype(">i8"), np.asfortranarray(values), values[0, 1], values[:0]):
        np.save("x.npy", stored)
        assert_array_equal(read("x.npy").values(), stored)


@pytest.mark.parametrize(
    ("stored", "dtype", "shape", "expected"),
    [
        (np.array([1, -2], ml_dtypes.bfloat16), "bf16", None, [1, -2]),
        (np.array([1, -2], ml_dtypes.float8_e5m2), "e5m2", None, [1, -2]),
        (np.array([[1, -2, 3]], ml_dtypes.int4), "int4", None, [[1, -2, 3]]),
        (np.array([0x3F80, 0xC000], ">u2"), "bf16", None, [1, -2]),
        (np.array(0x38, "u1"), "e4m3", None, 1),
        (np.array([0xE1, 0x07], "u1"), "int4", (3,), [1, -2, 7]),
        (np.array([[0x21, 0x03], [0x54, 0x06]], "u1"), "int4", (2, 3), [[1, 2, 3], [4, 5, 6]]),
        (np.array([0x21, 0x43, 0x65], "u1"), "int4", (2, 3), [[1, 2, 3], [4, 5, 6]]),
        (np.array([0x76543210], "i4"), "int4", None, range(8)),
        (np.array([1, -2], "i4"), "int4", (2,), [1, -2]),
        (np.array([[1, 2], [3, 4]], "f2"), "complex32", None, [1 + 2j, 3 + 4j]),
        (np.array([1, 2, 3, 4], "f2"), "complex32", None, [1 + 2j, 3 + 4j]),
        (np.array([0.1], "f8"), "bf16", None, [0.1]),
    ],
)
def test_a_typed_file_may_carry_another_formats_codes(stored, dtype, shape, expected):
    np.save("x.npy", stored)
    values = read("x.npy", dtype, shape).values()
    assert values.shape == np.shape(expected)
    assert_array_equal(values, expected)


def test_a_typed_file_is_reshaped_only_if_it_is_flat_or_a_storage():
    np.save("flat.npy", np.arange(6.0))
    np.save("x.npy", np.arange(6.0).reshape(2, 3))
    assert read("flat.npy", None, (3, 2)).shape == (3, 2)
    assert read("x.npy", None, (2,), (2,), 1).values().tolist() == [1, 3]
    with pytest.raises(BadInput, match=r"shape \[2, 3\], not \[3, 2\]"):
        read("x.npy", None, (3, 2))


def test_pt_files_hold_one_tensor():
    tensor = torch.arange(6.0).reshape(2, 3).bfloat16().T
    for saved in (tensor, {"y": tensor}, [tensor]):
        torch.save(saved, "x.pt")
        assert_array_equal(read("x.pt").values(), tensor.double().numpy())
    torch.save([tensor, tensor], "two.pt")
    with pytest.raises(BadInput, match="not one tensor"):
        read("two.pt")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_objects_are_never_unpickled():
    np.save("objects.npy", np.array([MakesAFolder()]), allow_pickle=True)
    torch.save(MakesAFolder(), "objects.pt")
    for name in ("bare.npy", "bare.pt"):
        Path(name).write_bytes(pickle.dumps(MakesAFolder()))
    for name in ("objects.npy", "objects.pt", "bare.npy", "bare.pt"):
        with pytest.raises(BadInput, match=f"{name}: it (cannot be read|.*never unpickled)"):
            read(name)
    assert not Path("unpickled").exists()


def test_a_file_that_cannot_be_read_is_named_with_the_cause():
    np.save("short.npy", np.ones(4))
    os.truncate("short.npy", 150)
    np.save("text.npy", np.array(["a"]))
    np.save("untyped.npy", np.ones(2, ml_dtypes.bfloat16))
    np.savez("several.npz", np.ones(4))
    Path("empty.pt").touch()
    os.mkfifo("pipe.bin")
    for name, cause in {
        "missing.bin": "No such file",
        "short.npy": "160 bytes.* 150 bytes",
        "text.npy": "cannot judge",
        "untyped.npy": "give their dtype",
        "several.npz": "not read",
        "empty.pt": "cannot be read",
        "pipe.bin": "plain file",
        ".": "plain file",
    }.items():
        with pytest.raises(BadInput, match=f"{name}: .*{cause}"):
            read(name, "fp32")


@pytest.mark.parametrize("dtype", ["fp16", "int4"])
def test_a_file_larger_than_memory_is_mapped(dtype):
    with open("huge.bin", "wb") as stream:
        stream.seek(2**40 - 2)
        stream.write(b"\x00\x3c")
    array = read("huge.bin", dtype)
    assert array.read(array.size - 2, array.size).tolist() == ([0, 1] if dtype == "fp16" else [-4, 3])


def test_spans_read_the_same_in_any_pieces():
    spans = masks.groups([0, 4, 4, 9, 10], (5, 1, 2))
    expected = np.repeat([False, True, False, True, True], 2)
    for start in range(10):
        for stop in range(start, 11):
            assert_array_equal(spans.read_codes(start, stop), expected[start:stop])
