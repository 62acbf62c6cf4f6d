"""This module reads a case's `skip`, `xfail` and `requires`."""

from typing import Any

from runner.expr.evaluate import PLAIN
from runner.expr.parse import Scope
from runner.load.fields import Fields, listed
from runner.load.yaml_io import Keys
from runner.spec.case import ENVIRONMENT_NAMES, SkipOrXfail
from runner.spec.conditions import is_comparison, misreadings, not_a_device


def read_excuses(fields: Fields, data: dict[str, Any], key: str, constants: Scope) -> tuple[SkipOrXfail, ...]:
    """Reads the entries of `skip` or of `xfail`."""
    scope = constants.plus([*ENVIRONMENT_NAMES, "mode", "defined", "variant", "taken_over"])
    excuses = []
    for index, entry in enumerate(listed(data.get(key))):
        keys: Keys = (key, index) if isinstance(data[key], list) else (key,)
        table = entry if isinstance(entry, dict) else {"reason": entry}
        reason, when = str(table["reason"]), fields.optional(keys, table, "when", scope)
        if when is None and is_comparison(reason, scope):
            fix = f'write {{reason: ..., when: "{reason}"}}'
            fields.add_error(keys, f"`{reason}` is read as a reason, so the {key} would apply to every case; {fix}")
        if when and (others := [symbol for symbol in when.symbols if symbol not in PLAIN]):
            fields.add_error((*keys, "when"), f"`when` is decided without torch, so it cannot use {others[0]}")
        for message in misreadings(when, constants.variables) if when else ():
            fields.add_error((*keys, "when"), message)
        statuses = tuple(map(str, listed(table.get("status", "fail"))))
        excuses.append(
            SkipOrXfail(reason, when, statuses, fields.pattern((*keys, "matches"), table.get("matches", "")))
        )
    return tuple(excuses)


def read_devices(fields: Fields, requires: dict[str, Any], needs_npu: bool) -> tuple[str, ...]:
    """Returns the kinds of device on which the case can run, or none if any device will do."""
    kinds = tuple(map(str, listed(requires.get("device"))))
    for mistake in filter(None, map(not_a_device, kinds)):
        fields.add_error(("requires", "device"), mistake)
    if needs_npu and kinds and "npu" not in kinds:
        fields.add_error(("requires", "device"), "this op runs on an NPU only, so the case could never run")
    return ("npu",) if needs_npu else kinds
