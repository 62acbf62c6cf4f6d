import os
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.torch import save_file

from runner.dtypes import DTYPES, dtype_named
from runner.errors import BadInput
from runner.tensors import formats, masks
from runner.tensors.array import of_values
from runner.tensors.files import read_array, saved_strides, split_name
from runner.tensors.torch_bridge import torch

pytestmark = pytest.mark.usefixtures("folder")


def read(name, dtype=None, *layout):
    file, name = split_name(name)
    return read_array(Path(file), dtype and dtype_named(dtype), *layout, name=name)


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


@pytest.mark.parametrize("file", ["x.npz", "x.safetensors", "x.pt"])
def test_a_tensor_is_chosen_by_its_name(file):
    def save(tensors):
        if file == "x.npz":
            np.savez_compressed(file, **{name: tensor.numpy() for name, tensor in tensors.items()})
        else:
            (torch.save if file == "x.pt" else save_file)(tensors, file)

    save({"layer.0/weight:0": torch.arange(6.0).reshape(2, 3), "bias": torch.tensor([7, 8])})
    assert read(f"{file}:layer.0/weight:0").values().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (read(f"{file}:bias").values().tolist(), read(f"{file}:bias").dtype.name) == ([7, 8], "int64")
    with pytest.raises(BadInput, match=rf"2 tensors.* write {file}:NAME with one of .*bias"):
        read(file)
    with pytest.raises(BadInput, match="no tensor 'bais'; did you mean 'bias'"):
        read(f"{file}:bais")
    save({"only": torch.tensor([3.0])})
    assert read(file).values().tolist() == [3]


def test_named_tensors_in_formats_that_numpy_lacks():
    values = torch.tensor([1.0, -2.0])
    save_file({"a": values.bfloat16(), "b": values.to(torch.float8_e4m3fn)}, "x.safetensors")
    np.savez("x.npz", a=values.numpy().astype(ml_dtypes.bfloat16), b=np.ones(1))
    for array in (read("x.safetensors:a"), read("x.safetensors:b"), read("x.npz:a", "bf16")):
        assert (array.values().tolist(), array.dtype.bits < 32) == ([1, -2], True)


def test_a_nested_tensor_is_named_by_its_keys_and_indices():
    torch.save({"step": 3, "model": {"w": torch.ones(1)}, "args": [torch.zeros(1), torch.full([1], 2)]}, "x.pt")
    assert [read(f"x.pt:{name}").values().item() for name in ("model.w", "args.0", "args.1")] == [1, 0, 2]
    torch.save({"a.b": torch.ones(1), "a": {"b": torch.zeros(1)}}, "x.pt")
    with pytest.raises(BadInput, match="2 of its tensors go by the name"):
        read("x.pt:a.b")


def test_a_colon_elsewhere_is_part_of_the_path():
    for path in ("npu:0/x.npy", "12:30.bin", "old.pt:/x.bin"):
        assert split_name(path) == (path, None)
    np.save("x.npy", np.ones(1))
    with pytest.raises(BadInput, match="leave out ':y'"):
        read("x.npy:y")


def test_the_strides_of_a_pt_file_are_known():
    dense = torch.arange(24.0).reshape(4, 6).bfloat16()
    views = {"dense": dense, "transposed": dense.T, "sliced": dense[1:, ::2], "expanded": dense[0].expand(3, 6)}
    torch.save(views, "x.pt")
    strides = [saved_strides(Path("x.pt"), read(f"x.pt:{name}")) for name in views]
    assert strides == [None, (1, 6), (6, 2), (0, 1)]


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_objects_are_never_unpickled():
    np.save("objects.npy", np.array([MakesAFolder()]), allow_pickle=True)
    np.savez("objects.npz", np.array([MakesAFolder()]))
    torch.save(MakesAFolder(), "objects.pt")
    for name in ("bare.npy", "bare.pt"):
        Path(name).write_bytes(pickle.dumps(MakesAFolder()))
    for name in ("objects.npy", "objects.npz", "objects.pt", "bare.npy", "bare.pt"):
        with pytest.raises(BadInput, match=f"{name}: it (cannot be read|.*never unpickled)"):
            read(name)
    assert not Path("unpickled").exists()


def test_a_file_that_cannot_be_read_is_named_with_the_cause():
    np.save("short.npy", np.ones(4))
    os.truncate("short.npy", 150)
    np.save("text.npy", np.array(["a"]))
    np.save("untyped.npy", np.ones(2, ml_dtypes.bfloat16))
    for name in ("damaged.npz", "damaged.safetensors", "x.pkl"):
        Path(name).write_bytes(b"something else")
    Path("empty.pt").touch()
    os.mkfifo("pipe.bin")
    for name, cause in {
        "missing.bin": "No such file",
        "short.npy": "160 bytes.* 150 bytes",
        "text.npy": "cannot judge",
        "untyped.npy": "give their dtype",
        "x.pkl": "not read",
        "damaged.npz": "cannot be read",
        "damaged.safetensors": "cannot be read",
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
