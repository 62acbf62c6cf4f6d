"""This module reads the tensors of one of TTK's rows, whose description is spread over several columns."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, cast

from runner.convert.cells import Spelt, as_number, checked, depth_of, is_real
from runner.convert.refusal import Unconvertible
from runner.convert.tensors import Formula, Note, Tensor, TensorArgument, drawn_between, given_values, held_by
from runner.dtypes import DType, dtype_named
from runner.errors import BadInput
from runner.shapes import Shape, contiguous_strides
from runner.spec.validators import as_format, as_layout, as_shape, whole

Range = tuple[tuple[float, float], list[float]]  # A range has its ends, and other values that must appear.

_DEFAULT_ENDS = (-2, 2)
_ROOM_FOR_ENDS = 8  # A tensor with fewer elements would hold little but the ends of its range.
_NO_RANGE: Range = (_DEFAULT_ENDS, [])
# These formats are row-major, and only say what the dimensions mean. Torch's operators take the first kind for granted.
_CHANNELS_FIRST = ("ND", "NC", "NCL", "NCW", "NCHW", "NCDHW")
_OTHER_ORDERS = ("NLC", "NWC", "NHWC", "NDHWC", "HWCN", "DHWCN", "CHWN")
# This says how deeply one tensor's entry is nested, for each kind of column.
_DEPTHS = {"dtypes": 0, "formats": 0, "offsets": 0, "strides": 1, "storage": 1, "ranges": 1, "logical": 1}


@dataclass(frozen=True, eq=False)
class Columns:
    """This says what one kind of table calls the columns that describe tensors."""

    shapes: str
    dtypes: str
    formats: str = ""
    ranges: str = ""
    offsets: str = ""
    strides: str = ""
    storage: str = ""
    logical: str = ""  # This column has the shape before conversion to the format.

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in (self.shapes, *self.by_role.values()) if name)

    @functools.cached_property
    def by_role(self) -> dict[str, str]:
        """These are all the columns but that of the shapes."""
        return {column.name: getattr(self, column.name) for column in fields(self) if column.name != "shapes"}


VIEWS = Columns(
    "tensor_view_shapes",
    "tensor_dtypes",
    "tensor_formats",
    "input_data_ranges",
    "tensor_view_offsets",
    "tensor_view_strides",
    "tensor_storage_shapes",
)


def read_tensors(
    cells: Mapping[str, Any], columns: Columns, outputs: Collection[int], note: Note, keep_order: bool = False
) -> list[TensorArgument]:
    """Reads a row's tensors. With `keep_order`, a format such as NHWC stays, for an operator that reads it."""
    shapes = entries_of(cells[columns.shapes], 1)
    sizes = tuple([len(shape) if depth_of(shape) > 1 else None for shape in shapes])
    spare = frozenset([index for index, shape in enumerate(shapes) if shape is None or index in outputs])
    recipes = _recipes(columns, Spelt(tuple(map(cells.get, columns.by_role.values()))), sizes, spare)
    arguments: list[TensorArgument] = []
    for shape, size, own in zip(shapes, sizes, recipes, strict=True):
        pairs = zip([shape] if size is None else shape, own, strict=True)
        items = [None if given is None else recipe.tensor(given, note, keep_order) for given, recipe in pairs]
        arguments.append(items[0] if size is None else items)
    return arguments


@functools.lru_cache(maxsize=4096)
def _recipes(
    columns: Columns, cells: Spelt, sizes: tuple[int | None, ...], spare: frozenset[int]
) -> list[list["_Recipe"]]:
    """Returns the recipes of each argument's tensors. Rows that differ only in their shapes share these."""
    given = dict(zip(columns.by_role, cells.value, strict=True))

    @functools.cache
    def spread(role: str) -> list[list[Any]]:
        return _spread(columns.by_role[role], _DEPTHS[role], given[role], sizes, spare)

    def entry(index: int, item: int, role: str) -> Any:
        return None if given[role] is None else spread(role)[index][item]

    return [
        [_Recipe(columns, functools.partial(entry, index, item)) for item in range(1 if size is None else size)]
        for index, size in enumerate(sizes)
    ]


def with_values(argument: TensorArgument, values: Any, name: str) -> TensorArgument:
    """Returns the tensor, or each of a list, with the values that an attribute gives it."""
    if argument is None or values is None:
        return argument
    if isinstance(argument, Tensor):
        return replace(argument, data=given_values(values, argument.shape))
    each = list(values) if isinstance(values, tuple) else [values]
    if len(each) not in (1, len(argument)):
        raise Unconvertible(f"attributes: {len(each)} values for the {len(argument)} tensors of {name}")
    pairs = zip(argument, each * len(argument), strict=False)
    return [tensor and replace(tensor, data=given_values(value, tensor.shape)) for tensor, value in pairs]


def entries_of(value: Any, depth: int) -> tuple[Any, ...]:
    """Returns a cell's entries. A cell may give one entry without the brackets of a list around it."""
    return value if depth_of(value) > depth or value == () else (value,)


def _spread(column: str, depth: int, value: Any, sizes: Sequence[int | None], spare: frozenset[int]) -> list[list[Any]]:
    """Returns the entries of each argument's tensors. One entry serves for all, and `spare` arguments need none."""
    counts = [1 if size is None else size for size in sizes]
    entries = list(entries_of(value, depth)) or [None]
    if isinstance(value, tuple) and all(item is None for item in value):
        entries = [None]
    if len(entries) == 1:
        entries *= len(sizes)
    elif len(entries) == sum(counts) != len(sizes) and all(depth_of(entry) <= depth for entry in entries):
        flat = iter(entries)
        return [[next(flat) for _ in range(count)] for count in counts]
    elif len(entries) > len(sizes) or not spare.issuperset(range(len(entries), len(sizes))):
        raise Unconvertible(
            f"{column} has {len(entries)} entries for {len(sizes)} tensor(s); give one, or one for each"
        )
    spread = []
    for entry, count in zip(entries + [None] * len(sizes), counts, strict=False):
        items = list(entry) if depth_of(entry) > depth else [entry]
        if len(items) not in (1, count):
            raise Unconvertible(f"{column} has {len(items)} entries for a list of {count} tensor(s)")
        spread.append(items if len(items) == count else items * count)
    return spread


class _Recipe:
    """A recipe is all that a row says of one tensor but its shape.

    `entry` gives the tensor's part of the column for a role.
    """

    def __init__(self, columns: Columns, entry: Callable[[str], Any]) -> None:
        self._columns, self._entry = columns, entry
        # Each size has the keys for its values, and their notes.
        self._drawn: dict[int, tuple[dict[str, Any], list[str]]] = {}

    def tensor(self, given: Any, note: Note, keep_order: bool) -> Tensor:
        columns, read = self._columns, self._read
        shape, dtype = checked(columns.shapes, given, as_shape), self._dtype
        placement: dict[str, Any] = {}
        if self._is_view:
            strides = read("strides", lambda given: as_layout([given or None, 0], shape)[0], contiguous_strides(shape))
            offset = read("offsets", lambda given: whole(given, "an offset"), 0)
            placement = _layout(shape, strides, offset, read("storage", as_shape))
        form = self._format
        if form in _OTHER_ORDERS and not keep_order:
            note(f"{columns.formats}: {form} is row-major and only names the dimensions, so the op is not told of it")
        elif form not in _CHANNELS_FIRST:
            placement["format"] = form
            shape = read("logical", as_shape, shape)
        size = min(math.prod(shape), len(self._range[1]) + _ROOM_FOR_ENDS)  # A larger tensor is drawn no differently.
        if size not in self._drawn:
            notes: list[str] = []
            self._drawn[size] = _data(self._range, size, dtype, notes.append), notes
        data, notes = self._drawn[size]
        for text in notes:
            note(text)
        return Tensor(shape, dtype, data, placement)

    def _read(self, role: str, convert: Callable[[Any], Any], default: Any = None) -> Any:
        given = self._entry(role)
        return default if given in (None, "") else checked(self._columns.by_role[role], given, convert)

    @functools.cached_property
    def _dtype(self) -> DType:
        dtype: DType | None = self._read("dtypes", dtype_named)
        if dtype is None:
            shapes, dtypes = self._columns.shapes, self._columns.dtypes
            raise Unconvertible(f"a tensor needs both a shape in {shapes} and a dtype in {dtypes}")
        return dtype

    @functools.cached_property
    def _is_view(self) -> bool:
        return any(self._entry(role) for role in ("strides", "offsets", "storage"))

    @functools.cached_property
    def _format(self) -> str:
        return str(self._read("formats", _format_name, "ND"))

    @functools.cached_property
    def _range(self) -> Range:
        return cast(Range, self._read("ranges", read_range, _NO_RANGE))


def _format_name(given: Any) -> str:
    name = str(given).upper()
    return name if name in (*_CHANNELS_FIRST, *_OTHER_ORDERS) else as_format(as_number(name))


def _layout(shape: Shape, strides: Shape, offset: int, storage: Shape | None) -> dict[str, Any]:
    reach = offset + 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if storage and all(shape) and reach > math.prod(storage):
        raise Unconvertible(f"the view {list(shape)} needs {reach} elements, and its storage {list(storage)} has fewer")
    layout: dict[str, Any] = {}
    if strides != contiguous_strides(shape):
        layout["strides"] = list(strides)
    if offset:
        layout["offset"] = offset
    return {"layout": layout} if layout else {}


def read_range(given: Any) -> Range:
    numbers = tuple(map(as_number, given))
    if not all(number is None or is_real(number) for number in numbers):
        raise BadInput(f"a range is (lo, hi) and any values that must appear, not {given!r}")
    if set(numbers) <= {None}:
        return _NO_RANGE
    low, high, *extras = numbers * 2 if len(numbers) == 1 else numbers
    ends = (_DEFAULT_ENDS[0] if low is None else low, _DEFAULT_ENDS[1] if high is None else high)
    return ends, [value for value in extras if value is not None]


def _data(span: Range, size: int, dtype: DType, note: Note) -> dict[str, Any]:
    (ends, extras), is_stated = span, span is not _NO_RANGE
    low, high = held_by(dtype, ends, "input_data_ranges", note if is_stated else lambda _: None)
    if not dtype.inexact:
        if not all(map(math.isfinite, extras)):
            note("input_data_ranges: inf and nan are left out of a tensor of integers")
            extras = list(filter(math.isfinite, extras))
        if unfit := [value for value in extras if not dtype.lowest <= value <= dtype.largest]:
            raise Unconvertible(f"input_data_ranges: {dtype} cannot hold {unfit[0]}")
        ends = low, high
    data: dict[str, Any]
    if repr(float(ends[0])) == repr(float(ends[1])):
        data, bounds = {"values": ends[0]}, []
    else:
        data, bounds = _draw(dtype, low, high), list(ends) if is_stated else []
    if 0 < size < len(extras):
        note("input_data_ranges: a tensor is too small for all the values that must appear, and takes the first")
    special = list({repr(value): value for value in extras + bounds * (size >= _ROOM_FOR_ENDS)}.values())[:size]
    return data | {"special": special}


def _draw(dtype: DType, low: float, high: float) -> dict[str, Any]:
    largest = dtype.real.largest
    if dtype.inexact and low <= -0.99 * largest and high >= 0.99 * largest:
        # The range holds all the format's values, so the exponents are drawn too.
        exponents = {"least": math.ceil(math.log10(dtype.tiny)), "most": math.floor(math.log10(largest))}
        return {"values": Formula("uniform(-1, 1) * 10 ** wide(integers({least}, {most}))", exponents)}
    return drawn_between(dtype, low, high)
