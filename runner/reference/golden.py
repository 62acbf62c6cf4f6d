"""Evaluates a case's golden: in float64 as the golden itself, or otherwise as a baseline or a probe."""

import contextlib
import functools
import itertools
import weakref
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.errors import CaseStopped
from runner.expr.evaluate import ceil_div, free_variables
from runner.expr.parse import Expression
from runner.expr.steps import Interpreter
from runner.reference.array_inputs import wants_tensors
from runner.reference.gathering import Gathered, Gathering
from runner.reference.inputs import Inputs, LazyDict, in_form
from runner.reference.outputs import OutputRef, differentiate, flatten, results_of
from runner.reference.slicing import Slicing, cut, joined, plan_slices, recomputed, sliced_results
from runner.reference.widening import Store, run_widened
from runner.spec.case import RESULT, Output
from runner.spec.dataflow import batch_size_names
from runner.spec.ranks import on_rank, rank_in
from runner.tensors.array import Array
from runner.tensors.definitions import Caller, called_by, widened_from
from runner.tensors.host_tensor import HostTensor, each, labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST, Library, for_torch, shares_memory, widened, working_in
from runner.tensors.torch_private import was_written
from runner.tensors.trail import Trail, recording

_PIECE = 1 << 17  # An input is compared in pieces of this many elements, which stay in the cache.


class Golden:
    """Runs a golden's steps, and holds their values.

    `convert` makes the tensor for an input, `after` may change a step's value, and `store` that of a Python reference's
    cast. A `trail` notes which of the user's code runs. `gathered` is given where it runs for another rank's golden.
    """

    def __init__(
        self,
        inputs: Inputs,
        got: Mapping[str, Array | None],
        working: torch.dtype,
        convert: Callable[[str, HostTensor], torch.Tensor] | None = None,
        after: Callable[[str, Any], Any] | None = None,
        library: Library = HOST,
        store: Store | None = None,
        trail: Trail | None = None,
        gathered: Gathered | None = None,
    ) -> None:
        self.inputs, self.got, self.working, self.library = inputs, got, working, library
        self.template = inputs.case.template
        self.convert = convert or (lambda _, host: widened(host.values, working, library.device))
        self.leaves: dict[str, torch.Tensor] = {}
        self.steps: dict[str, Any] = {}
        self.gradients: dict[str, Any] = {}
        self._expected: dict[str, Any] = {}
        golden = weakref.proxy(self)  # A cycle would keep the golden's tensors until the next collection.
        self._own = LazyDict({}, lambda name: golden._input(name))  # The steps may write into these.
        self._after, self._store, self.trail = after, store, trail
        self._gathered, self._serves_another = {} if gathered is None else gathered, gathered is not None
        if inputs.arrays_as_tensors is None:
            inputs.arrays_as_tensors = wants_tensors(inputs, lambda trial: Golden(trial, got, torch.float64))
        if self.template.batch and inputs.slicing is ...:
            inputs.slicing = plan_slices(inputs, got, lambda part, results: Golden(part, results, torch.float64))
        if isinstance(inputs.slicing, Slicing):
            self.steps = self._run_in_slices(inputs.slicing)
        else:
            self.steps = self._run(self._own)
        last = self.steps[self.template.golden[-1][0]] if self.steps else []
        self.results = results_of(last, inputs.result_keys)
        self._by_name = {} if self.template.golden_from_op else self.steps

    def _run(self, given: LazyDict, got: Mapping[str, Array | None] | None = None) -> dict[str, Any]:
        def errors_at(name: str, step: Expression) -> contextlib.AbstractContextManager[None]:
            return self.inputs.errors_at("the golden" if name == RESULT else f"the golden's step '{name}'", step.line)

        steps: dict[str, Any] = {}
        with self._working(got):
            Interpreter(self.library.evaluate, errors_at, self._after).run(self.template.golden, ChainMap(steps, given))
        return steps

    def _run_in_slices(self, slicing: Slicing) -> dict[str, Any]:
        """Gives only the steps that are read later. For gradients, each slice is computed again in its turn."""
        count, batch = slicing.count, slicing.along
        read = [name for name in free_variables(self.template.golden) if name != "got"]
        # They are made now, or a slice would not be the same the second time.
        whole = {name: self._own[name] for name in read}
        pieces = {
            name: cut(whole[name], batch[name], slicing, self.inputs.data[name]) for name in read if name in batch
        }

        def run_slice(index: int) -> dict[str, Any]:
            start, stop = index * slicing.size, min((index + 1) * slicing.size, count)
            got = sliced_results(self.inputs, self.got, start, stop)
            own = {name: parts[index] for name, parts in pieces.items()}
            own |= dict.fromkeys(batch_size_names(self.template), stop - start)
            steps = self._run(LazyDict(whole | own, lambda name: self._input(name, got)), got)
            return {name: steps[name] for name in slicing.axes}

        run = functools.partial(recomputed, run_slice) if self.template.grad else run_slice
        parts = [run(index) for index in range(ceil_div(count, slicing.size))]
        # Joining takes the most memory. What the steps did to the inputs is asked later only in these cases.
        if not (self.template.grad or self.template.mutates or self.trail):
            whole.clear()
            pieces.clear()
            self.release_inputs()
        return {name: joined([part[name] for part in parts], axis) for name, axis in slicing.axes.items()}

    def contents(self, name: str) -> Any:
        """Returns what an input holds once the steps have run."""
        return self._own[name]

    def changed_inputs(self) -> list[str]:
        """Returns the inputs whose values a step has changed, in any way."""

        def differs(own: Any, host: HostTensor) -> bool:
            if host.form == "list" or not host.values.size:
                return bool(np.shape(own) != host.values.shape)
            now = torch.as_tensor(own).detach().cpu()
            if now.shape != host.values.shape or (torch.is_tensor(own) and was_written(own)):
                return True
            for start, piece in zip(itertools.count(0, _PIECE), now.reshape(-1).split(_PIECE)):
                before = widened(Array(host.values.read_codes(start, start + len(piece)), host.dtype), self.working)
                if not (torch.equal(piece, before) or torch.allclose(piece, before, 0, 0, equal_nan=True)):
                    return True
            return False

        used = {name: data for name, data in self.inputs.data.items() if name in self._own}
        pairs = {
            name: (self._own[name], data) if isinstance(data, list) else ([self._own[name]], [data])
            for name, data in used.items()
        }
        return [name for name, (own, hosts) in pairs.items() if any(map(differs, own, hosts))]

    def returned_inputs(self) -> set[str]:
        """Returns the inputs in whose memory a result lies."""
        return {name for name, own in self._own.items() if any(shares_memory(own, result) for result in self.results)}

    def written_inputs(self) -> set[str]:
        """Returns the inputs that a step wrote into, or may have."""
        assigns = any("helper.setitem" in step.symbols for _, step in self.template.golden)
        return {
            name
            for name in self._own.keys() & self.inputs.data.keys()
            if any(was_written(item) if torch.is_tensor(item) else assigns for item in flatten(self._own[name]))
        }

    def release_inputs(self) -> None:
        """Frees the wide copies of the inputs that no step wrote into. One that is read later is made again."""
        for name in self._own.keys() & self.inputs.data.keys() - self.written_inputs():
            del self._own[name]

    @property
    def count(self) -> int:
        """Returns how many results the golden stands for, where the case does not name them."""
        numbered = sum(1 for _ in itertools.takewhile(lambda i: f"out{i}" in self._by_name, itertools.count()))
        return numbered or len(flatten(self._by_name["out"]) if "out" in self._by_name else self.results)

    def states(self, output: Output) -> bool:
        """Returns whether the case gives this output's expected value by name."""
        return output.expect is not None or output.name in self._by_name

    def wrote_into(self, ref: OutputRef) -> bool:
        """Returns whether a step changed the golden's own copy of a mutated input."""
        own = self._own_copy(ref)
        if isinstance(own, torch.Tensor):
            # A write through `.data` shows only in the values.
            return was_written(own) or ref.source in self.changed_inputs()
        return any("helper.setitem" in step.symbols for _, step in self.template.golden)

    def gives_a_view(self, ref: OutputRef) -> bool:
        """Returns whether an output's expected value is an input, or a view of one."""
        scope = LazyDict(self.steps, self._input)
        if ref.output.expect:
            what, expect = f"the expected value of '{ref.name}'", ref.output.expect
            with self._working(None, expect), self.inputs.errors_at(what, expect.line):
                value = self.library.evaluate(expect, scope)
        else:
            value = self.expected(ref)
        given = [*self._own.values(), *(item for name, item in scope.items() if name not in self.steps)]
        return any(shares_memory(value, tensor) for tensor in flatten(given))

    def evaluate(self, what: str, expression: Expression, got: Mapping[str, Array | None] | None = None) -> Any:
        """Evaluates an expression that sees the steps, and the inputs as they were before any step wrote into them."""

        def find(name: str) -> Any:
            return self.steps[name] if name in self.steps else self._input(name, got)

        with self._working(got, expression), self.inputs.errors_at(what, expression.line):
            return self.library.evaluate(expression, LazyDict({}, find))

    def expected(self, ref: OutputRef) -> Any:
        if ref.name not in self._expected:
            found = self._find(ref)
            found = (
                found[0]
                if isinstance(found, list | tuple) and len(found) == 1 and hasattr(found[0], "shape")
                else found
            )
            if found is None:
                raise CaseStopped(
                    f"the golden gives None for '{ref.name}'; give it a value, or mark the output `ignore`"
                )
            self._expected[ref.name] = found
        return self._expected[ref.name]

    def backward(self, upstreams: Mapping[OutputRef, HostTensor]) -> None:
        assert self.template.grad
        with self.inputs.errors_at("the golden's backward pass", self.template.golden[-1][1].line if self.steps else 0):
            pairs = [
                (result, self.convert(f"upstream of {ref.name}", host).to(result.dtype))
                for ref, host in upstreams.items()
                if getattr(result := self.expected(ref), "requires_grad", False)
            ]
            if not pairs:
                raise CaseStopped(
                    "the golden has no gradient: none of its results depends smoothly on an input under `grad`"
                )
            with working_in(self.working):
                self.gradients = differentiate(pairs, self.leaves)

    def _find(self, ref: OutputRef) -> Any:
        output = ref.output
        if self.states(output):
            what = f"the expected value of '{output.name}'"
            found = self.evaluate(what, output.expect) if output.expect else self._by_name[output.name]
            return found if ref.item is None else found[ref.item]
        if ref.is_gradient:
            gradient = self.gradients.get(ref.label)
            return torch.zeros_like(self._own_copy(ref)) if gradient is None else gradient
        if ref.position is None:
            return self._own_copy(ref)
        if ref.position >= len(self.results):
            raise CaseStopped(f"the golden has no value for '{ref.name}'; add a step of that name, or `expect`")
        return self.results[ref.position]

    def _own_copy(self, ref: OutputRef) -> Any:
        return self._own[ref.source] if ref.item is None else self._own[ref.source][ref.item]

    def _input(self, name: str, got: Mapping[str, Array | None] | None = None) -> Any:
        if name == "got":
            arrays = self.got if got is None else got
            return LazyDict(
                {}, lambda key: (array := arrays[key]) and widened(array, self.working, self.library.device)
            )
        if name not in self.inputs.data:
            return self.inputs.constant(name)
        data = self.inputs.data[name]
        labels = iter(label for label, _ in labelled(name, data))
        return each(data, lambda host: widened_from(self._tensor(name, next(labels), host), for_torch(host.dtype)))

    def _tensor(self, name: str, label: str, host: HostTensor) -> Any:
        if host.form == "list" or (host.form == "numpy" and not self.inputs.arrays_as_tensors):
            return in_form(self.convert(label, host).cpu(), host.form)
        if self.template.grad and name in self.template.grad.wrt:
            if label not in self.leaves:
                self.leaves[label] = self.convert(label, host).requires_grad_()
            return self.leaves[label].clone()
        return self.convert(label, host)

    def _input_on(self, rank: int, name: str) -> Any:
        if rank == self.inputs.case.rank:
            return self._input(name)
        data = self.inputs.on_rank(rank).data[name]
        labels = iter(on_rank(label, rank) for label, _ in labelled(name, data))
        return each(data, lambda host: widened_from(self._tensor(name, next(labels), host), for_torch(host.dtype)))

    def _run_as(self, expression: Expression | None, rank: int) -> None:
        def convert(label: str, host: HostTensor) -> torch.Tensor:
            return self.convert(on_rank(label, rank) if rank_in(label) is None else label, host)

        inputs, got = self.inputs.on_rank(rank), LazyDict({}, _of_another_rank)
        other = Golden(inputs, got, self.working, convert, self._after, self.library, self._store, None, self._gathered)
        if expression:
            other.evaluate(f"`{expression.text[:100]}`", expression)

    @contextlib.contextmanager
    def _working(
        self, got: Mapping[str, Array | None] | None = None, expression: Expression | None = None
    ) -> Iterator[None]:
        """Sets up the context in which the steps run, or an `expression` after them."""
        results, renamed = self._input("got", got), self.template.renamed
        for_definitions = LazyDict({}, lambda name: results[renamed.get(name, name)])
        caller = Caller(for_torch(self.inputs.float_dtype), for_definitions, self._after, self._store, run_widened)
        if (case := self.inputs.case).ranks:
            run_as = None if self._serves_another else functools.partial(self._run_as, expression)
            where = expression.code if expression else ""
            gather = Gathering(case.ranks, where, self._gathered, self._input_on, run_as, case.rank)
            caller = replace(caller, rank=case.rank, ranks=case.ranks, gather=gather)
        # That switch is meant for the op alone.
        switched = self.library is HOST and torch.are_deterministic_algorithms_enabled()
        try:
            if switched:
                torch.use_deterministic_algorithms(False)
            with called_by(caller), working_in(self.working), np.errstate(all="ignore"), recording(self.trail):
                yield
        finally:
            if switched:
                torch.use_deterministic_algorithms(True)


def _of_another_rank(name: str) -> Any:
    raise CaseStopped(f"the golden reads got.{name} before a step of the other ranks, whose results are not at hand")
