"""Reads what a case says of an op whose caller provides the outputs: an aclnn operator, a C function or a program."""

import functools
import re

from runner.expr.evaluate import free_variables
from runner.expr.types import Steps
from runner.spec.case import KERNEL, Template
from runner.spec.ranks import GROUP_NAME, RANK, WORLD_SIZE

STREAM = "stream"
PROGRAM_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"


def calls_aclnn(steps: Steps) -> bool:
    return any(symbol.startswith("aclnn.") for _, step in steps for symbol in step.symbols)


def is_program(steps: Steps) -> bool:
    return any(symbol.startswith("program.") for _, step in steps for symbol in step.symbols)


def program_root(name: str) -> str:
    """Returns what stands for a program among the names of the imported modules."""
    return "program:" + re.sub(r"[.-]", "_", name)


@functools.lru_cache(maxsize=16)
def provided_names(template: Template) -> tuple[str, ...]:
    """Returns the names in the op that the case does not define: its outputs, and the stream."""
    defined = {"dtype", KERNEL, *(spec.name for spec in template.inputs), *dict(template.lets)}
    defined.update(name for axis in template.axes for name in axis[0])
    defined.update(["seed"] if template.seeds else [])
    defined.update([RANK, WORLD_SIZE, GROUP_NAME] if template.ranks else [])
    return tuple(name for name in free_variables(template.op) if name not in defined)
