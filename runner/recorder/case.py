"""One operator call, as the document of a case."""

import re
from typing import Any

import torch

from runner.dtypes import FP32, find_dtype
from runner.expr.allowlist import NAMESPACES, Place, Refused
from runner.expr.parse import parse
from runner.expr.types import Scope
from runner.recorder.inputs import NotACase, dtype_of, format_of, layout_of, values_of
from runner.recorder.operators import Operator, variable_name
from runner.recorder.store import TensorStore

# Names that a case has already, or that the text written here uses.
_TAKEN = frozenset({"dtype", "got", "out", "mode", "seed", "defined", "torch", "wide", "normal", "exp", "inf", "nan"})
_SEQUENCES = (list, tuple)
_PLACEMENT = ("device", "layout", "pin_memory", "non_blocking")  # which the run decides
_PICKING = ("aten.sort", "aten.topk", "aten.kthvalue", "aten.median", "aten.nanmedian", "aten.mode")


def leaves(value: Any) -> list[Any]:
    """The items of nested lists and tuples, in order."""
    if not isinstance(value, _SEQUENCES):
        return [value]
    found = []
    for item in value:
        if isinstance(item, _SEQUENCES):
            found += leaves(item)
        else:
            found.append(item)
    return found


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


class CaseDraft:
    """Make it before the call, while the inputs hold their old values. Raises NotACase."""

    def __init__(self, operator: Operator, given: dict[str, Any], store: TensorStore, store_floats: bool) -> None:
        self._operator, self._given = operator, given
        self._tensors: dict[str, torch.Tensor] = {}
        self._names: dict[int, str] = {}
        for parameter, value in given.items():
            self._name_tensors(parameter, value)
        self._words = {name: self._text(value) for name, value in given.items() if not self._is_placement(name)}
        self._check(self._op(None))
        read = {id(one) for name, value in given.items() if name not in operator.unread for one in tensors_in(value)}
        self._inputs = {}
        for name, tensor in self._tensors.items():
            table = {"shape": list(tensor.shape), "dtype": dtype_of(tensor.dtype).name, "layout": layout_of(tensor)}
            table["format"] = format_of(tensor)
            values = values_of(tensor.detach(), store, store_floats) if id(tensor) in read else {}
            self._inputs[name] = {key: value for key, value in table.items() if value is not None} | values

    def document(self, results: list[Any] | None) -> dict[str, Any]:
        """All but the name and the description. `results` is None while the call has not returned."""
        tensors = tensors_in([list(self._tensors.values()), results])
        floats = [dtype_of(tensor.dtype) for tensor in tensors if tensor.is_floating_point()]
        dtype = next((one for one in floats if one.bits == 16), floats[0] if floats else None)
        data: dict[str, Any] = {"op": self._op(results)} | ({"dtype": dtype.name} if dtype else {})
        if self._inputs:
            data["inputs"] = {
                name: {key: value for key, value in table.items() if (key, value) != ("dtype", data.get("dtype"))}
                for name, table in self._inputs.items()
            }
        overwritten = tensors_in([self._given.get(name) for name in self._operator.overwritten(self._given)])
        if overwritten:
            data["mutates"] = [name for name, one in self._tensors.items() if any(one is two for two in overwritten)]
        usual = (dtype or FP32).name
        if self._operator.name == "aten._to_copy" and results and results[0].is_floating_point():
            data["golden"] = "wide(self)"  # the op's own text would narrow the golden too
        elif self._names_narrow_dtype(data["op"]):
            usual = ""  # the golden comes out in that dtype, which a case allows only where its outputs state it
        outputs = [self._output(result, usual, len(results)) for result in results] if results else []
        if any(outputs):
            data["outputs"] = {("out" if len(outputs) == 1 else f"out{i}"): one for i, one in enumerate(outputs)}
        if results is not None and all(one.bits == 64 for one in floats):
            reason = "it has no narrow float, so on a CPU its golden is the very kernel under test"
            data["skip"] = {"reason": reason, "when": "device == 'cpu' and not defined"}
        return data | (self._with_ties(results) if results else {})

    def _name_tensors(self, parameter: str, value: Any) -> None:
        for index, tensor in enumerate(tensors_in(value)):
            if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
                raise NotACase("it takes a sparse, nested or quantised tensor")
            name = variable_name(parameter) + (f"_{index}" if isinstance(value, list | tuple) else "")
            while name in self._tensors or name.rstrip("0123456789") in _TAKEN:
                name += "_in"
            if id(tensor) not in self._names:
                self._names[id(tensor)], self._tensors[name] = name, tensor

    def _is_placement(self, name: str) -> bool:
        if name == "layout" and self._given[name] not in (None, torch.strided) and self._is_keyword(name):
            raise NotACase("it makes a sparse tensor")
        return name in _PLACEMENT and self._is_keyword(name) and self._operator.name.startswith("aten.")

    def _is_keyword(self, name: str) -> bool:
        return any(one.name == name and one.kwarg_only for one in self._operator.parameters)

    def _text(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            stays_on_host = value.is_cpu and not all(one.is_cpu for one in self._tensors.values())
            return self._names[id(value)] + (".cpu()" if stays_on_host else "")
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._text, value))}]"
        if isinstance(value, torch.dtype):
            return self._dtype_text(value)
        if isinstance(value, torch.memory_format):
            return str(value)
        if isinstance(value, torch.device) and self._tensors:
            return f"{next(iter(self._tensors))}.device"
        if value is None or isinstance(value, bool | int | float | complex | str):
            return repr(value)
        raise NotACase(f"cases cannot give it a {type(value).__name__}")

    def _dtype_text(self, dtype: torch.dtype) -> str:
        """Spelt so that it widens along with the inputs, as the golden is this very text."""
        if dtype.is_floating_point and self._operator.name != "aten._to_copy":
            for name, tensor in self._tensors.items():
                if tensor.dtype == dtype:
                    return f"{name}.dtype"
            if dtype == torch.float32:
                return "wide(0).dtype"
        return dtype_of(dtype).name

    def _names_narrow_dtype(self, op: str) -> bool:
        names = (find_dtype(word) for word in re.findall(r"[ =(](\w+)[,)]", op) if word not in self._tensors)
        return any(dtype and dtype.inexact for dtype in names)

    def _op(self, results: list[Any] | None) -> str:
        operator, words = self._operator, dict(self._words)
        symbol = operator.symbol
        if self._given.get("half_to_float") and "softmax" in operator.name:  # a form that the CPU lacks
            return f"torch.{operator.short_name[1:]}({words['self']}, {words['dim']}, dtype=wide(0).dtype)"
        if not self._tensors and operator.name.startswith("aten."):
            if operator.short_name not in NAMESPACES["torch"]:
                raise NotACase("it takes no tensor, so a case cannot say on which device it runs")
            symbol = f"torch.{operator.short_name}"  # under this name a case makes it on the device
            if results:
                words["dtype"] = self._dtype_text(results[0].dtype)
        return self._call(symbol, words)

    def _call(self, symbol: str, words: dict[str, str]) -> str:
        arguments = [f"{name}={text}" if self._is_keyword(name) else text for name, text in words.items()]
        return f"{symbol}({', '.join(arguments)})"

    def _check(self, op: str) -> None:
        """One case that cannot be loaded would keep the whole folder from running."""
        try:
            parse(op, Scope(Place.OP, frozenset(self._tensors)))
        except Refused as error:
            raise NotACase(str(error)) from None

    def _output(self, result: Any, usual: str, count: int) -> str | dict[str, str] | None:
        """An empty one among several is a placeholder, which each kind of device fills in its own way."""
        if result is None or (count > 1 and isinstance(result, torch.Tensor) and result.numel() == 0):
            return "ignore"
        if isinstance(result, torch.Tensor) and (result.is_floating_point() or result.is_complex()):
            name = dtype_of(result.dtype).name
            return None if name == usual else {"dtype": name}
        return None

    def _with_ties(self, results: list[Any]) -> dict[str, Any]:
        """Where equal values may come in any order, the keys that judge the indices by what they select."""
        operator, given = self._operator, self._given
        if operator.name not in _PICKING or len(results) != 2 or operator.written or given.get("stable"):
            return {}
        if given["self"].dim() == 0 or results[1].numel() == 0:
            return {}
        source, dim = self._words["self"], operator.value_of("dim", given)
        chosen = f"{source}.gather({dim}, got.indices)"
        if results[1].dim() < given["self"].dim():
            chosen = f"{source}.gather({dim}, got.indices.unsqueeze({dim})).squeeze({dim})"
        order = f".sort({dim}).values" if given.get("sorted") is False else ""
        dtype = dtype_of(results[0].dtype).name
        words = {name: text for name, text in self._words.items() if name != "stable"}
        keys: dict[str, Any] = {
            "golden": {"values": f"{self._call(f'torch.{operator.short_name}', words)}[0]{order}"},
            "outputs": {
                "values": {"actual": f"got.values{order}"} if order else None,
                "indices": {"dtype": "int64", "actual": chosen + order, "expect": "values", "judge_as": dtype},
            },
        }
        if results[1].dim() == given["self"].dim() and results[1].shape[dim] > 1:
            keys["assert"] = [f"(got.indices.sort({dim}).values.diff(dim={dim}) > 0).all()"]
        return keys
