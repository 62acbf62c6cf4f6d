"""Text from a case or a driver, made harmless."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With control characters spelt out, but for tabs and line ends. Fit for a terminal and for XML."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
