"""Some checks only count the elements beyond their limits. This module finds how near its limit any element came."""

import functools

from runner.expr.formula import COMPARISONS, Node, apply, node


@functools.cache
def nearest_share(test: Node) -> Node | None:
    """Returns the largest share of its limit that an element used, if the test limits a count of such elements."""
    if test.op not in COMPARISONS or test.args[0].op != "count":
        return None
    members, where = test.args[0].args
    share = _share(members, counts_bad=test.op in ("lt", "le", "eq"))
    return share and node("max", (share, where), "")


def _share(members: Node, counts_bad: bool) -> Node | None:
    """Returns a formula that gives each element a number, which passes 1 where the element turns bad."""
    if members.op in (("gt", "ge") if counts_bad else ("lt", "le")):
        return None if members.args[0].scalar else apply("ratio", *members.args)
    if members.op == "not":
        return _share(members.args[0], not counts_bad)
    if members.op in ("and", "or", "where"):
        first, second = (_share(side, counts_bad) for side in members.args[-2:])
        if first and second and members.op == "where":
            return apply("where", members.args[0], first, second)
        if first and second:
            return apply("minimum" if (members.op == "and") == counts_bad else "maximum", first, second)
    return None
