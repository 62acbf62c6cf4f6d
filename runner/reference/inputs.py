"""Draws a case's inputs on the host, rounded to their dtypes."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner import machine
from runner.dtypes import BF16, FP16, FP32, DType, dtype_named
from runner.errors import BadInput, CaseStopped, Problem, describe
from runner.expr.parse import Expression
from runner.shapes import Shape
from runner.spec.case import Case, Input
from runner.spec.dataflow import batch_size_names
from runner.spec.native import provided_names
from runner.spec.ranks import RANK, of_rank, on_rank
from runner.spec.seeds import seed_for
from runner.spec.validators import as_flag, as_form, as_format, as_layout, as_shape
from runner.spec.variant import LeftOut
from runner.tensors import formats
from runner.tensors.array import Array, View, of_values
from runner.tensors.coerce import as_array
from runner.tensors.definitions import Caller, called_by, widened_from
from runner.tensors.draws import Draws
from runner.tensors.files import is_raw, read_array, saved_strides
from runner.tensors.host_tensor import HostTensor, InputValues, each, items_of, labelled
from runner.tensors.torch_bridge import from_tensor, to_numpy, torch, torch_dtype
from runner.tensors.torch_functions import HOST, Library, for_torch, widened, working_in
from runner.tensors.varied_draws import VariedDraws


class LazyDict(dict[str, Any]):
    """Maps names to values, some of which are made only when they are first read."""

    def __init__(self, known: Mapping[str, Any], make: Callable[[str], Any]) -> None:
        super().__init__(known)
        self.make = make

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self.make(name))


class _Drawing(Library):
    """Evaluates an input's `values`, with the random functions taken from `draws`."""

    draws: Draws

    def resolve(self, symbol: str) -> Any:
        if not symbol.startswith("draw."):
            return super().resolve(symbol)

        def draw(*args: Any, **options: Any) -> torch.Tensor:
            values = getattr(self.draws, symbol.removeprefix("draw."))(*args, **options)
            return widened(as_array(values), torch.float64)

        return draw


_DRAWING = _Drawing()
_FOR_JUDGING = 4  # A golden, its noise and the results are taken to need this many times the inputs' memory.


def in_form(tensor: torch.Tensor, form: str) -> Any:
    return tensor if form == "tensor" else tensor.tolist() if form == "list" else to_numpy(tensor)


def numbers_of(value: Any) -> formats.Numbers:
    return as_array(value).values() if isinstance(value, torch.Tensor) else np.asarray(value)


def items_along(array: Array, axis: int, start: int, stop: int) -> Array:
    return Array(np.array(np.split(array.dense(), [start, stop], axis)[1], order="C"), array.dtype)


class Inputs:
    """Holds a case's constants and input tensors.

    `stored` takes the place of drawing, for the names that it has. So do a caller's own tensors, which are `given`, but
    a plan's variant still changes those.
    """

    def __init__(
        self, case: Case, seed: int, stored: InputValues | None = None, given: InputValues | None = None
    ) -> None:
        self.case, self.seed, self.given = case, seed, given or {}
        self.golden: Any = None  # A golden that has run ahead of the op waits here, and need not run again.
        self.result_keys: list[Any] = []  # These are the keys of the op's results, once it has run.
        self.constants = {name: for_torch(value) for name, value in case.values.items()}
        self.data: InputValues = {}
        # This says how the golden sees arrays, once that has been worked out.
        self.arrays_as_tensors: bool | None = None
        self.upstreams: InputValues = {}
        self.special_places: dict[str, formats.Numbers] = {}  # These say where each tensor has its `special` values.
        self.stored = of_rank(stored or {}, case.rank)
        self._of_ranks: dict[int, Inputs] = {}  # All the ranks' inputs that have been made so far share this table.
        self._make: Callable[[Case], Inputs] = functools.partial(Inputs, seed=seed, stored=stored)
        self.slicing: Any = ...  # This says how the golden is computed in slices, once that has been worked out.
        self.memory: dict[str, Any] = {}  # For each tensor, this is the memory in which the next call is to get it.
        # If a variant resized the inputs, this draws them as they were.
        self.at_the_old_sizes: Callable[[], Inputs] | None = None
        self._bytes = 0
        template = case.template
        # These names are null to a definition that stands for the op.
        self.constants |= dict.fromkeys(provided_names(template))
        if case.ranks:
            self.constants[RANK], self.slicing = case.rank, None
        self.states_dtype = any(
            "dtype" in names for names in (*(axis[0] for axis in template.axes), dict(template.lets))
        )
        with working_in(torch.float64):
            for name, let in template.lets:
                if name not in self.constants:
                    with self.errors_at(f"the let '{name}'", let.line):
                        self.constants[name] = HOST.evaluate(let, self.constants)
            scope = self._scope()
            for spec in template.inputs:
                with self.errors_at(f"the input '{spec.name}'", spec.line):
                    self.data[spec.name] = self.stored[spec.name] if stored else self._in_either_form(spec, scope)

    @functools.cached_property
    def tensors(self) -> dict[str, HostTensor]:
        """Returns each input by its name, and each item of a list by its own."""
        return dict(pair for name, item in self.data.items() for pair in labelled(name, item))

    def on_rank(self, rank: int) -> "Inputs":
        """Returns the inputs of any rank of this case, as that rank draws them."""
        if rank != self.case.rank and rank not in self._of_ranks:
            other = self._make(replace(self.case, rank=rank))
            self._of_ranks |= {self.case.rank: self, rank: other}
            other._of_ranks = self._of_ranks
        return self if rank == self.case.rank else self._of_ranks[rank]

    @property
    def of_all_ranks(self) -> InputValues:
        """Returns each rank's `data`, under the names that a dump has for them."""
        ranks = range(self.case.ranks)
        return {on_rank(name, rank): item for rank in ranks for name, item in self.on_rank(rank).data.items()}

    @property
    def elements(self) -> int:
        return sum(host.values.size for host in self.tensors.values())

    @property
    def has_arrays(self) -> bool:
        return any(host.form == "numpy" for item in self.data.values() for host in items_of(item))

    @property
    def float_dtype(self) -> DType:
        """Returns the case's dtype if it states a float, or else that of the first float input, or else fp32."""
        own: DType = self.case.values["dtype"]
        floats = (host.dtype for host in self.tensors.values() if host.dtype.inexact)
        return own if self.states_dtype and own.inexact else next(floats, FP32)

    @property
    def switches(self) -> dict[str, bool]:
        """Returns the switches that the case sets."""
        return {name: self.setting(value, as_flag) for name, value in self.case.template.switches}

    @property
    def batch_size(self) -> int:
        """Returns how many independent items the inputs under `batch` hold."""
        sizes = {}
        for name, axis in self.case.template.batch.items():
            for label, host in labelled(name, self.data.get(name, [])):
                shape = host.values.shape
                if not -len(shape) <= axis < len(shape):
                    raise CaseStopped(f"`batch`: '{label}' has the shape {list(shape)}, and so no axis {axis}")
                sizes[label] = shape[axis]
        if len(set(sizes.values())) > 1:
            raise CaseStopped(f"`batch`: the inputs hold different counts of items: {sizes}")
        return next(iter(sizes.values()), 0)

    def sliced(self, start: int, stop: int, axes: Mapping[str, int] | None = None) -> "Inputs":
        """Returns the same case with only some items along these axes of its inputs, or else of its batch."""

        def cut(axis: int, host: HostTensor) -> HostTensor:
            part = replace(host, values=items_along(host.values, axis, start, stop))
            return replace(part, view=host.view and View(part.carrier_shape, host.view.strides, host.view.offset))

        part, batch = copy.copy(self), axes or self.case.template.batch
        vars(part).pop("tensors", None)
        part._of_ranks, part._make = {}, lambda case: self.on_rank(case.rank).sliced(start, stop, axes)
        part.slicing = part.golden = None
        part.constants = self.constants | dict.fromkeys(batch_size_names(self.case.template), stop - start)
        part.data = {
            name: each(item, functools.partial(cut, batch[name])) if name in batch else item
            for name, item in self.data.items()
        }
        return part

    def replace_input(self, name: str, value: HostTensor | list[HostTensor]) -> None:
        self.data[name] = value
        vars(self).pop("tensors", None)

    def constant(self, name: str) -> Any:
        """Returns a copy of a constant, so that neither the op nor the golden can change what the other sees."""
        value = self.constants[name]
        return copy.deepcopy(value) if isinstance(value, list | dict | torch.Tensor | np.ndarray) else value

    @contextlib.contextmanager
    def errors_at(self, what: str, line: int) -> Iterator[None]:
        """Turns whatever is raised inside into the case's `error`, with the place in its file."""
        try:
            yield
        except CaseStopped:
            raise
        except Exception as error:
            file, line = self.case.template.file, line or self.case.template.line
            cause = f": {error}" if isinstance(error, BadInput) else f" raised {describe(error)}"
            raise CaseStopped(f"{what} ({file}:{line}){cause}", place=Problem(file, line, what + cause)) from error

    def setting(self, expression: Expression | None, convert: Callable[[Any], Any], default: Any = None) -> Any:
        """Returns the value of a key that may read the constants and the inputs."""
        if expression is None:
            return default
        with (
            self.errors_at(f"`{expression.text[:100]}`", expression.line),
            called_by(Caller(for_torch(self.float_dtype), rank=self.case.rank, ranks=self.case.ranks)),
        ):
            return convert(HOST.evaluate(expression, self._scope()))

    def upstream(self, output: str, shape: Shape, dtype: DType) -> HostTensor:
        assert self.case.template.grad
        spec, name = self.case.template.grad.upstream, f"upstream of {output}"
        if name not in self.upstreams:
            with self.errors_at("the upstream gradient", spec.line), working_in(torch.float64):
                self.upstreams[name] = self.stored.get(name) or self._host_tensor(
                    spec, name, self._scope(), shape, dtype
                )
        return items_of(self.upstreams[name])[0]

    def _scope(self, arrays_as_tensors: bool = False) -> LazyDict:
        def wide(host: HostTensor) -> Any:
            form = "tensor" if arrays_as_tensors and host.form == "numpy" else host.form
            return in_form(widened_from(widened(host.values, torch.float64), for_torch(host.dtype)), form)

        return LazyDict(self.constants, lambda name: each(self.data[name], wide))

    def _in_either_form(self, spec: Input, scope: LazyDict) -> HostTensor | list[HostTensor]:
        """Makes an input, which may use NumPy's functions or torch's on earlier inputs `as: numpy`."""
        try:
            return self._input(spec, scope)
        except (TypeError, AttributeError):
            if not self.has_arrays:
                raise
        return self._input(spec, self._scope(arrays_as_tensors=True))

    def _input(self, spec: Input, scope: LazyDict) -> HostTensor | list[HostTensor]:
        if spec.name in self.given and not (self.case.variant and spec.name in self.case.variant.changes):
            return self.given[spec.name]
        if not spec.each:
            return self._host_tensor(spec, spec.name, scope)
        columns = [HOST.evaluate(items, scope) for _, items in spec.each]
        columns = [column.tolist() if hasattr(column, "tolist") else list(column) for column in columns]
        if len(set(map(len, columns))) > 1:
            raise BadInput(f"the lists under `for` have different lengths: {[len(column) for column in columns]}")
        rows = [dict(zip(dict(spec.each), row, strict=True)) for row in zip(*columns, strict=True)]
        return [
            self._host_tensor(spec, f"{spec.name}[{i}]", LazyDict(row, scope.__getitem__)) for i, row in enumerate(rows)
        ]

    def _host_tensor(
        self, spec: Input, name: str, scope: LazyDict, shape: Shape | None = None, dtype: DType | None = None
    ) -> HostTensor:
        def value(expression: Expression | None, convert: Callable[[Any], Any], default: Any) -> Any:
            return default if expression is None else convert(HOST.evaluate(expression, scope))

        shape = value(spec.shape, as_shape, None) if shape is None else shape
        stated = dtype or value(spec.dtype, dtype_named, self.case.values["dtype"] if self.states_dtype else None)
        dtype = stated or FP32
        layout = value(spec.layout, lambda given: given, None)
        self._reserve(math.prod(shape or ()) * (3 * dtype.itemsize + 8))
        variant = self.case.variant
        change = variant.changes.get(spec.name) if variant else None
        stream = "every input" if change and change.same else name
        stream = on_rank(stream, self.case.rank) if self.case.ranks and not spec.replicated else stream
        seed = seed_for(self.seed, self.case.data_id, stream + (variant.salt if variant else ""))
        draws = VariedDraws(seed, shape or (), dtype, change) if change else Draws(seed, shape or (), dtype)
        given = items_of(self.given[name])[0] if name in self.given else None
        if given and isinstance(draws, VariedDraws):
            draws.given = given.values.values().reshape(-1)
        if given and change and (change.layout or change.unread):
            array = given.values
        elif spec.file:
            is_storage = is_raw(spec.file) and shape is not None and isinstance(layout, list | dict)
            place = as_layout(layout, shape or ()) if is_storage else ()
            array = read_array(spec.file, dtype if is_raw(spec.file) else stated, shape, *place, name=spec.tensor)
            if layout is None and (strides := saved_strides(spec.file, array)):
                layout = [strides, 0]
            array = Array(np.array(array.dense()), array.dtype)
            array = array if stated in (None, array.dtype) else of_values(array.values(), dtype)
        elif spec.values and not spec.draw:
            _DRAWING.draws = draws
            array = _broadcast(numbers_of(_DRAWING.evaluate(spec.values, scope)), shape, dtype)
        else:
            array = _drawn(draws, spec.draw, value(spec.values, tuple, None))
        if special := value(spec.special, lambda given: numbers_of(given).reshape(-1).tolist(), None):
            codes = np.array(array.codes, order="C")
            places = self.special_places[name] = draws.places_for(len(special), codes.size)
            codes.reshape(-1)[places] = formats.encode(np.array(special), array.dtype)
            array = Array(codes, array.dtype)
        if change and change.plant is not None and array.size:
            planted = draws.random.random(array.shape) < change.share
            planted.flat[-1] = True  # The last element is where padding lies.
            sentinel = formats.encode(np.array(change.plant), array.dtype)
            array = Array(np.where(planted, sentinel, array.codes), array.dtype)
        host = HostTensor(array, None, value(spec.form, as_form, "tensor"), value(spec.format, as_format, None))
        if "torch_npu" in self.case.template.mapped:  # A port gets the same values, in no format of the NPU's.
            host = replace(host, format=None)
        if given:
            host = replace(given, values=array)
        if change and change.layout:
            layout = _if_possible(change.layout, host.carrier_shape)
        if layout in (None, "contiguous"):
            return host.settled() if host.view else host
        view = View(host.carrier_shape, *as_layout(layout, host.carrier_shape))
        host = replace(host, view=view)
        self._reserve(0 if host.is_far else 2 * view.span * dtype.itemsize)
        return host if isinstance(layout, str) else host.settled()

    def _reserve(self, size: int) -> None:
        self._bytes += size
        if self.case.variant and self._bytes * _FOR_JUDGING > machine.memory():
            raise LeftOut(f"it is too large for this machine's {machine.memory() / 2**30:,.1f} GiB", "memory")
        if self._bytes > machine.memory():
            needed, there = (f"{count / 2**30:,.1f} GiB" for count in (self._bytes, machine.memory()))
            raise BadInput(f"the inputs and their copies need {needed} of memory, and this machine has {there}")


def _if_possible(layout: str, shape: Shape) -> str:
    try:
        as_layout(layout, shape)
    except BadInput as error:
        raise LeftOut(str(error), "nothing") from None
    return layout


def _broadcast(values: formats.Numbers, shape: Shape | None, dtype: DType) -> Array:
    if values.dtype.kind not in "biufc":
        raise BadInput(f"`values` must give numbers, not {str(values.tolist())[:60]}")
    codes = formats.encode(values, dtype)
    try:
        return Array(np.array(np.broadcast_to(codes, codes.shape if shape is None else shape), order="C"), dtype)
    except ValueError:
        raise BadInput(f"values of shape {list(codes.shape)} do not broadcast to {list(shape or ())}") from None


def _drawn(draws: Draws, draw: str | None, arguments: tuple[Any, Any] | None) -> Array:
    dtype = draws.dtype
    if draw is None or arguments is None:
        if not dtype.inexact:
            draw, arguments = "integers", (max(dtype.lowest, -9), min(dtype.largest, 9))
        else:
            draw, arguments = ("normal", (0, 1)) if dtype.lowest < 0 else ("uniform", (0.25, 4))
    if draw == "integers" or dtype not in (FP32, FP16, BF16):
        values = getattr(draws, draw)(*arguments)
        rounds = not dtype.inexact and draw != "integers"
        return of_values(np.rint(values).clip(dtype.lowest, dtype.largest) if rounds else values, dtype)
    tensor, start = torch.empty(draws.size, dtype=torch_dtype(dtype)), 0
    for block in draws.blocks(draw, *arguments):  # The blocks are in float32, from which torch rounds once.
        tensor[start : start + len(block)] = torch.from_numpy(block)
        start += len(block)
    return from_tensor(tensor.view(draws.shape))
