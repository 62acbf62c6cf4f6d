"""The cases for generated kernels have these things in common, whichever benchmark they come from."""

from pathlib import Path

from runner.convert.choices import Choices
from runner.convert.draft import Draft
from runner.imports import Import

_LARGE = 1 << 24  # This is a count of elements.


def add_candidate(draft: Draft, choices: Choices, op: str) -> None:
    """Adds the kernel under test to the draft. Its module need not exist yet, since only the run loads it."""
    draft.case["own_kernel"] = True
    root, dot, _ = op.partition(".")
    if dot and root.isidentifier() and root not in ("torch", "torch_npu", "aclnn", "F"):
        given = next((module for module in choices.imports if module.root == root), None)
        draft.modules.append(given or Import(f"{root}.py", root, Path(f"{root}.py").absolute(), local=True))


def note_size(draft: Draft, largest: int, elements: int | None) -> None:
    if elements and largest > elements:
        draft.note(f"the sizes cannot be scaled down as far as --elements {elements}")
    elif not elements and largest > _LARGE:
        draft.note(f"a tensor has over {_LARGE:,} elements; for a CPU, scale the sizes down with --elements")
