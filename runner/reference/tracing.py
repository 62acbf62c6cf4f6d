"""Runs a case's golden once under the tracer, and reads each output's deviations from it."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from runner.dtypes import FP64, DType
from runner.errors import CaseStopped, describe
from runner.expr.evaluate import ceil_div, free_variables
from runner.measure.evidence import NotJudged
from runner.noise.arithmetic import Arithmetic, Variance, sample_of, square, total
from runner.noise.decomposing import Decomposing
from runner.noise.helpers import TracedLibrary
from runner.noise.sampling import Disturbing, spread_of
from runner.noise.shadow import Facts
from runner.noise.tracer import SCAN, Tracer
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs
from runner.reference.outputs import OutputRef
from runner.reference.slicing import Slicing
from runner.spec.case import RESULT, Template
from runner.spec.ranks import rank_in
from runner.tensors.array import Array
from runner.tensors.host_tensor import HostTensor
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import Library, widened, working_in
from runner.tensors.torch_private import unwatched

_LARGEST, _SMALLEST = 1e140, 1e-120  # These bound the float64 values whose variances float64 can hold.
_PIECE = 1 << 18
# This is in roundings. A chunk of 64 log gates sums to about 50, and exp turns its error into a relative one.
_CHUNKED = 32
_LONG = 1000  # In a recurrence of this many calls, errors that are taken as independent may grow without bound.
_DEEP = 8  # Over more products than this, such errors may outgrow the result, as in a Newton iteration.
_SWAMPED = 1 / 16  # With a deviation of this share of the usual value, a result could be off by half.
_FAR_APART = 8  # The traced noise is given up if it is this many times a sampled estimate.


@dataclass(frozen=True)
class Trace:
    """Says how to run the tracer."""

    arithmetic: Arithmetic
    named: bool = False  # The steps that the case names are stored.
    explains: bool = False  # The run is to find the step at which noise grows most.
    hasty: bool = False  # For a long scan, the noise that any scan has will do.
    working: torch.dtype = torch.float64  # The values and their variances have this dtype.
    device: str = "cpu"


@dataclass(frozen=True)
class Traced:
    """Holds what a run found about one output."""

    value: torch.Tensor | None = None
    deviations: torch.Tensor | None = None
    untraced: str = ""
    no_rule: frozenset[str] = frozenset()
    cause: tuple[float, str] = (0.0, "")  # This is as in `Facts`.
    elements: int = 0  # This counts the elements in all of the golden's steps.
    calls: frozenset[str] = frozenset()  # These are the names of the golden's aten calls.
    of_chunks: float = 0  # A scan in chunks gives each element this deviation, whatever the golden's steps do.
    is_least: bool = False  # The tracer gave up, so the deviations are only a lower bound.

    def with_part(self, place: slice, part: "Traced") -> "Traced":
        """Takes in the trace of some of the output's elements, and writes their deviations into its flat ones."""
        assert self.deviations is not None and part.deviations is not None
        self.deviations[place] = part.deviations.reshape(-1)
        return replace(
            self,
            no_rule=self.no_rule | part.no_rule,
            cause=max(self.cause, part.cause),
            elements=self.elements + part.elements,
            calls=self.calls | part.calls,
            is_least=self.is_least or part.is_least,
        )


def _unread_files(template: Template) -> tuple[set[str], bool]:
    """Returns the inputs from files that the op does not take, and whether they are all that the golden goes by.

    Then they are the recorded inputs of a kernel that ran elsewhere. Otherwise they hold values that were computed.
    """
    written = template.data.get("inputs", {})
    files = {name for name, entry in written.items() if isinstance(entry, dict) and "file" in entry}
    taken = {*free_variables(template.op), *template.mutates} & written.keys()
    read = {name for step in template.expected_values for name in step.variables}
    return files & read - taken, taken.isdisjoint(read)


def trace(expectations: ExpectedOutputs, inputs: Inputs, how: Trace) -> dict[OutputRef, Traced]:
    """Traces the golden on the case's inputs, or on a slice of them. Raises CaseStopped if the golden raises."""
    run = _Run(expectations, inputs, how)
    with working_in(how.working), _subnormals_flushed() if how.working is torch.float32 else contextlib.nullcontext():
        try:
            found = run.outputs()
        except RuntimeError as error:  # A dtype or a layout may have no variance.
            raise CaseStopped(f"reading the results raised {describe(error)}") from error
        finally:  # The run is part of a cycle, so it would keep its variances until garbage is next collected.
            run.tracer.shadow.clear()
            if run.tracer.broken:
                raise NotJudged(f"{run.tracer.broken}; this is a bug in the runner, and another standard avoids it")
        if run.tracer.left_float32:
            raise CaseStopped("float32 cannot follow the golden")
        slices = ceil_div(inputs.slicing.count, inputs.slicing.size) if isinstance(inputs.slicing, Slicing) else 1
        is_deep = run.tracer.products > _DEEP * slices and not run.tracer.in_doubt  # A few runs would miss a jump.
        if not (how.explains or run.tracer.gave_up) and (
            run.tracer.calls > _LONG * slices or (is_deep and any(map(_is_swamped, found.values())))
        ):
            return _checked_by_sampling(run, found)
    return found


@contextlib.contextmanager
def _subnormals_flushed() -> Iterator[None]:
    """Flushes subnormal numbers.

    Float32 variances often underflow, and arithmetic on subnormals is many times slower.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class Watching:
    """Runs a golden, forward and backward, under a tracer or a recorder."""

    def __init__(self, expectations: ExpectedOutputs, inputs: Inputs, how: Trace, tracer: Decomposing) -> None:
        self.expectations, self.inputs, self.how, self.tracer = expectations, inputs, how, tracer
        self.template = inputs.case.template
        self._unread, self._are_recorded = _unread_files(self.template)
        self._replicated = {spec.name for spec in self.template.inputs if spec.replicated}
        self._steps = iter(self.template.golden)
        self._running: str | None = None  # This is the name of the golden's step.

    def results(self, read: Callable[[Expected, Any], Any] = lambda expected, value: value) -> dict[OutputRef, Any]:
        """Returns what `read` makes of each output's value, as soon as that is known."""
        expectations, tracer, how = self.expectations, self.tracer, self.how
        self._next_step()
        with tracer.running():
            library = TracedLibrary(tracer, how.device)
            got = expectations.golden.got
            golden = Golden(self.inputs, got, how.working, self._input, self._after, library, self._stored)
            found = {
                output.ref: read(output, self._value(golden, output))
                for output in expectations.outputs
                if not output.ref.is_gradient
            }
            if expectations.upstreams:
                tracer.place = "the golden's backward pass"
                # The backward pass starts from the results as they were returned.
                for ref, host in expectations.upstreams.items():
                    result = golden.expected(ref)
                    if host.dtype.real is not tracer.arithmetic.stored and isinstance(result, torch.Tensor):
                        tracer.store(result, host.dtype.real)
                golden.backward(
                    {ref: _cut_to(host, golden.expected(ref)) for ref, host in expectations.upstreams.items()}
                )
            gradients = (output for output in expectations.outputs if output.ref.is_gradient)
            return found | {output.ref: read(output, self._value(golden, output)) for output in gradients}

    def _value(self, golden: Golden, expected: Expected) -> Any:
        value = golden.expected(expected.ref)
        self.tracer.name_steps(expected.ref.name, value)
        return value

    def _input(self, label: str, host: HostTensor) -> torch.Tensor:
        with unwatched():
            tensor = widened(host.values, self.how.working, self.how.device)
            untraced = _out_of_range(tensor) if host.dtype.real is FP64 else ""
            if host.dtype.inexact and label.partition("[")[0] in self._unread and not self._are_recorded:
                untraced = f"its values are read from the file of '{label}'"
            self.tracer.add_input(tensor, host.dtype, untraced)
            if self.tracer.owners and label.partition("[")[0] not in self._replicated:
                rank = rank_in(label)
                self.tracer.owners.add_input(tensor, self.inputs.case.rank if rank is None else rank)
        return tensor

    def _next_step(self) -> None:
        self._running, step = next(self._steps, (None, None))
        what = "the golden" if self._running in (RESULT, None) else f"the golden's step '{self._running}'"
        self.tracer.place = f"{what} ({self.template.file}:{step.line if step else self.template.line})"

    def _after(self, name: str, value: Any) -> Any:
        self.tracer.name_steps("" if name.startswith("_") else name)
        if name == self._running:  # This is not a step inside a loop or a definition.
            self._next_step()
        if self.how.named and name in self.template.baseline.rounded_steps:
            return self._stored(value, self.inputs.float_dtype.real)
        return value

    def _stored(self, value: Any, dtype: DType) -> Any:
        """Returns a copy of a step's value that counts as stored in `dtype`, as the step's gradient then does."""
        if isinstance(value, list | tuple):
            return [self._stored(item, dtype) for item in value]
        if not isinstance(value, torch.Tensor):
            return value
        copy = value.clone()
        self.tracer.store(copy, dtype)
        if copy.requires_grad:
            copy.register_hook(lambda gradient: self._stored(gradient, dtype))
        return copy


def _cut_to(upstream: HostTensor, result: Any) -> HostTensor:
    """Returns the first elements of an upstream gradient, if the golden gives only those of its result."""
    if not isinstance(result, torch.Tensor) or result.numel() >= upstream.values.size:
        return upstream
    codes = upstream.values.read_codes(0, result.numel()).reshape(result.shape)
    return replace(upstream, values=Array(codes, upstream.values.dtype))


class _Run(Watching):
    """Runs a golden under a tracer of its own, and turns each output's variance into a `Traced`."""

    tracer: Tracer

    def __init__(self, expectations: ExpectedOutputs, inputs: Inputs, how: Trace) -> None:
        super().__init__(expectations, inputs, how, Tracer(how.arithmetic, how.explains, how.hasty))

    def outputs(self) -> dict[OutputRef, Traced]:
        found = self.results(self._read)
        return {ref: replace(traced, is_least=True) for ref, traced in found.items()} if self.tracer.gave_up else found

    def _read(self, expected: Expected, value: Any) -> Traced:
        tracer = self.tracer
        if not isinstance(value, torch.Tensor):
            return Traced(untraced=f"the golden gives a {type(value).__name__}, not a tensor")
        with unwatched():
            value, arithmetic, facts = value.detach(), tracer.arithmetic, tracer.facts(value)
            if untraced := facts.untraced or (_out_of_range(value) if arithmetic.working is FP64 else ""):
                return Traced(untraced=untraced)
            if (
                self._are_recorded
                and self._unread
                and value.is_floating_point()
                and facts.from_data
                and not facts.steps
            ):
                return Traced(untraced=f"its values are read from the file of '{min(self._unread)}'")
            deviations = value.new_zeros(value.shape, dtype=self.how.working)
            if not tracer.gave_up:
                self._fill(deviations, expected, facts, value)
            of_chunks = 0.0
            if facts.chain >= SCAN and value.numel():
                size = float(square(sample_of(value, 4096)).nan_to_num_(0, 0, 0).mean())
                of_chunks = size**0.5 * _CHUNKED * arithmetic.unit
            deviations, calls = _in_chunks(deviations, of_chunks), frozenset(tracer.names)
            return Traced(value, deviations, "", facts.no_rule, facts.cause, tracer.elements, calls, of_chunks)

    def _fill(self, deviations: torch.Tensor, expected: Expected, facts: Facts, value: torch.Tensor) -> None:
        """Writes a result's deviations. A large one goes piece by piece, so that its temporaries stay small."""
        size = max(value.numel(), 1) if self.tracer.arithmetic.shared or not value.is_cpu else _PIECE
        carried = self.tracer.shadow.variance(value)
        variances = itertools.repeat(None) if carried is None else carried.reshape(-1).split(size)
        for out, piece, of_piece in zip(
            deviations.view(-1).split(size), value.reshape(-1).split(size), variances, strict=False
        ):
            if (variance := self._with_last_roundings(expected, facts, piece, of_piece)) is not None:
                out.copy_(variance).nan_to_num_(0, 0, 0).sqrt_()

    def _with_last_roundings(
        self, expected: Expected, facts: Facts, value: torch.Tensor, carried: Variance
    ) -> Variance:
        """Adds to a result's variance the roundings that it may go through before its own."""
        arithmetic, terms = self.tracer.arithmetic, [carried]
        if expected.golden.dtype.inexact and not facts.exact:
            terms.append(arithmetic.rounding_of(value, arithmetic.working))
            is_narrowed = not expected.dtype.inexact or expected.dtype.bits < 16
            if self.how.named:  # The result may be rounded twice.
                terms.append(arithmetic.rounding(value, self.inputs.float_dtype.real))
            elif arithmetic.stored and is_narrowed:
                terms.append(arithmetic.rounding_of(value, arithmetic.stored))
            if through := arithmetic.chip.casts.get(expected.dtype):
                terms.append(arithmetic.rounding_of(value, through))
        variance = total(*terms)
        if arithmetic.stored and variance is not None and facts.steps > 1 and expected.dtype.bits == 16:
            # In another order of the steps, a stored one may be as large as the result.
            return torch.maximum(variance, arithmetic.rounding(value, arithmetic.stored))
        return variance


def _in_chunks(deviations: torch.Tensor, of_chunks: float) -> torch.Tensor:
    """Raises a scan's deviations in place, and leaves those of any other result.

    Kernels scan by differences of running sums, so even an element of 0 is as noisy as the usual one.
    """
    if not of_chunks:
        return deviations
    return deviations.clamp_min_(max(float(sample_of(deviations, 4096).median()), of_chunks))


def _out_of_range(values: torch.Tensor) -> str:
    if not (values.is_floating_point() or values.is_complex()):
        return ""
    sizes = values.abs()
    beyond = (sizes > _LARGEST) & sizes.isfinite() | (sizes > 0) & (sizes < _SMALLEST)
    return "it has values whose squares float64 cannot hold" if beyond.any() else ""


def _is_swamped(traced: Traced) -> bool:
    if traced.value is None or traced.deviations is None or not traced.value.is_floating_point():
        return False
    return bool(traced.deviations.median() > _SWAMPED * traced.value.abs().median())


def _checked_by_sampling(run: _Run, found: dict[OutputRef, Traced]) -> dict[OutputRef, Traced]:
    """Replaces a traced noise that sampling shows to be far too large.

    A recurrence that corrects itself, such as the delta rule, damps errors that the tracer only ever adds up. So the
    golden is run with a random error in every call. If the outputs move far less than the tracer says, or its variances
    have overflowed, the spread of a few such runs is the noise.
    """
    expectations, how = run.expectations, run.how
    floats = {
        ref: traced for ref, traced in found.items() if traced.value is not None and traced.value.dtype is how.working
    }

    def errors(seed: int) -> dict[OutputRef, torch.Tensor]:
        with Disturbing(how.arithmetic, run.inputs.float_dtype.real if how.named else None, seed):
            golden = Golden(run.inputs, expectations.golden.got, how.working, library=Library(how.device))
            if expectations.upstreams:
                golden.backward(expectations.upstreams)
            values = {ref: golden.expected(ref).detach() for ref in floats}
        return {ref: values[ref] - traced.value for ref, traced in floats.items()}

    def is_far(traced: Traced, error: torch.Tensor) -> bool:
        assert traced.deviations is not None
        spread = spread_of([error])
        lost = ((traced.deviations == 0) & (spread > 0) & (error != 0)).double().mean()
        is_wide = traced.deviations > (_FAR_APART * spread).clamp_min(2 * traced.of_chunks)
        return bool((is_wide & (spread > 0)).double().mean() + lost > 0.1)

    def may_be_far(traced: Traced) -> bool:
        assert traced.deviations is not None
        return bool(((traced.deviations > 2 * traced.of_chunks) | (traced.deviations == 0)).double().mean() > 0.1)

    if how.arithmetic.shared or not any(map(may_be_far, floats.values())):
        return found
    draws = [errors(0)]
    far = [
        ref
        for ref, traced in floats.items()
        if traced.value is not None and traced.value.numel() and is_far(traced, draws[0][ref])
    ]
    if far:
        draws += [errors(seed) for seed in (1, 2, 3)]
    spreads = {ref: 2 * spread_of([draw[ref] for draw in draws]) for ref in far}
    return found | {ref: replace(found[ref], deviations=_in_chunks(spreads[ref], found[ref].of_chunks)) for ref in far}
