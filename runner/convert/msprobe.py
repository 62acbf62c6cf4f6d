"""msprobe's `dump.json`, which records each operator call of a model's step."""

import functools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.convert.call import Argument, OrderedCall, writes_in_place
from runner.convert.cells import Code, as_code, as_number, as_whole, checked, field_of, is_real, shape_of, with_tuples
from runner.convert.choices import Choices, given_call, require_golden
from runner.convert.draft import Draft, is_name
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.source import Entry, Source
from runner.convert.tensors import Formula, Note, Tensor, drawn_between, held_by, result_dtype, tensors_in
from runner.dtypes import DType, dtype_named

_NAMESPACES = {
    "Tensor": "torch.Tensor",
    "Torch": "torch",
    "Functional": "torch.nn.functional",
    "NPU": "torch_npu",
    "Aten": "torch.ops.aten",
}
_KEY = re.compile(r"(?P<prefix>\w+)\.(?P<api>[\w.]+)\.(?P<count>\d+)\.(?P<direction>forward|backward)", re.ASCII)
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "div": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_SIGNS |= {"matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_SIGNS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# Python's operators, which msprobe records by the names of their methods.
_OPERATORS = {
    **{f"__{name}__": f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    **{f"__r{name}__": f"({{1}}) {sign} {{0}}" for name, sign in _SIGNS.items()},
    **{f"__i{name}__": f"{{0}}.{name}_({{1}})" for name in ("add", "sub", "mul", "div", "pow")},
    "__itruediv__": "{0}.div_({1})",
    "__neg__": "-{0}",
    "__invert__": "~{0}",
    "__getitem__": "{0}[{1}]",
    "__setitem__": "setitem({0}, {1}, {2})",
}
_TENSORS = ("torch.Tensor", "torch.nn.Parameter", "Parameter")
_CUT_NORMAL = "normal({mean}, {std}).clamp({low}, {high})"


def is_dump(data: Any) -> bool:
    return isinstance(data, dict) and "task" in data and isinstance(data.get("data"), dict)


def read(path: Path, dump: dict[str, Any]) -> Source:
    stated = Path(str(dump.get("dump_data_dir") or "dump_tensor_data"))
    folders = (path.parent / stated.name, path.parent / stated)  # a dump that was moved has its data beside it
    folder = next((folder for folder in folders if folder.is_dir()), folders[0])
    calls, entries = dump["data"], []
    for number, key in enumerate(calls, 1):
        if not (key.endswith(".backward") and key.removesuffix("backward") + "forward" in calls):
            fill = functools.partial(_fill, dump, key, folder)
            entries.append(Entry(number, key.removesuffix(".forward"), fill))
    return Source(path, entries, "item")


def _function(dump: Mapping[str, Any], key: str) -> str:
    if dump.get("framework") not in (None, "pytorch"):
        raise Unconvertible(f"this dump is from {dump['framework']}; only torch calls are converted", Kind.UNSUPPORTED)
    parts = _KEY.fullmatch(key)
    if key.startswith("Module."):
        raise Unconvertible("a module is no operator; dump at level L1 or mix", Kind.UNSUPPORTED)
    if not parts or parts["prefix"] not in _NAMESPACES:
        raise Unconvertible(f"only calls under {', '.join(_NAMESPACES)} are converted", Kind.UNSUPPORTED)
    if parts["direction"] == "backward":
        raise Unconvertible("a backward call needs its forward call, which is not in the dump", Kind.UNSUPPORTED)
    if "empty" in parts["api"]:
        raise Unconvertible("it leaves its result unwritten, so there is nothing to judge", Kind.UNSUPPORTED)
    return f"{_NAMESPACES[parts['prefix']]}.{parts['api']}"


def _fill(dump: Mapping[str, Any], key: str, folder: Path, draft: Draft, choices: Choices) -> None:
    draft.operator = api = _function(dump, key)
    record = dump["data"][key]
    given = [("", item) for item in field_of(record, "input_args", list, [])]
    for name, item in field_of(record, "input_kwargs", dict, {}).items():
        if not is_name(name):
            raise Unconvertible(f"'{name[:40]}' cannot be the name of an argument")
        if name not in ("device", "_stacklevel"):  # a case runs on the device of the run
            given.append((name, item))
    reader = _Values(folder, choices, draft.note)
    arguments = [Argument(name, reader.value(item), bool(name), _requires_grad(item)) for name, item in given]
    call = OrderedCall(draft, arguments, choices.signatures(api))
    results = _result_dtypes(field_of(record, "output", list, []))
    draft.set_dtype(dtype := result_dtype(call.values, results, True, draft.note))
    method = api.rpartition(".")[2]

    def called(function: str, golden: bool = False) -> str:
        if function != api:
            return call.by_position(function, choices.signatures(function), golden)
        return _operation(method, call) if method in _OPERATORS else call.as_listed(api, golden)

    draft.case["op"] = op = given_call(draft, choices.op or api, api, called)
    in_place = method == "__setitem__" or (writes_in_place(op.partition("(")[0]) and not op.startswith("("))
    if choices.golden:
        draft.case["golden"] = given_call(draft, choices.golden, api, functools.partial(called, golden=True))
    elif (choices.op or call.casts) and not in_place and "npu" not in api:
        draft.case["golden"] = called(api, golden=True)
    require_golden(draft, choices, "a dump holds no golden")
    if mutated := call.input_names(0) if in_place and arguments else call.mutated:
        draft.case["mutates"] = mutated
    elif key.removesuffix("forward") + "backward" in dump["data"] and call.differentiated:
        draft.case["grad"] = call.differentiated
        draft.note("a backward call becomes `grad` of its forward call, with an upstream gradient that is drawn")
    if _needs_outputs(call, results, dtype):
        draft.set_outputs([one for one in results if one])


def _needs_outputs(call: OrderedCall, results: list[DType | None], dtype: DType | None) -> bool:
    """Whether the case's dtype does not say enough: the float results differ, or come from a cast."""
    floats = {one for one in results if one and one.inexact}
    if None in results or not floats:
        return False
    return floats != {dtype} or any(tensor.dtype is not dtype for tensor in tensors_in(call.values))


def _operation(method: str, call: OrderedCall) -> str:
    text = _OPERATORS[method]
    if len(call.codes) != text.count("{"):
        raise Unconvertible(f"{method} takes {text.count('{')} arguments, and the dump has {len(call.codes)}")
    operands = [as_code(code) for code in call.codes]
    if method.endswith("item__") and isinstance(call.values[1], tuple | list):  # the dump writes both as a list
        operands[1] = f"tuple({operands[1]})"
    return text.format(*operands)


def _requires_grad(item: Any) -> bool:
    if isinstance(item, list):
        return any(map(_requires_grad, item))
    return isinstance(item, dict) and bool(item.get("requires_grad"))


def _result_dtypes(items: list[Any]) -> list[DType | None]:
    """None for a result that is no tensor."""
    found = []
    for item in items:
        if isinstance(item, list):
            found += _result_dtypes(item)
        elif isinstance(item, dict) and item.get("type") in _TENSORS:
            found.append(checked("dtype", item.get("dtype"), dtype_named))
        else:
            found.append(None)
    return found


class _Values:
    """Reads recorded arguments."""

    def __init__(self, folder: Path, choices: Choices, note: Note) -> None:
        self.folder, self.choices, self.note = folder, choices, note

    def value(self, item: Any) -> Any:
        if item is None:
            return None
        if isinstance(item, list):
            values = [self.value(member) for member in item]
            return values if any(tensors_in(values)) else tuple(values)
        kind, value = field_of(item, "type", str), with_tuples(item.get("value"))
        if kind in _TENSORS:
            return self._tensor(item)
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
        if name := field_of(item, "data_name", str, "").removeprefix("-1"):  # which stands for no file
            if (path := self.folder / Path(name).name).is_file():
                return Tensor(shape, dtype, {"file": self.choices.relative(path)})
            self.note(f"a tensor's file is not in {self.folder.name}/, so its values are drawn")
        return Tensor(shape, dtype, self._drawn(item, math.prod(shape), dtype))

    def _drawn(self, item: Mapping[str, Any], size: int, dtype: DType) -> dict[str, Any]:
        """Values with the recorded range, mean and norm."""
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
        if not dtype.inexact:
            return drawn_between(dtype, low, high)
        mean, norm = as_number(item.get("Mean")), as_number(item.get("Norm"))
        if dtype.kind != "float" or not all(is_real(number) and abs(number) < 1e150 for number in (mean, norm)):
            return drawn_between(dtype, low, high) | {"special": special}
        std = float(f"{math.sqrt(max(norm * norm / size - mean * mean, 0)):.4g}")
        if std == 0 and low < high:  # lost in the rounding of the norm
            return drawn_between(dtype, low, high) | {"special": special}
        numbers = {"mean": mean, "std": std, "low": low, "high": high}
        return {"values": Formula(_CUT_NORMAL, numbers), "special": special}


def _word(value: Any) -> str:
    word = str(value).removeprefix("torch.")
    if not is_name(word):
        raise Unconvertible(f"'{word[:40]}' is not one of torch's memory formats")
    return word
