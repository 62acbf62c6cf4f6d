"""Watches the backward pass of a function or a compiled region, and changes nothing in it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch

from runner.tensors.torch_private import next_autograd_number, running_autograd_node, sequence_number_of

_MARK = "runner"

Tensors = dict[int, torch.Tensor]  # The key is the position of a result, or the identity of an input.
Guarded = Callable[[Callable[[], None]], None]


def running_inside() -> str:
    """Returns what the running node of a backward pass belongs to, as `Backward.cover` has named it."""
    node: Any = running_autograd_node()
    return "" if node is None else str(node.metadata.get(_MARK, ""))


class Backward:
    """Finds the nodes that autograd makes during one call. Make it before the call, and call `close` after it."""

    def __init__(self, inputs: Iterable[torch.Tensor]) -> None:
        self._first = next_autograd_number()
        edges = {
            id(tensor): torch.autograd.graph.get_gradient_edge(tensor) for tensor in inputs if tensor.requires_grad
        }
        self._inputs = {(edge.node, edge.output_nr): key for key, edge in edges.items()}
        self._results: dict[tuple[Any, int], int] = {}
        self._nodes: set[Any] = set()
        # This is true if a result also feeds another, so that its gradient is not all from outside.
        self.is_tangled = False

    def close(self, results: Sequence[Any]) -> bool:
        """Collects the nodes, and says whether the call has a backward pass of its own, not just torch's operators."""
        last = next_autograd_number()

        def is_inside(node: Any) -> bool:
            return node is not None and self._first <= sequence_number_of(node) < last

        for position, result in enumerate(results):
            if isinstance(result, torch.Tensor) and is_inside(result.grad_fn):
                self._results.setdefault((result.grad_fn, result.output_nr), position)
        waiting = [node for node, _ in self._results]
        while waiting:
            if (node := waiting.pop()) not in self._nodes:
                self._nodes.add(node)
                waiting += [other for other, _ in node.next_functions if is_inside(other)]
                self.is_tangled |= any(edge in self._results for edge in node.next_functions)
        return any(_is_custom(node) for node in self._nodes)

    def cover(self, kind: str) -> None:
        for node in self._nodes:
            node.metadata[_MARK] = kind

    def watch(self, guarded: Guarded, done: Callable[[Tensors, Tensors], None]) -> None:
        """Calls `done` with copies of the results' gradients and of the inputs', if a backward pass gives them."""
        ends = {
            node: [(at, self._inputs[edge]) for at, edge in enumerate(node.next_functions) if edge in self._inputs]
            for node in self._nodes
        }
        listener = _Listener(guarded, done, sum(map(bool, ends.values())))
        for (node, number), position in self._results.items():
            node.register_prehook(partial(listener.starts, number, position))
        for node, places in ends.items():
            if places:
                node.register_hook(partial(listener.ends, places))


def _is_custom(node: Any) -> bool:
    return isinstance(node, torch.autograd.function.BackwardCFunction) or "CppNode" in node.name()


class _Listener:
    """Collects the gradients of one call from autograd's hooks. It holds no node, so it goes when the graph does."""

    def __init__(self, guarded: Guarded, done: Callable[[Tensors, Tensors], None], count: int) -> None:
        self._guarded, self._left = guarded, count
        self._done: Callable[[Tensors, Tensors], None] | None = done
        self._upstreams: Tensors = {}
        self._gradients: Tensors = {}

    def starts(self, number: int, position: int, upstreams: Sequence[Any]) -> None:
        def keep() -> None:
            self._upstreams[position] = upstreams[number].detach().to("cpu", copy=True)

        if self._done and upstreams[number] is not None:
            self._guarded(keep)

    def ends(self, places: list[tuple[int, int]], gradients: Sequence[Any], _: Any) -> None:
        def keep() -> None:
            for at, key in places:
                if gradients[at] is not None:
                    gradient = gradients[at].detach().to("cpu", copy=True)
                    self._gradients[key] = self._gradients[key] + gradient if key in self._gradients else gradient
            self._left -= 1
            if not self._left and (done := self._done):
                upstreams, found, self._upstreams, self._gradients = self._upstreams, self._gradients, {}, {}
                self._done = None
                if upstreams and found:
                    done(upstreams, found)

        if self._done:
            self._guarded(keep)
