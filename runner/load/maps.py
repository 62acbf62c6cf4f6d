"""A --map that redirects nothing is refused here, since the stock operator would run and pass in the port's name."""

import difflib
from collections.abc import Collection

from runner.errors import BadInput, suggest
from runner.expr.allowlist import NAMESPACES, spellings
from runner.load.options import LoadOptions
from runner.spec.case import Template

_STOCK = (*NAMESPACES, "torch_npu", "aclnn", "torch.ops.aten", "torch.ops.npu")


def check_maps(templates: Collection[Template], choices: LoadOptions) -> None:
    """Refuses a --map that no op uses. A namespace among `spare_maps` may go unused, but it may not be misspelt."""
    used = {namespace for template in templates for namespace in template.mapped}
    symbols = {symbol for template in templates for _, step in template.op for symbol in step.symbols}
    called = {
        spellings(symbol.removeprefix("module."))[0].rpartition(".")[0]
        for symbol in symbols
        if symbol.startswith(("module.", *_STOCK))
    }
    ports = {module for _, module in choices.mapped}
    for namespace, module in choices.mapped:
        flag = f"--map {namespace}={module}"
        if module.partition(".")[0] not in choices.modules:
            raise BadInput(f"{flag}: add --import for {module}")
        if namespace in used:
            continue
        said = f"{flag}: no case's op calls a function of '{namespace}', so nothing would run on {module}"
        if meant := _meant(namespace, {*_STOCK, *called} - ports):
            raise BadInput(f"{said}; did you mean '{meant}'?")
        if templates and namespace not in choices.spare_maps:
            in_full = f"; only a call that is written in full is mapped, as in {namespace}.NAME(x)"
            raise BadInput(said + (in_full if namespace in called else suggest(namespace, called - ports)))


def _meant(namespace: str, known: Collection[str]) -> str | None:
    """Returns the namespace of which this is an alias, such as F, or a near miss."""

    def own_part(name: str) -> str:
        return name.lower().removeprefix("torch.ops.")

    full = spellings(f"{namespace}.name")[-1].removesuffix(".name")
    if full != namespace:
        return full
    if any(f"{name}.".startswith(f"{namespace}.") for name in known):
        return None
    by_part, part = {own_part(name): name for name in sorted(known)}, own_part(namespace)
    close = [name for name in by_part if sorted(name) == sorted(part)]
    close += difflib.get_close_matches(part, by_part, cutoff=0.8)
    return by_part[close[0]] if close else None
