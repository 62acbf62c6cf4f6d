"""Says what a case is, once it has been read and checked."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.dtypes import DType
from runner.expr.evaluate import Steps
from runner.expr.types import RESULT as RESULT
from runner.expr.types import Expression
from runner.spec.standard import Standard, StandardSet
from runner.spec.variant import Variant

# In a case that two Python functions describe, the values of these names hold the functions.
KERNEL, REFERENCE = "_kernel", "_reference"
LAYOUTS = ("contiguous", "transposed", "strided", "offset", "channels_last", "permuted", "pitched", "far")
FORMS = ("tensor", "list", "numpy")
FORMATS = {
    "NCHW": 0,
    "NHWC": 1,
    "ND": 2,
    "NC1HWC0": 3,
    "FRACTAL_Z": 4,
    "NC1HWC0_C04": 12,
    "HWCN": 16,
    "NDHWC": 27,
    "FRACTAL_NZ": 29,
    "NCDHW": 30,
    "NDC1HWC0": 32,
    "FRACTAL_Z_3D": 33,
    "NC": 35,
    "NCL": 47,
    **{f"FRACTAL_NZ_C0_{size}": 50 + i for i, size in enumerate((16, 32, 2, 4, 8))},
}
VERSION_NAMES = ("torch_version", "torch_npu_version", "cann_version")
ENVIRONMENT_NAMES = ("device", "soc", *VERSION_NAMES, "cpu_capability")


@dataclass(frozen=True)
class Input:
    """Says how one input is made. With `each`, it is a list of tensors."""

    name: str
    line: int = 0
    shape: Expression | None = None
    dtype: Expression | None = None
    draw: str | None = None  # It is normal, uniform or integers, and `values` then gives its two arguments.
    values: Expression | None = None
    file: Path | None = None
    tensor: str | None = None  # This is the tensor's name in a file that holds several.
    special: Expression | None = None
    layout: Expression | None = None  # It gives a name, or [strides, offset].
    format: Expression | None = None
    form: Expression | None = None
    each: Steps = ()
    replicated: bool = False  # Every rank has the same values.


@dataclass(frozen=True)
class Output:
    """Holds what a case says about one result, mutated input or gradient."""

    name: str
    expect: Expression | None = None
    actual: Expression | None = None
    valid: Expression | None = None
    ignore: Expression | None = None
    dtype: Expression | None = None
    judge_as: Expression | None = None
    reduction: Expression | None = None
    shape: Expression | None = None  # This is the shape of its buffer, if the op is given one.
    standards: tuple[Standard, ...] = ()
    or_wider: bool = False  # A wider float will do for its `dtype`.


@dataclass(frozen=True)
class BaselineSpec:
    """Describes the second implementation, for the standards that read one."""

    kind: str = "fp32"  # It is fp32, native, device, eager or op.
    rounded_steps: tuple[str, ...] = ()
    op: Steps = ()
    on_device: bool = False


@dataclass(frozen=True)
class Grad:
    """Names the gradients to test: `of` some results (or all), with respect to (`wrt`) some inputs."""

    wrt: tuple[str, ...]
    of: tuple[str, ...]
    upstream: Input
    overwrites_upstream: bool = False  # The op does so by design, so no guard minds.


@dataclass(frozen=True)
class Follows:
    """Holds values of the op, and the distribution that they should have."""

    sample: Expression
    text: str  # This is the distribution as it was written.
    distribution: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class SkipOrXfail:
    """Holds one entry of `skip` or `xfail`."""

    reason: str
    when: Expression | None = None
    statuses: tuple[str, ...] = ("fail",)
    matches: str = ""  # The failure's message must hold this regular expression.

    @property
    def awaits_definition(self) -> bool:
        """Returns whether the entry holds only until the op has a definition, as for a captured call with no golden."""
        return self.when is not None and self.when.text == "not defined"


@dataclass(frozen=True)
class Compile:
    """Holds the settings of torch.compile."""

    backend: Expression | None = None
    dynamic: Expression | None = None
    graphs: Expression | None = None
    fullgraph: bool = True


@dataclass(frozen=True, eq=False)
class Template:
    """Holds one YAML document, which expands to a case for each combination of its axes."""

    # These fields say where it stands.
    name: str
    path: Path
    file: str
    line: int
    data: dict[str, Any]  # This is the document as it was written.
    tags: tuple[str, ...]
    sample_of: str | None  # It shares this operator's verdict with other samples.

    # These fields say what it expands to.
    axes: tuple[tuple[dict[str, Any], ...], ...]  # Each axis is a list of the bindings that it can take.
    modes: tuple[str, ...]
    seeds: int | None
    lets: Steps
    where: tuple[Expression, ...]

    # These fields say what is called, and what should come of it.
    inputs: tuple[Input, ...]
    op: Steps
    golden: Steps
    golden_from_op: bool  # If true, the golden is the op's text, with any definitions in place of its calls.
    golden_dtype: str
    baseline: BaselineSpec
    results: tuple[Output, ...]  # They go by position, and there are none if the case does not name them.
    unnamed: Output  # This holds for each result in that event.
    extras: dict[str, Output]  # These are the gradients and the mutated inputs.
    renamed: dict[str, str]  # This has the case's name for each output of the definition that it calls.
    grad: Grad | None
    mutates: tuple[str, ...]
    asserts: tuple[Expression, ...]
    follows: tuple[Follows, ...]
    batch: dict[str, int]  # Each input and output has the axis along which its items are independent.
    invariant: bool
    or_wider: bool  # This is as for an output, and holds for each result whose own dtype is not stated.
    standards: StandardSet
    reduction: Expression | None
    raises: str | None
    allow: frozenset[str]  # Warnings with these codes do not make its pass an error.

    # These fields say where and how it runs.
    skips: tuple[SkipOrXfail, ...]
    xfails: tuple[SkipOrXfail, ...]
    devices: tuple[str, ...]
    socs: tuple[str, ...]
    functions: tuple[str, ...]  # It is skipped without these dotted names.
    mapped: dict[str, str]  # This has each namespace of its op for which an imported module stands.
    switches: Steps
    compile: Compile
    variant: Variant | None  # Each of its cases has this variant.
    sequence: bool
    repeat: int
    second_call: tuple[str, ...]  # The op is called and judged again on new values of these inputs.
    own_kernel: bool  # If true, the op is meant to be more than stock operators.
    guards: bool
    timeout: float | None
    ranks: Expression | None = None  # This gives the number of processes in which the op runs.

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (*self.results, *self.extras.values())

    @functools.cached_property
    def expected_values(self) -> tuple[Expression, ...]:
        """Returns every expression from which an expected value comes."""
        return (*(step for _, step in self.golden), *(output.expect for output in self.outputs if output.expect))

    @functools.cached_property
    def golden_calls_user_code(self) -> bool:
        return any(step.calls_user_code for step in self.expected_values)

    @property
    def all_standards(self) -> tuple[Standard, ...]:
        own = [standard for output in self.outputs for standard in output.standards]
        return (*self.standards.chosen, *self.standards.required, *own)

    @property
    def standards_by_digest(self) -> dict[str, dict[str, Any]]:
        """Returns the definitions of its standards, as a run's first line holds them."""
        return {standard.digest: {"name": standard.name, **standard.definition} for standard in self.all_standards}

    def reduction_of(self, output: Output) -> Expression | None:
        """Returns an output's `reduction`. A gradient sums other terms than the results do, so it inherits none."""
        return output.reduction or (None if output.name.startswith("grad.") else self.reduction)

    def standards_of(self, name: str, inexact: bool, dtype: DType | None = None) -> tuple[Standard, ...]:
        """Returns all the standards that the output of this name must meet."""
        own = next((output.standards for output in self.outputs if output.name == name), ())
        return self.standards.of_output(inexact, own, dtype)

    @property
    def modules(self) -> frozenset[str]:
        """Returns the imported modules that the template calls."""
        parts = [
            *(step for _, step in (*self.op, *self.golden, *self.baseline.op)),
            *self.asserts,
            *(part for follows in self.follows for part in (follows.sample, *follows.arguments)),
            self.compile.backend,
            *(spec.values for spec in self.inputs),
        ]
        parts += [part for output in self.outputs for part in (output.expect, output.actual, output.valid)]
        symbols = [symbol for part in parts if part for symbol in part.symbols]
        programs = [symbol.replace(".", ":") for symbol in symbols if symbol.startswith("program.")]
        return frozenset(symbol.split(".")[1] for symbol in symbols if symbol.startswith("module.")).union(programs)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(spec.file for spec in (*self.inputs, *([self.grad.upstream] if self.grad else [])) if spec.file)


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    """Holds a template with one value on each axis."""

    template: Template
    id: str
    data_id: str  # The random data depends on this, which is the id less its mode.
    mode: str
    values: dict[str, Any]  # These are the matrix values, and each let that needs no torch.
    variant: Variant | None = None
    ranks: int = 0  # It has this many ranks, if its template has `ranks`.
    rank: int = 0  # This rank's inputs and results are meant.

    @property
    def key(self) -> tuple[str, str]:
        return self.template.file, self.id
