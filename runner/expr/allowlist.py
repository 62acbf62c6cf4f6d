"""Says what a name means. A dotted name is a key into these tables, never a chain of attributes."""

import enum
import re
from collections.abc import Iterable
from pathlib import Path

from runner.dtypes import SPELLINGS, find_dtype
from runner.errors import suggest


class Place(enum.Enum):
    """Says where an expression stands, which decides what it may name."""

    DATA = enum.auto()  # This is for let, where, shapes and dtypes.
    VALUES = enum.auto()  # An input's values may also name the draws, and imported modules.
    GOLDEN = enum.auto()  # A golden may name imported modules, but no draws.
    OP = enum.auto()  # An op may also name vendor operators, and anything that writes in place.


class Refused(ValueError):
    """Reports an expression that is not in the language, or that passes one of its limits."""


def _read_tables() -> dict[str, frozenset[str]]:
    _, *sections = re.split(r"^\[(.+)\]$", Path(__file__).with_name("allowlist.txt").read_text(), flags=re.MULTILINE)
    return {title: frozenset(names.split()) for title, names in zip(sections[::2], sections[1::2], strict=True)}


NAMESPACES = _read_tables()
ATTRIBUTES = NAMESPACES.pop("attributes")
METHODS = NAMESPACES.pop("methods") | ATTRIBUTES
_OP_METHODS = NAMESPACES.pop("op methods")
_CONSTANTS = NAMESPACES.pop("constants")
_RANDOM_METHODS = NAMESPACES.pop("random methods")
_COLLECTIVES = NAMESPACES.pop("torch.distributed")
_RANDOM_FUNCTIONS = [
    f"{space}.{name}"
    for space in ("torch", "torch.nn.functional")
    for name in sorted(NAMESPACES.pop(f"random {space}"))
]
_BARE_RANDOM = {symbol.rpartition(".")[2]: symbol for symbol in _RANDOM_FUNCTIONS}
_RANDOM_CODE = re.compile(
    "|".join(
        [rf"\b_{symbol.replace('.', '__')}\(" for symbol in _RANDOM_FUNCTIONS]
        + [rf"\.{name}\(" for name in _RANDOM_METHODS]
    )
)

# These functions take numbers, lists and tensors alike.
GENERIC = frozenset(
    {"min", "max", "sum", "abs", "round", "prod", "any", "all", "int", "float", "bool"}
    | {"sqrt", "rsqrt", "exp", "log", "log2", "log10", "floor", "ceil"}
)
PLAIN_HELPERS = frozenset({"len", "range", "zip", "enumerate", "list", "tuple", "slice", "ceil_div", "running_sum"})
TENSOR_HELPERS = frozenset(
    {"wide", "round_to", "encode", "decode", "pack_int4", "unpack_int4", "setitem", "dtype_of", "module", "widened"}
)
DRAWS = frozenset({"normal", "uniform", "integers", "bernoulli", "distinct", "partition", "outliers"})
CHANCES = frozenset({"choice", "between", "any_shape"})
GATHER = "helper.on_every_rank"  # `ranks.NAME` calls this.
LITERALS = {"true": True, "false": False, "null": None}

_MATH = ("sqrt", "exp", "log", "log2", "log10", "floor", "ceil", "prod")
_ROOT_ALIASES = {"np": "numpy", "F": "torch.nn.functional"}
_RANDOM = re.compile(r"^(rand|bernoulli|normal|uniform|multinomial|poisson$|exponential|rrelu|gumbel)|dropout")
_OUTSIDE = re.compile(r"^(save|load|from_file|manual_seed|seed$|print|warn$|set_|dump|init_)|_(save|dump)$")
_OUTSIDE_NAMESPACES = re.compile(r"c10d|profiler|debug|^prim$|^symm_mem$|^load_library$|^import_module$")
_NPU_MODULES = frozenset({"npu", "utils", "profiler", "distributed", "contrib", "testing", "torch", "os", "sys"})

_BARE = {
    **{
        name: f"{space}.{name}"
        for space in ("torch.special", "torch", "torch.nn.functional")  # Later ones win.
        for name in NAMESPACES[space]
    },
    **{name: f"torch.{name}" for name in ("sigmoid", "tanh")},
    **{name: f"generic.{name}" for name in GENERIC},
    **{name: f"helper.{name}" for name in PLAIN_HELPERS | TENSOR_HELPERS},
    **{name: f"math.{name}" for name in ("inf", "nan", "pi")},
    **{name: f"dtype.{dtype.name}" for name, dtype in SPELLINGS.items()},
}


def is_root(name: str, modules: frozenset[str]) -> bool:
    return name in ("torch", "numpy", "math", "torch_npu", "aclnn", *_ROOT_ALIASES) or name in modules


def is_bare(name: str) -> bool:
    return name in _BARE or find_dtype(name) is not None


def spellings(name: str) -> list[str]:
    """Returns the names under which a function's definition may stand.

    The first is that under which it would be filed.
    """
    root, _, rest = name.partition(".")
    if name in _BARE_RANDOM:
        return [name, _BARE_RANDOM[name]]
    if not rest:
        return [name, _BARE[name]] if _BARE.get(name, "").startswith("torch.") else [name]
    name = f"{_ROOT_ALIASES.get(root, root)}.{rest}"
    if name.startswith("torch.ops."):
        name = name.removesuffix(".default")
    return list(dict.fromkeys([re.sub(r"^torch\.ops\.npu\.", "torch_npu.", name), name]))


def bare_symbol(name: str, place: Place, called: bool, variables: frozenset[str], defined: Iterable[str] = ()) -> str:
    if called and name in GENERIC:  # A call int(x) converts, while int alone is a dtype.
        return f"generic.{name}"
    if name in DRAWS and place is Place.VALUES:
        return f"draw.{name}"
    if name in _BARE_RANDOM and place is Place.OP:
        return _BARE_RANDOM[name]
    if name in DRAWS and called:
        raise Refused(f"'{name}' draws random data, so it belongs under an input's `values`")
    if name in CHANCES:
        raise Refused(f"'{name}' is allowed only under `let`, in a case with `seeds`")
    # A call such as int32(n) types a number for a C function.
    if called and place is Place.OP and (typed := SPELLINGS.get(name)):
        return f"typed.{typed.name}"
    if symbol := _BARE.get(name):
        return _placed(symbol, place)
    if dtype := find_dtype(name):
        return f"dtype.{dtype.name}"
    if name.endswith("_") and name[:-1] in NAMESPACES["torch"]:
        return dotted_symbol(f"torch.{name}", place, frozenset())
    if called and _RANDOM.search(name):
        raise Refused(f"'{name}' is random; draw seeded data under an input's `values`, such as normal(0, 1)")
    if called:
        raise Refused(f"unknown function '{name}'{suggest(name, [*_BARE, *defined])}")
    hint = suggest(name, variables)
    if "did you mean" not in hint:
        hint += f" (text needs inner quotes: \"'{name}'\"; a module needs --import)"
    raise Refused(f"unknown name '{name}'{hint}")


def dotted_symbol(dotted: str, place: Place, modules: frozenset[str]) -> str:
    root, _, rest = dotted.partition(".")
    if root in modules and root not in ("torch", "numpy", "torch_npu"):
        if place is Place.DATA:
            raise Refused(
                f"'{dotted}': an imported module may be called only in `op`, `golden` and an input's `values`"
            )
        return f"module.{dotted}"
    if root == "aclnn":
        if "." in rest:
            raise Refused(f"'{dotted}' is no operator; aclnnAdd is written aclnn.Add")
        return _only_in_op(dotted, "is a device operator", place)
    dotted = f"{_ROOT_ALIASES.get(root, root)}.{rest}"
    space, _, name = dotted.rpartition(".")
    if root == "torch_npu" or dotted.startswith("torch.ops."):
        return _vendor_symbol(dotted, place)
    if space in ("torch", "numpy", "math") and name in ("inf", "nan", "pi"):
        return f"math.{name}"
    if root == "math":
        if rest not in _MATH:
            raise Refused(f"'{dotted}' is not a function that cases may call; math has {', '.join(_MATH)}")
        return f"generic.{rest}"
    if dotted == "torch.float8_e8m0fnu" and place is Place.OP:  # An input holds e8m0 as bytes, which an op may view so.
        return dotted
    if space == "torch" and name in SPELLINGS:
        return f"dtype.{SPELLINGS[name].name}"
    if space == "torch" and name in _CONSTANTS:
        return dotted
    if is_collective(dotted):
        return _only_in_op(dotted, "reaches other ranks", place)
    if space == "torch.Tensor":
        check_method(name, place)
        return dotted
    if dotted in _RANDOM_FUNCTIONS and place is Place.OP:
        return dotted
    # This is an operator such as _foreach_add.
    if space == "torch" and re.match(r"_[a-z]", name) and not _OUTSIDE.search(name[1:]):
        return _only_in_op(dotted, "writes in place", place) if name.endswith("_") else dotted
    known = NAMESPACES.get(space, frozenset())
    if name in known or name.removesuffix("_") in known:
        return _placed(dotted, place) if name in known else _only_in_op(dotted, "writes in place", place)
    if _RANDOM.search(name) or ".random" in dotted:
        raise Refused(f"'{dotted}' is random; draw seeded data under an input's `values`, such as normal(0, 1)")
    elsewhere = [f"{other}.{name}" for other, names in NAMESPACES.items() if name in names and root in other]
    hint = f"; did you mean '{elsewhere[0]}'?" if elsewhere else suggest(name, known)
    if _OUTSIDE.search(name) or not known:
        hint = "; cases cannot reach files, processes or the network. Bring your own code with --import"
    raise Refused(f"'{dotted}' is not a function that cases may call{hint}")


def check_method(name: str, place: Place) -> None:
    if name in METHODS or (name in _RANDOM_METHODS and place is Place.OP):
        return
    if name in _OP_METHODS or (name.endswith("_") and name[:-1] in METHODS):
        _only_in_op(f".{name}", "writes in place" if name.endswith("_") else "touches the device's memory", place)
        return
    if _RANDOM.search(name):
        raise Refused(f"'.{name}' is random; draw seeded data under an input's `values`, such as normal(0, 1)")
    raise Refused(f"'.{name}' is not a tensor method that cases may call{suggest(name, METHODS)}")


def is_random(code: str) -> bool:
    """Returns whether checked code calls one of torch's random functions."""
    return _RANDOM_CODE.search(code) is not None


def is_collective(symbol: str) -> bool:
    return symbol.startswith("torch.distributed.") and symbol.removeprefix("torch.distributed.") in _COLLECTIVES


def needs_npu(symbol: str) -> bool:
    return symbol.startswith(("torch_npu.", "torch.ops.npu."))


def _placed(symbol: str, place: Place) -> str:
    return _only_in_op(symbol, "leaves memory unwritten", place) if symbol.startswith("torch.empty") else symbol


def _only_in_op(symbol: str, reason: str, place: Place) -> str:
    if place is not Place.OP:
        raise Refused(f"'{symbol}' {reason}, so only `op` may use it; write the plain formula here")
    return symbol


def _vendor_symbol(dotted: str, place: Place) -> str:
    parts = dotted.split(".")
    if parts[0] == "torch_npu":
        name = parts[1].lstrip("_")
        is_overload = name.startswith("npu_") and parts[2:] == ["out"]
        allowed = len(parts) == (3 if is_overload or name in ("Format", "atb") else 2) and name not in _NPU_MODULES
    else:
        name = parts[min(3, len(parts) - 1)].lstrip("_")
        allowed = len(parts) in (4, 5) and not _OUTSIDE_NAMESPACES.search(parts[2])
    if not allowed or (_OUTSIDE.search(name) and (parts[0] == "torch_npu" or parts[2:3] == ["aten"])):
        raise Refused(f"'{dotted}' is not an operator that cases may call: no files or processes")
    return _only_in_op(dotted, "is a device operator", place)
