"""This program compiles a kernel's source with Numba. `machine_code` starts it, and loads what it makes."""

import contextlib
import ctypes
import hashlib
import math
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from runner.measure.machine_code import NAME, this_machine
from runner.storage import write_atomically

_DOUBLE, _I32, _I64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


def _primitive(result: Any, argument: Any, emit: Callable[..., Any]) -> Any:
    """Makes a function of one or two values of a type, which `emit` writes as LLVM instructions."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *values)

    def of_one(context: Any, value: Any) -> Any:
        return result(argument), generate

    def of_two(context: Any, left: Any, right: Any) -> Any:
        return result(argument, argument), generate

    return intrinsic(of_one if emit.__code__.co_argcount == 2 else of_two)


def _select(context: Any, condition: Any, yes: Any, no: Any) -> Any:
    kind = types.boolean if isinstance(yes, types.Boolean) else types.float64
    return kind(types.boolean, kind, kind), lambda context, builder, signature, values: builder.select(*values)


def _pointer(context: Any, address: Any, kind: Any) -> Any:
    result = types.CPointer(kind.instance_type)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # LLVM avoids the widest vectors unless a function asks for them, by an attribute that llvmlite does not list.
        set.update(builder.function.attributes, ["noinline", '"prefer-vector-width"="512"'])
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(address, kind), generate


def _from_bf16(builder: Any, code: Any) -> Any:
    return builder.fpext(builder.bitcast(builder.shl(builder.zext(code, _I32), _I32(16)), ir.FloatType()), _DOUBLE)


def _from_fp16(builder: Any, code: Any) -> Any:
    """Widens a float16 code with integer arithmetic, since not every processor can convert it."""
    single, wide = ir.FloatType(), builder.zext(code, _I32)
    size = builder.and_(wide, _I32(0x7FFF))
    bias = builder.select(builder.icmp_signed(">=", size, _I32(0x7C00)), _I32(224 << 23), _I32(112 << 23))
    normal = builder.add(builder.shl(size, _I32(13)), bias)
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, single), single(2.0**-24)), _I32)
    value = builder.select(builder.icmp_signed("<", size, _I32(0x400)), subnormal, normal)
    return builder.fpext(
        builder.bitcast(builder.or_(value, builder.shl(builder.xor(wide, size), _I32(16))), single), _DOUBLE
    )


def _pick(relation: str, *flags: str) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(relation, left, right, flags=flags), left, right, flags=flags)

    return _primitive(types.float64, types.float64, emit)


# Only the running totals may be reordered, and the kernel looks for NaN itself. The formulas keep strict arithmetic.
_NAMES = {
    **{name: getattr(types, name) for name in ("float32", "float64")},
    **{f"{sign}int{bits}": getattr(types, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "np": np,
    "math": math,
    "select": intrinsic(_select),
    "pointer": intrinsic(_pointer),
    "bits": _primitive(types.int64, types.float64, lambda builder, value: builder.bitcast(value, _I64)),
    "double": _primitive(types.float64, types.int64, lambda builder, value: builder.bitcast(value, _DOUBLE)),
    "from_bf16": _primitive(types.float64, types.uint16, _from_bf16),
    "from_fp16": _primitive(types.float64, types.uint16, _from_fp16),
    "larger": _pick(">"),
    "smaller": _pick("<"),
    "running_max": _pick(">", "nnan", "nsz"),
    "running_min": _pick("<", "nnan", "nsz"),
    "running_sum": _primitive(
        types.float64, types.float64, lambda builder, a, b: builder.fadd(a, b, flags=["reassoc"])
    ),
}


def machine_code(source: str) -> bytes:
    """Returns an object file that needs nothing of Numba's, and so can be loaded without it."""
    space = {**_NAMES, "__name__": __name__}
    exec(source, space)
    signature = types.void(types.CPointer(types.int64), types.int64, types.int64, types.int64)
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(signature, **options)(space["kernel"])
    module = llvm.parse_assembly(compiled.inspect_llvm(signature.args))
    module.get_function(compiled.overloads[signature.args].fndesc.mangled_name).name = NAME
    process = ctypes.CDLL(None)
    for function in module.functions:
        if function.is_declaration and not function.name.startswith("llvm.") and not hasattr(process, function.name):
            sys.exit(f"it calls {function.name}, which only Numba has")
    return bytes(this_machine().emit_object(module))


def main(path: str, source: str) -> None:
    """Keeps the code in a file if it can, and prints it. Its digest comes first, to show if it has been damaged."""
    warnings.simplefilter("ignore")
    code = machine_code(source)
    stored = hashlib.sha256(code).digest() + code
    with contextlib.suppress(OSError), write_atomically(Path(path)) as stream:
        stream.write(stored)
    sys.stdout.buffer.write(stored)


if __name__ == "__main__":
    main(*sys.argv[1:])
