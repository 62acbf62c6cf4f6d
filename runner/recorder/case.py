"""Writes one operator call as the document of a case."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import torch
import yaml

from runner.dtypes import FP32, find_dtype
from runner.expr.allowlist import NAMESPACES, Place, Refused
from runner.expr.parse import parse
from runner.expr.types import Scope
from runner.recorder.inputs import NotACase, dtype_of, format_of, layout_of, values_of
from runner.recorder.operators import Operator, variable_name
from runner.recorder.store import TensorStore
from runner.tensors.torch_bridge import tensors_in

ITS_OWN_GOLDEN = "it has no narrow float, so on a CPU its golden is the very kernel under test"

# A case has these names already, or the text that is written here uses them.
_TAKEN = frozenset({"dtype", "got", "out", "mode", "seed", "defined", "torch", "wide", "normal", "abs", "inf", "nan"})
_DESCRIBING = ("shape", "dtype", "layout", "format")
_PRODUCTS = re.compile(r"mm|mv|conv|linear|attention|matmul|einsum|rnn|lstm")
_SEQUENCES = (list, tuple)
_PLACEMENT = ("device", "layout", "pin_memory", "non_blocking")  # The run decides these.
_PICKING = ("aten.sort", "aten.topk", "aten.kthvalue", "aten.median", "aten.nanmedian", "aten.mode")


def leaves(value: Any) -> list[Any]:
    """Returns the items of nested lists and tuples, in order."""
    if not isinstance(value, _SEQUENCES):
        return [value]
    found = []
    for item in value:
        if isinstance(item, _SEQUENCES):
            found += leaves(item)
        else:
            found.append(item)
    return found


class _Row(dict[str, Any]):
    """Marks a mapping that is to be written on one line."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Writes YAML, in C where that is available, because the model waits while a case is written."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(_Row, lambda dumper, row: dumper.represent_mapping("tag:yaml.org,2002:map", row, True))
_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))


def case_text(document: dict[str, Any]) -> str:
    """Writes a case as YAML, with a line for each input and output."""
    tables = {
        key: {name: _Row(item) if isinstance(item, dict) else item for name, item in document[key].items()}
        for key in ("inputs", "outputs")
        if key in document
    }
    return yaml.dump(document | tables, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


class CaseDraft:
    """Builds the case of one call, or raises NotACase. Make it before the call, while the inputs are unchanged."""

    def __init__(self, operator: Operator, given: dict[str, Any]) -> None:
        self.operator, self.given = operator, given
        self.tensors: dict[str, torch.Tensor] = {}
        self.values: dict[str, torch.Tensor] = {}  # These are the same tensors, or copies that keep their old values.
        self.names: dict[int, str] = {}  # The key is a tensor's identity.
        self.also_overwritten: list[str] = []  # The call overwrote these, though the operator does not say so.
        self._inputs: dict[str, dict[str, Any]] = {}
        self._grad: dict[str, Any] = {}
        self.upstreams: dict[int, torch.Tensor] = {}
        for parameter, value in given.items():
            self._name_tensors(parameter, value)
        self._switches = _switches(operator, list(self.tensors.values()))
        self._spell()

    def _spell(self) -> None:
        """Spells the arguments and checks the op's text, as one case that cannot load would stop the whole folder."""
        self._words = {name: self._text(value) for name, value in self.given.items() if not self._is_placement(name)}
        module = self.operator.symbol.partition(".")[0]
        try:
            parse(self._op(None), Scope(Place.OP, frozenset(self.tensors), frozenset([module])))
        except Refused as error:
            raise NotACase(str(error)) from None

    def add_input(self, name: str, tensor: torch.Tensor) -> None:
        self.names[id(tensor)], self.tensors[name], self.values[name] = name, tensor, tensor
        table = {"shape": list(tensor.shape), "dtype": dtype_of(tensor.dtype).name, "layout": layout_of(tensor)}
        table["format"] = format_of(tensor)
        self._inputs[name] = {key: value for key, value in table.items() if value is not None}

    def overwritten(self) -> list[str]:
        tensors = tensors_in([self.given.get(name) for name in self.operator.overwritten(self.given)])
        names = {self.names[id(tensor)] for tensor in tensors}
        return [name for name in self.tensors if name in names or name in self.also_overwritten]

    def keep_values(self, names: Iterable[str]) -> None:
        self.values |= {name: self.tensors[name].detach().to("cpu", copy=True) for name in names}

    def add_values(self, store: TensorStore, store_floats: bool) -> None:
        """Adds the inputs' values. Without this, the document does not say what the inputs hold."""
        read = tensors_in([value for name, value in self.given.items() if name not in self.operator.unread])
        for name in dict.fromkeys(self.names[id(tensor)] for tensor in read):
            table = {key: value for key, value in self._inputs[name].items() if key in _DESCRIBING}
            self._inputs[name] = table | values_of(self.values[name].detach(), store, store_floats)
        if len(self.upstreams) == 1:  # A case has room for only one.
            self._grad["upstream"] = values_of(next(iter(self.upstreams.values())), store, store_floats)

    def add_gradients(self, inputs: Iterable[int], upstreams: dict[int, torch.Tensor]) -> None:
        """Adds the backward pass.

        `inputs` has the identities of the inputs with a gradient, and `upstreams` is keyed by the result's position.
        """
        self._grad, self.upstreams = {"wrt": [self.names[key] for key in inputs]}, upstreams

    def described(self) -> dict[str, Any]:
        """Returns the inputs as a record describes them."""
        return {
            name: {"layout": "contiguous"} | {key: table[key] for key in ("shape", "dtype", "layout") if key in table}
            for name, table in self._inputs.items()
        }

    def document(self, results: list[Any] | None) -> dict[str, Any]:
        """Returns the case without its name and description. `results` is None while the call has not returned."""
        tensors = tensors_in([list(self.tensors.values()), results])
        floats = [dtype_of(tensor.dtype) for tensor in tensors if tensor.is_floating_point()]
        dtype = next((kind for kind in floats if kind.bits == 16), floats[0] if floats else None)
        data: dict[str, Any] = {"op": self._op(results)} | ({"dtype": dtype.name} if dtype else {})
        if self._inputs:
            data["inputs"] = {
                name: {key: value for key, value in table.items() if (key, value) != ("dtype", data.get("dtype"))}
                for name, table in self._inputs.items()
            }
        if overwritten := self.overwritten():
            data["mutates"] = overwritten
        if self._switches:
            data["switches"] = self._switches
        usual = (dtype or FP32).name
        if self.operator.name == "aten._to_copy" and results and results[0].is_floating_point():
            data["golden"] = "wide(self)"  # The op's own text would narrow the golden too.
        elif self._names_narrow_dtype(data["op"]):
            usual = ""  # The golden comes out in that dtype, which a case allows only where its outputs state it.
        outputs = [self._output(result, usual, len(results)) for result in results] if results else []
        names = ["out"] if len(outputs) == 1 else [f"out{i}" for i in range(len(outputs))]
        if any(outputs) or self._grad:
            data["outputs"] = dict(zip(names, outputs, strict=True))
        if self._grad:
            data["grad"] = self._grad | {"of": [names[position] for position in sorted(self.upstreams)]}
        if results is not None and all(kind.bits == 64 for kind in floats):
            data["skip"] = {"reason": ITS_OWN_GOLDEN, "when": "device == 'cpu' and not defined"}
        return data | (self._with_ties(results) if results else {})

    def _name_tensors(self, parameter: str, value: Any) -> None:
        for index, tensor in enumerate(tensors_in(value)):
            if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
                raise NotACase("it takes a sparse, nested or quantised tensor")
            name = variable_name(parameter) + (f"_{index}" if isinstance(value, list | tuple) else "")
            while name in self.tensors or name.rstrip("0123456789") in _TAKEN:
                name += "_in"
            if id(tensor) not in self.names:
                self.add_input(name, tensor)

    def _is_placement(self, name: str) -> bool:
        if name == "layout" and self.given[name] not in (None, torch.strided) and self._is_keyword(name):
            raise NotACase("it makes a sparse tensor")
        return name in _PLACEMENT and self._is_keyword(name) and self.operator.name.startswith("aten.")

    def _is_keyword(self, name: str) -> bool:
        return any(parameter.name == name and parameter.kwarg_only for parameter in self.operator.parameters)

    def _text(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            stays_on_host = value.is_cpu and not all(tensor.is_cpu for tensor in self.tensors.values())
            return self.names[id(value)] + (".cpu()" if stays_on_host else "")
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._text, value))}]"
        if isinstance(value, torch.dtype):
            return self._dtype_text(value)
        if isinstance(value, torch.memory_format):
            return str(value)
        if isinstance(value, torch.device) and self.tensors:
            return f"{next(iter(self.tensors))}.device"
        if value is None or isinstance(value, bool | int | float | complex | str):
            return repr(value)
        raise NotACase(f"cases cannot give it a {type(value).__name__}")

    def _dtype_text(self, dtype: torch.dtype) -> str:
        """Spells a dtype so that it widens along with the inputs, as the golden is this very text."""
        if dtype.is_floating_point and self.operator.name != "aten._to_copy":
            for name, tensor in self.tensors.items():
                if tensor.dtype == dtype:
                    return f"{name}.dtype"
            if dtype == torch.float32:
                return "wide(0).dtype"
        return dtype_of(dtype).name

    def _names_narrow_dtype(self, op: str) -> bool:
        names = (find_dtype(word) for word in re.findall(r"[ =(](\w+)[,)]", op) if word not in self.tensors)
        return any(dtype and dtype.inexact for dtype in names)

    def _op(self, results: list[Any] | None) -> Any:
        operator, words = self.operator, dict(self._words)
        symbol = operator.symbol
        if self.given.get("half_to_float") and "softmax" in operator.name:  # The CPU lacks this form.
            return f"torch.{operator.short_name[1:]}({words['self']}, {words['dim']}, dtype=wide(0).dtype)"
        if not self.tensors and operator.name.startswith("aten."):
            if operator.short_name not in NAMESPACES["torch"]:
                raise NotACase("it takes no tensor, so a case cannot say on which device it runs")
            symbol = f"torch.{operator.short_name}"  # Under this name, a case makes the tensor on the device.
            if results:
                words["dtype"] = self._dtype_text(results[0].dtype)
        return self._call(symbol, words)

    def _call(self, symbol: str, words: dict[str, str]) -> str:
        """Spells the call. An argument goes by position if all those before it are given."""
        leading = itertools.takewhile(
            lambda parameter: parameter.name in words and not parameter.kwarg_only, self.operator.parameters
        )
        stars = {parameter.name: "*" * getattr(parameter, "is_starred", False) for parameter in leading}
        arguments = [stars[name] + text if name in stars else f"{name}={text}" for name, text in words.items()]
        return f"{symbol}({', '.join(arguments)})"

    def _output(self, result: Any, usual: str, count: int) -> str | dict[str, str] | None:
        """Describes a result. An empty result among several is a placeholder, which each device fills its own way."""
        if result is None or (count > 1 and isinstance(result, torch.Tensor) and result.numel() == 0):
            return "ignore"
        if isinstance(result, torch.Tensor) and (result.is_floating_point() or result.is_complex()):
            name = dtype_of(result.dtype).name
            return None if name == usual else {"dtype": name}
        return None

    def _with_ties(self, results: list[Any]) -> dict[str, Any]:
        """Returns the keys that judge indices by what they select, where equal values may come in any order."""
        operator, given = self.operator, self.given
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


def _switches(operator: Operator, tensors: list[torch.Tensor]) -> dict[str, bool]:
    """Returns the switches that let a product be less exact, and that the model or its device's default has on."""
    kind = next((tensor.device.type for tensor in tensors if not tensor.is_cpu), "cpu")
    if kind not in ("cuda", "npu") or (operator.is_stock and not _PRODUCTS.search(operator.name)):
        return {}
    if kind == "cuda":
        matmul = torch.backends.cuda.matmul
        products, convolutions = matmul.allow_tf32, torch.backends.cudnn.allow_tf32
        reduced = matmul.allow_fp16_reduced_precision_reduction or matmul.allow_bf16_reduced_precision_reduction
    else:
        runtime = getattr(torch, kind)
        products, convolutions, reduced = runtime.matmul.allow_hf32, runtime.conv.allow_hf32, False
    tf32 = (convolutions if "conv" in operator.name else products) if operator.is_stock else products or convolutions
    return {name: True for name, is_on in (("tf32", tf32), ("reduced_accumulation", reduced)) if is_on}
