"""Makes one call of an op on a device, with inputs of its own, and then runs its backward pass."""

import contextlib
import functools
import random
import timeit
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from runner.devices.base import Device
from runner.devices.placement import Placed
from runner.devices.poison import NUMPY_CACHE, Poison
from runner.devices.takeover import TAKEOVER
from runner.engine.operator import Operator
from runner.errors import BadInput, CaseStopped, Lacking, describe, origin
from runner.judge.raises import is_missing
from runner.reference.inputs import Inputs
from runner.reference.outputs import differentiate, keyed, result_refs
from runner.spec.seeds import seed_for
from runner.spec.variant import UPSTREAM
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor, items_of, labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import shares_memory, working_in
from runner.tensors.trail import Trail, recording

_GUARDS = ("inputs", "bounds", "unwritten")


class OpRaised(CaseStopped):
    """The op raised an error, which is the `__cause__`, and which `raises` may be waiting for."""


class OpCall:
    """Makes one call of an operator, on copies of the inputs that this call alone sees."""

    def __init__(self, inputs: Inputs, operator: Operator, device: Device, guarded: bool) -> None:
        self.inputs, self.operator, self.device, self.guarded = inputs, operator, device, guarded
        self.template = template = inputs.case.template
        self.placed: dict[str, Placed] = {}
        self.leaves: dict[str, torch.Tensor] = {}
        self.results: list[Any] = []
        self.mutable: set[str] = set()
        self.taken_over: set[str] = set()  # These names ran in the place of torch's own operators.
        # This is False from the start of the backward pass, and True from its end.
        self.differentiated: bool | None = None
        watched = template.golden_calls_user_code and operator.calls_user_code and inputs.case.mode == "eager"
        self.trail = Trail() if watched else None
        self._poisoned = True  # This says whether every result lies in memory that was filled beforehand.
        names = operator.arguments
        needed = {*names, *template.mutates, *(template.grad.wrt if template.grad else ())}
        values = {name: inputs.constant(name) for name in names if name in inputs.constants}
        for spec in template.inputs:
            if spec.name in needed:
                what = f"placing the input '{spec.name}' on {device.name}"
                with inputs.errors_at(what, spec.line), self._transferring(what):
                    host = inputs.data[spec.name]
                    items = [self._place(spec.name, label, item) for label, item in labelled(spec.name, host)]
                    values[spec.name] = items if isinstance(host, list) else items[0]
        self._arguments = [values[name] for name in names]
        self._poison = Poison(device, operator.allocates_in_python, inputs.elements)

    def _place(self, name: str, label: str, host: HostTensor) -> Any:
        memory = self.inputs.memory.pop(label, None)
        placed = self.placed[label] = Placed(label, host, self.device, self.guarded, memory=memory)
        if name in self.template.mutates:
            self.mutable.add(label)
        if self.template.grad and name in self.template.grad.wrt:
            if name in self.template.mutates:  # Autograd lets nothing overwrite a leaf.
                self.leaves[label] = placed.value.clone().requires_grad_()
                placed.value.copy_(self.leaves[label])
            else:
                self.leaves[label] = placed.value.requires_grad_()
        return placed.value

    def forward(self, reseed: bool = True) -> None:
        if reseed:
            self._seed(seed_for(self.inputs.seed, self.inputs.case.data_id, "the op") % 2**63)
        with self._running("the op"), recording(self.trail):
            result = self.operator(self._arguments)
        named = self.template.results
        self.results = [None] * len(named)
        if result is not None:
            found = dict(keyed(result))
            by_name = [(output.name,) for output in named]
            keys = self.inputs.result_keys = by_name if found.keys() == set(by_name) else list(found)
            self.results = [found[key] for key in keys]
        self._poisoned &= all(map(self._was_filled, self.results))

    def _seed(self, seed: int) -> None:
        """Seeds the generators, so that a random op repeats in each run. A user's code may draw on the host too."""
        torch.default_generator.manual_seed(seed)
        if self.device.kind != "cpu" and hasattr(self.device.runtime, "manual_seed"):
            self.device.runtime.manual_seed(seed)
        if self.operator.calls_user_code:
            random.seed(seed)
            np.random.seed(seed % 2**32)

    def mutated(self) -> dict[str, Array | None]:
        with self._transferring("reading an input that the op overwrote"):
            return {label: self.to_host(self.placed[label].contents()) for label in self.mutable}

    def backward(self, upstreams: Mapping[int, HostTensor]) -> dict[str, Array | None]:
        """Returns the inputs' gradients. `upstreams` holds the upstream gradients by the position of their result."""
        assert self.template.grad
        self.differentiated, pairs = False, []
        for position, host in upstreams.items():
            if getattr(self.results[position], "requires_grad", False):
                label = f"the upstream gradient of result {position}"
                advice = f"list `{UPSTREAM}` under `mutates` if that is meant"
                with self._transferring(f"placing {label} on {self.device.name}"):
                    self.placed[label] = Placed(label, host, self.device, self.guarded, advice)
                if self.template.grad.overwrites_upstream:
                    self.mutable.add(label)
                pairs.append((self.results[position], self.placed[label].value))
        if not pairs:
            raise Lacking("no result of the op can be differentiated: it has no autograd formula", "fail")
        with self._running("the op's backward pass"):
            gradients = differentiate(pairs, self.leaves, self.guarded and self.operator.allocates_in_python)
        self.differentiated = True
        self._poisoned &= all(map(self._was_filled, gradients.values()))
        with self._transferring("making a gradient of zeros"):
            zeros = {
                label: torch.zeros_like(self.leaves[label]) for label, gradient in gradients.items() if gradient is None
            }
        return {f"grad.{label}": self.to_host(gradient) for label, gradient in (gradients | zeros).items()}

    def bare_work(self) -> Callable[[], Any]:
        """Returns a function for a timer, which runs only the op and any backward pass. The case must have run."""
        forward = functools.partial(self.operator, self._arguments)
        keys, drawn = self.inputs.result_keys, self.inputs.upstreams
        upstreams = {
            key: Placed("", items_of(drawn[label])[0], self.device, False).value
            for key, ref in zip(keys, result_refs(self.inputs, len(keys)), strict=False)
            if (label := f"upstream of {ref.name}") in drawn
        }

        def both_passes() -> Any:
            pairs = [(result, upstreams[key]) for key, result in keyed(forward()) if key in upstreams]
            return differentiate([pair for pair in pairs if getattr(pair[0], "requires_grad", False)], self.leaves)

        return both_passes if upstreams else forward

    def timed(self, timer: timeit.Timer, number: int) -> float:
        """Returns the seconds that `number` turns of a timer of `bare_work` take."""
        with self._running("while it was timed, the op"):
            return timer.timeit(number)

    def _was_filled(self, result: object) -> bool:
        """Says whether a result lies in pre-filled memory. Ask before `.numpy()`, which pins the storage."""
        if isinstance(result, np.ndarray):
            return not (result.flags.owndata and result.nbytes < NUMPY_CACHE and self.operator.calls_user_code)
        if not self.guarded or not isinstance(result, torch.Tensor) or self._poison.covers(result):
            return True
        given = [placed.value for placed in self.placed.values() if isinstance(placed.value, torch.Tensor)]
        return any(shares_memory(result, tensor) for tensor in given)

    def to_host(self, value: Any) -> Array | None:
        """Brings a result to the host, and copies it if a later call could write where it lies."""
        copy = self.operator.calls_user_code or self.template.grad
        try:
            with self._transferring(f"copying the op's result from {self.device.name}"):
                array = None if value is None else as_array(value)
        except BadInput as error:
            raise CaseStopped(f"the op's result cannot be read: {error}") from error
        return Array(np.array(array.codes), array.dtype) if array and copy else array

    def guards(self) -> tuple[dict[str, str], list[str]]:
        """Returns the state of each guard, and the evidence against those that are broken."""
        if self.device.needs_restart and self.device.kind != "cpu":
            return dict.fromkeys(_GUARDS, "skipped: the device cannot be read after an error"), []
        if not self.guarded:
            return dict.fromkeys(_GUARDS, "skipped: turned off"), []
        states = dict.fromkeys(_GUARDS, "ok")
        if not all(placed.padded for placed in self.placed.values()):
            states["bounds"] = f"skipped: on {self.device.kind} a margin around a tensor could change the kernel"
        if any(placed.is_far for placed in self.placed.values()):
            states["bounds"] = "skipped: the memory between rows that lie far apart is left untouched"
        if not self._poisoned:
            states["unwritten"] = "skipped: a result lies in memory that could not be filled beforehand"
        with self._transferring("reading the guards"):
            damage = [found for label, placed in self.placed.items() for found in placed.damage(label in self.mutable)]
            damage += self._poison.margins.damage()
        self.device.needs_restart |= any(guard == "bounds" for guard, _ in damage)
        return states | {guard: "broken" for guard, _ in damage}, [evidence for _, evidence in damage]

    @contextlib.contextmanager
    def _transferring(self, what: str) -> Iterator[None]:
        """Turns an error in a transfer into CaseStopped.

        A lazy back end finds out only when a result is read that it has no kernel for it.
        """
        try:
            with TAKEOVER.for_transfers():
                yield
        except (CaseStopped, BadInput):
            raise
        except Exception as error:
            self.device.note_error(error)
            said = f"{what} raised {describe(error)} (at {origin(error)})"
            raise (Lacking if is_missing(error) else CaseStopped)(said) from error

    @contextlib.contextmanager
    def _running(self, what: str) -> Iterator[None]:
        poison = self._poison.applied() if self.guarded else contextlib.nullcontext()
        try:
            with (
                self.device.running(self.operator.code, self.operator.calls_user_code),
                working_in(torch.float32),
                poison,
            ):
                yield
        except CaseStopped:
            raise
        except (Exception, SystemExit) as error:
            raise OpRaised(f"{what}{self.operator.place_of(error)} raised {describe(error)}") from error
        finally:
            self.taken_over |= TAKEOVER.ran
