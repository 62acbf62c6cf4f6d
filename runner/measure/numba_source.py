"""This module writes a program as one loop for Numba. Tolerances are arguments, so editing one compiles nothing."""

import math
from collections.abc import Sequence

from runner.dtypes import BF16, FP16, FP64, DType
from runner.expr.formula import COMPARISONS
from runner.measure.program import Program, format_of
from runner.tensors.formats import EXPONENT_BITS, LARGEST_BINADE

BLOCK = 1 << 14
NEUTRALS = {"max": -math.inf, "min": math.inf, "sum": 0.0}

_TEMPLATES = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in COMPARISONS.items()},
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "div": "{0} / {1}", "pow": "{0} ** {1}",
    "and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "not": "not {0}", "neg": "-{0}",
    **{name: f"np.{name}({{0}})" for name in ("sqrt", "exp", "log", "log2", "log10", "floor", "ceil")},
    "abs": "abs({0})",
    "round": "np.rint({0})",
    "sign": "select({0} > 0, 1.0, select({0} < 0, -1.0, {0} * 0.0 + 0.0))",
    "signbit": "bits({0}) < 0",
    "maximum": "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    "where": "select({0}, {1}, {2})",
    "number": "select({0}, 1.0, 0.0)",
    "ratio": "select(({0} == 0) & ({0} / {1} != {0} / {1}), 0.0, {0} / {1})",
    "floordiv": "np.floor({0} / {1})",
    "mod": "{0} - np.floor({0} / {1}) * {1}",
}  # fmt: skip


def _binade(value: str, dtype: DType) -> str:
    largest = 2.0**1023 if dtype is FP64 else LARGEST_BINADE
    return f"smaller(larger(double(bits({value}) & {EXPONENT_BITS}), {dtype.tiny!r}), {largest!r})"


def _in_format(op: str, value: str, dtype: DType) -> str:
    """Writes the source for what round_precision, ulp and rank do in tensors/formats.py."""
    if not dtype.inexact:
        return {"round_to": f"np.rint({value}) + 0.0", "ulp_of": "1.0", "rank": value}[op]
    binade = _binade(value, dtype)
    gap = f"({binade} * {dtype.eps!r})"
    if op == "ulp_of":
        return gap
    if op == "rank":
        below = f"np.float64(np.int32(bits({binade}) >> 52) - np.int32({1023 + dtype.min_exponent})) / {dtype.eps!r}"
        return f"math.copysign({below} + abs({value}) / {gap}, {value})"
    if dtype is FP64:
        return value
    if dtype.ties == "away":
        return f"math.copysign(np.floor(abs({value}) / {gap} + 0.5) * {gap}, {value})"
    magic = f"({binade} * {dtype.eps * 2**52!r})"  # Adding this leaves no room for the bits that are rounded off.
    return f"math.copysign((abs({value}) + {magic}) - {magic}, {value})" + ("" if dtype.signed_zero else " + 0.0")


def _load(name: str, dtype: DType) -> tuple[str, str]:
    """Returns the type of a source's codes, and the expression for the value of one code."""
    code = f"{name}_codes[i]"
    if dtype in (BF16, FP16):
        return "uint16", f"from_{dtype}({code})"
    if dtype.inexact and dtype.bits <= 8:
        return "uint8", f"{name}_table[{code} & {2**dtype.bits - 1}]"
    if dtype.kind == "bool":
        return "uint8", f"select({code} != 0, 1.0, 0.0)"
    if dtype.bits == 4:
        return "uint8", f"np.float64((({code} & 15) ^ 8) - 8)" if dtype.lowest else f"np.float64({code} & 15)"
    return dtype.carrier, f"np.float64({code})"


def _sources(stored: dict[str, DType], output: DType, judged: DType) -> tuple[list[str], list[str], list[str]]:
    """Returns the lines before the loops, the lines that read one element, and the tests that mark it as unusual."""
    head, body, unusual = [], [], []
    for index, (name, dtype) in enumerate(stored.items()):
        carrier, value = _load(name, dtype)
        head.append(f"{name}_codes = pointer(addresses[{2 + index}], {carrier})")
        head.append(f"{name}_table = pointer(addresses[{2 + len(stored) + index}], float64)")
        body.append(f"{name} = {value}")
        largest = 2.0**53 - 1 if not dtype.inexact else FP64.largest
        if name == "golden" and output.inexact:
            largest = min(largest, output.largest)
        unusual.append(f"not abs({name}) <= {largest!r}")
    if stored.get("baseline") is not judged:
        body.append(f"baseline = {_in_format('round_to', 'baseline' if 'baseline' in stored else 'golden', judged)}")
    if "sensitivity" not in stored:
        body.append("sensitivity = abs(golden)")
    return head, body, unusual


def _steps(program: Program, stored: dict[str, DType], output: DType, judged: DType) -> list[str]:
    first = len(program.scalars)
    body = [f"v{first + i} = {name}" for i, name in enumerate(program.sources)]
    exact = {first + i for i, name in enumerate(program.sources) if name == "golden" and stored[name] is output}
    for index, (node, _, arguments) in enumerate(program.steps, first + len(program.sources)):
        values = [f"v{argument}" for argument in arguments]
        if node.op in _TEMPLATES:
            body.append(f"v{index} = {_TEMPLATES[node.op].format(*values)}")
        elif node.value == "output" and arguments[0] in exact and output.torch:
            body.append(f"v{index} = {values[0]}")
        else:
            body.append(f"v{index} = {_in_format(node.op, values[0], format_of(node, output, judged))}")
    return body


def kernel_source(
    program: Program, kinds: Sequence[str], stored: dict[str, DType], output: DType, judged: DType
) -> str:
    """The loop fills one row for each block: whether it met something unusual, then each reduction's value and count.

    The program's scalars are followed by NEUTRALS. Were those constants, LLVM would turn a masked reduction into a
    branch, which it cannot vectorise.
    """
    pointers, body, unusual = _sources(stored, output, judged)
    head = ["rows = pointer(addresses[0], float64)", "scalars = pointer(addresses[1], float64)", *pointers]
    head += [f"v{i} = scalars[{i}]{' != 0' * node.boolean}" for i, node in enumerate(program.scalars)]
    head += [f"neutral_{kind} = scalars[{i}]" for i, kind in enumerate(NEUTRALS, len(program.scalars))]
    body += _steps(program, stored, output, judged)

    masks = sorted({where for where in program.results[1::2] if where is not None})
    before, after = ["unusual = 0", *(f"n{where} = 0" for where in masks)], ["rows[row] = unusual"]
    body += [f"n{where} += np.int64(v{where})" for where in masks]
    for index, kind in enumerate(kinds):
        item, where = program.results[2 * index : 2 * index + 2]
        if kind == "count":
            before.append(f"r{index} = 0")
            body.append(f"r{index} += np.int64(v{item}{'' if where is None else f' & v{where}'})")
        else:
            running, term = kind if kind in NEUTRALS else "sum", f"t{index}"
            before.append(f"r{index} = neutral_{running}")
            body.append(
                f"{term} = v{item}" if where is None else f"{term} = select(v{where}, v{item}, neutral_{running})"
            )
            body.append(f"r{index} = running_{running}(r{index}, {term}{f' * {term}' * (kind == 'rms')})")
            unusual += [f"{term} != {term}"] * (running != "sum")
        after.append(f"rows[row + {1 + 2 * index}] = r{index}")
        after.append(f"rows[row + {2 + 2 * index}] = {'stop - start' if where is None else f'n{where}'}")
    body.append(f"unusual |= np.int64({' | '.join(f'({truth})' for truth in unusual)})")

    block = [f"start = block * {BLOCK}", f"stop = min(start + {BLOCK}, size)", f"row = block * {1 + 2 * len(kinds)}"]
    block += [*before, "for i in range(start, stop):", *_indented(body), *after]
    lines = [*head, "for block in range(first, last):", *_indented(block)]
    return "\n".join(["def kernel(addresses, first, last, size):", *_indented(lines)])


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
