"""Checks the sentence in which a standard says what a failed check means, and the figures that it quotes in braces."""

import re

from runner.expr.allowlist import Refused
from runner.expr.formula import COUNTS, Formulas, reads
from runner.spec.standard import Standard

FIGURE = re.compile(r"\{\s*([^{}]*?)\s*\}")
OF_THE_CHECK = ("value", "limit", "times")  # Any other figure is a formula.
_AT_HAND = frozenset({"actual", "golden", "k", "eps", "tiny", "largest", "n_distinct", *COUNTS})


def check_sentence(sentence: str, standard: Standard) -> None:
    """Raises Refused unless each figure is one number, which needs no more evidence than the checks do."""
    if re.search("[{}]", FIGURE.sub("", sentence)):
        raise Refused("a brace has no partner; write a figure as {value}, {limit}, {times} or {a formula}")
    formulas = Formulas(standard.parameter_names, standard.lets)
    for text in (text for text in FIGURE.findall(sentence) if text not in OF_THE_CHECK):
        try:
            formula = formulas.read(text)
        except Refused as error:
            raise Refused(f"{{{text}}} is not {{value}}, {{limit}}, {{times}} or a formula: {error}") from None
        if not formula.scalar:
            raise Refused(f"{{{text}}} must be one number, not one for each element; reduce it with max() or count()")
        if unread := sorted(reads(formula) - standard.reads - standard.parameter_names - _AT_HAND):
            raise Refused(f"{{{text}}} needs '{unread[0]}', which a sentence may read only if a check does")
