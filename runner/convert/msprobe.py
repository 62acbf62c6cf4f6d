"""This module reads msprobe's `dump.json`, which records each operator call of a model's step."""

import functools
import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.convert.call import Argument, OrderedCall, writes_in_place
from runner.convert.cells import Code, as_code, as_number, as_whole, checked, field_of, is_real, shape_of, with_tuples
from runner.convert.choices import Choices, given_call, require_golden
from runner.convert.draft import Draft, is_name
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.source import Entry, Source
from runner.convert.tensors import Formula, Note, Tensor, drawn_between, held_by, result_dtype, tensors_in
from runner.convert.torch_signatures import signatures_of
from runner.convert.trial import add_mutated, allow_wider, has_wider, is_torch, tried
from runner.dtypes import DType, dtype_named
from runner.expr.allowlist import NAMESPACES
from runner.results.warning_codes import WarningCode

if TYPE_CHECKING:
    from runner.convert.meta_call import MetaCall

_NAMESPACES = {
    "Tensor": "torch.Tensor",
    "Torch": "torch",
    "Functional": "torch.nn.functional",
    "VF": "torch",
    "NPU": "torch_npu",
    "Aten": "torch.ops.aten",
}
_KEY = re.compile(r"(?P<prefix>\w+)\.(?P<api>[\w.]+)\.(?P<count>\d+)\.(?P<direction>forward|backward)", re.ASCII)
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "div": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_BITWISE = {"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_SIGNS |= _BITWISE | {"matmul": "@", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_IN_PLACE = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}
_IN_PLACE |= {name: f"bitwise_{name.replace('lsh', 'left_sh').replace('rsh', 'right_sh')}" for name in _BITWISE}
# These are Python's operators, which msprobe records by the names of their methods.
_OPERATORS = {
    **{f"__{name}__": f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    **{f"__r{name}__": f"({{1}}) {sign} {{0}}" for name, sign in _SIGNS.items()},
    **{f"__i{name}__": f"{{0}}.{_IN_PLACE.get(name, name)}_({{1}})" for name in _SIGNS},
    "__bool__": "bool({0})",
    "__neg__": "-{0}",
    "__invert__": "~{0}",
    "__getitem__": "{0}[{1}]",
    "__setitem__": "setitem({0}, {1}, {2})",
}
# Of a tensor that is spread over several ranks, msprobe records this rank's part.
_SPREAD = ("torch.distributed.tensor.DTensor", "torch.distributed._functional_collectives.AsyncCollectiveTensor")
_TENSORS = ("torch.Tensor", "torch.nn.Parameter", "Parameter", *_SPREAD)
_OWN_FRAME = re.compile(r"/msprobe/(core|pytorch)/")
_IGNORED_TARGET = -100  # This marks a label that a loss is to pass over. No label lies between it and 0.
_ITS_OWN_GOLDEN = {
    "reason": "it has no narrow float, so on a CPU its golden is the very kernel under test",
    "when": "device == 'cpu' and not defined",
}
_CUT_NORMAL = "normal({mean}, {std}).clamp({low}, {high})"


def is_dump(data: object) -> bool:
    return isinstance(data, dict) and "task" in data and isinstance(data.get("data"), dict)


def read(path: Path, dump: dict[str, Any]) -> Source:
    stated = Path(str(dump.get("dump_data_dir") or "dump_tensor_data"))
    folders = (path.parent / stated.name, path.parent / stated)  # A dump that was moved has its data beside it.
    folder = next((folder for folder in folders if folder.is_dir()), folders[0])
    calls, entries = dump["data"], []
    for number, key in enumerate(calls, 1):
        if not (key.endswith(".backward") and key.removesuffix("backward") + "forward" in calls):
            fill = functools.partial(_fill, dump, key, folder, path.with_name("stack.json"))
            entries.append(Entry(number, key.removesuffix(".forward"), fill))
    return Source(path, entries, "item")


def _functions(dump: Mapping[str, Any], key: str, choices: Choices) -> list[str]:
    """Returns the functions that the key may stand for. msprobe drops the `linalg.` or `atb.` from a name."""
    if dump.get("framework") not in (None, "pytorch"):
        raise Unconvertible(f"this dump is from {dump['framework']}; only torch calls are converted", Kind.UNSUPPORTED)
    parts = _KEY.fullmatch(key)
    if key.startswith("Module."):
        advice = "its calls are items of their own" if dump.get("level") == "mix" else "dump at level L1 or mix"
        raise Unconvertible(f"a module is no operator; {advice}", Kind.UNSUPPORTED)
    if not parts or parts["prefix"] not in _NAMESPACES:
        raise Unconvertible(f"only calls under {', '.join(_NAMESPACES)} are converted", Kind.UNSUPPORTED)
    if parts["direction"] == "backward":
        raise Unconvertible("a backward call needs its forward call, which is not in the dump", Kind.UNSUPPORTED)
    if "empty" in parts["api"]:
        raise Unconvertible("it leaves its result unwritten, so there is nothing to judge", Kind.UNSUPPORTED)
    space, name = _NAMESPACES[parts["prefix"]], parts["api"]
    if space == "torch_npu" and choices.is_defined(f"{space}.atb.{name}"):
        return [f"{space}.atb.{name}"]
    spaces = [candidate for candidate in (space, f"{space}.linalg") if name in NAMESPACES.get(candidate, ())]
    return [f"{namespace}.{name}" for namespace in spaces or [space]]


def _fill(dump: Mapping[str, Any], key: str, folder: Path, stack: Path, draft: Draft, choices: Choices) -> None:
    functions, record = _functions(dump, key, choices), dump["data"][key]
    reader = _Values(folder, choices, draft.note)
    results = reader.results(field_of(record, "output", list, []))
    api, arguments, trial = _as_it_ran(functions, reader.arguments(record), results, (stack, key), draft.note)
    if trial and trial.problem and not choices.op:
        raise Unconvertible(f"the call cannot be made again: {trial.problem}", Kind.UNSUPPORTED)
    if trial and trial.is_random and not choices.golden:
        raise Unconvertible("it draws random numbers, so it cannot be its own golden", Kind.UNSUPPORTED)
    draft.operator, call = api, OrderedCall(draft, arguments, choices.signatures(api))
    dtypes = [result.dtype if result else None for result in results or (trial.results if trial else [])]
    draft.set_dtype(dtype := result_dtype(call.values, dtypes, True, draft.note))

    def called(function: str, golden: bool = False) -> str:
        if function != api:
            return call.by_position(function, choices.signatures(function), golden)
        return _text(api, call, golden)

    draft.case["op"] = op = given_call(draft, choices.op or api, api, called)
    in_place = call.input_names(0) if arguments and writes_in_place(op.partition("(")[0]) else []
    add_mutated(draft, trial.written if trial and (trial.results or trial.written) else in_place + call.mutated)
    if choices.golden:
        draft.case["golden"] = given_call(draft, choices.golden, api, functools.partial(called, golden=True))
    elif trial and trial.returned:  # A dropout that is turned off could not be its own golden.
        draft.case["golden"] = trial.returned
    elif (choices.op or call.casts) and trial and "mutates" not in draft.case:
        draft.case["golden"] = called(api, golden=True)
    require_golden(draft, choices, "a dump holds no golden")
    if key.removesuffix("forward") + "backward" in dump["data"]:
        if not call.differentiated:
            draft.note("a backward call is left out, since no input of its forward call requires a gradient")
        else:
            draft.case["grad"] = call.differentiated
            draft.note("a backward call becomes `grad` of its forward call, with an upstream gradient that is drawn")
    if _needs_outputs(call, dtypes, dtype):
        draft.set_outputs([stated for stated in dtypes if stated])
    elif has_wider(dtype, dtypes):
        allow_wider(draft)
    if "mutates" in draft.case:
        draft.case["allow"] = {WarningCode.NO_CHANGE.value: "a model's own update may be too small to see"}
        draft.note("a call that writes in place allows `no-change`, since a model's own update may be too small to see")
    floats = [tensor for tensor in tensors_in([call.values, results]) if tensor.dtype.inexact]
    if (
        trial
        and not (choices.op or choices.golden or trial.returned)
        and all(tensor.dtype.real.bits == 64 for tensor in floats)
    ):
        draft.case["skip"] = dict(_ITS_OWN_GOLDEN)
        draft.note("a call with no narrow float is skipped on a CPU, where its golden is the very kernel under test")


def _as_it_ran(
    functions: list[str], arguments: list[Argument], results: list[Tensor | None], key: tuple[Path, str], note: Note
) -> tuple[str, list[Argument], "MetaCall | None"]:
    """Finds the function that gives the recorded results, and its arguments after autocast, which a dump hides."""
    if not is_torch(functions[0]):
        return functions[0], arguments, None
    trials = {function: _tried(function, arguments) for function in functions}
    dtype = results[0].dtype if results and results[0] else None
    if dtype and dtype.kind == "float" and not any(_gives(trial, dtype) for trial in trials.values()):
        cast = [replace(argument, value=_cast(argument.value, dtype)) for argument in arguments]
        again = {function: _tried(function, cast) for function in functions}
        if any(_gives(trial, dtype) for trial in again.values()):
            arguments, trials = cast, again
            note("a call's inputs are cast to the dtype of its result, as autocast must have done")

    def unlikeliness(function: str) -> tuple[bool, bool]:
        shapes = [[result and result.shape for result in side] for side in (trials[function].results, results)]
        return bool(trials[function].problem), shapes[0] != shapes[1]

    function, *others = sorted(functions, key=unlikeliness)
    for other in others:
        if unlikeliness(other) == unlikeliness(function) and trials[other].steps != trials[function].steps:
            line = _source_line(*key)
            named = [candidate for candidate in functions if f"{'.'.join(candidate.split('.')[-2:])}(" in line]
            if len(named) != 1 and not trials[function].problem:
                cause = f"it may be {function} or {other}, which differ here, and stack.json does not say which"
                raise Unconvertible(cause, Kind.UNSUPPORTED)
            function = (named or functions)[0]
    return function, arguments, trials[function]


def _tried(function: str, arguments: list[Argument]) -> "MetaCall":
    draft = Draft("", 0)
    return tried(draft, _text(function, OrderedCall(draft, arguments, signatures_of(function))))


def _gives(trial: "MetaCall", dtype: DType) -> bool:
    return not trial.problem and all(result.dtype is dtype for result in tensors_in(trial.results[:1]))


def _cast(value: Any, dtype: DType) -> Any:
    if isinstance(value, list):
        return [_cast(item, dtype) for item in value]
    return replace(value, dtype=dtype) if isinstance(value, Tensor) and value.dtype.kind == "float" else value


def _source_line(stack: Path, key: str) -> str:
    """Returns the model's line that made a call, which some versions list after a frame of msprobe's own.

    stack.json has the frames under the call's key, or else in a pair with the keys of all the calls that share them.
    """
    try:
        items = _parsed(stack, stack.stat().st_mtime_ns)
        frames = items.get(key) or next(frames for keys, frames in items.values() if key in keys)
        return str(next(frame for frame in frames if not _OWN_FRAME.search(frame)))
    except (OSError, ValueError, TypeError, AttributeError, StopIteration):
        return ""


@functools.lru_cache(maxsize=1)
def _parsed(path: Path, changed_at: int) -> Any:
    return json.loads(path.read_bytes())


def _needs_outputs(call: OrderedCall, results: list[DType | None], dtype: DType | None) -> bool:
    """Says whether the case's dtype does not say enough, because the float results differ or come from a cast."""
    floats = {result for result in results if result and result.inexact}
    if None in results or not floats:
        return False
    return floats != {dtype} or any(tensor.dtype is not dtype for tensor in tensors_in(call.values))


def _text(function: str, call: OrderedCall, golden: bool = False) -> str:
    method = function.rpartition(".")[2]
    if method not in _OPERATORS:
        return call.as_listed(function, golden)
    text = _OPERATORS[method]
    if len(call.codes) != text.count("{"):
        raise Unconvertible(f"{method} takes {text.count('{')} arguments, and the dump has {len(call.codes)}")
    operands = [as_code(code) for code in call.codes]
    if method.endswith("item__") and isinstance(call.values[1], tuple | list):  # The dump writes both as a list.
        operands[1] = f"tuple({operands[1]})"
    return text.format(*operands)


def _requires_grad(item: object) -> bool:
    if isinstance(item, list):
        return any(map(_requires_grad, item))
    return isinstance(item, dict) and bool(item.get("requires_grad"))


class _Values:
    """This reads the arguments and results that a dump has recorded."""

    def __init__(self, folder: Path, choices: Choices, note: Note) -> None:
        self.folder, self.choices, self.note = folder, choices, note

    def arguments(self, record: Mapping[str, Any]) -> list[Argument]:
        if not record.keys() & {"input_args", "input_kwargs"}:
            raise Unconvertible("its inputs were not dumped; let `data_mode` include them", Kind.UNSUPPORTED)
        given = [("", item) for item in field_of(record, "input_args", list, [])]
        for name, item in field_of(record, "input_kwargs", dict, {}).items():
            if not is_name(name):
                raise Unconvertible(f"'{name[:40]}' cannot be the name of an argument")
            if name not in ("device", "_stacklevel"):  # A case runs on the device of the run.
                given.append((name, item))
        return [Argument(name, self.value(item), bool(name), _requires_grad(item)) for name, item in given]

    def results(self, item: Any) -> list[Tensor | None]:
        """Reads the recorded results, with None for a result that is no tensor."""
        if isinstance(item, list):
            return [result for member in item for result in self.results(member)]
        if isinstance(item, dict) and item.get("type") in _TENSORS:
            return [Tensor(shape_of(item), checked("dtype", item.get("dtype"), dtype_named))]
        return [None]

    def value(self, item: Any) -> Any:
        if item is None:
            return None
        if isinstance(item, list):
            values = [self.value(member) for member in item]
            return values if any(tensors_in(values)) else tuple(values)
        if item == {}:
            raise Unconvertible("msprobe did not record one of its arguments, such as a device", Kind.UNSUPPORTED)
        kind, value = field_of(item, "type", str), with_tuples(item.get("value"))
        if kind in _TENSORS:
            return self._tensor(item)
        if kind == "torch.dtype" and re.fullmatch(r"None|\d{1,9}", str(value)):
            # msprobe gives this type to any argument called dtype.
            return None if str(value) == "None" else int(value)
        if kind == "torch.dtype":
            return checked("dtype", value, dtype_named)
        if kind == "torch.memory_format":
            return Code(f"torch.{_word(item.get('format') or value)}")
        if kind == "slice" and isinstance(value, tuple):
            return Code(f"slice({', '.join(map(as_code, value))})")
        if kind == "ellipsis":
            return Code("...")
        if kind in ("str", "torch.Size"):
            return value
        if re.match("u?int|float|bool", kind) and isinstance(as_number(value), int | float):
            return as_whole(value) if "int" in kind else as_number(value)
        raise Unconvertible(f"an argument of the type {kind[:40]} cannot be written in a case", Kind.UNSUPPORTED)

    def _tensor(self, item: Mapping[str, Any]) -> Tensor:
        shape = shape_of(item)
        dtype = checked("dtype", item.get("dtype"), dtype_named)
        if name := field_of(item, "data_name", str, "").removeprefix("-1"):  # The name -1 stands for no file.
            if (path := self.folder / Path(name).name).is_file():
                return Tensor(shape, dtype, {"file": self.choices.relative(path)})
            self.note(f"a tensor's file is not in {self.folder.name}/, so its values are drawn")
        return Tensor(shape, dtype, self._drawn(item, math.prod(shape), dtype))

    def _drawn(self, item: Mapping[str, Any], size: int, dtype: DType) -> dict[str, Any]:
        """Returns the keys that draw values with the recorded range, mean and norm."""
        ends = [as_number(item.get(key)) for key in ("Min", "Max")]
        if not size or not all(map(is_real, ends)):
            if size:
                self.note("a tensor has no recorded range, and takes the default draw")
            return {}
        self.note("values are drawn to match a tensor's recorded statistics; they are not the model's own")
        special = list({repr(end): end for end in ends if not math.isfinite(end)}.values())[:size]
        if special and dtype.inexact:
            ends += [as_number(item.get(f"{key}_except_inf_nan")) for key in ("Min", "Max")]
            finite = [end for end in ends if is_real(end) and math.isfinite(end)]
            if len(finite) < 2:
                self.note("a tensor with inf or nan has no recorded finite range, so one that holds -1 and 1 is drawn")
                finite += [-1, 1]
            ends = [min(finite), max(finite)]
        low, high = held_by(dtype, ends, "Min and Max", self.note)
        if dtype.is_complex:  # A complex tensor's statistics are those of its magnitudes.
            low = -abs(high)
        if low == _IGNORED_TARGET and dtype.name == "int64" and high >= 0:
            return drawn_between(dtype, 0, high) | {"special": [low]}
        if not dtype.inexact:
            return drawn_between(dtype, low, high)
        mean, norm = as_number(item.get("Mean")), as_number(item.get("Norm"))
        if dtype.kind != "float" or not all(is_real(number) and abs(number) < 1e150 for number in (mean, norm)):
            return drawn_between(dtype, low, high) | {"special": special}
        std = float(f"{math.sqrt(max(norm * norm / size - mean * mean, 0)):.4g}")
        if std == 0 and low < high:  # The spread was lost in the rounding of the norm.
            return drawn_between(dtype, low, high) | {"special": special}
        numbers = {"mean": mean, "std": std, "low": low, "high": high}
        return {"values": Formula(_CUT_NORMAL, numbers), "special": special}


def _word(value: object) -> str:
    word = str(value).removeprefix("torch.")
    if not is_name(word):
        raise Unconvertible(f"'{word[:40]}' is not one of torch's memory formats")
    return word
