"""What an expression rests on, through the steps before it."""

from runner.expr.evaluate import Steps
from runner.expr.parse import Expression


def sources(expression: Expression, steps: Steps) -> frozenset[str]:
    """The inputs, constants and `got.NAME`s that an expression rests on, through the steps before it."""
    known: dict[str, frozenset[str]] = {}
    for name, step in (*steps, ("", expression)):
        parts = [known.get(variable, frozenset([variable])) for variable in step.variables if variable != "got"]
        known[name] = frozenset(f"got.{result}" for result in step.got).union(*parts)
    return known[""]


def reads_results(expression: Expression, steps: Steps) -> bool:
    return any(name.startswith("got.") for name in sources(expression, steps))
