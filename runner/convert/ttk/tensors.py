"""The tensors of one of TTK's rows, whose description is spread over several columns, as inputs."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from runner.convert.ttk.cells import Unconvertible, as_code, as_number
from runner.dtypes import DType, dtype_named
from runner.errors import BadInput
from runner.shapes import Shape, contiguous_strides
from runner.spec.validators import as_format, as_layout, as_shape, whole

_DEFAULT_RANGE = (-2, 2)
# Each column, with how deeply one tensor's entry is nested.
_DEPTHS = {
    "tensor_dtypes": 0,
    "tensor_formats": 0,
    "tensor_view_offsets": 0,
    "tensor_view_strides": 1,
    "tensor_storage_shapes": 1,
    "input_data_ranges": 1,
}
COLUMNS = ("tensor_view_shapes", *_DEPTHS)


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: DType
    span: tuple[Any, ...]  # the least and the greatest value, then others that must appear; empty for the default
    placement: dict[str, Any]  # its `layout` and `format`

    def as_input(self, default: DType | None, values: Any, note: Callable[[str], None]) -> dict[str, Any]:
        dtype = {} if self.dtype is default else {"dtype": self.dtype.name}
        data = self._data(note) if values is None else {"values": _constant(values)}
        return {"shape": list(self.shape), **dtype, **data, **self.placement}

    def _data(self, note: Callable[[str], None]) -> dict[str, Any]:
        dtype, given = self.dtype.real, self.span or (None, None)
        ends = [usual if end is None else end for end, usual in zip(given[:2], _DEFAULT_RANGE, strict=True)]
        extras = [value for value in given[2:] if value is not None]
        low, high = (0 if math.isnan(end) else min(max(end, dtype.lowest), dtype.largest) for end in ends)
        if low > high:
            raise Unconvertible(f"input_data_ranges: {ends[0]} is above {ends[1]}; swap them")
        if not dtype.inexact:
            if any(end is not None and math.isfinite(end) and end not in (low, high) for end in given[:2]):
                note(f"input_data_ranges: a range was cut to what {dtype} holds")
            if unfit := [value for value in extras if not dtype.lowest <= value <= dtype.largest]:
                raise Unconvertible(f"input_data_ranges: {dtype} cannot hold {unfit[0]}")
            ends = [low, high] = [int(low), int(high)]
        data: dict[str, Any]
        if repr(float(ends[0])) == repr(float(ends[1])):
            data, bounds = {"values": _constant(ends[0])}, []
        else:
            data, bounds = _draw(self.dtype, low, high), ends if self.span else []
        size = math.prod(self.shape)
        if 0 < size < len(extras):
            note("input_data_ranges: a tensor is too small for all the values that must appear, and takes the first")
        # A tensor of a few elements would hold nothing but the ends of its range.
        special = list({repr(value): value for value in extras + bounds * (size >= 8)}.values())[:size]
        return data | ({"special": list(map(_constant, special))} if special else {})


Argument = Tensor | list[Tensor | None] | None


def _draw(dtype: DType, low: float, high: float) -> dict[str, Any]:
    if not dtype.inexact:
        return {"integers": [low, high]}
    if low <= -0.99 * dtype.largest and high >= 0.99 * dtype.largest:  # all the format's values: draw exponents too
        least, most = math.ceil(math.log10(dtype.tiny)), math.floor(math.log10(dtype.largest))
        return {"values": f"uniform(-1, 1) * 10 ** wide(integers({least}, {most}))"}
    return {"uniform": [low, high]}


def _constant(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_constant(item) for item in value]
    number = as_number(value)
    if not isinstance(number, int | float | complex):
        raise Unconvertible(f"attributes: a tensor's values must be numbers, not {value!r}")
    return as_code(number) if isinstance(number, complex) or not math.isfinite(number) else number


def read_tensors(cells: Mapping[str, Any], outputs: Collection[int]) -> list[Argument]:
    shapes = _entries(cells["tensor_view_shapes"], 1)
    sizes = [len(shape) if _depth(shape) > 1 else None for shape in shapes]
    spare = {index for index, shape in enumerate(shapes) if shape is None or index in outputs}
    columns = {name: _spread(name, cells.get(name), sizes, spare) for name in _DEPTHS}
    arguments: list[Argument] = []
    for index, (shape, size) in enumerate(zip(shapes, sizes, strict=True)):
        items = [
            None if one is None else _tensor(one, {name: column[index][item] for name, column in columns.items()})
            for item, one in enumerate([shape] if size is None else shape)
        ]
        arguments.append(items[0] if size is None else items)
    return arguments


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, tuple) else 0


def _entries(value: Any, depth: int) -> tuple[Any, ...]:
    """A cell may give one entry without the brackets of a list around it."""
    return value if _depth(value) > depth or value == () else (value,)


def _spread(column: str, value: Any, sizes: list[int | None], spare: set[int]) -> list[list[Any]]:
    """For each argument, the entries of its tensors. One entry serves for all; `spare` arguments need none."""
    depth, counts = _DEPTHS[column], [1 if size is None else size for size in sizes]
    entries = list(_entries(value, depth)) or [None]
    if _depth(value) == 1 and all(item is None for item in value):
        entries = [None]
    if len(entries) == 1:
        entries *= len(sizes)
    elif len(entries) == sum(counts) != len(sizes) and all(_depth(entry) <= depth for entry in entries):
        flat = iter(entries)
        return [[next(flat) for _ in range(count)] for count in counts]
    elif len(entries) > len(sizes) or not spare.issuperset(range(len(entries), len(sizes))):
        raise Unconvertible(
            f"{column} has {len(entries)} entries for {len(sizes)} tensor(s); give one, or one for each"
        )
    spread = []
    for entry, count in zip(entries + [None] * len(sizes), counts, strict=False):
        items = list(entry) if _depth(entry) > depth else [entry]
        if len(items) not in (1, count):
            raise Unconvertible(f"{column} has {len(items)} entries for a list of {count} tensor(s)")
        spread.append(items if len(items) == count else items * count)
    return spread


def _tensor(shape: Any, entries: dict[str, Any]) -> Tensor:
    def read(column: str, convert: Callable[[Any], Any], default: Any = None) -> Any:
        try:
            return default if entries[column] in (None, "") else convert(entries[column])
        except (BadInput, TypeError) as error:
            cause = error if isinstance(error, BadInput) else f"cannot use {entries[column]!r}"
            raise Unconvertible(f"{column}: {cause}") from None

    entries["tensor_view_shapes"] = shape
    shape, dtype = read("tensor_view_shapes", as_shape), read("tensor_dtypes", dtype_named)
    if shape is None or dtype is None:
        raise Unconvertible("a tensor needs both a shape in tensor_view_shapes and a dtype in tensor_dtypes")
    dense = contiguous_strides(shape)
    strides = read("tensor_view_strides", lambda given: as_layout([given or None, 0], shape)[0], dense)
    offset = read("tensor_view_offsets", lambda given: whole(given, "an offset"), 0)
    storage = read("tensor_storage_shapes", as_shape)
    reach = offset + 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if storage and all(shape) and reach > math.prod(storage):
        raise Unconvertible(f"the view {list(shape)} needs {reach} elements, and its storage {list(storage)} has fewer")
    layout = ({"strides": list(strides)} if strides != dense else {}) | ({"offset": offset} if offset else {})
    form = read("tensor_formats", lambda given: as_format(as_number(str(given).upper())), "ND")
    placement = ({"layout": layout} if layout else {}) | ({"format": form} if form != "ND" else {})
    return Tensor(shape, dtype, read("input_data_ranges", _range, ()), placement)


def _range(given: Any) -> tuple[Any, ...]:
    numbers = tuple(map(as_number, given))
    if not all(
        number is None or isinstance(number, float) or (isinstance(number, int) and abs(number) < 2**1023)
        for number in numbers
    ):
        raise BadInput(f"a range is (lo, hi) and any values that must appear, not {given!r}")
    return () if set(numbers) <= {None} else numbers * 2 if len(numbers) == 1 else numbers
